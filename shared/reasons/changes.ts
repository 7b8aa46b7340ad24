import type { RestorableRange, Segment, Span } from '../contracts/changes.ts';
import type { Reason } from '../contracts/errors.ts';
import type { ChangesState, Snapshot } from '../contracts/snapshots.ts';
import { BY_ITSELF, count } from '../runtime/words.ts';

/** Each text completes "changes …". */
export const CHANGES_TEXT: Record<ChangesState, string> = {
  off: 'are not saved between snapshots',
  starting: 'will be saved from the first snapshot on',
  saving: 'are saved continuously',
  interrupted: 'are not being saved at the moment',
};

export const changesGap = (after: number, why: string): Reason => ({
  code: 'changes-gap',
  message: `the changes after revision ${after} cannot be saved, since ${why}`,
  hint: 'Quorate takes a new base snapshot, and saves the changes after that.',
});

export const revisionWentBack = (saved: number, current: number): Reason => ({
  code: 'revision-went-back',
  message: `etcd is at revision ${current}, and its changes have been saved up to ${saved}, so it has lost writes`,
  hint: 'Saving goes on after a restore. To get those writes back, use --to-revision latest. To keep the present data, save a snapshot and restore that.',
});

export const changesUnread = (host: string, why: string): Reason => ({
  code: 'changes-unread',
  host,
  message: `${host} could not give the changes: ${why}`,
  hint: `It is tried again, also on other members. If it keeps failing, read the agent's log on ${host}.`,
});

export const changesNotSaved = (cluster: string, cause: Reason): Reason => ({
  ...cause,
  code: 'changes-not-saved',
  message: `changes of ${cluster} are not being saved: ${cause.message}`,
});

const describeRange = ({ from, to }: RestorableRange): string =>
  `revisions ${from.revision} to ${to.revision}, from ${from.at} to ${to.at}`;

/** `point` is a phrase such as "revision 7". */
export const pointNotRestorable = (cluster: string, point: string, ranges: RestorableRange[]): Reason => ({
  code: 'point-not-restorable',
  message: `${cluster} cannot be restored to ${point}: ${ranges[0] ? `the newest range that can be is ${describeRange(ranges[0])}` : 'it has no base snapshot'}`,
  hint: `Nothing was changed. "quorate snapshot list ${cluster}" shows all ranges, and --to-revision latest takes the last saved change.`,
});

export const changesDamaged = (cluster: string, { first, last }: Segment, how: string): Reason => ({
  code: 'changes-damaged',
  message: `the saved changes of ${cluster} from revision ${first} to ${last} ${how}`,
  hint: `Nothing was changed. Restore revision ${first - 1} or an earlier one, or a point after the next snapshot.`,
});

export const replaying = (cluster: string, what: string): Reason => ({
  code: 'snapshot-building',
  message: `the server is making a snapshot of ${cluster} at that point: ${what}`,
  hint: `${BY_ITSELF} A program that sends requests itself repeats this one until it is accepted.`,
});

export const authAsOfBase = ({ id, takenAt }: Snapshot): Reason => ({
  code: 'auth-as-of-base',
  message: `users, roles and whether etcd's auth is on are as they were at ${takenAt}, in snapshot ${id}`,
  hint: 'etcd has no history of them. Repeat any later change, above all a removed user or a new password.',
});

export const timeUncertain = (revision: number, time: string): Reason => ({
  code: 'time-uncertain',
  message: `the changes after revision ${revision} were saved late, so some of them may be from before ${time}`,
  hint: 'They are left out. To include some, find their revisions in a copy, and use --to-revision.',
});

export const changesMissing = (cluster: string, { first, last }: Span): Reason => ({
  code: 'changes-damaged',
  message: `the changes of ${cluster} from revision ${first} to ${last} are missing, so the later ones that are saved cannot be restored`,
  hint: `The last point that can be is --to-revision ${first - 1}.`,
});

export const noBaseSinceRestore = (cluster: string, seed: string | undefined): Reason => ({
  code: 'point-not-restorable',
  message: `${cluster} has no base snapshot since it was last formed or restored, so its last change is not saved`,
  hint: `Nothing was changed. ${seed ? `It began from --snapshot ${seed}. ` : ''}For an earlier point, name a revision or a time from: quorate snapshot list ${cluster}`,
});

export const rangeDeleted = (cluster: string, { first, last }: Span): Reason => ({
  code: 'range-deleted',
  message: `without this snapshot, revisions ${first} to ${last} of ${cluster} cannot be restored`,
  hint: 'It is the only base for those changes.',
});

export const leasesGuessed = (leases: number, seconds: number): Reason => ({
  code: 'lease-time-unknown',
  message: `the time of ${count(leases, 'lease')} was not saved, so each gets ${seconds} seconds`,
  hint: 'Such a lease had ended, or the cluster had no leader, when its key was saved. Its keys expire unless their client keeps it alive.',
});
