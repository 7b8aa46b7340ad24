import type { Accepted } from '../../shared/contracts/commands.ts';
import type { Reason, Refusal } from '../../shared/contracts/errors.ts';
import type { ClusterEvent } from '../../shared/contracts/events.ts';
import { newDecision } from '../../shared/domain/engine/decision.ts';
import type { CommandOrigin, Outcome } from '../../shared/domain/engine/open-operation.ts';
import type { DecisionContext } from '../../shared/domain/engine/request.ts';
import { findOperationRecord } from '../../shared/domain/model/evolve/operations.ts';
import type { Cluster } from '../../shared/domain/model/state.ts';
import { distinct } from '../../shared/domain/views/operation.ts';
import type { DecisionWriter } from './decision-writer.ts';

export type Reply = Accepted | Refusal;

/**
 * Repeats an attempt for as long as its append loses to another one. Each attempt must decide afresh, since the state
 * has changed by then.
 */
export async function retryOnConflict<T>(attempt: () => Promise<T | 'conflict'>): Promise<T> {
  for (;;) {
    const result = await attempt();
    if (result !== 'conflict') return result;
  }
}

/** Decides a command and appends the decision, if one is needed. */
export const settle = (
  writer: DecisionWriter,
  cluster: string,
  { operation }: CommandOrigin,
  decideNow: () => Outcome | Refusal,
) =>
  retryOnConflict<Reply>(async () => {
    const state = writer.state.fleet.clusters.get(cluster);
    // An earlier attempt may have been logged even though its append timed out.
    const landed = state && findOperationRecord(state, operation);
    if (landed) return { ok: true, changed: true, operation, seq: landed.seq, done: false, warnings: [] };
    const outcome = decideNow();
    if (!outcome.ok) return outcome;
    const { decision, steps: _, repeatOfSeq: __, obstacles: ___, ...reply } = outcome;
    if (!decision) return { ...reply, changed: false, seq: state?.seq ?? 0 };
    const seq = await writer.record(decision);
    return seq === 'conflict' ? seq : { ...reply, changed: true, seq };
  });

/** Appends the events of a command that opens no operation, and so is done at once. A dry run appends nothing. */
export async function recordAtOnce(
  writer: DecisionWriter,
  { cluster, events }: { cluster: Cluster; events: ClusterEvent[] },
  { by, dryRun }: { by: string; dryRun: boolean },
  context: DecisionContext,
): Promise<Accepted | 'conflict'> {
  const reply = { ok: true as const, done: true, warnings: [] };
  if (dryRun) return { ...reply, changed: false, seq: cluster.seq, steps: [] };
  if (events.length === 0) return { ...reply, changed: false, seq: cluster.seq };
  const seq = await writer.record(newDecision(cluster.name, cluster, events, { by }, context));
  return seq === 'conflict' ? seq : { ...reply, changed: true, seq };
}

export const dryRunReply = (outcomes: Outcome[], seq: number, problems: Reason[] = []): Accepted => ({
  ok: true,
  changed: false,
  seq,
  done: true,
  warnings: distinct([
    ...outcomes.flatMap(({ warnings, obstacles }) => [...warnings, ...obstacles]),
    ...problems,
  ]),
  steps: outcomes.flatMap(({ steps }) => steps),
  found: outcomes[0]?.found,
});
