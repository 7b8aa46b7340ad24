import type { Reason } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import type { EncryptedLogin } from '../../contracts/login.ts';
import type { AdmittedCas } from '../../contracts/pki.ts';
import type { Snapshot } from '../../contracts/snapshots.ts';
import type { Goal } from '../../contracts/steps.ts';
import type { HostSurveyAnswer, ImportPlan } from '../../contracts/survey.ts';
import type { PlannerInput } from '../model/planner-input.ts';
import type { NewId } from './rule.ts';

/** What a command asks for: the events that change the wanted state, and the goals that its caller then waits for. */
export interface OperationRequest {
  ok: true;
  events: ClusterEvent[];
  goals: Goal[];
  warnings?: Reason[];
  found?: ImportPlan;
}

export interface DecisionContext {
  input: PlannerInput;
  newId: NewId;
  /** The id of the server's secret. */
  secret: string;
  /** The id of the secret that a rotation is replacing, which the server can still sign with. */
  retiring?: string | undefined;
  /** The CAs that the command supplies, if it can supply any. */
  cas?: AdmittedCas | undefined;
  /** In an import: what the agent on each host has found, and the login that the command supplies. */
  surveys?: ReadonlyMap<string, HostSurveyAnswer> | undefined;
  login?: EncryptedLogin | undefined;
  /** In an import of a cluster that Quorate has released: the certificates that it had revoked. */
  revokedSerials?: string[] | undefined;
  /** The stored snapshot that the command names, if it names one and that exists. */
  snapshot?: Snapshot | undefined;
}
