import { eachMember, type Phase, type RolloutDefinition } from '../../domain/engine/rollout/phases.ts';
import { wait } from '../../domain/engine/rule.ts';
import { hasRestarted, restartAction } from '../restart/rollout.ts';

/** No member changes its version until the snapshot that the command has ordered is stored. */
const awaitSnapshot: Phase = ({ awaitsSnapshot }) => (awaitsSnapshot ? wait() : undefined);

/** An upgrade and a downgrade differ only in what each member's agent has to prepare. */
export const versionRollout: RolloutDefinition = {
  describe: ({ kind, version }) => `${kind} to ${version}`,
  phases: [awaitSnapshot, eachMember(restartAction)],
  memberStep: restartAction,
  isMemberDone: (member, { version }, assessment) =>
    member.version === version && hasRestarted(member, assessment),
};
