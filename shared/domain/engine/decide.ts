import { type Reason, type Refusal, refuse } from '../../contracts/errors.ts';
import type { CommandKey, Decision } from '../../contracts/events.ts';
import { isImporting } from '../../contracts/import.ts';
import type { OperationDefinition } from '../../operations/command-definition.ts';
import { checkHasCertificates } from '../../operations/import/certificates.ts';
import { clusterObserved } from '../../operations/import/reasons.ts';
import {
  type ChangeCommand,
  type ClusterCommand,
  type HostCommand,
  operationDefinition,
} from '../../operations/index.ts';
import { isOnHosts } from '../../operations/restore/successor.ts';
import { computeDigest } from '../../runtime/digest.ts';
import { checkHalt, checkLaterEvent } from '../health/halt.ts';
import { applyDecision } from '../model/evolve.ts';
import type { PlannerInput } from '../model/planner-input.ts';
import { allMembers, type Cluster, wantedHosts } from '../model/state.ts';
import { checkNeeds, clusterNeeds, type HostNeed } from './capabilities.ts';
import {
  answerRepeat,
  type CommandOrigin,
  type Outcome,
  openOperation,
  restoreRunning,
} from './open-operation.ts';
import type { DecisionContext, OperationRequest } from './request.ts';
import { unknownCluster } from './unknown-names.ts';

export function commandOrigin(
  { verb, target, body }: ClusterCommand | HostCommand,
  operation: string,
): CommandOrigin {
  const { id, by = 'anonymous', dryRun: _, ...given } = body;
  // A digest of a password would let anyone who reads the log test guesses at it.
  const terms = verb === 'import' ? { ...given, password: undefined } : given;
  const command: CommandKey | undefined =
    id === undefined ? undefined : { id, digest: computeDigest([verb, target, terms]) };
  return { kind: verb, by, operation, command };
}

function toRequest(
  command: ChangeCommand,
  cluster: Cluster | undefined,
  context: DecisionContext,
): OperationRequest | Refusal {
  const { target, body } = command;
  const definition = operationDefinition(command);
  if (cluster && !cluster.destroyed) return definition.decide(cluster, body, context);
  return (
    definition.decideWithoutCluster?.(target, cluster, body, context) ?? unknownCluster(target, context.input)
  );
}

/**
 * Whether a request's answer is about members that a restore is about to replace. A refusal would then name the wrong
 * cause, and "nothing to change" would soon be false if the restore is to other hosts.
 */
function isOvertakenByRestore(
  cluster: Cluster,
  { actsOnMembers, setsHosts }: OperationDefinition,
  request: OperationRequest | Refusal,
): boolean {
  if (!cluster.successor) return false;
  if (!request.ok) return actsOnMembers === true;
  return setsHosts === true && !isOnHosts(cluster.successor, wantedHosts(cluster));
}

/**
 * Returns why some host cannot do what a decision asks of it. Only new demands count, so that a cluster that already
 * has such a host can still be repaired.
 */
function checkHostFitness(
  before: Cluster | undefined,
  decision: Decision,
  input: PlannerInput,
): Reason | undefined {
  const after = applyDecision(before, decision, input.fleet.seq + 1);
  if (!after) return undefined;
  const present = before?.members.map(({ host }) => host) ?? [];
  const known = before ? allMembers(before).map(({ incarnation }) => incarnation) : [];
  const [later] = allMembers(after)
    .filter(({ host, incarnation }) => !present.includes(host) && !known.includes(incarnation))
    .flatMap(
      ({ host }) => checkLaterEvent(host, input.fleet) ?? checkHasCertificates(host, after, input) ?? [],
    );
  if (later) return later;

  // A new rollout gives every member a step, so all needs count as new.
  const startsRollout = after.rollout !== undefined && after.rollout.id !== before?.rollout?.id;
  const standing = before && !startsRollout ? clusterNeeds(before) : [];
  const isNew = ({ member, capability }: HostNeed) =>
    !standing.some((need) => need.member === member && need.capability === capability);
  return checkNeeds(clusterNeeds(after).filter(isNew), input);
}

/** Decides a command on a cluster. The result is one decision, no change, or a refusal. */
export function decide(
  command: ChangeCommand,
  origin: CommandOrigin,
  context: DecisionContext,
): Outcome | Refusal {
  const cluster = context.input.fleet.clusters.get(command.target);
  const repeat = answerRepeat(cluster, origin.command);
  if (repeat) return repeat;
  const definition = operationDefinition(command);
  const halt = cluster && checkHalt(cluster, context.input);
  if (halt && !definition.unconditional) return refuse(halt);
  if (cluster && !cluster.destroyed && isImporting(cluster.spec) && !definition.duringImport)
    return refuse(clusterObserved(cluster.name, wantedHosts(cluster), command.verb));
  const request = toRequest(command, cluster, context);
  if (cluster && isOvertakenByRestore(cluster, definition, request))
    return restoreRunning(cluster, command.verb);
  const outcome = request.ok
    ? openOperation(command.target, cluster, request, origin, definition, context)
    : request;

  if (!outcome.ok || !outcome.decision || definition.unconditional) return outcome;
  const objection = checkHostFitness(cluster, outcome.decision, context.input);
  return objection ? refuse(objection) : outcome;
}
