import type { Reason } from '../contracts/errors.ts';

export const noSnapshotSource = (cluster: string): Reason => ({
  code: 'snapshot-no-source',
  message: `no voter of ${cluster} has a quorum and an agent that answers, so none can give a snapshot`,
  hint: `See what is wrong with: quorate status ${cluster}`,
});

export const snapshotsUnknown = (cluster: string): Reason => ({
  code: 'snapshots-unknown',
  message: `no server says what snapshots it holds of ${cluster}, so its schedule may not be running`,
  hint: 'Snapshots are taken by the controller. Check that "quorate server" runs, and not only with --only projector.',
});

/** `newest` is a clause that describes the newest snapshot. */
export const snapshotOverdue = (cluster: string, newest: string): Reason => ({
  code: 'snapshots-overdue',
  message: `a scheduled snapshot of ${cluster} is overdue, and ${newest}`,
  hint: `Take one now, and see what it waits for: quorate snapshot save ${cluster}`,
});
