import { isDeepStrictEqual } from 'node:util';
import type { Node } from '../fakes/raft.ts';
import type { Damage } from '../faults.ts';
import type { World } from '../world.ts';
import { findRunningEtcds, momentsSince, onLog, wasStalled } from './truth.ts';

/** An agent finds the leader, checks the quorum and acts, each within a probe's timeout. */
const LEADING_MS = 3500;

/**
 * Checks that a rollout interrupts one voter at a time, changes versions only in an upgrade or a downgrade, and has
 * done what it reports.
 */
export function judgeRollouts(world: World, damage: Damage) {
  /** The latest rollout of each cluster. */
  const rollouts = new Map<string, { id; kind; version; tuning; allowDowntime; at: number }>();
  /** For each member that has had a step, its latest rollout and the versions that upgrades have moved it between. */
  const steps = new Map<string, { rollout: string; versions: string[] }>();
  const versions = new Map<string, string>();
  const launchedAt = new Map<string, number>();
  const interrupted = new Map<string, { node: Node; member: string; rollout: string; at: number }>();
  const leaving = new Set<string>();
  /** The kind of each member's latest step. */
  const stepKinds = new Map<string, string>();
  const upgradeSnapshots = new Map<string, number>();

  function judgeEnd(incarnation: string, { kind, version, tuning, at }) {
    for (const { assignment, handle, node } of findRunningEtcds(world, incarnation)) {
      if (!node?.group.entryOf(node.id) || leaving.has(assignment.member)) continue;
      const asked =
        launchedAt.get(assignment.member) >= at &&
        isDeepStrictEqual(assignment.spec.settings, tuning.settings) &&
        handle.version === (version ?? handle.version);
      // An upgrade skips a member that has the version already.
      if (!asked && handle.version !== version)
        world.violate('done means done', `a ${kind} ended, and ${assignment.host} does not run as it asked`);
    }
  }

  /** A restarted member cannot serve while the others are down, and their own steps may be what repairs them. */
  function excuseIfQuorumless(member: string) {
    const [id, interruption] = [...interrupted].find(([, it]) => it.member === member) ?? [];
    if (!interruption || [undefined, interruption.node].includes(interruption.node.group.nodeOf(id))) return;
    const lately = momentsSince(interruption.node.group, world.time.now - LEADING_MS);
    if (lately.some(({ leader }) => leader === undefined)) interrupted.delete(id);
  }

  onLog(world, ({ cluster, incarnation, events = [] }) => {
    for (const event of events) {
      if (event.type === 'rollout.started') rollouts.set(cluster, { ...event.rollout, at: world.time.now });
      if (event.type === 'membership.unwanted') leaving.add(event.member);
      if (event.type === 'membership.kept') leaving.delete(event.member);
      const rollout = rollouts.get(cluster);
      const isTrusted = damage.logLostAt === undefined;
      if (
        event.type === 'rollout.ended' &&
        event.outcome === 'done' &&
        rollout.kind !== 'defrag' &&
        isTrusted
      )
        judgeEnd(incarnation, rollout);
      if (event.type === 'rollout.advanced') excuseIfQuorumless(event.member);
      const action = event.type === 'step.opened' ? event.step.action : undefined;
      if (action) stepKinds.set(action.member, action.kind);
      if (action?.kind === 'reload-tls')
        steps.set(action.member, { versions: [], ...steps.get(action.member), rollout: event.step.id });
      if (action?.kind !== 'restart' && action?.kind !== 'defrag') continue;
      const upgrading = action.kind === 'restart' && (rollout.version !== undefined || !isTrusted);
      const allowed = upgrading ? [versions.get(action.member), action.launch.etcdVersion] : [];
      steps.set(action.member, {
        rollout: rollout.id,
        versions: [...(steps.get(action.member)?.versions ?? []), ...allowed],
      });
      const changes = upgrading && versions.get(action.member) !== action.launch.etcdVersion;
      if (changes && isTrusted && !(upgradeSnapshots.get(cluster) >= rollout.at))
        world.violate('an upgrade takes a snapshot first', cluster);
    }
  });

  function judgeInterruption(host: string, node: Node | undefined, member: string) {
    const rollout = steps.get(member)?.rollout;
    if (!node || !rollout) return;
    for (const [id, other] of interrupted) {
      if (other.node.group !== node.group || id === node.id || !node.group.entryOf(id)) continue;
      const etcd = world.hosts.get(other.node.host).running.get(other.member);
      const underWay = etcd?.node === other.node && (etcd.stopping || etcd.node.defragmenting);
      const cameBack = momentsSince(node.group, other.at).some(
        ({ at, inTouch }) => at > other.at && inTouch.includes(id),
      );
      if ((underWay || (other.rollout === rollout && !cameBack)) && damage.logLostAt === undefined)
        world.violate(
          'a rollout takes one voter at a time',
          `${host} follows ${other.node.host}, which is not back`,
        );
    }
    interrupted.set(node.id, { node, member, rollout, at: world.time.now });
  }

  function judgeHandOver(host: string, node: Node | undefined) {
    if (!node || wasStalled(world, host, LEADING_MS)) return;
    const moments = momentsSince(node.group, world.time.now - LEADING_MS);
    const couldSucceed = (id: string) =>
      moments.every(
        ({ leader, inTouch, members }) =>
          leader === node.id &&
          inTouch.includes(node.id) &&
          inTouch.includes(id) &&
          members.some((it) => it.id === id && !it.learner && it.peerUrl === node.group.nodeOf(id)?.peerUrl),
      );
    if (node.group.voters.some(({ id }) => id !== node.id && couldSucceed(id)))
      world.violate('a leader hands over first', host);
  }

  world.watchers.push({
    stored({ cluster, snapshot }) {
      if (snapshot.cause === 'upgrade') upgradeSnapshots.set(cluster, world.time.now);
    },
    launching({ name, programs }, { member }, version) {
      const last = versions.get(member) ?? version;
      // The agent's copy of the binary is lost with its machine.
      const hadNoChoice = damage.hosts.has(name) && !programs.pinned.has(member);
      if (version !== last && !steps.get(member)?.versions.includes(version) && !hadNoChoice)
        world.violate('only an upgrade changes a version', `${name} goes from ${last} to ${version}`);
      versions.set(member, version);
      launchedAt.set(member, world.time.now);
    },
    stopping({ name, records, address }, { node, assignment: { member, incarnation }, handle, stopping }) {
      const { intent } = records.get(member).assignment;
      if (intent === 'retire' || stopping || world.ended?.has(incarnation)) return;
      judgeHandOver(name, node);
      // A member that stops for its own removal is in no rollout, and only the quorum limits it.
      if (stepKinds.get(member) === 'remove') return;
      if (intent === 'run' && handle.address === address) judgeInterruption(name, node, member);
    },
    defragmenting(host, node) {
      judgeHandOver(host, node);
      const etcd = [...world.hosts.get(node.host).running.values()].find((it) => it.node === node);
      judgeInterruption(host, node, etcd.assignment.member);
    },
  });
}
