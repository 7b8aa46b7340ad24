export const SNAPSHOTS_REASONS = {
  title: 'Snapshots',
  intro: 'See [Backups](backups.md).',
  codes: {
    'snapshot-pending': 'The snapshot has been ordered, and is not stored yet.',
    'snapshot-asked': 'The server has asked a host for the snapshot.',
    'snapshot-receiving': 'The server is receiving the snapshot from a host.',
    'snapshot-no-source':
      'No voter can give a snapshot now. It would need a quorum, a reporting agent, and data that is not in doubt. Quorate tries again.',
    'snapshot-no-room':
      '`--snapshot-dir` has too little free space. `recover` is refused with this code before it stops the survivor.',
    'snapshot-dir-unusable': "The server cannot use `--snapshot-dir`. The message has the system's error.",
    'snapshot-failed': 'No snapshot was taken. The message has the cause.',
    'snapshot-invalid': 'The file is not an etcd snapshot.',
    'snapshot-truncated': 'The snapshot file is cut short.',
    'snapshot-damaged': 'The snapshot does not match its SHA-256.',
    'snapshot-unhashed':
      'The file has no SHA-256 at its end, like a `db` copied from a data folder. It cannot be verified, and may lack writes.',
    'unknown-snapshot': 'No snapshot is stored under that id. See `snapshot list`.',
    'upload-abandoned': 'The server gave up on an upload that had gone silent. Send the file again.',
    'file-unwritable':
      'The path in `--out` cannot be written, or a rotation of the secret cannot replace the credentials file.',
    'snapshots-failing': 'Two attempts in a row have failed, or the snapshot folder cannot be read.',
    'snapshots-overdue': 'A scheduled snapshot is late by 15 minutes, or by one interval if that is shorter.',
    'snapshots-unknown':
      'No controller reports which snapshots are stored, and the cluster is old enough to need one.',
    'snapshot-hook-failed': 'The snapshot hook failed. The server runs it again.',
    'snapshot-dirs-differ': 'The servers share neither a bucket nor a snapshot folder.',
    'snapshot-verifying': 'A host is restoring the snapshot into a scratch etcd.',
    'snapshot-unverified':
      'No host could run a test restore, for lack of room, a program or an agent. This says nothing about the snapshot.',
    'snapshot-unrestorable':
      'A test restore failed: etcd did not start on the snapshot, or had another revision or hash.',
    'snapshot-in-use': '`snapshot delete` was refused, because members have yet to start from that snapshot.',
    'last-proven-deleted':
      'The snapshot that `snapshot delete` removes is the only one that was proven to restore.',
  },
};

export const BUCKET_REASONS = {
  title: 'Object storage',
  intro: 'See [Object storage](object-storage.md).',
  codes: {
    'snapshot-store-unavailable':
      "The bucket refuses requests or does not answer. New backups wait in the server's folder, and lists may be incomplete.",
    'snapshot-store-foreign':
      'The prefix holds the backups of a server with another secret. This server leaves them alone.',
    'snapshot-sending':
      "The snapshot is on the server's disk, and `snapshot save` waits until the bucket has it.",
    'snapshot-fetching': 'The server is fetching the snapshot from the bucket. Repeat the request.',
    'object-unreadable': 'An object in the bucket is damaged, or was encrypted to other keys.',
    'server-backup-failing':
      'The server cannot save its own backup to the bucket. The message has the cause.',
    'wrong-key': 'The key that `backup restore` was given opens nothing in that bucket.',
  },
};

export const CHANGES_REASONS = {
  title: 'Points in time',
  intro: 'See [Saved changes](backups.md#saved-changes).',
  codes: {
    'changes-not-saved':
      'For 30 seconds, no changes could be saved although a voter and its agent answer. The message has the cause.',
    'changes-unread':
      'An agent could not give its member’s changes. Quorate tries again, also on other members.',
    'changes-gap':
      'etcd no longer has some changes, or they are too many to catch up on. Quorate takes a new base snapshot.',
    'revision-went-back':
      'etcd is behind its own saved changes, as after a power cut with `unsafe-no-fsync`. Saving stops until a restore.',
    'changes-damaged':
      'A piece of the saved changes is damaged or gone. The points before it can still be restored.',
    'point-not-restorable': 'The revision or the time lies outside the ranges that `snapshot list` shows.',
    'snapshot-building':
      'The server is making the snapshot of a point in time. Repeat the request, as the SDK and the CLI do.',
    'auth-as-of-base': 'A point in time has the users and roles of its base snapshot.',
    'lease-time-unknown':
      'Some keys at that point have leases whose time was not saved. Those get 60 seconds.',
    'range-deleted': 'The snapshot that `snapshot delete` removes is the only base for some saved changes.',
    'time-uncertain':
      'The changes around that time were saved late, so the point may be earlier than was asked for.',
  },
};
