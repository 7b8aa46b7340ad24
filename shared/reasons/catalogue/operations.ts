export const ROLLOUTS_REASONS = {
  title: 'Rollouts',
  intro: 'See [Rollouts](operations.md#rollouts).',
  codes: {
    'rollout-running': 'Another rollout is open, and a cluster can have only one at a time.',
    'version-missing': 'The etcd version is missing on a host of an upgrade, or on every host of a `form`.',
    'minor-skipped':
      'The version is more than one minor version away. Go through each minor version in turn.',
    'not-a-downgrade': '`downgrade` was given a version that is newer than the one that runs.',
    downgrade:
      '`upgrade` and `apply` do not go to an older version, and etcd cannot go from 3.5 to 3.4. See [Downgrading](versions.md#downgrading).',
    'known-bad-release':
      'That release of etcd [can lose data](versions.md#which-releases-quorate-takes), or must not run beside the current one. If the cluster already runs it, this is a warning.',
    'member-down':
      'A downgrade to another minor version needs every member to be up. A `move-leader` fails if its member goes down.',
    'unsafe-setting':
      'Quorate refuses [that value](operations.md#changing-settings). If the cluster already has it, this is a warning.',
    'cluster-version-pending':
      'The member waits until etcd has raised or lowered the cluster version. That takes seconds while every member is up.',
    'raft-snapshot-pending':
      'The member waits while its agent [moves etcd past raft entries](versions.md#upgrading) that the next version cannot replay.',
    'auth-blocks-upgrade':
      "The upgrade from 3.4 failed before it touched a member, because etcd's auth is on. Disable auth for the upgrade.",
    restarting: 'The rollout is restarting this member.',
    'membership-first': 'The rollout waits for a join or a removal to finish.',
    'no-room-to-defrag':
      "The member's disk has no room for a second copy of the database, so the rollout waits.",
    'rollout-failed':
      'A member failed on the new setting or version. The message says why, and whether the member was reverted.',
    'still-full':
      'The NOSPACE alarm stays, because the data alone fills the quota. Delete keys or raise the quota, and run `defrag` again.',
    'settings-differ':
      "A restart that did not finish has left some members on other settings than the cluster's.",
    'versions-differ':
      "The members do not all run the cluster's etcd version, because a rollout stopped early or a restore went to hosts that lack it.",
    'binary-not-kept': 'The agent could not keep a copy of the etcd program that its member runs.',
    'unknown-setting': 'Quorate does not know this flag or doubts its value, but passes it on to etcd.',
  },
};

export const RESTORES_REASONS = {
  title: 'Restores and recoveries',
  intro: 'See [Recovery](recovery.md).',
  codes: {
    'restore-tool-missing':
      'A host has no `etcdutl` or `etcdctl` [that suits its etcd](recovery.md#the-revision). A restore is refused, and `doctor` notes it beforehand.',
    'revision-would-rewind':
      "A host's tools cannot [raise the revision](recovery.md#the-revision). Install `etcdutl`, or pass `--accept-rewind`.",
    'has-quorum': '`recover` was refused or called off, because the cluster has a quorum.',
    'agents-returning':
      "`recover` was refused, because agents are [still reconnecting](limits.md#large-fleets) after an outage of the bus and a voter's agent may yet return.",
    'no-survivor':
      "No voter's host answers with the cluster's data, or the chosen survivor has lost it since. Run `recover` again, or restore a snapshot.",
    'restore-running':
      'A restore or a recovery is under way. Other commands are refused, and earlier operations wait, until it ends or is cancelled.',
    'writes-discarded': 'The restore discards everything that was written after the snapshot.',
    'writes-may-be-lost': 'The recovery loses any write that the survivor had not received.',
    'revision-rewinds': 'The revision goes back to that of the snapshot, and watchers are not told.',
    'old-members-may-run': 'The old members on the hosts that the message names may still be running.',
    'salvage-pending': "The survivor's etcd has to stop before its data is copied.",
    salvaging: 'The survivor is stopped, so that the cluster can be recovered from its data.',
    restoring: 'A host is fetching or unpacking the snapshot. The message shows its progress.',
    'seed-pending': 'A new member cannot start until its host has fetched and restored the snapshot.',
    'salvage-failed':
      "No snapshot could be made from the survivor's data. Quorate tries again, and `cancel` calls the recovery off.",
    'restore-failed':
      'A host could not restore the snapshot. Quorate tries again, and `cancel` calls the restore off.',
    'hosts-changed':
      'The restore was called off, because too many of its hosts changed their address or machine. Run it again.',
    'snapshot-too-new': 'The snapshot comes from a later etcd than the host would run.',
  },
};

export const RELEASING_REASONS = {
  title: 'Releasing a cluster',
  intro: 'See [Leaving Quorate](operations.md#leaving-quorate).',
  codes: {
    'still-changing': 'The cluster cannot be released until it is settled.',
    'not-installed': "An agent cannot say how its member's etcd is started, so the files cannot be written.",
    'export-stale':
      'The cluster has changed since its files were written. Release it again into a new folder.',
    'cluster-released': 'The cluster has been released already.',
    'release-pending': 'An agent has not yet confirmed that it has released its member.',
    'setting-left-out':
      "One of etcd's flags has no known key in etcd's configuration file, so `release` left it out.",
  },
};
