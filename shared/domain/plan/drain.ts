import { refOf } from '../state.ts';
import type { Rule, StepRule } from './rule.ts';

/** Stops a drained member. Its agent checks once more that the rest hold a quorum, and takes leadership off it. */
export const stepDown: StepRule = ({ seats }) => {
  const seat = seats.find(({ drain }) => drain && !drain.halted);
  if (seat?.id === undefined || !seat.drain) return undefined;
  return { kind: 'step-down', ...refOf(seat), memberId: seat.id, allowDowntime: seat.drain.allowDowntime };
};

/** A drained member that is not running costs nothing to stop, so it is only told not to start again. */
export const haltStopped: Rule = ({ members }) =>
  members.flatMap((member) =>
    member.drain && !member.drain.halted && member.because === 'not-running'
      ? { type: 'membership.halted', ...refOf(member) }
      : [],
  );
