import type { z } from 'zod';
import type { Refusal } from '../contracts/errors.ts';
import type { DecisionContext, OperationRequest } from '../domain/engine/request.ts';
import type { Cluster } from '../domain/model/state.ts';

/** A command that callers can send. The digest in the log is taken of the parsed body, so its keys and defaults must stay as they are. */
export interface CommandDefinition<Body = unknown, Input = unknown> {
  /** One line for the reference. */
  summary: string;
  body: z.ZodType<Body, Input>;
}

/** How the engine treats the operation that a command opens. */
export interface OperationPolicy {
  /** Whether it may open while a restore or a recovery is about to replace the cluster. */
  duringRestore: 'allowed' | 'refused';
  /** It asks for nothing new, so neither a halt nor the state that it finds may refuse it. */
  unconditional?: true;
  /** It is opened in all the clusters of a host, under one id. */
  spansClusters?: true;
}

/** A command that opens an operation on a cluster. */
export interface OperationDefinition<Body = unknown, Input = unknown>
  extends CommandDefinition<Body, Input>,
    OperationPolicy {
  /** What the command asks of a cluster that exists. */
  decide(cluster: Cluster, body: Body, context: DecisionContext): OperationRequest | Refusal;
  /** The same for a name that no cluster has, or whose cluster has `ended`. Undefined refuses the name as unknown. */
  decideWithoutCluster?(
    name: string,
    ended: Cluster | undefined,
    body: Body,
    context: DecisionContext,
  ): OperationRequest | Refusal | undefined;
  /** Its refusals are about the present members. During a restore, the restore is given as the cause in their place. */
  actsOnMembers?: true;
  /** It says which hosts the cluster is to have. During a restore to other hosts, "nothing to change" would be false. */
  setsHosts?: true;
  /** It is decided on reports that the agents are asked for then, with their whole assignments. */
  needsFreshReports?: true;
  /** The hosts that may get a member. They are asked for their free ports and programs first. */
  newHosts?(body: Body): string[];
  /** The id of the stored snapshot that it starts from. */
  snapshotId?(body: Body): string | undefined;
}

/** Only infers the type of the body for the definition's functions. */
export const defineOperation = <Body, Input>(definition: OperationDefinition<Body, Input>) => definition;
