export const CONTROL_PLANE_REASONS = {
  title: 'Clients and the control plane',
  codes: {
    unreachable: 'No bus, controller or projector answers. A command may have been recorded all the same.',
    'log-unavailable': 'JetStream is off, or does not answer. Send the command again with the same `id`.',
    'server-disk-full':
      "The disk under a server's `--dir` is full, or the NATS server that holds the log has no room. [All goes on](deployment.md#the-servers-disk) once there is room.",
    'log-unwritable':
      "The log can be read, but acknowledges no event. Check the NATS server's disk, and restart it.",
    'view-behind': 'The projector has yet to read that far. Ask again, as the SDK and the CLI do.',
    busy: 'The caller is at [a limit](scale.md#limits-for-each-caller), which the message names. The SDK and the CLI try again for 5 s.',
    'rate-limited':
      'The caller sends more than 20 commands a second on one cluster or host. Look for a program that sends them in a loop.',
    timeout: 'Only the waiting has ended',
    interrupted: 'Only the waiting has ended',
    closed: 'Only the waiting has ended',
    'log-rewound': 'The log no longer holds events that were read from it',
    'answer-unreadable': 'Client and server are probably of different versions',
    usage: 'A mistake on the command line',
    failed: "Some other error, in the system's own words",
    internal: "A bug. The server's log has the details.",
  },
};

export const ACCESS_REASONS = {
  title: 'Access',
  codes: {
    'credentials-needed':
      'The bus asks for [credentials](security.md#the-credentials-file), and none were given',
    'credentials-refused':
      "They are wrong, rotated or revoked. NATS does not say which; `quorate access list` does. From an agent at its start: they are not its host's.",
    'credentials-unreadable': 'The file is missing, or is no credentials file',
    'bus-untrusted':
      "The bus's certificate is not from the CA in the file, or it offers no TLS. No password was sent.",
    'too-many-connections':
      'These credentials already have [as many connections as they may](scale.md#limits-for-each-caller)',
    forbidden: "The caller's [role](security.md#who-is-trusted-with-what) does not allow it",
    'unknown-grant': '`access revoke` was given a name that never had access, or the only operator',
    'last-operator': '`access revoke` was given a name that never had access, or the only operator',
    'access-held':
      'The server has lost a part of its history, and a name waits for [`access readmit`](recovery.md#letting-hosts-and-people-in-again)',
    'access-newer':
      "A later release has changed this name's access, so [none of its files works](guarantees.md#events-of-a-later-release). Upgrade the server, or grant it again with `--rotate`.",
    'not-held': '`access readmit` was given a name that is revoked, or in `--except` one that has access',
    'file-unseen':
      'A warning from `access readmit`: a host is let in whose agent has not shown its file. If that file was rotated after the backup, pass a copy of the new one as `--file`.',
    'granted-by-revoked': 'A revoked operator granted these names, and may have their files. Rotate them.',
    'bus-open': 'This bus has no roles, so there is nothing to grant',
    'bus-not-reloaded':
      "The change is recorded, and [your NATS server](deployment.md#a-nats-server-of-your-own) has yet to be told. In the [replicated layout](deployment.md#when-a-server-or-a-node-fails): that node's server is down.",
  },
};

export const HTTP_REASONS = {
  title: 'HTTP',
  codes: {
    'token-required': "The server asks for [its token](http.md#access), or the browser's session has ended",
    'token-wrong': "The server asks for [its token](http.md#access), or the browser's session has ended",
    'host-header-refused': 'A server with no token answers only as `localhost`',
    'unknown-path': 'There is no such route, or the method is not `GET` or `HEAD`',
    'read-only': 'There is no such route, or the method is not `GET` or `HEAD`',
  },
};

export const BACKUPS_REASONS = {
  title: 'Backups',
  codes: {
    'backup-unencrypted': "The file holds the server's secret in the clear",
    'backup-unreadable': 'The file is missing, damaged, cut short, no backup, or from a later version',
    'wrong-passphrase': 'It is wrong or missing, or was given for a file that is not encrypted',
    'log-in-the-way':
      "The bus has a log that is not the backup's. A folder that is not empty gives `file-in-the-way`.",
    'agents-running': "Agents on a bus without Quorate's accounts would write to the log before it is whole",
    'backup-half-restored': 'A restore into this folder was interrupted. Run it again.',
    'restored-as-of':
      'The restored server knows nothing of [what happened after the backup](recovery.md#what-happened-after-the-backup), and holds every name',
  },
};

export const STARTING_REASONS = {
  title: 'Starting a service',
  codes: {
    'folder-in-use': 'Another live process has this `--dir`',
    'folder-of-another-host': 'This `--dir` was made under another `--host`',
    'etcd-dir-changed': "The members' data is not under the new `--etcd-dir`",
    'file-unreadable':
      "One of Quorate's files is damaged, or from a later version. A [member's file](troubleshooting.md#an-unreadable-member-file) holds up only that member.",
    'program-missing':
      'etcd, etcdctl or nats-server is not on this machine, and [could not be fetched](deployment.md#where-etcd-and-nats-server-come-from)',
    'bus-failed':
      'nats-server did not start, usually since its port is taken. From `access`: it has not reloaded yet.',
    'cannot-listen':
      "The address of `--http` is not this machine's, or its port is closed to this user. One that is taken gives `port-busy`.",
    'wrong-secret':
      '`--secret-file` is missing, or is not the secret that this folder, these credentials or this cluster come from',
    'bus-not-clustered': '`--replicas` was given for a NATS server that is in no cluster',
    'replicas-unsafe':
      'The log is, or is to be, replicated on a [nats-server before 2.11](deployment.md#the-number-of-replicas)',
    'no-agent-folder': '`agent status` or `agent stop` was given a folder that no agent has used',
  },
};

export const DOCTOR_REASONS = {
  title: 'From doctor',
  codes: {
    'jetstream-off': 'The bus has no JetStream, or no controller has created the stream',
    'log-missing': 'The bus has no JetStream, or no controller has created the stream',
    'controller-silent': 'No `controller`, or no `projector`, answers',
    'projector-silent': 'No `controller`, or no `projector`, answers',
    'signing-unchecked': "A note: the trial of the cluster's CA was refused, for the reason given",
    'bus-no-fsync':
      'A NATS server of your own does not fsync each event: it is 2.9, or lacks `sync_interval: always`',
    'bus-fsync-unknown': 'Whether it does [cannot be learnt](deployment.md#fsync) from this bus',
    'log-unreplicated': 'The bus is a cluster, and the log has one copy',
    'replica-offline':
      "The log's leader has not heard from a node for 3 s, or that node's copy is not current",
    'replica-behind':
      "The log's leader has not heard from a node for 3 s, or that node's copy is not current",
    'log-no-quorum': 'The log has no leader, or one that has lost most of its replicas',
    'no-hosts': 'No agent has registered',
    'end-of-life':
      "Notes: a cluster's etcd [gets no more fixes, or lacks some](versions.md#which-releases-quorate-takes)",
    'etcd-outdated':
      "Notes: a cluster's etcd [gets no more fixes, or lacks some](versions.md#which-releases-quorate-takes)",
    'nats-end-of-life':
      'A note: the bus runs a nats-server that gets no more security fixes. Run the installer again, or `quorate programs fetch nats-server`.',
    'node-end-of-life':
      'A note: the CLI or an agent runs on a Node that gets no more fixes. Install a maintained one and restart the service, which restarts no etcd.',
    'check-up-unanswered': 'An agent reports, but did not run its checks in time',
    'cluster-forming': 'The health of the cluster is `forming`',
    'cluster-degraded': 'The health of the cluster is `degraded`',
    'cluster-unavailable': 'The health of the cluster is `unavailable`',
    'cluster-unknown': 'The health of the cluster is `unknown`',
  },
};
