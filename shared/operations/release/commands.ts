import * as z from 'zod';
import { commonFields } from '../../contracts/commands.ts';
import { type Reason, type Refusal, refuse } from '../../contracts/errors.ts';
import { isImporting } from '../../contracts/import.ts';
import { Count } from '../../contracts/names.ts';
import { untilGone } from '../../domain/engine/goals.ts';
import type { DecisionContext, OperationRequest } from '../../domain/engine/request.ts';
import { assess } from '../../domain/health/assess.ts';
import { isSettled } from '../../domain/health/verdict.ts';
import { allOperations, beingReleased, type Cluster, takenHosts } from '../../domain/model/state.ts';
import { hostDrained } from '../../reasons/hosts.ts';
import { defineOperation } from '../command-definition.ts';
import { takeoverUnfinished } from '../import/reasons.ts';
import { forgetLogin } from '../login/commands.ts';
import { stillChanging } from './reasons.ts';

const ReleaseBody = z.strictObject({
  ...commonFields,
  /** The `seq` from the answer to `export`. The release is refused if the cluster has been changed since. */
  exportSeq: Count.optional(),
});
type ReleaseBody = z.output<typeof ReleaseBody>;

/** The export must still describe the members after the release, so the cluster must be settled and unchanged. */
function checkCanRelease(
  cluster: Cluster,
  { exportSeq, dryRun }: ReleaseBody,
  { input }: DecisionContext,
): Reason | undefined {
  // Quorate holds nothing of a cluster that it only observes, so there is nothing to export.
  if (isImporting(cluster.spec))
    return cluster.spec.imported?.task || takenHosts(cluster).length > 0
      ? takeoverUnfinished(cluster.name)
      : undefined;
  if (exportSeq === undefined && !dryRun) {
    return {
      code: 'invalid-request',
      message: `exportSeq: is missing, and the CAs and flags of ${cluster.name} cannot be had once it is released`,
      hint: 'Send "export" first, keep its answer, and pass its "seq". Nothing was changed.',
    };
  }
  const later = allOperations(cluster).find(({ seq }) => seq > (exportSeq ?? Infinity));
  if (later) {
    return {
      code: 'export-stale',
      message: `${later.by} has asked for a ${later.kind} of ${cluster.name} since it was exported`,
      hint: 'Release it again, into an empty folder.',
    };
  }
  const drained = cluster.members.find(({ drain }) => drain);
  if (drained) return hostDrained(drained.host);
  if (isSettled(assess(cluster, input))) return undefined;
  return stillChanging(cluster.name);
}

function release(cluster: Cluster, body: ReleaseBody, context: DecisionContext): OperationRequest | Refusal {
  const objection = cluster.released ? undefined : checkCanRelease(cluster, body, context);
  if (objection) return refuse(objection);
  const members = cluster.released ? beingReleased(cluster) : cluster.members;
  return {
    ok: true,
    events: cluster.released ? [] : [...forgetLogin(cluster), { type: 'cluster.released' }],
    goals: members.map(untilGone),
  };
}

export const exportCommand = {
  summary: 'Get all that it takes to run the cluster without Quorate',
  body: z.strictObject(commonFields),
};

export const releaseCommand = defineOperation({
  summary: 'Stop managing the cluster, and leave it running',
  body: ReleaseBody,
  duringRestore: 'refused',
  duringImport: 'allowed',
  decide: release,
  // A repeated command waits for the agents that have yet to confirm the release.
  decideWithoutCluster: (_, ended, body, context) =>
    ended?.released ? release(ended, body, context) : undefined,
});
