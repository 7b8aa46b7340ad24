import { readEntry } from '../../../shared/contracts/log.ts';
import type { Damage } from '../faults.ts';
import type { World } from '../world.ts';
import { findGroupByMember, momentsSince, onLog, readDecisions } from './truth.ts';

/** How soon a healthy agent must have stored `started`. It includes the minimum uptime after a crash loop. */
const STARTED_WITHIN_MS = 5000;

/** This is far more decisions on one cluster than any queue of operations needs within a second. */
const FLOOD = 60;
const CLOSING = [
  'step.closed',
  'cluster.destroyed',
  'cluster.adopted',
  'cluster.restored',
  'cluster.released',
];

/**
 * Checks that decisions are numbered in sequence, come before the calls that they allow, and leave at most one step
 * open.
 */
export function judgeDecisions(world: World) {
  const allowed = new Set<string>();
  world.broker.onAppend.add((entry) => {
    if (readEntry(entry).kind === 'junk') world.violate('the log holds only events', entry.body);
  });
  onLog(world, ({ type, cluster, number, events }) => {
    if (type !== 'cluster.decision') return;
    const decisions = readDecisions(world, cluster);
    if (number !== decisions.length)
      world.violate(
        'one decision is one message',
        `decision ${number} of ${cluster} is its ${decisions.length}th`,
      );
    if (world.time.now - decisions.at(-FLOOD)?.at < 1000)
      world.violate('the log holds changes', `${FLOOD} decisions on ${cluster} within a second`);
    let open = 0;
    for (const event of decisions.flatMap((decision) => decision.events)) {
      if (event.type === 'step.opened' && ++open > 1) world.violate('at most one step is open', cluster);
      if (CLOSING.includes(event.type)) open = 0;
    }
    for (const { action } of events.flatMap((event) => (event.type === 'step.opened' ? event.step : []))) {
      allowed.add(`${action.kind} ${action.memberId ?? action.peerUrl}`);
    }
  });
  world.watchers.push({
    calling(host, { kind, target }) {
      if (!allowed.has(`${kind} ${target}`))
        world.violate('record, then act', `${host} sends ${kind} ${target}`);
    },
  });
}

/** Checks that each stage is reported when it is true, and once for each time that it becomes true. */
export function judgeStages(world: World, damage: Damage) {
  const rule = 'stages mean one thing each';
  /** By etcd's id, since an imported member has started before it has an incarnation. */
  const starts = new Map<string, number>();
  const reported = new Map<string, number>();

  world.watchers.push({
    serving(host, etcd) {
      const { member } = etcd.assignment;
      const agent = world.processes.get(host.name);
      const since = world.time.now;
      starts.set(etcd.node.id, (starts.get(etcd.node.id) ?? 0) + 1);
      if (etcd === host.old?.etcd) return;
      world.time.after(STARTED_WITHIN_MS, () => {
        const record = host.records.get(member);
        const undisturbed =
          agent.alive &&
          !agent.paused &&
          agent.resumedAt < since &&
          (etcd.node.thawedAt ?? 0) < since &&
          !etcd.node.frozen;
        if (host.running.get(member) !== etcd || !undisturbed || record.assignment.intent !== 'run') return;
        if (!['started', 'learner', 'voter'].includes(record.stage))
          world.violate(rule, `etcd on ${host.name} serves, and its stage is still ${record.stage}`);
      });
    },
  });

  onLog(world, ({ type, host, member, memberId }) => {
    if (!type.startsWith('member.')) return;
    const key = `${member} ${type}`;
    reported.set(key, (reported.get(key) ?? 0) + 1);
    const group = findGroupByMember(world, memberId);
    const wasVoter = () =>
      momentsSince(group, 0).some(
        ({ members, inTouch }) =>
          inTouch.includes(memberId) && members.some(({ id, learner }) => id === memberId && !learner),
      );
    if (type === 'member.voter' && !wasVoter())
      world.violate(rule, `${host} is called a voter, and never was one in touch with a quorum`);
    if (type === 'member.removed' && group?.entryOf(memberId))
      world.violate(rule, `${host} is called removed, and is still listed`);
    // After the log has lost entries, agents report their stages again.
    if (damage.logLostAt !== undefined) return;
    const most =
      type === 'member.removed'
        ? 1
        : ['member.started', 'member.voter'].includes(type)
          ? (starts.get(memberId) ?? 0)
          : Infinity;
    if (reported.get(key) > most)
      world.violate(
        rule,
        `${type} of ${host} is logged ${reported.get(key)} times, and was true ${most} times`,
      );
  });
}
