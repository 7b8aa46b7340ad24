import { LIMITS } from '../../../contracts/limits.ts';
import { TIMING } from '../../../contracts/timing.ts';
import { allOperations, type Cluster, type IdempotencyRecord, type Operation } from '../state.ts';

/** This many of the latest finished operations are always kept in full. */
const KEPT_IN_FULL = 4;
const TRIMMED_FROM = 16;

/**
 * Returns the finished operations that rules still read: the latest few, the last of each kind, the last of each kind
 * that succeeded, the last few repairs, and the one that was opened last.
 */
function stillConsulted(finished: Operation[]): Set<Operation | undefined> {
  const lastOfKind = new Map(finished.map((it) => [it.kind, it]));
  const lastDone = new Map(finished.flatMap((it) => (it.outcome === 'done' ? [[it.kind, it]] : [])));
  return new Set([
    ...finished.slice(-KEPT_IN_FULL),
    ...lastOfKind.values(),
    ...lastDone.values(),
    ...finished.filter(({ kind }) => kind === 'repair').slice(-TIMING.repairs.most),
    finished.reduce((latest, it) => (it.seq > latest.seq ? it : latest)),
  ]);
}

const toRecord = ({ id, kind, seq, command, outcome, finishedAtSeq }: Operation): IdempotencyRecord => ({
  id,
  kind,
  seq,
  command,
  outcome,
  finishedAtSeq,
});

/** Ends an open operation in the decision at `seq`. Operations that ended earlier may shrink to idempotency records. */
export function finishOperation(
  cluster: Cluster,
  id: string,
  seq: number,
  ending: Partial<Operation>,
): Cluster {
  const ended = cluster.open.find((operation) => operation.id === id);
  if (!ended) return cluster;
  const open = cluster.open.filter((operation) => operation.id !== id);
  const finished = [...cluster.finished, { ...ended, ...ending, finishedAtSeq: seq }];
  if (finished.length < TRIMMED_FROM) return { ...cluster, open, finished };
  const consulted = stillConsulted(finished);
  const trimmed = finished.filter((it) => !consulted.has(it) && it.finishedAtSeq !== seq);
  return {
    ...cluster,
    open,
    finished: finished.filter((it) => !trimmed.includes(it)),
    idempotencyRecords: [...cluster.idempotencyRecords, ...trimmed.map(toRecord)].slice(-LIMITS.remembered),
  };
}

const findRecord = (
  cluster: Cluster,
  matches: (record: IdempotencyRecord) => boolean,
): IdempotencyRecord | undefined =>
  allOperations(cluster).find(matches) ?? cluster.idempotencyRecords.find(matches);

export const findOperationRecord = (cluster: Cluster, operation: string): IdempotencyRecord | undefined =>
  findRecord(cluster, ({ id }) => id === operation);

/** Finds the operation that the command with this idempotency key opened. */
export const findRecordByKey = (cluster: Cluster, key: string): IdempotencyRecord | undefined =>
  findRecord(cluster, ({ command }) => command?.id === key);
