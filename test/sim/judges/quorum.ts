import { TIMING } from '../../../shared/contracts/timing.ts';
import type { Node } from '../fakes/raft.ts';
import type { Operator } from '../operator.ts';
import type { World } from '../world.ts';
import { findGroup, findGroupByMember, majority, onLog, seenSince } from './truth.ts';

/** A member counts as just seen for one probe's timeout, plus a little for the answer to travel. */
const JUST_MS = TIMING.probeTimeoutMs + 50;
/**
 * The age of the oldest observation that a controller can hold: an earlier probe, in a late report that is about to
 * expire.
 */
const STALE_MS = 3000 + TIMING.silenceMs + 3 * TIMING.probeTimeoutMs;

/** Checks that Quorate never gives up a quorum by choice. */
export function judgeQuorum(world: World, operator: Operator) {
  const rule = 'never give up a quorum by choice';
  const votersAfter = (kind: string, id: string, voters: string[]) =>
    kind === 'promote' ? [...new Set([...voters, id])] : voters.filter((voter) => voter !== id);

  /** The etcd ids of the members whose latest step came from a person who allowed downtime. */
  const exempt = new Set<string>();
  const survivors = new Set<string>();
  const allowing = new Set<string>();
  operator.watchers.push({ sending: ({ by, body }) => body.allowDowntime && allowing.add(by) });
  const allowed = new Map<string, boolean>();
  /** The open operations, rotations and switches to TLS for which a person has allowed downtime, by cluster. */
  const allowedReloads = new Set<string>();
  const everAllowed = new Set<string>();
  onLog(world, ({ cluster, incarnation, by, events = [] }) => {
    for (const { type, step, rollout, survivor, operation, spec } of events) {
      const task = `${cluster} ${operation ?? 'change'}`;
      if (
        /^(operation\.opened|ca\.rotation-(started|amended)|tls\.switch-(started|amended))$/.test(type) &&
        allowing.has(by)
      ) {
        allowedReloads.add(task);
        everAllowed.add(task);
      }
      // A change whose end the log has lost goes on after an adoption, with the consent that it had.
      if (type === 'cluster.adopted' && (spec.pki?.tlsSwitch || spec.pki?.rotation) && everAllowed.has(task))
        allowedReloads.add(task);
      if (/^(operation\.(done|failed|superseded)|ca\.rotation-ended|tls\.switch-ended)$/.test(type))
        allowedReloads.delete(task);
      if (step?.action?.kind === 'reload-tls') {
        const isAllowed =
          step.action.allowDowntime && [...allowedReloads].some((it) => it.startsWith(`${cluster} `));
        exempt[isAllowed ? 'add' : 'delete'](step.action.memberId);
        continue;
      }
      if (survivor) survivors.add(survivor);
      if (type === 'rollout.started') {
        // A cluster that refuses writes is not serving in the first place.
        const isFull =
          rollout.kind === 'defrag' && !rollout.automatic && findGroup(world, incarnation)?.data.wasFilled;
        allowed.set(cluster, allowing.has(by) || isFull);
      }
      if (type === 'import.started') allowed.set(cluster, allowing.has(by));
      if (type === 'rollout.amended') allowed.set(cluster, allowed.get(cluster) || allowing.has(by));
      if (type === 'step.opened' && step.action.allowDowntime && allowed.get(cluster))
        exempt.add(step.action.memberId);
      else if (type === 'step.opened') exempt.delete(step.action.memberId);
    }
  });

  function judgeInterruption(node: Node | undefined, what: string) {
    if (!node?.group.inTouch(node) || node.group.entryOf(node.id).learner || exempt.has(node.id)) return;
    const voters = node.group.voters.map(({ id }) => id);
    const others = voters.filter((id) => id !== node.id);
    const seen = seenSince(node.group, others, world.time.now - JUST_MS);
    if (seen.length < majority(voters.length))
      world.violate(rule, `${what} with ${seen.length} other voters of ${voters.length} answering`);
  }

  world.watchers.push({
    calling(host, { kind, clusterId, target }) {
      const group = world.network.groups.get(clusterId);
      const entry = group.entryOf(target);
      if (kind === 'update-peer' && entry?.learner)
        world.violate(rule, `${host} updates the learner ${target}, which makes it a voter`);
      if (!entry || (kind !== 'promote' && (kind !== 'remove' || entry.learner))) return;
      const after = votersAfter(
        kind,
        target,
        group.voters.map(({ id }) => id),
      );
      const seen = seenSince(group, after, world.time.now - JUST_MS);
      if (seen.length < majority(after.length))
        world.violate(
          rule,
          `${host} sends ${kind} with ${seen.length} of the ${after.length} resulting voters answering`,
        );
    },
    stopping(host, { node, assignment, stopping }) {
      const { intent } = host.records.get(assignment.member).assignment;
      // `judgeRestores` checks whether a recovery may stop its survivor.
      const salvaged = intent === 'stop' && survivors.has(assignment.member);
      if (intent !== 'retire' && !stopping && !salvaged && !world.ended.has(assignment.incarnation))
        judgeInterruption(node, `${host.name} stops its etcd`);
    },
    defragmenting: (host, node) => judgeInterruption(node, `${host} defragments`),
  });

  // The executor's check is only a last defence. The controller must not even decide on a step that is plainly unsafe.
  const aliveAt = new Map<string, number>();
  const noteAlive = () => {
    for (const node of world.network.listeners.values())
      if (!node.frozen) aliveAt.set(node.id, world.time.now);
  };
  const keepNoting = () => {
    noteAlive();
    world.time.after(250, keepNoting);
  };
  keepNoting();
  world.watchers.push({ serving: (_, { node }) => aliveAt.set(node.id, world.time.now) });
  onLog(world, ({ events = [] }) => {
    const action = events.find(({ type }) => type === 'step.opened')?.step.action;
    const group = action?.kind === 'remove' ? findGroupByMember(world, action.memberId) : undefined;
    if (group?.entryOf(action.memberId)?.learner !== false) return;
    const after = votersAfter(
      'remove',
      action.memberId,
      group.voters.map(({ id }) => id),
    );
    // A member may have thawed since the last look.
    noteAlive();
    const alive = after.filter((id) => world.time.now - (aliveAt.get(id) ?? -Infinity) < STALE_MS);
    // A process that was paused mistakes the messages that waited in its socket for fresh ones.
    const stalled = [...world.processes.values()].some(
      ({ paused, resumedAt }) => paused || (resumedAt >= 0 && world.time.now - resumedAt < STALE_MS),
    );
    if (alive.length < majority(after.length) && !stalled) {
      world.violate(
        'the guard passes every step',
        `removing ${action.host} was decided with ${alive.length} of the ${after.length} resulting voters alive`,
      );
    }
  });
}
