export const REFUSALS_REASONS = {
  title: 'Refused commands and queries',
  intro: 'A refused command changes nothing.',
  codes: {
    'invalid-json': 'The body is not JSON.',
    'too-large': 'The body, the log entry or the answer is over [its size limit](limits.md#size-limits).',
    'invalid-request': 'A field or a name is wrong. The message says which.',
    'unknown-verb': 'The subject ends in a verb that Quorate does not have.',
    'unknown-query': 'The subject names a query that Quorate does not have.',
    'unknown-cluster':
      'No cluster has that name. If you have just sent a command, pass its `seq` as `minSeq`.',
    'unknown-operation':
      'No operation has that id. If you have just sent a command, pass its `seq` as `minSeq`.',
    'unknown-host': 'No agent has registered under that name. Start the agent, or pass `--await-hosts`.',
    'cluster-differs': 'The cluster or member already exists, and differs from what you asked for.',
    'changed-meanwhile': 'Somebody else changed the cluster while `apply` ran. Apply the file again.',
    'not-a-member':
      'The host has no member in this cluster. As a warning from `replace`, it means that the old host has left already, so the command only adds the new one.',
    'already-a-member':
      'The new host of a `replace` is a voter already, or is joining in place of another member.',
    'last-member': 'The command would leave the cluster with no member. Use `destroy` to end a cluster.',
    'only-witnesses': 'The command would leave only witnesses, so the cluster would have no endpoint.',
    'too-many-members': 'The command would give the cluster more than 7 members.',
    'too-many-clusters':
      'The control plane already has 1,024 clusters. Destroy or release some, or use a second control plane.',
    'too-many-hosts':
      'The control plane already has 4,096 hosts. Forget some, or use a second control plane.',
    'only-voter':
      'The member is the only voter, so there is no other to rebuild it from. A repair waits with this code too.',
    'quorum-at-risk':
      'The change would leave too few voters up, or too few are up now to commit a removal. An accepted operation waits with this code, and `drain --allow-downtime` warns with it.',
    'no-free-ports':
      "Other members use all of the host's `--ports`. An accepted operation waits with this code.",
    'host-drained': 'The host is drained, so its members stay stopped. Run `undrain` first.',
    'host-in-use':
      'The host still has a member, so it cannot be forgotten. As a warning, it means that you are revoking a host that still has a member.',
    'host-online': "The host's agent is still running, so the host cannot be forgotten.",
    'wrong-incarnation': "`confirm` is not the cluster's current incarnation.",
    'id-reused': 'That idempotency key was used for a different command.',
    'several-clusters':
      'The hosts hold more than one etcd cluster under this name. Choose one with `adopt --keep`.',
    'restore-unfinished':
      'The agents that report hold only the members that a restore had prepared. `adopt --keep` starts those, and stops the old ones when they return.',
    'exec-failed': 'The command of `endpoints --exec` has failed.',
    'no-endpoints': 'The cluster has no endpoints yet, because no member has become a voter.',
    'tls-off':
      'The cluster runs without TLS, so it has no certificates. `restart --tls on` [turns it on](certificates.md#changing-names-and-turning-tls-on).',
    'unknown-certificate': 'The cluster tracks no certificate with that name or key. See `cert list`.',
    'too-many-certificates':
      'The cluster already tracks 500 application certificates, so drop unused ones with `cert forget`. An app with 500 unexpired certificates, or a member with 192, gets no more until some expire or are revoked.',
    'file-in-the-way':
      'The command would overwrite a file that is not its own, or found a file where it needs a folder.',
    'not-formed': 'The cluster has not started yet.',
    'cannot-lead': 'The host of a `move-leader` is a witness, is not a voter yet, or is not known to be up.',
    'cannot-cancel':
      'What is open cannot be called off. Undo a membership change with the opposite command. A rotation, or the switch to TLS, has to finish once it has passed its early phases.',
    'beyond-log':
      'The requested point lies after the end of the log, or the log no longer holds the event at which a stream was to resume.',
    'before-cluster': "The requested point lies before the cluster's first event.",
    'no-etcd-log':
      'The host has no log of that member. Its agent has not started that etcd, or has dropped the log of a member that left long ago.',
    'data-in-use':
      'The folder was not deleted, because its member has not left, or because another member or process uses it.',
    'invalid-file':
      'A [cluster file](cli.md#cluster-files) has a mistake. The message gives the file and the line.',
    'invalid-event': 'Something published an invalid message on an event subject. Quorate ignores it.',
  },
};

export const NOTES_REASONS = {
  title: 'Notes on an operation',
  codes: {
    superseded:
      'A later command contradicts this operation. The hint names any operation that continues the rest of its work.',
    cancelled: 'Someone ran `cancel`. The event log says who.',
    'change-dropped':
      'An `adopt`, a restore or a recovery has ended a change that was under way. Run that change again.',
    'login-unchecked':
      '`login set` stored the login without trying it, because auth is off or the cluster has no quorum.',
    'replacement-called-off': 'The new member of a `replace` was removed, so the old member stays.',
    'data-set-aside': 'The data of a member that has left was moved to the folder that the message names.',
    'data-elsewhere':
      "A set-aside folder only links to data, as an imported member's does. Deleting the folder leaves that data where it is.",
    'deletion-unfinished':
      'The deletion of a set-aside folder is under way, or was interrupted. Delete it again.',
    'etcd-log-gap': "etcd's log was trimmed or deleted before `logs` had read it, so lines may be missing.",
    'stand-down-pending':
      'The host has not confirmed that its old etcd has stopped. Its agent stops that etcd when it returns. `quorate hosts` shows this as a warning.',
  },
};
