import type { Step } from '../../../contracts/steps.ts';
import { isOwnRemoval } from '../../../operations/membership/steps.ts';
import { hasEffect, interrupts } from '../../../operations/steps.ts';
import { assignedVersion, type Cluster, pickTuning, staysOnVersion } from '../state.ts';
import { type EventAbout, type EventContext, withMember } from './members.ts';

export function openStep(cluster: Cluster, step: Step, context: EventContext): Cluster {
  const { action } = step;
  const rollout =
    cluster.rollout && interrupts(action) ? { ...cluster.rollout, begun: action.member } : cluster.rollout;
  return withMember({ ...cluster, step, rollout }, action.member, (member) => {
    if ('launch' in action) {
      const had = pickTuning(member.launch ?? cluster.spec);
      const kept = member.launch ? had.etcdVersion : assignedVersion(member, had.etcdVersion);
      // The agent's cached binary keeps a member on its version, but to go back from another version the fallback must
      // name it.
      const etcdVersion = cluster.rollout?.version === undefined ? kept : member.version;
      const fallback = member.fallback ?? { ...had, etcdVersion };
      return { launch: action.launch, fallback, operation: context.operation };
    }
    if ('listenWithTls' in action) return action.listenWithTls ? { switchesToTls: true } : {};
    return {
      addSent: member.addSent || hasEffect(action, 'adds-learner'),
      promoteSent: member.promoteSent || hasEffect(action, 'adds-voter'),
      removeSent: member.removeSent || hasEffect(action, 'removes'),
    };
  });
}

export function closeStep(
  cluster: Cluster,
  outcome: 'done' | 'withdrawn',
  { generation }: EventContext,
): Cluster {
  const closed = { ...cluster, step: undefined };
  const { step } = cluster;
  return outcome === 'withdrawn' && step && (interrupts(step.action) || isOwnRemoval(step))
    ? withMember(closed, step.action.member, () => ({ interruptionWithdrawnAt: generation }))
    : closed;
}

const withoutFallbacks = ({ members }: Cluster) =>
  members.map((member) => (member.fallback ? { ...member, fallback: undefined } : member));

/**
 * A member's step can outlast a rollout that was stopped, so `advanced` and `reverted` may come with no rollout open.
 */
export function evolveRollout(
  cluster: Cluster,
  event: EventAbout<'rollout'>,
  context: EventContext,
): Cluster {
  const { rollout } = cluster;
  switch (event.type) {
    case 'rollout.started': {
      const done = cluster.members.filter((member) => staysOnVersion(member, event.rollout.version));
      return {
        ...cluster,
        members: withoutFallbacks(cluster),
        rollout: { ...event.rollout, done: done.map(({ incarnation }) => incarnation) },
      };
    }
    case 'rollout.amended': {
      if (!rollout) return cluster;
      const { allowDowntime, compact } = event;
      // A member that was defragmented before the compaction must be defragmented again to free that space.
      const done = compact && !rollout.compact ? [] : rollout.done;
      return { ...cluster, rollout: { ...rollout, allowDowntime, compact, done } };
    }
    case 'rollout.advanced': {
      const advanced = rollout && { ...rollout, done: [...rollout.done, event.member] };
      return withMember({ ...cluster, rollout: advanced }, event.member, () => ({ fallback: undefined }));
    }
    case 'rollout.reverted': {
      const { member, launch, reason } = event;
      const failure = reason ? { member, reason, generation: context.generation } : rollout?.failure;
      return withMember({ ...cluster, rollout: rollout && { ...rollout, failure } }, member, () => ({
        launch,
        fallback: undefined,
      }));
    }
    case 'rollout.ended': {
      if (!rollout || event.outcome !== 'done') return { ...cluster, rollout: undefined };
      const spec = { ...cluster.spec, ...pickTuning(rollout.tuning) };
      return { ...cluster, rollout: undefined, members: withoutFallbacks(cluster), spec };
    }
  }
}
