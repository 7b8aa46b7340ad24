export const REFUSALS_REASONS = {
  title: 'Refused commands and queries',
  intro: 'Nothing was changed.',
  codes: {
    'invalid-json': 'The body is not JSON; or it, or the answer, is over [the limit](scale.md#limits)',
    'too-large': 'The body is not JSON; or it, or the answer, is over [the limit](scale.md#limits)',
    'invalid-request': 'A field or a name is wrong. The message says which.',
    'unknown-verb': 'There is no such subject',
    'unknown-query': 'There is no such subject',
    'unknown-cluster': 'There is none of that name. Right after a command, pass `minSeq`.',
    'unknown-operation': 'There is none of that name. Right after a command, pass `minSeq`.',
    'unknown-host': 'No agent has registered under that name. Start it, or pass `--await-hosts`.',
    'cluster-differs': 'The cluster or member exists, and is not as you asked',
    'changed-meanwhile': 'Somebody else changed the cluster while `apply` ran. Apply again.',
    'not-a-member':
      'The host has never been a member; or the successor votes already, or is to replace another member Also: The old host of a `replace` had left already, so it only adds the new one',
    'already-a-member':
      'The host has never been a member; or the successor votes already, or is to replace another member',
    'last-member': 'That would leave no member, no endpoint, or more than 7',
    'only-witnesses': 'That would leave no member, no endpoint, or more than 7',
    'too-many-members': 'That would leave no member, no endpoint, or more than 7',
    'too-many-clusters':
      'The control plane has 1,024 clusters or 4,096 hosts. Destroy, release or forget some, or use a second one.',
    'too-many-hosts':
      'The control plane has 1,024 clusters or 4,096 hosts. Destroy, release or forget some, or use a second one.',
    'only-voter': 'There is no other voter to rebuild it from. Also why a repair waits.',
    'quorum-at-risk':
      'Too few voters would be up, or too few are up now to commit a removal. Also a wait, if it became so after the command, and a warning from `drain --allow-downtime`.',
    'no-free-ports': "Other members have all of the host's `--ports`. Also a wait.",
    'host-drained': 'Undrain it first. Also why a member is stopped.',
    'host-in-use': 'To be forgotten, a host must have no member and no running agent',
    'host-online': 'To be forgotten, a host must have no member and no running agent',
    'wrong-incarnation': '`confirm` does not name this life of the cluster',
    'id-reused': 'That key was used for another command',
    'several-clusters': 'The hosts hold more than one etcd cluster under this name. Choose with `--keep`.',
    'no-endpoints': '`env` has nothing to print, since no member has voted yet',
    'tls-off': 'The cluster has no certificates to give',
    'unknown-certificate': 'See `cert list`, and `cert forget`',
    'too-many-certificates': 'See `cert list`, and `cert forget`',
    'file-in-the-way':
      '`cert issue`, `access grant` or `backup save` would overwrite a file that is not its own, or a path has a file where a folder is needed',
    'not-formed': 'The cluster has not started yet',
    'cannot-lead': 'The host of a `move-leader` is a witness, is not a voter yet, or is not known to be up.',
    'cannot-cancel': 'Only a change of membership is open. Undo that with its opposite.',
    'beyond-log':
      "The point asked for lies after the log's end, or before the cluster's first event; or the log no longer holds the event at which a stream was to resume",
    'before-cluster':
      "The point asked for lies after the log's end, or before the cluster's first event; or the log no longer holds the event at which a stream was to resume",
    'invalid-file':
      'A [cluster file](cli.md#cluster-files) is wrong. The message gives the file and the line.',
    'invalid-event': 'Something published junk on an event subject. It is ignored.',
  },
};

export const NOTES_REASONS = {
  title: 'Notes on an operation',
  codes: {
    superseded: 'A later command wants otherwise. The hint names any operation that goes on with the rest.',
    cancelled: 'Someone ran `cancel`. The log says who.',
    'change-dropped':
      'From `adopt`: a join, removal, rollout or restore was under way, and does not go on. From a restore or a recovery: the same of an upgrade or a downgrade. Run it again.',
    'login-unchecked':
      '`login set` has stored a login that it could not try, since auth is off or there is no quorum',
    'replacement-called-off': 'The successor was removed, so the old member stays',
    'data-set-aside': "Where a departed member's data lies",
    'stand-down-pending':
      'The host has not confirmed that its etcd stopped. It stands down if it returns. Also a warning in `quorate hosts`.',
  },
};
