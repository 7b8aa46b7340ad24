import * as z from 'zod';
import { namesOnePointAtMost, namesPoint, ONE_POINT, pointFields } from '../../contracts/changes.ts';
import { AcceptRewind, Confirm, commonFields, Hosts } from '../../contracts/commands.ts';
import { type Reason, type Refusal, refuse } from '../../contracts/errors.ts';
import { Id } from '../../contracts/names.ts';
import { type Snapshot, unknownSnapshot } from '../../contracts/snapshots.ts';
import type { DecisionContext, OperationRequest } from '../../domain/engine/request.ts';
import { assess } from '../../domain/health/assess.ts';
import type { PlannerInput } from '../../domain/model/planner-input.ts';
import { type Cluster, quorumSize, wantedHosts } from '../../domain/model/state.ts';
import { wrongIncarnation } from '../../reasons/clusters.ts';
import { are } from '../../runtime/words.ts';
import { defineOperation } from '../command-definition.ts';
import { buildSeed } from './seed.ts';
import { followOpenRestore, isOnHosts, requestSuccessor, successorWarnings } from './successor.ts';
import { snapshotSource } from './versions.ts';

const RestoreBody = z
  .strictObject({
    ...commonFields,
    confirm: Confirm,
    /** With a point in time, this names the base, which the server otherwise picks. */
    snapshot: Id.optional(),
    hosts: Hosts.optional(),
    acceptRewind: AcceptRewind,
    ...pointFields,
  })
  .refine(namesOnePointAtMost, ONE_POINT)
  // A dry run may come before the upload, and so needs no snapshot.
  .refine((body) => body.dryRun || body.snapshot !== undefined || namesPoint(body), {
    path: ['snapshot'],
    error: 'expected the id of a stored snapshot, or else "toRevision" or "toTime"',
  });
type RestoreBody = z.output<typeof RestoreBody>;

/** The placeholder for the snapshot of a dry run, whose file is not uploaded, or of a point that is not yet built. */
const unsent = ({ wall }: PlannerInput): Snapshot => ({
  id: 'unsent',
  cause: 'upload',
  takenAt: wall.toISOString(),
  bytes: 0,
  sha256: '',
});

function describeMoment({ cause, takenAt, revision }: Snapshot): string {
  if (cause === 'point') return `revision ${revision}, of ${takenAt},`;
  return cause === 'upload' ? 'the snapshot was taken' : `the snapshot of ${takenAt}`;
}

function restore(cluster: Cluster, body: RestoreBody, context: DecisionContext): OperationRequest | Refusal {
  const { name } = cluster;
  const { input } = context;
  const snapshot =
    context.snapshot ?? (body.snapshot === undefined || namesPoint(body) ? unsent(input) : undefined);
  if (body.confirm !== cluster.incarnation) return refuse(wrongIncarnation(cluster.name, body.confirm));
  if (!snapshot) return refuse(unknownSnapshot(name, body.snapshot));
  const hosts = body.hosts ?? wantedHosts(cluster);
  const { successor } = cluster;
  const isRepeat =
    successor?.bootstrap.seed?.snapshot.sha256 === snapshot.sha256 &&
    !successor.survivor &&
    isOnHosts(successor, hosts);
  const followed = isRepeat && followOpenRestore(successor, body.acceptRewind, input);
  if (followed) return followed;

  const requested = requestSuccessor(hosts, cluster, snapshotSource(snapshot), body.acceptRewind, context);
  if ('error' in requested) return requested;
  const silent = hosts.filter((host) => input.host(host).presence !== 'online');
  if (hosts.length - silent.length < quorumSize(hosts.length)) {
    return refuse({
      code: 'agent-silent',
      host: silent[0],
      message: `${are(silent, 'silent')}, so the restored ${name} would have no quorum`,
      hint: 'Bring them back, or name the hosts to restore on with --hosts.',
    });
  }
  const absent = wantedHosts(cluster).filter((host) => input.host(host).presence !== 'online');
  const lost: Reason = {
    code: 'writes-discarded',
    message: `all that was written to ${name} since ${describeMoment(snapshot)} is discarded`,
    hint: 'The old data is set aside on each host, not deleted.',
  };
  return {
    ok: true,
    events: [
      requested,
      { type: 'restore.seeded', seed: buildSeed(snapshot, requested.rewinds, assess(cluster, input)) },
    ],
    goals: [{ until: 'restored', task: requested.incarnation }],
    warnings: [lost, ...successorWarnings(cluster, requested, absent)],
  };
}

export const restoreCommand = defineOperation({
  summary: 'Put a stored snapshot or a point in time in the place of the cluster’s data',
  body: RestoreBody,
  duringRestore: 'refused',
  newHosts: ({ hosts = [] }) => hosts,
  snapshotId: ({ snapshot }) => snapshot,
  point: ({ toRevision, toTime, snapshot }) =>
    namesPoint({ toRevision, toTime }) ? { toRevision, toTime, base: snapshot } : undefined,
  decide: restore,
});
