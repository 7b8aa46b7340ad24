import { TIMING } from '../../../shared/contracts/timing.ts';
import type { Group } from '../fakes/raft.ts';
import type { Damage } from '../faults.ts';
import type { World } from '../world.ts';
import { findGroupByMember, majority, onLog, readDecisions, wasStalled } from './truth.ts';

const SAMPLE_MS = 250;
/** A probe is sure to notice a member that has been within its reach for this long. */
const NOTICED_MS = TIMING.probeIntervalMs + 2 * TIMING.greetTimeoutMs;
/** The most acts of each kind that a cluster may see within a minute, however its hosts behave. */
const MOST_PER_MINUTE = { 'prepare-spare': 6, replace: 5, defrag: 1, 'clear-nospace': 3, 'move-leader': 1 };

/** Records since when, and until when, each host could last reach each member for long enough to notice it. */
function watchReach({ network, time, hosts }: World) {
  const since = new Map<string, number>();
  const noticeableAt = new Map<string, number>();
  const canReach = (host: string, group: Group, id: string) => {
    const node = network.listeners.get(group.entryOf(id)?.peerUrl);
    return node?.id === id && !node.frozen && hosts.get(host)?.on && network.routed(host, node.host);
  };
  function sample() {
    for (const group of network.groups.values())
      for (const { name } of group.members)
        for (const { id } of group.members) {
          const key = `${name} ${id}`;
          if (!canReach(name, group, id)) since.delete(key);
          else if (!since.has(key)) since.set(key, time.now);
          else if (time.now - since.get(key) >= NOTICED_MS) noticeableAt.set(key, time.now);
        }
    time.after(SAMPLE_MS, sample);
  }
  sample();
  return {
    /** Whether a host has been able to reach a member all through the last `ms`. */
    reaches: (host: string, group: Group, id: string, ms: number) =>
      canReach(host, group, id) && time.now - since.get(`${host} ${id}`) >= ms,
    /** Whether a host could have noticed a member at any time after `from`. */
    hasReached: (host: string, id: string, from: number) => noticeableAt.get(`${host} ${id}`) > from,
  };
}

/**
 * Checks that the autopilot acts only with consent, removes only what is gone, and does not loop. `judgeQuorum` holds
 * its steps to the same rule as all others, with no downtime allowed.
 */
export function judgeAutopilot(world: World, damage: Damage) {
  const { time, hosts } = world;
  /** Only spares give the autopilot anything to remove, and watching takes time. */
  let reach: ReturnType<typeof watchReach>;
  /** The members that the autopilot alone wants removed, by etcd id. */
  const condemned = new Set<string>();
  const ids = new Map<string, string>();
  const waits = new Map<string, number>();
  const acts: { cluster: string; act: string; at: number }[] = [];

  function judgeConsent(cluster: string, { act, host, to }) {
    const events = readDecisions(world, cluster).flatMap((decision) => decision.events);
    const lastOf = (types: RegExp, about?: string) =>
      events.findLast((event) => types.test(event.type) && event.host === about)?.type;
    const rule = 'the autopilot acts only with consent';
    if (lastOf(/^cluster\.(paused|resumed|destroyed|form.*|restored|adopted)$/) === 'cluster.paused')
      world.violate(rule, `${act} in the paused ${cluster}`);
    if (act !== 'prepare-spare' && act !== 'replace') return;
    if (!hosts.get(to).spareFor) world.violate(rule, `${to} is no spare`);
    if (
      lastOf(/^membership\.(drained|undrained|wanted)$/, host) === 'membership.drained' &&
      act === 'prepare-spare'
    )
      world.violate(rule, `${host} is drained`);
  }

  /** A report may be as old as `silenceMs`, and a clock that steps may shorten the wait, but not the evidence. */
  function judgeWait(cluster: string, id: string) {
    const group = findGroupByMember(world, id);
    const from = time.now - waits.get(cluster) + NOTICED_MS;
    const peers = group.voters.filter((voter) => voter.id !== id);
    const hasSeenItEarly = ({ name }) =>
      reach.hasReached(name, id, from) && !reach.hasReached(name, id, time.now - TIMING.silenceMs);
    const isStalled = [...world.processes.keys()].some((name) => wasStalled(world, name, waits.get(cluster)));
    const witnesses = peers.filter(
      (peer) => !hasSeenItEarly(peer) && !reach.reaches(peer.name, group, id, TIMING.silenceMs + NOTICED_MS),
    );
    if (witnesses.length < majority(group.voters.length) && !isStalled && damage.logLostAt === undefined)
      world.violate(
        'a member is replaced only after its wait',
        `only ${witnesses.length} voters have missed ${group.entryOf(id)?.name} for that long`,
      );
  }

  onLog(world, ({ type, spareFor, cluster, events = [] }) => {
    if (type === 'host.registered' && spareFor) reach ??= watchReach(world);
    const isAutomatic = events.some((event) => event.type === 'autopilot.acted');
    for (const event of events) {
      const policy = event.policy ?? event.spec?.policy;
      if (policy) waits.set(cluster, policy.replaceAfterMs);
      if (event.step?.action?.kind === 'remove' && isAutomatic) {
        const { member, memberId } = event.step.action;
        ids.set(member, memberId);
        condemned.add(memberId);
        judgeWait(cluster, memberId);
      }
      if (event.type === 'membership.unwanted' && !isAutomatic) condemned.delete(ids.get(event.member));
      if (event.type !== 'autopilot.acted' || event.act === 'call-off') continue;
      judgeConsent(cluster, event);
      acts.push({ cluster, act: event.act, at: time.now });
      const from = Math.max(time.now - 60_000, damage.logLostAt ?? 0);
      const times = acts.filter(
        (it) => it.cluster === cluster && it.act === event.act && it.at > from,
      ).length;
      if (times > MOST_PER_MINUTE[event.act] && world.skews.size === 0 && !world.ended.size)
        world.violate(
          'the autopilot does not loop',
          `${event.act} ${times} times within a minute in ${cluster}`,
        );
    }
  });

  world.watchers.push({
    calling(host, { kind, clusterId, target }) {
      const group = world.network.groups.get(clusterId);
      if (kind !== 'remove' || !condemned.has(target) || wasStalled(world, host, NOTICED_MS)) return;
      const peers = group.voters.filter(
        ({ id, name }) => id !== target && reach.reaches(name, group, target, NOTICED_MS),
      );
      if (peers.some(({ name }) => name === host) || peers.length >= majority(group.voters.length))
        world.violate(
          'the autopilot removes no member that its peers can reach',
          `${peers.map(({ name }) => name)} reach ${group.entryOf(target).name}`,
        );
    },
  });
}
