import type { z } from 'zod';
import type { Point } from '../contracts/changes.ts';
import type { Refusal } from '../contracts/errors.ts';
import type { CaChoice } from '../contracts/pki.ts';
import type { DecisionContext, OperationRequest } from '../domain/engine/request.ts';
import type { Cluster } from '../domain/model/state.ts';

/**
 * A command that callers can send. The log stores a digest of the parsed body, so its keys and defaults must not
 * change.
 */
export interface CommandDefinition<Body = unknown, Input = unknown> {
  /** One line for the reference. */
  summary: string;
  body: z.ZodType<Body, Input>;
}

/** How the engine treats the operation that a command opens. */
export interface OperationPolicy {
  /** Whether it may open while a restore or a recovery is about to replace the cluster. */
  duringRestore: 'allowed' | 'refused';
  /** The operation asks for nothing new, so neither a halt nor the safety checks may refuse it. */
  unconditional?: true;
  /** The operation is opened in all the clusters of a host, under one id. */
  spansClusters?: true;
}

/** A command that opens an operation on a cluster. */
export interface OperationDefinition<Body = unknown, Input = unknown>
  extends CommandDefinition<Body, Input>,
    OperationPolicy {
  /** Returns what the command asks of a cluster that exists. */
  decide(cluster: Cluster, body: Body, context: DecisionContext): OperationRequest | Refusal;
  /**
   * Does the same for a name that no cluster has, or whose cluster has `ended`. Undefined refuses the name as unknown.
   */
  decideWithoutCluster?(
    name: string,
    ended: Cluster | undefined,
    body: Body,
    context: DecisionContext,
  ): OperationRequest | Refusal | undefined;
  /**
   * The command's refusals are about the current members, so during a restore they name the restore as the cause
   * instead.
   */
  actsOnMembers?: true;
  /** The command leaves etcd and its hosts as they are, so a cluster whose import is unfinished takes it. */
  duringImport?: 'allowed';
  /** The command sets the cluster's hosts, so during a restore to other hosts "nothing to change" would be false. */
  setsHosts?: true;
  /** Before the command is decided, the agents are asked for fresh reports that include their whole assignments. */
  needsFreshReports?: true;
  /** Returns the hosts that may get a member. They are first asked for their free ports and their etcd binaries. */
  newHosts?(body: Body): string[];
  /** Returns the CAs that the command supplies. The server checks them, and encrypts the key, before it is decided. */
  cas?(body: Body): CaChoice;
  /** Returns the id of the stored snapshot that the command starts from. */
  snapshotId?(body: Body): string | undefined;
  /** Returns the point in time that it starts from instead. The server first makes a snapshot of that. */
  point?(body: Body): (Point & { cluster?: string | undefined; base?: string | undefined }) | undefined;
}

/** This exists only so that TypeScript infers the type of the body for the definition's functions. */
export const defineOperation = <Body, Input>(definition: OperationDefinition<Body, Input>) => definition;
