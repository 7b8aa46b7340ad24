export const ROLLOUTS_REASONS = {
  title: 'Rollouts',
  intro: 'See [Rollouts](operations.md#rollouts).',
  codes: {
    'rollout-running': 'Refused: a cluster has one `restart`, `upgrade`, `downgrade` or `defrag` at a time',
    'version-missing': 'Refused: no such etcd is on every host of an upgrade, or on any host of a `form`',
    'minor-skipped': 'Refused: that version is two minor versions away, or is newer',
    'not-a-downgrade': 'Refused: that version is two minor versions away, or is newer',
    downgrade:
      'Refused: `upgrade` and `apply` go to no older version, and nothing goes from 3.5 to 3.4. See [Downgrading](versions.md#downgrading).',
    'known-bad-release':
      'That release of etcd [can cost data](versions.md#which-releases-quorate-takes), or must not run beside the one that runs. It is refused, or a warning if the cluster runs it already.',
    'member-down': 'Refused: a downgrade to another minor version needs every member',
    'unsafe-setting':
      '[That value](operations.md#changing-settings) is refused, or is a warning if the cluster has it already',
    'cluster-version-pending':
      "A turn waits until etcd has raised or lowered the cluster's version, which takes seconds while every member is up",
    'raft-snapshot-pending':
      'A turn waits while its agent [gets etcd past entries](versions.md#upgrading) that the next version cannot replay',
    'auth-blocks-upgrade':
      "The upgrade from 3.4 has failed with no member touched. Disable etcd's auth for it.",
    restarting: "It is this member's turn",
    'membership-first': 'The rollout waits for a join or a removal',
    'no-room-to-defrag': "It waits for room on the member's disk for a second copy of the database",
    'rollout-failed': 'A member failed on what was new. The message says why, and whether it was put back.',
    'still-full':
      'The alarm stays, since the data alone fills the quota. Delete keys or raise the quota, and `defrag` again.',
    'settings-differ':
      "A warning: a rollout has stopped halfway, or a restore goes to hosts that lack the cluster's etcd",
    'versions-differ':
      "A warning: a rollout has stopped halfway, or a restore goes to hosts that lack the cluster's etcd",
    'binary-not-kept': 'A warning: the agent could not copy the etcd that its member runs',
    'unknown-setting':
      'A warning from `apply` or `--set`: Quorate does not know this flag or doubts its value, and passes it on',
  },
};

export const SNAPSHOTS_REASONS = {
  title: 'Snapshots',
  intro: 'See [Snapshots](recovery.md#snapshots).',
  codes: {
    'snapshot-pending': 'The snapshot is on its way',
    'snapshot-asked': 'The snapshot is on its way',
    'snapshot-receiving': 'The snapshot is on its way',
    'snapshot-no-source':
      'No voter has a quorum, an agent that answers, and data that is not in doubt. It is tried again.',
    'snapshot-no-room':
      '`--snapshot-dir` is too full, or cannot be written. The first also refuses a `recover`, before the survivor is stopped.',
    'snapshot-dir-unusable':
      '`--snapshot-dir` is too full, or cannot be written. The first also refuses a `recover`, before the survivor is stopped.',
    'snapshot-failed': 'No snapshot was taken. The message has the cause.',
    'snapshot-invalid': 'The file is no snapshot, is cut short, or does not match its hash',
    'snapshot-truncated': 'The file is no snapshot, is cut short, or does not match its hash',
    'snapshot-damaged': 'The file is no snapshot, is cut short, or does not match its hash',
    'snapshot-unhashed': 'It is a `db` from a data folder, which cannot be verified and may lack writes',
    'unknown-snapshot': 'None is stored under that id. See `snapshot list`.',
    'upload-abandoned': 'The server gave up on a silent upload. Send the file again.',
    'file-unwritable': '`--out` cannot be written',
    'snapshots-failing': 'A warning: two attempts in a row have failed, or the folder cannot be read',
    'snapshots-overdue': 'A warning: a turn is 15 minutes past, or one interval if that is shorter',
    'snapshots-unknown':
      'A warning: no controller says what is stored, and the cluster is old enough to need a snapshot',
    'snapshot-hook-failed': 'Warnings: the hook failed and is run again; the servers do not share one folder',
    'snapshot-dirs-differ': 'Warnings: the hook failed and is run again; the servers do not share one folder',
  },
};

export const RESTORES_REASONS = {
  title: 'Restores and recoveries',
  intro: 'See [Backup and recovery](recovery.md).',
  codes: {
    'restore-tool-missing':
      'Refused: a host has no `etcdutl` or `etcdctl` [that suits its etcd](recovery.md#the-revision) Also: A note: a host offers an etcd for which it has no [tool to restore with](recovery.md#the-revision)',
    'revision-would-rewind':
      'Refused: the tools cannot [raise the revision](recovery.md#the-revision). Install `etcdutl`, or pass `--accept-rewind`.',
    'has-quorum': '`recover` is refused, or called off, since the cluster has a quorum',
    'agents-returning':
      "Refused: after an outage [a large fleet returns slowly](scale.md#what-changes-in-a-large-fleet), and a voter's agent may be yet to come",
    'no-survivor':
      "No voter's host answers with the cluster's data, or the one that a recovery chose has lost it since. Run `recover` again, or restore.",
    'restore-running':
      'Refused until the restore has ended, or is cancelled. Also what an earlier operation waits for.',
    'writes-discarded': 'Said beforehand: what the restore or recovery costs',
    'writes-may-be-lost': 'Said beforehand: what the restore or recovery costs',
    'revision-rewinds': 'Said beforehand: what the restore or recovery costs',
    'old-members-may-run': "Said beforehand: these hosts' old members may still run",
    'salvage-pending': 'The survivor is being stopped, or its data read',
    salvaging: 'The survivor is being stopped, or its data read',
    restoring: 'A host is receiving or unpacking the snapshot',
    'seed-pending': 'A host is receiving or unpacking the snapshot',
    'salvage-failed': 'That failed, and is tried again. `cancel` calls it off.',
    'restore-failed': 'That failed, and is tried again. `cancel` calls it off.',
    'hosts-changed':
      'It was called off, since too many hosts got another address or machine meanwhile. Run it again.',
    'snapshot-too-new': 'The snapshot is from a later etcd than the host would run',
  },
};

export const RELEASING_REASONS = {
  title: 'Releasing a cluster',
  intro: 'See [Leaving Quorate](operations.md#leaving-quorate).',
  codes: {
    'still-changing': 'Refused: the cluster is not settled',
    'not-installed': 'Refused: an agent does not say how its member is started',
    'export-stale': 'Refused: the cluster has changed since its files were written',
    'cluster-released': 'It has been released already',
    'release-pending': 'An agent has yet to let its member go',
    'setting-left-out': "A warning: one of etcd's flags has no known key in its configuration file",
  },
};
