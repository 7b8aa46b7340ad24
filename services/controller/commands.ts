import type { Accepted, ClusterCommand, HostCommand } from '../../shared/contracts/commands.ts';
import { type Refusal, refuse } from '../../shared/contracts/errors.ts';
import { subjects } from '../../shared/contracts/subjects.ts';
import { decideIn, hostEventOf, objectionToForgetting } from '../../shared/domain/decide/host.ts';
import { decide } from '../../shared/domain/decide/index.ts';
import type { Origin, Outcome } from '../../shared/domain/decide/operation.ts';
import { unknownHosts } from '../../shared/domain/decide/request.ts';
import { remnantOf } from '../../shared/domain/fold/operations.ts';
import type { Reports } from '../../shared/domain/reports.ts';
import { runCertificateCommand } from './certificates.ts';
import { runExport } from './handover.ts';
import type { Journal } from './journal.ts';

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
    const { decision, steps: _, repeatOfSeq: __, ...reply } = outcome;
    if (!decision) return { ...reply, changed: false, seq: state?.seq ?? 0 };
    const seq = await journal.record(decision);
    if (seq !== 'conflict') return { ...reply, changed: true, seq };
  }
}

const rehearsed = (outcomes: Outcome[], seq: number): Accepted => ({
  ok: true,
  changed: false,
  seq,
  done: true,
  warnings: outcomes.flatMap(({ warnings }) => warnings),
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

export async function runClusterCommand(
  journal: Journal,
  command: ClusterCommand,
  origin: Origin,
): Promise<Reply> {
  if (command.verb === 'cert-issue' || command.verb === 'cert-forget')
    return runCertificateCommand(journal, command, origin.by);
  if (command.verb === 'export') return runExport(journal, command, origin.by);
  const probes = command.verb === 'adopt' || command.verb === 'recover';
  const reports = probes ? await holdingsOf(command.target, journal) : undefined;
  const snapshot = await snapshotNamedBy(command, journal);
  const decideNow = () => decide(command, origin, { ...journal.context(reports), snapshot });
  if (!command.body.dryRun) return settle(journal, command.target, origin, decideNow);
  const outcome = decideNow();
  return outcome.ok ? rehearsed([outcome], journal.mirror.fleet.seq) : outcome;
}

function settleIn(journal: Journal, name: string, command: HostCommand, origin: Origin): Promise<Reply> {
  return settle(journal, name, origin, () => decideIn(name, command, origin, journal.context()));
}

/** Applies a command to each of a host's clusters, or to none: a refusal in one takes it back in the others. */
async function settleInAll(
  journal: Journal,
  names: string[],
  command: HostCommand,
  origin: Origin,
): Promise<Accepted[] | Refusal> {
  const replies: Accepted[] = [];
  for (const name of names) {
    const reply = await settleIn(journal, name, command, origin);
    if (reply.ok) {
      replies.push(reply);
      continue;
    }
    // All clusters agreed a moment ago, so another command has just got in between.
    const undo: HostCommand = { verb: 'undrain', target: command.target, body: { dryRun: false } };
    const undoing = { ...origin, kind: undo.verb, operation: journal.context().newId(), command: undefined };
    const drained = command.verb === 'drain' ? names.filter((_, index) => replies[index]?.changed) : [];
    for (const other of drained) await settleIn(journal, other, undo, undoing);
    return reply;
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

export async function runHostCommand(journal: Journal, command: HostCommand, origin: Origin): Promise<Reply> {
  const context = journal.context();
  const { fleet } = context.world;
  const host =
    fleet.hosts.get(command.target) ??
    (command.verb === 'forget' ? fleet.hostEvenIfForgotten(command.target) : undefined);
  if (!host) return unknownHosts([command.target], context.world, 'Check the name with: quorate hosts');
  const objection = command.verb === 'forget' ? objectionToForgetting(host, context) : undefined;
  if (objection) return refuse(objection);

  const clusters = command.verb === 'forget' ? [] : fleet.clustersOn(host.name);
  const names = clusters
    .filter(({ members }) => members.some((it) => it.host === host.name))
    .map(({ name }) => name);
  const outcomes: Outcome[] = [];
  for (const name of names) {
    const outcome = decideIn(name, command, origin, context);
    if (!outcome.ok) return outcome;
    outcomes.push(outcome);
  }
  if (command.body.dryRun) return rehearsed(outcomes, fleet.seq);

  const replies = await settleInAll(journal, names, command, origin);
  if (!Array.isArray(replies)) return replies;
  // A repeat still owes the host's own event if the first attempt was cut short, but must not undo a later command.
  const overtaken = outcomes.some(({ repeatOfSeq = Infinity }) => repeatOfSeq < (host.lastCommand?.seq ?? 0));
  const recorded = overtaken ? undefined : await recordOnHost(journal, command, origin);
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
