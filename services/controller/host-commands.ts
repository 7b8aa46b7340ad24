import type { Accepted } from '../../shared/contracts/commands.ts';
import { type Reason, type Refusal, refuse } from '../../shared/contracts/errors.ts';
import { subjects } from '../../shared/contracts/subjects.ts';
import {
  checkHostCommand,
  decideHostCommand,
  toHostEvent,
} from '../../shared/domain/engine/decide-on-host.ts';
import { newDecision } from '../../shared/domain/engine/decision.ts';
import type { CommandOrigin, Outcome } from '../../shared/domain/engine/open-operation.ts';
import { unknownHosts } from '../../shared/domain/engine/unknown-names.ts';
import { allMembers, type Member } from '../../shared/domain/model/state.ts';
import { takeBackDrain } from '../../shared/operations/drain/commands.ts';
import type { HostCommand } from '../../shared/operations/index.ts';
import type { DecisionWriter } from './decision-writer.ts';
import { dryRunReply, type Reply, retryOnConflict, settle } from './settle.ts';

/**
 * Marks the hosts of an adopted cluster's drained members as drained. A log that lost a member's drain also lost the
 * host's, and that host could otherwise be given new members.
 */
export async function restoreDrains(
  writer: DecisionWriter,
  cluster: string,
  { by }: CommandOrigin,
): Promise<void> {
  const members = writer.state.fleet.clusters.get(cluster)?.members ?? [];
  for (const { host } of members.filter(({ drain }) => drain)) {
    const drain: HostCommand = { verb: 'drain', target: host, body: { dryRun: false, allowDowntime: false } };
    await recordFollowUp(writer, drain, by);
  }
}

/** Rolls a drain back in the clusters that accepted it, after another cluster has refused it. */
async function rollBackDrain(
  writer: DecisionWriter,
  host: string,
  { by, operation }: CommandOrigin,
  refusal: Reason,
) {
  const { fleet } = writer.state;
  const { drained = false, lastCommand } = fleet.hosts.get(host) ?? {};
  const isOurs = lastCommand?.operation === operation;
  const drain = { host, operation, wasDrained: drained && !isOurs };
  for (const { name } of fleet.clustersOn(host)) {
    await retryOnConflict(async () => {
      const context = writer.context();
      const cluster = context.input.fleet.clusters.get(name);
      const events = cluster ? takeBackDrain(cluster, drain, refusal) : [];
      if (events.length > 0)
        return writer.record(newDecision(name, cluster, events, { by, operation }, context));
    });
  }
  if (isOurs) await recordFollowUp(writer, { verb: 'undrain', target: host, body: { dryRun: false } }, by);
}

/** Applies a command to each of these clusters. If one refuses a drain, it is rolled back in the others. */
async function settleInAll(
  writer: DecisionWriter,
  names: string[],
  command: HostCommand,
  originForCluster: (cluster: string) => CommandOrigin,
): Promise<Accepted[] | Refusal> {
  const replies: Accepted[] = [];
  for (const name of names) {
    const origin = originForCluster(name);
    const reply = await settle(writer, name, origin, () =>
      decideHostCommand(name, command, origin, writer.context()),
    );
    if (!reply.ok) {
      // All clusters agreed a moment ago, so another command must have come in between.
      if (command.verb === 'drain') await rollBackDrain(writer, command.target, origin, reply.error);
      return reply;
    }
    replies.push(reply);
  }
  return replies;
}

/** Logs a command on the host itself. Returns the entry's sequence, or undefined if it changes nothing there. */
const recordOnHost = (writer: DecisionWriter, command: HostCommand, origin: CommandOrigin) =>
  retryOnConflict(async () => {
    const context = writer.context();
    const host = context.input.fleet.hosts.get(command.target);
    const event = host && toHostEvent(host, command, origin, context);
    return event && writer.append(subjects.hostEvent(command.target), event);
  });

/** Logs a host command that Quorate gives by itself, as a consequence of a command from `by`. */
const recordFollowUp = (writer: DecisionWriter, command: HostCommand, by: string) =>
  recordOnHost(writer, command, {
    kind: command.verb,
    by,
    operation: writer.context().newId(),
    command: undefined,
  });

/** Lists the clusters that have a member on a host, or are preparing one there for a restore. */
const clustersWith = (host: string, { state }: DecisionWriter, which = (_: Member) => true): string[] =>
  state.fleet
    .clustersOn(host)
    .filter((cluster) => allMembers(cluster).some((member) => member.host === host && which(member)))
    .map(({ name }) => name);

/** Runs `drain`, `undrain` or `forget`: first in every cluster on the host, then on the host itself. */
export async function runHostCommand(
  writer: DecisionWriter,
  command: HostCommand,
  origin: CommandOrigin,
): Promise<Reply> {
  const context = writer.context();
  const { fleet } = context.input;
  const { verb, target } = command;
  const host = fleet.hosts.get(target) ?? (verb === 'forget' ? fleet.hostEvenIfForgotten(target) : undefined);
  if (!host) return unknownHosts([target], context.input, 'Check the name with: quorate hosts');
  const objection = checkHostCommand(host, verb, context);
  if (objection) return refuse(objection);

  const names = verb === 'forget' ? [] : clustersWith(target, writer);
  const outcomes: Outcome[] = [];
  for (const name of names) {
    const outcome = decideHostCommand(name, command, origin, context);
    if (!outcome.ok) return outcome;
    outcomes.push(outcome);
  }
  if (command.body.dryRun) return dryRunReply(outcomes, fleet.seq);

  const repeatedIn = names.filter((_, index) => outcomes[index]?.repeatOfSeq !== undefined);
  // A repeated command must not undo a later one.
  const overtaken = outcomes.some(({ repeatOfSeq = Infinity }) => repeatOfSeq < (host.lastCommand?.seq ?? 0));
  // If the first attempt was cut short, the repeat opens the same operation in all clusters, since its caller follows
  // only one operation.
  const cutShort =
    !overtaken && (host.drained !== (verb === 'drain') || outcomes.some(({ decision }) => decision));
  const afresh = { ...origin, command: undefined };
  const originForCluster = (name: string) => (cutShort && repeatedIn.includes(name) ? afresh : origin);
  let replies = await settleInAll(writer, overtaken ? repeatedIn : names, command, originForCluster);
  if (!Array.isArray(replies)) return replies;
  const recorded = overtaken ? undefined : await recordOnHost(writer, command, origin);

  // The host may have been given a member before its drain was logged. No member can start there afterwards.
  const isDrained = verb === 'drain' && writer.state.fleet.hosts.get(target)?.drained;
  if (isDrained && clustersWith(target, writer, ({ drain }) => !drain).length > 0) {
    replies = await settleInAll(writer, clustersWith(target, writer), command, () => afresh);
    if (!Array.isArray(replies)) return replies;
  }
  const changed = recorded !== undefined || replies.some((reply) => reply.changed);
  const open = replies.find(({ done }) => !done);
  return {
    ok: true,
    changed,
    operation: open?.operation ?? (changed ? origin.operation : host.lastCommand?.operation),
    seq: writer.state.fleet.seq,
    done: open === undefined,
    warnings: replies.flatMap(({ warnings }) => warnings),
  };
}
