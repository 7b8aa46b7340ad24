import { TIMING } from '../../../shared/contracts/timing.ts';
import type { World } from '../world.ts';
import { groupWith, majority, onLog, seenSince } from './truth.ts';

/** "Just seen": one probe's timeout, and a little for the answer to travel. */
const JUST_MS = TIMING.probeTimeoutMs + 50;
/** The oldest evidence that a controller can hold: a report that was late, and is about to expire, of a probe before that. */
const STALE_MS = 3000 + TIMING.silenceMs + 3 * TIMING.probeTimeoutMs;

/** Never give up a quorum by choice. */
export function judgeQuorum(world: World) {
  const rule = 'never give up a quorum by choice';
  const votersAfter = (kind: string, id: string, voters: string[]) =>
    kind === 'promote' ? [...new Set([...voters, id])] : voters.filter((voter) => voter !== id);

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
    stopping(host, { node, assignment }) {
      const { intent } = host.records.get(assignment.member).assignment;
      if (intent === 'retire' || !node?.group.inTouch(node) || node.group.entryOf(node.id).learner) return;
      const voters = node.group.voters.map(({ id }) => id);
      const seen = seenSince(
        node.group,
        voters.filter((id) => id !== node.id),
        world.time.now - JUST_MS,
      );
      if (seen.length < majority(voters.length))
        world.violate(
          rule,
          `${host.name} stops its etcd with ${seen.length} other voters of ${voters.length} answering`,
        );
    },
  });

  // The executor's check is the last line. The controller must not even decide on a step that is plainly unsafe.
  const aliveAt = new Map<string, number>();
  const noteAlive = () => {
    for (const node of world.network.listeners.values())
      if (!node.frozen) aliveAt.set(node.id, world.time.now);
    world.time.after(250, noteAlive);
  };
  noteAlive();
  world.watchers.push({ serving: (_, { node }) => aliveAt.set(node.id, world.time.now) });
  onLog(world, ({ events = [] }) => {
    const action = events.find(({ type }) => type === 'step.opened')?.step.action;
    const group = action?.kind === 'remove' ? groupWith(world, action.memberId) : undefined;
    if (group?.entryOf(action.memberId)?.learner !== false) return;
    const after = votersAfter(
      'remove',
      action.memberId,
      group.voters.map(({ id }) => id),
    );
    const alive = after.filter((id) => world.time.now - (aliveAt.get(id) ?? -Infinity) < STALE_MS);
    // A process that was paused takes what waited in its socket for news.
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
