import type { ClusterEvent } from '../../contracts/events.ts';
import { refOf } from '../state.ts';
import type { Rule, StepRule } from './rule.ts';

/** Before a drained member stops, an agent checks that the rest hold a quorum, and takes leadership off it. */
export const stepDown: StepRule = ({ seats }) => {
  const seat = seats.find(({ drain }) => drain && !drain.halted);
  if (seat?.id === undefined || !seat.drain) return undefined;
  return { kind: 'step-down', ...refOf(seat), memberId: seat.id, allowDowntime: seat.drain.allowDowntime };
};

/** Tells a drained member to stop, once it has stepped down or if it is not running anyway. */
export const halt: Rule = ({ cluster: { step }, members, testimonies }) => {
  const steppedDown =
    step?.action.kind === 'step-down' &&
    testimonies.some(
      ({ observation }) => observation.step?.id === step.id && observation.step.state === 'done',
    );
  for (const member of members.filter(({ drain }) => drain && !drain.halted)) {
    const halted: ClusterEvent = { type: 'membership.halted', ...refOf(member) };
    if (step?.action.member !== member.incarnation) {
      if (member.because === 'not-running') return [halted];
    } else if (steppedDown) {
      return [halted, { type: 'step.closed', step: step.id, outcome: 'done' }];
    }
  }
  return [];
};
