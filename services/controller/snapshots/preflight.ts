import { hasCode, type Reason, type Refusal } from '../../../shared/contracts/errors.ts';
import type { Decision } from '../../../shared/contracts/events.ts';
import { type Snapshot, unknownSnapshot } from '../../../shared/contracts/snapshots.ts';
import type { Outcome } from '../../../shared/domain/engine/open-operation.ts';
import type { PlannerInput } from '../../../shared/domain/model/planner-input.ts';
import type { ClusterCommand } from '../../../shared/operations/index.ts';
import { recoveryNeeds } from '../../../shared/operations/recover/room.ts';
import type { SnapshotStore } from './store.ts';

/** A recovery stops its survivor first, so anything known to block the later steps must refuse it beforehand. */
async function checkRecoveryRoom(
  decision: Decision,
  input: PlannerInput,
  store: SnapshotStore,
): Promise<Reason | undefined> {
  const needs = recoveryNeeds(decision, input);
  if (!needs || needs.objection) return needs?.objection;
  try {
    await store.checkRoom(needs.snapshotBytes, { urgent: true });
    return undefined;
  } catch (error) {
    if (!hasCode(error, 'snapshot-no-room') && !hasCode(error, 'snapshot-dir-unusable')) throw error;
    return { ...error.toJSON(), hint: `Nothing was changed. ${error.hint} Then run it again.` };
  }
}

interface Proposal {
  command: ClusterCommand;
  /** The stored snapshot that the command names. */
  snapshot: Snapshot | undefined;
  /** Includes the hosts' answers to a probe, if the command needed one. */
  input: PlannerInput;
  decideNow(): Outcome | Refusal;
}

/**
 * Returns why the snapshot store or the disks do not allow a command, if anything. If the command starts from a
 * scheduled snapshot, this also holds it, so that no server's retention deletes it before the log shows it in use.
 */
export async function preflight(
  store: SnapshotStore,
  { command, snapshot, input, decideNow }: Proposal,
): Promise<Reason | undefined> {
  const toHold = snapshot?.cause === 'schedule' && !command.body.dryRun ? snapshot : undefined;
  if (!toHold && command.verb !== 'recover') return undefined;
  const outcome = decideNow();
  if (!outcome.ok || !outcome.decision) return undefined;
  if (!toHold) return checkRecoveryRoom(outcome.decision, input, store);
  return (await store.hold(command.target, toHold.id))
    ? undefined
    : unknownSnapshot(command.target, toHold.id);
}
