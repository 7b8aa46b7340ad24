import { refuse } from '../../shared/contracts/errors.ts';
import type { Snapshot } from '../../shared/contracts/snapshots.ts';
import { decide } from '../../shared/domain/engine/decide.ts';
import type { CommandOrigin } from '../../shared/domain/engine/open-operation.ts';
import { newestAuthorities } from '../../shared/domain/model/pki.ts';
import type { Reports } from '../../shared/domain/model/reports.ts';
import {
  type ClusterCommand,
  type LoginCommand,
  operationDefinition,
} from '../../shared/operations/index.ts';
import { attemptCertificateCommand } from './certificates.ts';
import type { DecisionWriter } from './decision-writer.ts';
import { attemptExport } from './export.ts';
import { restoreDrains } from './host-commands.ts';
import { surveyForImport } from './import.ts';
import { prepareLogin } from './login.ts';
import { dryRunReply, type Reply, retryOnConflict, settle } from './settle.ts';
import { buildPoint } from './snapshots/build-point.ts';
import { preflight } from './snapshots/preflight.ts';
import { surveyNewHosts } from './survey.ts';

/** Fetches fresh reports, with their whole assignments, from every host that holds a member of the cluster. */
function probeHolders(cluster: string, { state }: DecisionWriter): Promise<Reports> {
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

async function runLoginCommand(
  writer: DecisionWriter,
  command: LoginCommand,
  origin: CommandOrigin,
): Promise<Reply> {
  const prepared = await prepareLogin(writer, command, origin);
  if (!prepared.ok) return prepared;
  if (!command.body.dryRun) return settle(writer, command.target, prepared.origin, prepared.decideNow);
  const outcome = prepared.decideNow();
  return outcome.ok ? dryRunReply([outcome], writer.state.fleet.seq) : outcome;
}

/** Gathers what a command on a cluster needs from the hosts and the snapshot store, then decides and records it. */
export async function runClusterCommand(
  writer: DecisionWriter,
  command: ClusterCommand,
  origin: CommandOrigin,
  longestTtlMs = Infinity,
): Promise<Reply> {
  if (command.verb === 'cert-issue' || command.verb === 'cert-confirm' || command.verb === 'cert-forget')
    return retryOnConflict(() => attemptCertificateCommand(writer, command, { by: origin.by, longestTtlMs }));
  if (command.verb === 'login-set' || command.verb === 'login-remove' || command.verb === 'login-reencrypt')
    return runLoginCommand(writer, command, origin);
  if (command.verb === 'export') return retryOnConflict(() => attemptExport(writer, command, origin.by));
  const definition = operationDefinition(command);
  const choice = definition.cas?.(command.body);
  const { pki } = writer.state.fleet.clusters.get(command.target)?.spec ?? {};
  const cas =
    choice &&
    writer.signer.admitCas(command.target, choice, writer.state.input().wall, pki && newestAuthorities(pki));
  const point = definition.point?.(command.body);
  const snapshotId = point ? undefined : definition.snapshotId?.(command.body);
  const reports = definition.needsFreshReports ? await probeHolders(command.target, writer) : undefined;
  const [stored, survey, imported] = await Promise.all([
    snapshotId === undefined ? undefined : writer.snapshots.find(command.target, snapshotId),
    surveyNewHosts(writer, command),
    command.verb === 'import' ? surveyForImport(writer, command, cas) : undefined,
  ]);
  const decideFrom = (snapshot: Snapshot | undefined) => {
    const context = writer.context(reports);
    return decide(command, origin, {
      ...context,
      ...imported,
      input: survey.applyTo(context.input),
      snapshot,
      cas,
    });
  };
  // A point takes long to build, so a command that would be refused anyway, or is a repeat, is answered without it.
  // Only the point's own snapshot shows whether a command repeats the restore that is open.
  const early = point && decideFrom(undefined);
  const needsPoint = early?.ok
    ? early.decision
    : early && writer.state.fleet.clusters.get(command.target)?.successor;
  const built = point && needsPoint ? await buildPoint(writer, command, point, origin.by) : undefined;
  const snapshot = built?.snapshot ?? stored;
  const decideNow = () => (early && !built ? early : decideFrom(snapshot));

  const { input } = writer.context(reports);
  const objection = await preflight(writer.snapshots, { command, snapshot, input, decideNow });
  if (objection) return refuse(objection);
  const withPoint = (reply: Reply) =>
    reply.ok && built
      ? {
          ...reply,
          warnings: [...reply.warnings, ...built.warnings],
          point: { revision: built.snapshot.revision ?? 0, at: built.snapshot.takenAt },
        }
      : reply;
  if (command.body.dryRun) {
    const outcome = decideNow();
    return withPoint(outcome.ok ? dryRunReply([outcome], writer.state.fleet.seq, survey.problems) : outcome);
  }
  const reply = await settle(writer, command.target, origin, decideNow);
  if (reply.ok && command.verb === 'adopt') await restoreDrains(writer, command.target, origin);
  return withPoint(reply);
}
