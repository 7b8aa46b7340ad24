import { LIMITS } from '../../contracts/limits.ts';
import { TIMING } from '../../contracts/timing.ts';
import { rowWith, withRows } from '../packed.ts';
import { type Cluster, type Operation, operationsOf, type RemnantRow } from '../state.ts';
import { clusterWith } from './copy.ts';

/** So many of the latest finished operations are always kept whole. */
const KEPT_WHOLE = 4;
const PACKED_FROM = 16;

/** What is remembered of an operation for longest: enough to answer a repeat of its command, and to find it in the log. */
export type Remnant = Pick<Operation, 'id' | 'kind' | 'seq' | 'command' | 'outcome' | 'finishedAtSeq'>;

/** The rules look at the last operation of each kind, the last that succeeded, the last few repairs, and the last opened. */
function stillConsulted(finished: Operation[]): Set<Operation | undefined> {
  const lastOfKind = new Map(finished.map((it) => [it.kind, it]));
  const lastDone = new Map(finished.flatMap((it) => (it.outcome === 'done' ? [[it.kind, it]] : [])));
  return new Set([
    ...finished.slice(-KEPT_WHOLE),
    ...lastOfKind.values(),
    ...lastDone.values(),
    ...finished.filter(({ kind }) => kind === 'repair').slice(-TIMING.repairs.most),
    finished.reduce((latest, it) => (it.seq > latest.seq ? it : latest)),
  ]);
}

const rowOf = ({ id, command, kind, outcome = 'done', seq, finishedAtSeq = seq }: Operation): RemnantRow => [
  id,
  command?.id ?? null,
  command?.digest ?? '',
  kind,
  outcome,
  seq,
  finishedAtSeq,
];

/** Ends an open operation in the decision at `seq`. Those that ended in earlier decisions may become remnants. */
export function finish(cluster: Cluster, id: string, seq: number, ending: Partial<Operation>): Cluster {
  const ended = cluster.open.find((operation) => operation.id === id);
  if (!ended) return cluster;
  const open = cluster.open.filter((operation) => operation.id !== id);
  const finished = [...cluster.finished, { ...ended, ...ending, finishedAtSeq: seq }];
  if (finished.length < PACKED_FROM) return clusterWith(cluster, { open, finished });
  const consulted = stillConsulted(finished);
  const spent = finished.filter((it) => !consulted.has(it) && it.finishedAtSeq !== seq);
  return clusterWith(cluster, {
    open,
    finished: finished.filter((it) => !spent.includes(it)),
    remnants: withRows(cluster.remnants, spent.map(rowOf), LIMITS.remembered),
  });
}

function packedRemnant({ remnants }: Cluster, column: 0 | 1, text: string): Remnant | undefined {
  const row = rowWith(remnants, column, text);
  if (!row) return undefined;
  const [id, key, digest, kind, outcome, seq, finishedAtSeq] = row;
  return { id, kind, outcome, seq, finishedAtSeq, command: key === null ? undefined : { id: key, digest } };
}

export const remnantOf = (cluster: Cluster, operation: string): Remnant | undefined =>
  operationsOf(cluster).find(({ id }) => id === operation) ?? packedRemnant(cluster, 0, operation);

/** Of the operation that the command with this key opened. */
export const remnantForKey = (cluster: Cluster, key: string): Remnant | undefined =>
  operationsOf(cluster).find(({ command }) => command?.id === key) ?? packedRemnant(cluster, 1, key);
