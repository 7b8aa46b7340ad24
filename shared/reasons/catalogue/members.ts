export const WAITS_REASONS = {
  title: 'Ordinary waits',
  intro: 'These pass by themselves.',
  codes: {
    'assignment-pending': "The host's agent to accept its assignment",
    'certificate-pending':
      "A controller to sign the member's certificates. Also a warning, if a renewal keeps failing.",
    'host-checking': "The host's checks",
    'etcd-starting': 'etcd to answer on its peer port, or to stop',
    'etcd-stopping': 'etcd to answer on its peer port, or to stop',
    'etcd-settling': 'etcd to accept the change: its voters must have been connected for 5 s',
    'catching-up':
      'A learner, or a voter that has just started, to catch up. For a learner the message says how far it is.',
    'join-queued': 'Another learner, since etcd takes one at a time',
    'join-first': 'Open joins, before a working member is removed',
    'old-member-leaving': "The host's old member to leave",
    'step-running':
      "The executor's call to etcd, a member's defragmentation, or the confirmation of a removal",
    'controller-due': "The controller's next decision. If it lasts, no controller runs.",
  },
};

export const WAITS_FOR_A_PERSON_REASONS = {
  title: 'Waits that may need you',
  intro: 'The operation goes on once the cause is gone.',
  codes: {
    'host-awaited': 'This host, or a majority of the hosts, has never registered',
    'majority-awaited': 'This host, or a majority of the hosts, has never registered',
    'quorum-awaited': 'This member runs, but too few others do',
    'agent-silent':
      "The host's agent does not report. Its etcd may be fine, and then this is a warning. Also why a rebuild waits while no other agent reports a quorum. Also: Refused: an agent does not say how its member is started",
    'no-executor': "No voter's agent reports, so nobody can call etcd",
    'cluster-unreachable': 'No member serves a read to the executor. Check the quorum and the client ports.',
    'etcd-call-failed': 'A call failed or timed out, and is retried',
    'etcd-refused':
      'etcd will never accept the call, as with a peer URL that it takes for invalid. Remove the cause, then `pause` and `resume`.',
    'login-needed':
      "etcd's auth is on, TLS is off, and Quorate has no login. Clients are served, and snapshots and changes wait. [Give it one](security.md#a-login-for-quorate) with `login set`.",
    'login-refused':
      'etcd turns the login down: the password is wrong or has been changed, or the user lacks the `root` role. `login set` refuses such a login, and `status` warns of one that has stopped working.',
    'login-pending': 'An agent has yet to fetch the login from a controller. It keeps asking.',
    'agent-outdated':
      "An agent lacks [a capability](guarantees.md#servers-and-agents-of-different-releases) that a command, a step or a setting needs. Install the server's release there and restart the agent, which restarts no etcd. In `hosts` and `doctor` it is only a note.",
    'not-understood':
      'An agent was sent an assignment, a step or a request of a later release. Its etcd runs on. Upgrade that agent.',
    'voter-in-the-way': 'A voter is down, so no member is added. Bring it back, or remove or replace it.',
    paused: 'Run `resume`',
    'needs-recovery':
      'A member needs a rebuild, and the others have no quorum. See [Lost quorum](recovery.md#lost-quorum).',
    'all-moved':
      'Every voter has a new address. Give one its old address back, or see [Lost quorum](recovery.md#lost-quorum).',
    'repairs-limited': 'Three rebuilds in ten minutes. Find the cause; `replace` rebuilds at once.',
    'log-behind': 'See [Lost log](troubleshooting.md#lost-log)',
    'log-newer':
      "See [An entry from a later version](troubleshooting.md#an-entry-from-a-later-version). With a `host`, the entry is [that host's](guarantees.md#events-of-a-later-release).",
  },
};

export const BLOCKED_MEMBERS_REASONS = {
  title: 'Blocked members',
  intro:
    'Host checks run before every start, and each second while one fails. The member starts once the cause is gone.',
  codes: {
    'volume-missing': 'An [expected mount](deployment.md#disks) is absent',
    'folder-unwritable': "The data folder is read-only, closed to the agent's user, or no folder",
    'disk-full':
      'A first start lacks 144 MiB or free inodes. A member that has its raft log is started however full the disk is, and has this reason if its etcd then exits. With less than 16 MiB free, a rollout does not stop a member that runs.',
    'name-unresolved': "This host cannot resolve its own address, or a peer's",
    'address-not-local': 'The host cannot bind its address. Behind NAT, add `--listen-address`.',
    'port-busy':
      "Another program holds the port, often Debian's etcd service; or the agent may not bind it. From `apply`: two members would share a metrics port.",
    'port-forbidden':
      "Another program holds the port, often Debian's etcd service; or the agent may not bind it. From `apply`: two members would share a metrics port.",
    'binary-missing':
      'The host has no etcd that runs, or none of a fitting version. From `add` or `form --dry-run`: the members would run versions that [may not serve together](versions.md#which-releases-quorate-takes).',
    'version-mismatch':
      'The host has no etcd that runs, or none of a fitting version. From `add` or `form --dry-run`: the members would run versions that [may not serve together](versions.md#which-releases-quorate-takes).',
    'certificate-expired':
      "The member's certificates have expired, and no controller has renewed them. Also a warning, of any certificate.",
    'peers-unreachable': "A joiner cannot reach the members' peer ports",
    'foreign-data':
      "The folder holds another member's data, which is not touched. Put the right data back, or move it away.",
    'data-lost': 'The member is [rebuilt](operations.md#healing)',
    'data-damaged': 'The member is [rebuilt](operations.md#healing)',
    'address-changed': 'The host has a new address, and its member is moved or added afresh',
    'member-removed': 'etcd has removed it, so it is not started again',
    'member-retired':
      "The host has stood this member down for good, and the log has lost that. Rebuild it with `replace`. If it was released, `destroy` ends Quorate's record of the cluster, and stops only members that were not.",
    'member-superseded':
      'The member is from before a restore, a recovery or `destroy`, and [does not run](recovery.md#old-members). Its data is set aside once its agent reaches a controller.',
    'member-runs-elsewhere':
      "The member's etcd already runs on another machine, of which this one is probably a copy",
    'outdated-copy':
      'The member has run on another machine since its data was copied here. It is rebuilt if this machine takes the name.',
    'copy-check-pending':
      'With no controller, a host on a new address makes sure for a few seconds that its member no longer runs at the old one',
    'agent-error':
      "The agent itself cannot work. Also a warning, while it [cannot store a member's state](deployment.md#disks).",
  },
};

export const MEMBERS_DOWN_REASONS = {
  title: 'Members that are down',
  codes: {
    'etcd-exited':
      'It crashed or was killed, and is restarted. The message has its fatal line, if it left one.',
    'setting-rejected':
      'etcd does not accept a `--set`. If no rollout has put the member back, `restart --unset` it.',
    'data-too-new':
      'The data belongs to a newer minor version than this etcd. After a failed upgrade, Quorate [starts the newer one again](versions.md#when-a-member-fails-on-the-new-version).',
    'old-log-entries':
      'etcd 3.7.0 to 3.7.3 has met an entry that 3.5 logged. The data is whole. Use a later 3.7, or repeat the upgrade while the member runs.',
    'v2-data':
      'etcd 3.6 has found keys or requests of the v2 API. The data is whole. Delete them on 3.5, and repeat the upgrade.',
    'disk-error': 'The disk gave an I/O error. That starts no rebuild.',
    'start-check-failed':
      "etcd's own check at start, if you have turned it on, found that its data differs from a peer's. See [Members with different data](recovery.md#members-with-different-data).",
    'etcd-unresponsive':
      'Its process exists, but does not answer. The hint has the command that rebuilds or restarts it.',
    'member-unreachable': 'Its peers cannot reach it',
    'member-cut-off': 'It runs, but is not in touch with the quorum',
  },
};

export const WARNINGS_REASONS = {
  title: 'Warnings',
  codes: {
    'even-size': 'One member fewer would survive as many failures',
    'other-ports':
      "A new member does not get the first pair of its host's [ports](operations.md#ports), and the message says what has it",
    'link-broken': 'Two members cannot reach each other, although a third reaches both',
    'slow-disk': 'In the last 20 s, at least five fsyncs, and a tenth of all, took over 64 ms',
    'disk-low': 'Less is free than 512 MiB plus the size of the database',
    'quota-near-full':
      'The database has reached 80% of its quota. Run `defrag`, or raise `quota-backend-bytes`.',
    'database-fragmented': 'Much of the database is unused, and counts towards the quota. Run `defrag`.',
    alarm:
      'etcd has raised NOSPACE or CORRUPT, and refuses writes. `defrag` clears the first. Quorate clears the second [once the members agree](recovery.md#members-with-different-data).',
    'data-differs':
      "The member's data differs from that of a majority, and it is [rebuilt](recovery.md#members-with-different-data)",
    'data-disputed':
      'The members hold different data, and no majority agrees. [You have to choose](recovery.md#members-with-different-data).',
    'comparison-failing': "An agent keeps failing to compare the members' data. The message says why.",
    'data-deleted':
      "The member's etcd runs on [files that have been deleted](recovery.md#deleted-files). Do not stop it. Also why a `restart` or `drain` is refused.",
    'certificate-expiring':
      'A certificate [should have been renewed](security.md#certificates-for-clients) by now',
    'certificate-future-dated':
      "An application's certificate was issued by a clock that was ahead. Run `cert issue` for it again.",
    'clock-offset':
      "The host's clock is 5 s or more from the server's, or by that clock the member's certificate is not valid. A host that is over a day behind does not join.",
    'old-majority-unaccounted':
      'A majority of the members from before a restore is [not known to have stopped](recovery.md#old-members). Bring their agents back, or `quorate hosts forget` them.',
    'old-member-served':
      "An old member had a quorum after it was replaced. The warning names that member's data, and goes when that is moved away.",
    'name-taken':
      "A second agent claims this host's name, and [is turned away](operations.md#taking-over-a-name). From `access grant`: the name has another role.",
    'drift-foreign-member': 'See [Drift](operations.md#drift)',
    'drift-missing-member': 'See [Drift](operations.md#drift)',
    'drift-peer-url': 'See [Drift](operations.md#drift)',
  },
};
