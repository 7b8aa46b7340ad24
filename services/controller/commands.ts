import type { Accepted, ClusterCommand, HostCommand, LoginCommand } from '../../shared/contracts/commands.ts';
import { type Reason, type Refusal, refuse } from '../../shared/contracts/errors.ts';
import { subjects } from '../../shared/contracts/subjects.ts';
import { decide } from '../../shared/domain/engine/decide.ts';
import { newDecision } from '../../shared/domain/engine/decision.ts';
import type { CommandOrigin, Outcome } from '../../shared/domain/engine/open-operation.ts';
import { unknownHosts } from '../../shared/domain/engine/request.ts';
import { checkHostCommand, decideHostCommand, hostEventOf } from '../../shared/domain/hosts/register.ts';
import { findOperationRecord } from '../../shared/domain/model/evolve/operations.ts';
import type { Reports } from '../../shared/domain/model/reports.ts';
import { allMembers, type Member } from '../../shared/domain/model/state.ts';
import { distinct } from '../../shared/domain/views/operation.ts';
import { takeBackDrain } from '../../shared/operations/cancel/command.ts';
import { runCertificateCommand } from './certificates.ts';
import type { DecisionWriter } from './decision-writer.ts';
import { runExport } from './export.ts';
import { prepareLogin } from './login.ts';
import { preflight } from './snapshots/preflight.ts';
import { surveyNewHosts } from './survey.ts';

export type Reply = Accepted | Refusal;

/** Decides and appends until a decision lands or none is needed. A lost race is decided afresh. */
async function settle(
  writer: DecisionWriter,
  cluster: string,
  { operation }: CommandOrigin,
  decideNow: () => Outcome | Refusal,
): Promise<Reply> {
  for (;;) {
    const state = writer.state.fleet.clusters.get(cluster);
    // An earlier attempt may have landed although its append timed out.
    const landed = state && findOperationRecord(state, operation);
    if (landed) return { ok: true, changed: true, operation, seq: landed.seq, done: false, warnings: [] };

    const outcome = decideNow();
    if (!outcome.ok) return outcome;
    const { decision, steps: _, repeatOfSeq: __, obstacles: ___, ...reply } = outcome;
    if (!decision) return { ...reply, changed: false, seq: state?.seq ?? 0 };
    const seq = await writer.record(decision);
    if (seq !== 'conflict') return { ...reply, changed: true, seq };
  }
}

const rehearsed = (outcomes: Outcome[], seq: number, problems: Reason[] = []): Accepted => ({
  ok: true,
  changed: false,
  seq,
  done: true,
  warnings: distinct([
    ...outcomes.flatMap(({ warnings, obstacles }) => [...warnings, ...obstacles]),
    ...problems,
  ]),
  steps: outcomes.flatMap(({ steps }) => steps),
});

/** Fresh reports, whole assignments included, from every host that holds a member of a cluster. */
function holdingsOf(cluster: string, { state }: DecisionWriter): Promise<Reports> {
  const input = state.input();
  const holders = [...input.fleet.hosts.keys()].filter((host) => {
    const agentStatus = input.host(host);
    return (
      agentStatus.presence === 'online' &&
      agentStatus.report.members.some((member) => member.cluster === cluster)
    );
  });
  return state.probe(cluster, holders);
}

async function snapshotNamedBy({ verb, target, body }: ClusterCommand, { snapshots }: DecisionWriter) {
  const id = verb === 'restore' ? body.snapshot : verb === 'form' ? body.fromSnapshot : undefined;
  return id === undefined ? undefined : snapshots.find(target, id);
}

/** A log that has lost a drain has lost it of the host too, which could then be given new members. */
async function restoreDrains(writer: DecisionWriter, cluster: string, { by }: CommandOrigin): Promise<void> {
  const members = writer.state.fleet.clusters.get(cluster)?.members ?? [];
  for (const { host } of members.filter(({ drain }) => drain)) {
    const drain: HostCommand = { verb: 'drain', target: host, body: { dryRun: false, allowDowntime: false } };
    await recordOnHost(writer, drain, {
      kind: 'drain',
      by,
      operation: writer.context().newId(),
      command: undefined,
    });
  }
}

async function runLoginCommand(
  writer: DecisionWriter,
  command: LoginCommand,
  origin: CommandOrigin,
): Promise<Reply> {
  const prepared = await prepareLogin(writer, command, origin);
  if (!prepared.ok) return prepared;
  if (!command.body.dryRun) return settle(writer, command.target, prepared.origin, prepared.decideNow);
  const outcome = prepared.decideNow();
  return outcome.ok ? rehearsed([outcome], writer.state.fleet.seq) : outcome;
}

export async function runClusterCommand(
  writer: DecisionWriter,
  command: ClusterCommand,
  origin: CommandOrigin,
): Promise<Reply> {
  if (command.verb === 'cert-issue' || command.verb === 'cert-forget')
    return runCertificateCommand(writer, command, origin.by);
  if (command.verb === 'login-set' || command.verb === 'login-remove')
    return runLoginCommand(writer, command, origin);
  if (command.verb === 'export') return runExport(writer, command, origin.by);
  const probes = command.verb === 'adopt' || command.verb === 'recover';
  const reports = probes ? await holdingsOf(command.target, writer) : undefined;
  const [snapshot, survey] = await Promise.all([
    snapshotNamedBy(command, writer),
    surveyNewHosts(writer, command),
  ]);
  const decideNow = () => {
    const context = writer.context(reports);
    return decide(command, origin, { ...context, input: survey.over(context.input), snapshot });
  };
  const { input } = writer.context(reports);
  const objection = await preflight(writer.snapshots, { command, snapshot, input, decideNow });
  if (objection) return refuse(objection);
  if (command.body.dryRun) {
    const outcome = decideNow();
    return outcome.ok ? rehearsed([outcome], writer.state.fleet.seq, survey.problems) : outcome;
  }
  const reply = await settle(writer, command.target, origin, decideNow);
  if (reply.ok && command.verb === 'adopt') await restoreDrains(writer, command.target, origin);
  return reply;
}

/** Takes a drain back in the clusters that accepted it, since another has refused it. */
async function takeBack(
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
    for (;;) {
      const context = writer.context();
      const cluster = context.input.fleet.clusters.get(name);
      const events = cluster ? takeBackDrain(cluster, drain, refusal) : [];
      if (events.length === 0) break;
      const decision = newDecision(name, cluster, events, { by, operation }, context);
      if ((await writer.record(decision)) !== 'conflict') break;
    }
  }
  if (!isOurs) return;
  const undrain: HostCommand = { verb: 'undrain', target: host, body: { dryRun: false } };
  const undoing = { kind: undrain.verb, by, operation: writer.context().newId(), command: undefined };
  await recordOnHost(writer, undrain, undoing);
}

/** Applies a command to each of these clusters, or to none: a refusal in one takes a drain back in the others. */
async function settleInAll(
  writer: DecisionWriter,
  names: string[],
  command: HostCommand,
  originIn: (cluster: string) => CommandOrigin,
): Promise<Accepted[] | Refusal> {
  const replies: Accepted[] = [];
  for (const name of names) {
    const origin = originIn(name);
    const reply = await settle(writer, name, origin, () =>
      decideHostCommand(name, command, origin, writer.context()),
    );
    if (!reply.ok) {
      // All clusters agreed a moment ago, so another command has just got in between.
      if (command.verb === 'drain') await takeBack(writer, command.target, origin, reply.error);
      return reply;
    }
    replies.push(reply);
  }
  return replies;
}

async function recordOnHost(
  writer: DecisionWriter,
  command: HostCommand,
  origin: CommandOrigin,
): Promise<number | undefined> {
  for (;;) {
    const context = writer.context();
    const host = context.input.fleet.hosts.get(command.target);
    const event = host && hostEventOf(host, command, origin, context);
    if (!event) return undefined;
    const seq = await writer.append(subjects.hostEvent(command.target), event);
    if (seq !== 'conflict') return seq;
  }
}

/** The clusters that have a member on a host, or prepare one there for a restore. */
const clustersWith = (host: string, { state }: DecisionWriter, which = (_: Member) => true): string[] =>
  state.fleet
    .clustersOn(host)
    .filter((cluster) => allMembers(cluster).some((member) => member.host === host && which(member)))
    .map(({ name }) => name);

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
  if (command.body.dryRun) return rehearsed(outcomes, fleet.seq);

  const repeatedIn = names.filter((_, index) => outcomes[index]?.repeatOfSeq !== undefined);
  // A repeat must not undo a later command.
  const overtaken = outcomes.some(({ repeatOfSeq = Infinity }) => repeatOfSeq < (host.lastCommand?.seq ?? 0));
  // If the first attempt was cut short, the repeat opens one operation in all clusters, since its caller follows only one.
  const cutShort =
    !overtaken && (host.drained !== (verb === 'drain') || outcomes.some(({ decision }) => decision));
  const afresh = { ...origin, command: undefined };
  const originIn = (name: string) => (cutShort && repeatedIn.includes(name) ? afresh : origin);
  let replies = await settleInAll(writer, overtaken ? repeatedIn : names, command, originIn);
  if (!Array.isArray(replies)) return replies;
  const recorded = overtaken ? undefined : await recordOnHost(writer, command, origin);

  // A member may have been given to the host before the log said that it is drained. None can start there after.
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
