import type { DecisionRef } from '../../../contracts/assignment.ts';
import type { Cluster } from '../state.ts';

const DECISIONS_KEPT = 256;

export const withDecision = ({ recentDecisions: lineage }: Cluster, decision: DecisionRef): DecisionRef[] => [
  ...lineage.slice(1 - DECISIONS_KEPT),
  decision,
];

export const oldestGenerationOf = ({ recentDecisions: lineage }: Cluster): number | undefined =>
  lineage[0]?.generation;

export const descendsFrom = ({ recentDecisions: lineage }: Cluster, id: string): boolean =>
  lineage.some((decision) => decision.id === id);
