import type { DecisionRef } from '../../contracts/assignment.ts';
import { firstRow, rowWith, withRows } from '../packed.ts';
import type { Cluster } from '../state.ts';

const KEPT_PACKED = 256;
const PACKED_AT_ONCE = 16;

type Lineage = Pick<Cluster, 'lineage' | 'olderLineage'>;

export function withDecision({ lineage, olderLineage }: Lineage, decision: DecisionRef): Lineage {
  if (lineage.length < PACKED_AT_ONCE) return { lineage: [...lineage, decision], olderLineage };
  const rows = lineage.map(({ id, generation }): [string, number] => [id, generation]);
  return { lineage: [decision], olderLineage: withRows(olderLineage, rows, KEPT_PACKED) };
}

export const oldestGenerationOf = ({ lineage, olderLineage }: Lineage): number | undefined =>
  firstRow(olderLineage)?.[1] ?? lineage[0]?.generation;

export const descendsFrom = ({ lineage, olderLineage }: Lineage, id: string): boolean =>
  lineage.some((decision) => decision.id === id) || rowWith(olderLineage, 0, id) !== undefined;
