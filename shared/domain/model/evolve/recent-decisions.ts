import type { DecisionRef } from '../../../contracts/assignment.ts';
import type { Cluster } from '../state.ts';

const DECISIONS_KEPT = 256;

export const withDecision = ({ recentDecisions }: Cluster, decision: DecisionRef): DecisionRef[] => [
  ...recentDecisions.slice(1 - DECISIONS_KEPT),
  decision,
];

export const oldestGeneration = ({ recentDecisions }: Cluster): number | undefined =>
  recentDecisions[0]?.generation;

export const descendsFrom = ({ recentDecisions }: Cluster, id: string): boolean =>
  recentDecisions.some((decision) => decision.id === id);
