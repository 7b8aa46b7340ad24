import type { Reason } from '../contracts/errors.ts';
import { BY_ITSELF } from '../runtime/words.ts';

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

export const cannotVerify = (host: string | undefined, why: string): Reason => ({
  code: 'snapshot-unverified',
  host,
  message: host ? `${host} cannot verify the snapshot: ${why}` : `the snapshot cannot be verified: ${why}`,
  hint: 'This says nothing about the snapshot. Mend that, or name another host: quorate snapshot verify --host',
});

export const verifyFailed = (cluster: string, id: string, host: string, why: string): Reason => ({
  code: 'snapshot-unrestorable',
  host,
  message: `snapshot ${id} of ${cluster} failed its test restore on ${host}: ${why}`,
  hint: `Do not rely on it. Save another and verify that: quorate snapshot save ${cluster}; quorate snapshot verify ${cluster}`,
});

export const verifying = (id: string, what: string): Reason => ({
  code: 'snapshot-verifying',
  message: `verifying snapshot ${id}: ${what}`,
  hint: BY_ITSELF,
});

export const snapshotDamaged = (cluster: string, id: string, how: string): Reason => ({
  code: 'snapshot-damaged',
  message: `snapshot ${id} of ${cluster} has been damaged since it was stored: ${how}`,
  hint: `Check the server's snapshot storage, and choose another from "quorate snapshot list ${cluster}". A restore from this one has to be called off first: quorate cancel ${cluster}`,
});

export const snapshotInUse = (cluster: string, id: string): Reason => ({
  code: 'snapshot-in-use',
  message: `members of ${cluster} have yet to start from snapshot ${id}`,
  hint: `Nothing was deleted. "quorate status ${cluster}" says what they wait for.`,
});

export const lastProvenDeleted = (cluster: string): Reason => ({
  code: 'last-proven-deleted',
  message: `no other snapshot of ${cluster} has been proven to restore`,
  hint: `Prove one with: quorate snapshot verify ${cluster}`,
});
