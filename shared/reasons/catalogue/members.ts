export const WAITS_REASONS = {
  title: 'Ordinary waits',
  intro: 'These waits end by themselves.',
  codes: {
    'assignment-pending': "The host's agent has not accepted its assignment yet.",
    'certificate-pending':
      'The member waits for a controller to sign its certificates. As a warning, it means that a renewal keeps failing.',
    'host-checking': 'The agent is running its host checks.',
    'etcd-starting': 'etcd is starting, and does not answer on its peer port yet.',
    'etcd-stopping': 'The agent has not yet confirmed that etcd has stopped.',
    'etcd-settling': 'etcd accepts the change only once its voters have been connected for 5 s.',
    'catching-up': 'A learner, or a voter that has just started, is catching up with the leader.',
    'join-queued': 'The member waits for another learner, because etcd takes one at a time.',
    'join-first': 'A working member is removed only after the open joins are done.',
    'old-member-leaving': "The host's old member has to leave first.",
    'step-running': "An agent is carrying out a step, or the step's result has yet to be confirmed.",
    'controller-due':
      'The controller has yet to make its next decision. If this lasts, no controller is running.',
  },
};

export const WAITS_FOR_A_PERSON_REASONS = {
  title: 'Waits that may need you',
  intro: 'The operation continues once the cause is gone.',
  codes: {
    'host-awaited': "No agent has registered under this host's name yet.",
    'majority-awaited':
      "The member is ready, and starts once a majority of the cluster's hosts has registered.",
    'quorum-awaited': 'This member is running, but too few others are.',
    'agent-silent':
      "The host's agent is not reporting. Its etcd may be fine, in which case this is only a warning. Commands that need this agent wait or are refused.",
    'no-executor': "No voter's agent is reporting, so no agent can make the call to etcd.",
    'cluster-unreachable':
      'No member serves a read to the agent that executes the step. Check the quorum and the client ports.',
    'etcd-call-failed': 'A call to etcd failed or timed out, and is being retried.',
    'etcd-refused':
      'etcd will never accept the call, for example because it finds a peer URL invalid. Remove the cause, then run `pause` and `resume`.',
    'login-needed':
      "etcd's auth is on, TLS is off, and Quorate has no login. Snapshots and changes wait until you [give it one](security.md#a-login-for-quorate).",
    'login-refused':
      "etcd rejects Quorate's login, because the password is wrong or the user lacks the `root` role.",
    'login-pending': 'An agent has not yet fetched the login from a controller. It keeps asking.',
    'agent-outdated':
      'An agent lacks [a capability](guarantees.md#servers-and-agents-of-different-releases) that is needed. Upgrade that agent, which restarts no etcd.',
    'not-understood':
      'An agent was sent a message of a later release. Its etcd keeps running. Upgrade that agent.',
    'voter-in-the-way':
      'Quorate adds no member while a voter is down. Bring that voter back, or remove or replace it.',
    paused: 'The cluster is paused. Run `resume`.',
    'needs-recovery':
      'A member needs a rebuild, but the others have no quorum. See [Lost quorum](recovery.md#lost-quorum).',
    'all-moved':
      'Every voter has a new address. Give one its old address back, or see [Lost quorum](recovery.md#lost-quorum).',
    'repairs-limited':
      'Quorate has rebuilt three members in ten minutes, and holds back the next. Find the cause. `replace` rebuilds at once.',
    'log-behind':
      'The agents hold decisions that the log lacks, so Quorate changes nothing in the cluster. See [Lost log](troubleshooting.md#lost-log).',
    'log-newer':
      'The log has [an entry from a later version](troubleshooting.md#an-entry-from-a-later-version) for this cluster or host.',
  },
};

export const BLOCKED_MEMBERS_REASONS = {
  title: 'Blocked members',
  intro:
    'The agent checks its host before every start of etcd, and once a second while a check fails. The member starts once the cause is gone.',
  codes: {
    'volume-missing': 'An [expected volume](deployment.md#disks) is not mounted.',
    'folder-unwritable': "The data folder is read-only, is closed to the agent's user, or is not a folder.",
    'disk-full':
      "A new member lacks 144 MiB or free inodes, or an existing member's etcd has exited on a full disk. A rollout also does not stop a member that has less than 16 MiB free.",
    'name-unresolved': "The host cannot resolve its own address or a peer's.",
    'address-not-local': 'The host cannot bind its address. Behind NAT, add `--listen-address`.',
    'port-busy':
      "Another program holds the port, often Debian's own etcd service. From `apply`, it means that two members would share a metrics port.",
    'port-forbidden': "The agent's user may not listen on the port.",
    'binary-missing': 'The host has no etcd program that runs.',
    'version-mismatch':
      'The host has no etcd of a version that the cluster needs, or the members would run versions that [may not serve together](versions.md#which-releases-quorate-takes).',
    'certificate-expired':
      "The member's certificates have expired, and no controller has renewed them. As a warning, it can concern any certificate.",
    'peers-unreachable': 'A joining member cannot reach the peer ports of the others.',
    'foreign-data':
      "The data folder holds another member's data, which Quorate leaves alone. Put the right data back, or move this data away.",
    'data-lost':
      "The member's raft log is gone, so Quorate [rebuilds the member](concepts.md#what-quorate-repairs).",
    'data-damaged':
      "The member's data is damaged, so Quorate [rebuilds the member](concepts.md#what-quorate-repairs).",
    'address-changed':
      "The host has a new address. Quorate updates the member's peer URL, or adds the member afresh.",
    'member-removed': 'etcd has removed this member, so the agent does not start it again.',
    'member-retired':
      "The host has stopped this member for good, and the log has lost that fact. Rebuild it with `replace`. If it was released, `destroy` ends Quorate's record of the cluster and leaves released members running.",
    'member-superseded':
      'The member dates from before a restore, a recovery or a `destroy`, and [must not run](recovery.md#old-members). Its data is set aside once its agent reaches a controller.',
    'member-runs-elsewhere':
      "The member's etcd is already running on another machine. This machine is probably a copy of that one.",
    'outdated-copy':
      "The member has run on another machine since its data was copied here. It is rebuilt if this machine takes over the host's name.",
    'copy-check-pending':
      'The host has a new address and no controller. For a few seconds, its agent checks that the member no longer runs at the old address.',
    'agent-error':
      'The agent itself has a fault, such as [a full disk](troubleshooting.md#an-agents-folder-is-full-or-lost). The message says which.',
  },
};

export const MEMBERS_DOWN_REASONS = {
  title: 'Members that are down',
  codes: {
    'etcd-exited':
      'etcd crashed or was killed, and the agent restarts it. The message quotes its fatal log line, if there is one.',
    'setting-rejected':
      'etcd does not accept a setting. If no rollout has reverted the member, drop the setting with `restart --unset`.',
    'data-too-new':
      'The data belongs to a newer minor version than this etcd. After a failed upgrade, Quorate [starts the newer version again](versions.md#when-a-member-fails-on-the-new-version).',
    'old-log-entries':
      'etcd 3.7.0 to 3.7.3 has met a raft entry that 3.5 wrote. The data is intact. Use a later 3.7, or repeat the upgrade while the member runs.',
    'v2-data':
      'etcd 3.6 has found keys or requests of the v2 API. The data is intact. Delete them on 3.5, and repeat the upgrade.',
    'disk-error': 'The disk gave an I/O error. Quorate does not rebuild a member for that.',
    'start-check-failed':
      "etcd's initial corruption check, which you turned on, found that this member's [data differs](recovery.md#members-with-different-data) from a peer's.",
    'etcd-unresponsive':
      'The etcd process exists, but does not answer. The hint has the command that restarts or rebuilds it.',
    'member-unreachable': "The member's peers cannot reach it.",
    'member-cut-off':
      'The member is running, but is not in touch with the quorum. The message says which paths to its peers fail.',
    'member-behind':
      'The member is in touch with the leader, but is too far behind to serve a read. The message says how far, and whether it is gaining.',
    'leader-stalled':
      "The member serves no read because the leader's disk is slow or hangs, or the leader is short of CPU.",
  },
};

export const MEMBERS_IMPAIRED_REASONS = {
  title: 'Members that vote, but are not well',
  intro: 'Such a member is `up` and counts towards the quorum, and its cluster is `degraded`.',
  codes: {
    'client-port-unreachable':
      "New connections to the member's client port keep failing. The message says from which hosts, and at which step.",
    'crash-loop':
      'etcd has exited three times or more within an hour, each time after it had served. The message says how often, and how.',
  },
};

export const WARNINGS_REASONS = {
  title: 'Warnings',
  codes: {
    'even-size':
      'The cluster has an even number of members, so one member fewer would survive as many failures.',
    'other-ports':
      "A new member does not get the first pair of its host's [ports](operations.md#ports). The message says what holds that pair.",
    'link-broken': 'Two members cannot reach each other, although a third reaches both.',
    'peer-port-unreachable':
      "No peer can connect to the member's peer port, although it is still in touch with the quorum.",
    'slow-disk':
      'The disk [is slow or hangs](troubleshooting.md#a-member-is-down-or-slow). If the member serves no read, this is also its reason.',
    'member-flapping':
      'A majority of the voters [keep losing the member](troubleshooting.md#a-member-keeps-dying), although its etcd does not exit.',
    'slow-link':
      'Probes between two members take over 250 ms in both directions, while each answers its own host promptly.',
    'inodes-low': 'The disk has fewer than 5% of its inodes left, and fewer than 10,000.',
    'open-files-low': 'etcd uses 80% of its limit on open files, or the host 80% of its own.',
    'connections-low': "The kernel's table of tracked connections is 80% full.",
    'cpu-throttled':
      "etcd's control group may use less than one CPU, and the kernel keeps pausing it. If the member serves no read, this is also its reason.",
    'memory-low':
      "etcd's control group uses 80% of its memory limit, or the host has less than 5% of its memory available.",
    'tasks-low': "etcd's control group uses 80% of its limit on processes and threads.",
    'quota-approaching':
      'The database has been [growing at a rate](monitoring.md#early-warnings) that will take it to its quota.',
    'host-renamed': "The member's agent is silent, and its machine seems to be back under another name.",
    'disk-low': 'The disk has less free space than 512 MiB plus the size of the database.',
    'disk-filling':
      'The disk has been [filling at a rate](monitoring.md#early-warnings) that will use it up.',
    'quota-near-full':
      'The database has reached 80% of its quota. Run `defrag`, or raise `quota-backend-bytes`.',
    'database-fragmented':
      'Much of the database file is unused, but still counts towards the quota. Run `defrag`.',
    alarm:
      'etcd has raised a NOSPACE or CORRUPT alarm, and refuses writes. `defrag` clears NOSPACE. Quorate clears CORRUPT [once the members agree](recovery.md#members-with-different-data).',
    'data-differs':
      "The member's data differs from that of a majority, so Quorate [rebuilds it](recovery.md#members-with-different-data).",
    'data-disputed':
      'The members hold different data, and no majority agrees. [You have to choose](recovery.md#members-with-different-data).',
    'comparison-failing': "An agent keeps failing to compare the members' data. The message says why.",
    'data-deleted':
      "The member's etcd is running on [deleted files](recovery.md#deleted-files). Do not stop it. `restart` and `drain` refuse to.",
    'certificate-expiring':
      'A certificate [should have been renewed](security.md#certificates-for-clients) by now.',
    'certificate-future-dated':
      "An application's certificate was issued while the clock was ahead. Run `cert issue` for it again.",
    'clock-offset':
      "The host's clock is 5 s or more from the server's, or the member's certificate is not valid by that clock. A host that is over a day behind does not join.",
    'old-majority-unaccounted':
      'A majority of the members from before a restore is [not known to have stopped](recovery.md#old-members). Bring their agents back, or run `hosts forget` for them.',
    'old-member-served':
      'An old member had a quorum after it was replaced. The warning names its data folder, and ends when you move that away.',
    'name-taken':
      "A second agent claims this host's name, and [is turned away](troubleshooting.md#an-agent-is-turned-away). From `access grant`, it means that the name has another role, and from `agent --join` that [the name is in use](access.md#join-tokens).",
    'drift-foreign-member': 'Someone added a member without Quorate. See [Drift](troubleshooting.md#drift).',
    'drift-missing-member':
      'Someone removed a member without Quorate. See [Drift](troubleshooting.md#drift).',
    'drift-peer-url':
      "Someone changed a member's peer URL without Quorate. See [Drift](troubleshooting.md#drift).",
  },
};
