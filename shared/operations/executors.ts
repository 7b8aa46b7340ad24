import type { Action } from '../contracts/steps.ts';
import type { Attempt, Execute, StepContext } from '../execution/context.ts';
import { explainErrors } from '../execution/errors.ts';
import { makeSafeToStop } from '../execution/guarded-call.ts';
import { executeDisarm } from './alarms/execute.ts';
import { executeDefrag } from './defrag/execute.ts';
import { executeHandBack, executeTakeOver } from './import/execute.ts';
import { executeAddLearner, executePromote, executeRemove } from './membership/execute.ts';
import { executeMoveLeader } from './move-leader/execute.ts';
import { executeUpdatePeer } from './readdress/execute.ts';
import { executeReloadTls } from './reload-tls/execute.ts';
import { executeRestart } from './restart/execute.ts';
import type { ActionOf } from './step-definition.ts';
import { executeCancelDowngrade } from './upgrade/execute.ts';

/** The agent's half of every kind of step. */
const EXECUTORS: { [Kind in Action['kind']]: Execute<Kind> } = {
  'add-learner': executeAddLearner,
  promote: executePromote,
  remove: executeRemove,
  'update-peer': executeUpdatePeer,
  'step-down': makeSafeToStop,
  restart: executeRestart,
  'reload-tls': executeReloadTls,
  'take-over': executeTakeOver,
  'hand-back': executeHandBack,
  defrag: executeDefrag,
  disarm: executeDisarm,
  'move-leader': executeMoveLeader,
  'cancel-downgrade': executeCancelDowngrade,
};

/** Makes one attempt at a step, and turns an error from etcd into the outcome of the attempt. */
export const executeStep = <Kind extends Action['kind']>(
  action: ActionOf<Kind> & { kind: Kind },
  context: StepContext,
): Promise<Attempt> => explainErrors(action, EXECUTORS[action.kind](action, context));
