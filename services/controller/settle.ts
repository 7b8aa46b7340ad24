import type { Accepted } from '../../shared/contracts/commands.ts';
import type { Reason, Refusal } from '../../shared/contracts/errors.ts';
import type { CommandOrigin, Outcome } from '../../shared/domain/engine/open-operation.ts';
import { findOperationRecord } from '../../shared/domain/model/evolve/operations.ts';
import { distinct } from '../../shared/domain/views/operation.ts';
import type { DecisionWriter } from './decision-writer.ts';

export type Reply = Accepted | Refusal;

/** Decides a command and appends the decision, if one is needed. After a conflict, it decides again. */
export async function settle(
  writer: DecisionWriter,
  cluster: string,
  { operation }: CommandOrigin,
  decideNow: () => Outcome | Refusal,
): Promise<Reply> {
  for (;;) {
    const state = writer.state.fleet.clusters.get(cluster);
    // An earlier attempt may have been logged even though its append timed out.
    const landed = state && findOperationRecord(state, operation);
    if (landed) return { ok: true, changed: true, operation, seq: landed.seq, done: false, warnings: [] };

    const outcome = decideNow();
    if (!outcome.ok) return outcome;
    const { decision, steps: _, repeatOfSeq: __, obstacles: ___, ...reply } = outcome;
    if (!decision) return { ...reply, changed: false, seq: state?.seq ?? 0 };
    const seq = await writer.record(decision);
    if (seq !== 'conflict') return { ...reply, changed: true, seq };
  }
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
});
