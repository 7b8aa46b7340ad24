import type { Accepted, ClusterCommand, HostCommand, LoginCommand } from '../../shared/contracts/commands.ts';
import { type Reason, type Refusal, refuse } from '../../shared/contracts/errors.ts';
import { subjects } from '../../shared/contracts/subjects.ts';
import { decide } from '../../shared/domain/engine/decide.ts';
import { decisionOn } from '../../shared/domain/engine/decision.ts';
import type { Origin, Outcome } from '../../shared/domain/engine/open-operation.ts';
import { unknownHosts } from '../../shared/domain/engine/request.ts';
import { decideIn, hostEventOf, objectionToHostCommand } from '../../shared/domain/hosts/register.ts';
import { remnantOf } from '../../shared/domain/model/evolve/operations.ts';
import type { Reports } from '../../shared/domain/model/reports.ts';
import { everyMemberOf, type Member } from '../../shared/domain/model/state.ts';
import { distinct } from '../../shared/domain/views/operation.ts';
import { takeBackDrain } from '../../shared/operations/cancel/command.ts';
import { runCertificateCommand } from './certificates.ts';
import type { Journal } from './decision-writer.ts';
import { runExport } from './export.ts';
import { prepareLogin } from './login.ts';
import { preflight } from './snapshots/preflight.ts';
import { surveyNewHosts } from './survey.ts';

export type Reply = Accepted | Refusal;

/** Decides and appends until a decision lands or none is needed. A lost race is decided afresh. */
async function settle(
  journal: Journal,
  cluster: string,
  { operation }: Origin,
  decideNow: () => Outcome | Refusal,
): Promise<Reply> {
  for (;;) {
    const state = journal.mirror.fleet.clusters.get(cluster);
    // An earlier attempt may have landed although its append timed out.
    const landed = state && remnantOf(state, operation);
    if (landed) return { ok: true, changed: true, operation, seq: landed.seq, done: false, warnings: [] };

    const outcome = decideNow();
    if (!outcome.ok) return outcome;
    const { decision, steps: _, repeatOfSeq: __, obstacles: ___, ...reply } = outcome;
    if (!decision) return { ...reply, changed: false, seq: state?.seq ?? 0 };
    const seq = await journal.record(decision);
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
function holdingsOf(cluster: string, { mirror }: Journal): Promise<Reports> {
  const world = mirror.world();
  const holders = [...world.fleet.hosts.keys()].filter((host) => {
    const hearing = world.host(host);
    return (
      hearing.presence === 'online' && hearing.report.members.some((member) => member.cluster === cluster)
    );
  });
  return mirror.probe(cluster, holders);
}

async function snapshotNamedBy({ verb, target, body }: ClusterCommand, { snapshots }: Journal) {
  const id = verb === 'restore' ? body.snapshot : verb === 'form' ? body.fromSnapshot : undefined;
  return id === undefined ? undefined : snapshots.find(target, id);
}

/** A log that has lost a drain has lost it of the host too, which could then be given new members. */
async function restoreDrains(journal: Journal, cluster: string, { by }: Origin): Promise<void> {
  const members = journal.mirror.fleet.clusters.get(cluster)?.members ?? [];
  for (const { host } of members.filter(({ drain }) => drain)) {
    const drain: HostCommand = { verb: 'drain', target: host, body: { dryRun: false, allowDowntime: false } };
    await recordOnHost(journal, drain, {
      kind: 'drain',
      by,
      operation: journal.context().newId(),
      command: undefined,
    });
  }
}

async function runLoginCommand(journal: Journal, command: LoginCommand, origin: Origin): Promise<Reply> {
  const prepared = await prepareLogin(journal, command, origin);
  if (!prepared.ok) return prepared;
  if (!command.body.dryRun) return settle(journal, command.target, prepared.origin, prepared.decideNow);
  const outcome = prepared.decideNow();
  return outcome.ok ? rehearsed([outcome], journal.mirror.fleet.seq) : outcome;
}

export async function runClusterCommand(
  journal: Journal,
  command: ClusterCommand,
  origin: Origin,
): Promise<Reply> {
  if (command.verb === 'cert-issue' || command.verb === 'cert-forget')
    return runCertificateCommand(journal, command, origin.by);
  if (command.verb === 'login-set' || command.verb === 'login-remove')
    return runLoginCommand(journal, command, origin);
  if (command.verb === 'export') return runExport(journal, command, origin.by);
  const probes = command.verb === 'adopt' || command.verb === 'recover';
  const reports = probes ? await holdingsOf(command.target, journal) : undefined;
  const [snapshot, survey] = await Promise.all([
    snapshotNamedBy(command, journal),
    surveyNewHosts(journal, command),
  ]);
  const decideNow = () => {
    const context = journal.context(reports);
    return decide(command, origin, { ...context, world: survey.over(context.world), snapshot });
  };
  const { world } = journal.context(reports);
  const objection = await preflight(journal.snapshots, { command, snapshot, world, decideNow });
  if (objection) return refuse(objection);
  if (command.body.dryRun) {
    const outcome = decideNow();
    return outcome.ok ? rehearsed([outcome], journal.mirror.fleet.seq, survey.problems) : outcome;
  }
  const reply = await settle(journal, command.target, origin, decideNow);
  if (reply.ok && command.verb === 'adopt') await restoreDrains(journal, command.target, origin);
  return reply;
}

/** Takes a drain back in the clusters that accepted it, since another has refused it. */
async function takeBack(journal: Journal, host: string, { by, operation }: Origin, refusal: Reason) {
  const { fleet } = journal.mirror;
  const { drained = false, lastCommand } = fleet.hosts.get(host) ?? {};
  const isOurs = lastCommand?.operation === operation;
  const drain = { host, operation, wasDrained: drained && !isOurs };
  for (const { name } of fleet.clustersOn(host)) {
    for (;;) {
      const context = journal.context();
      const cluster = context.world.fleet.clusters.get(name);
      const events = cluster ? takeBackDrain(cluster, drain, refusal) : [];
      if (events.length === 0) break;
      const decision = decisionOn(name, cluster, events, { by, operation }, context);
      if ((await journal.record(decision)) !== 'conflict') break;
    }
  }
  if (!isOurs) return;
  const undrain: HostCommand = { verb: 'undrain', target: host, body: { dryRun: false } };
  const undoing = { kind: undrain.verb, by, operation: journal.context().newId(), command: undefined };
  await recordOnHost(journal, undrain, undoing);
}

/** Applies a command to each of these clusters, or to none: a refusal in one takes a drain back in the others. */
async function settleInAll(
  journal: Journal,
  names: string[],
  command: HostCommand,
  originIn: (cluster: string) => Origin,
): Promise<Accepted[] | Refusal> {
  const replies: Accepted[] = [];
  for (const name of names) {
    const origin = originIn(name);
    const reply = await settle(journal, name, origin, () =>
      decideIn(name, command, origin, journal.context()),
    );
    if (!reply.ok) {
      // All clusters agreed a moment ago, so another command has just got in between.
      if (command.verb === 'drain') await takeBack(journal, command.target, origin, reply.error);
      return reply;
    }
    replies.push(reply);
  }
  return replies;
}

async function recordOnHost(
  journal: Journal,
  command: HostCommand,
  origin: Origin,
): Promise<number | undefined> {
  for (;;) {
    const context = journal.context();
    const host = context.world.fleet.hosts.get(command.target);
    const event = host && hostEventOf(host, command, origin, context);
    if (!event) return undefined;
    const seq = await journal.append(subjects.hostEvent(command.target), event);
    if (seq !== 'conflict') return seq;
  }
}

/** The clusters that have a member on a host, or prepare one there for a restore. */
const clustersWith = (host: string, { mirror }: Journal, which = (_: Member) => true): string[] =>
  mirror.fleet
    .clustersOn(host)
    .filter((cluster) => everyMemberOf(cluster).some((member) => member.host === host && which(member)))
    .map(({ name }) => name);

export async function runHostCommand(journal: Journal, command: HostCommand, origin: Origin): Promise<Reply> {
  const context = journal.context();
  const { fleet } = context.world;
  const { verb, target } = command;
  const host = fleet.hosts.get(target) ?? (verb === 'forget' ? fleet.hostEvenIfForgotten(target) : undefined);
  if (!host) return unknownHosts([target], context.world, 'Check the name with: quorate hosts');
  const objection = objectionToHostCommand(host, verb, context);
  if (objection) return refuse(objection);

  const names = verb === 'forget' ? [] : clustersWith(target, journal);
  const outcomes: Outcome[] = [];
  for (const name of names) {
    const outcome = decideIn(name, command, origin, context);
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
  let replies = await settleInAll(journal, overtaken ? repeatedIn : names, command, originIn);
  if (!Array.isArray(replies)) return replies;
  const recorded = overtaken ? undefined : await recordOnHost(journal, command, origin);

  // A member may have been given to the host before the log said that it is drained. None can start there after.
  const isDrained = verb === 'drain' && journal.mirror.fleet.hosts.get(target)?.drained;
  if (isDrained && clustersWith(target, journal, ({ drain }) => !drain).length > 0) {
    replies = await settleInAll(journal, clustersWith(target, journal), command, () => afresh);
    if (!Array.isArray(replies)) return replies;
  }
  const changed = recorded !== undefined || replies.some((reply) => reply.changed);
  const open = replies.find(({ done }) => !done);
  return {
    ok: true,
    changed,
    operation: open?.operation ?? (changed ? origin.operation : host.lastCommand?.operation),
    seq: journal.mirror.fleet.seq,
    done: open === undefined,
    warnings: replies.flatMap(({ warnings }) => warnings),
  };
}
