export const CONTROL_PLANE_REASONS = {
  title: 'Clients and the control plane',
  codes: {
    unreachable: 'No bus, controller or projector answers. A command may have been recorded all the same.',
    'log-unavailable': 'JetStream is off or does not answer. Send the command again with the same `id`.',
    'server-disk-full':
      "The server's disk is full, or the NATS server that holds the log has no room. Quorate [continues by itself](troubleshooting.md#the-servers-disk-is-full) once there is room.",
    'log-unwritable':
      "The log can be read, but acknowledges no new event. Check the NATS server's disk, and restart that server.",
    'view-behind': 'The projector has not read the log that far yet. Ask again, as the SDK and the CLI do.',
    busy: 'The caller has reached [a limit](limits.md#limits-for-each-caller), which the message names. The SDK and the CLI retry for 5 s.',
    'rate-limited':
      'The caller is sending more than 20 commands a second to one cluster or host, or signs in to the dashboard too often. Look for a program that sends them in a loop.',
    timeout: 'The wait timed out. Any operation continues.',
    interrupted: 'The wait was interrupted, for example by Ctrl-C. Any operation continues.',
    closed: 'The connection was closed while the call was open. Any operation continues.',
    'log-rewound': 'The log no longer holds events that this reader has already read from it.',
    'answer-unreadable':
      'The client cannot parse the answer. Client and server are probably of different versions.',
    usage: 'The command line has a mistake.',
    failed: 'Some other error occurred. The message quotes it.',
    internal: "Quorate has hit a bug. The server's log has the details.",
  },
};

export const ACCESS_REASONS = {
  title: 'Access',
  codes: {
    'credentials-needed':
      'The bus asks for [credentials](access.md#the-credentials-file), and none were given.',
    'credentials-refused':
      "The credentials are wrong, rotated, revoked or expired, and `quorate access list` shows which. A file from before a rotation of the secret is refused too. An agent also refuses to start with another host's credentials.",
    'credentials-unreadable': 'The file is missing, or is not a credentials file.',
    'token-unreadable': 'The text is not a whole [join token](access.md#join-tokens).',
    'token-refused':
      'The join token has expired, is revoked or used up, or is for other names. A restore of the server and a rotation of its secret end every token.',
    'bus-untrusted':
      'The bus offers no TLS, or its certificate is not from the CA in the credentials file. No password was sent.',
    'too-many-connections':
      'These credentials already have [as many connections as they may](limits.md#limits-for-each-caller).',
    forbidden: "The caller's [role](access.md#roles) or [limits](access.md#limits) do not allow the request.",
    'limits-differ':
      'The name has a file with [other limits](access.md#changing-limits), or its grant has expired and no `--ttl` was given.',
    'unknown-grant': 'The server has no record of a grant under that name.',
    'last-operator': 'The name is the only operator without limits, so it cannot be revoked or limited.',
    'access-held':
      'The server has lost part of its history, and this name waits for [`access readmit`](recovery.md#letting-hosts-and-people-in-again).',
    'access-newer':
      "A [later release](guarantees.md#events-of-a-later-release) has changed this name's access, so none of its files works. Upgrade the server, or grant the name again with `--rotate`.",
    'not-held': '`access readmit` was asked to let in a revoked name, or to except a name that has access.',
    'file-unseen':
      '`access readmit` is letting in a host whose agent has not shown which file it has. If that file was rotated after the backup, pass the new one as `--file`.',
    'granted-by-revoked':
      'A revoked operator granted this name, downloaded its file or made its token, and may still have that file. Rotate or revoke the name.',
    'bus-open': 'This bus has no roles, so there is nothing to grant, and the secret cannot be rotated.',
    'bus-not-reloaded':
      'The change is recorded, but a NATS server has not loaded it. Reload [your own NATS server](deployment.md#a-nats-server-of-your-own), or start the Quorate server of [that node](deployment.md#when-a-server-or-a-node-fails).',
  },
};

export const HTTP_REASONS = {
  title: 'HTTP',
  codes: {
    'token-required':
      "The request needs [the server's token](http.md#access), or the browser's session has ended.",
    'token-wrong': "The token is not this server's.",
    'host-header-refused':
      'A server that was given no token accepts only `localhost` or a loopback address as `Host`.',
    'tls-required':
      "A person's credentials were sent over plain HTTP from another machine. [Serve TLS](http.md#tls), and rotate them.",
    'unknown-path': 'There is no such route.',
    'read-only': 'The API accepts only `GET` and `HEAD`.',
  },
};

export const BACKUPS_REASONS = {
  title: 'Backups',
  codes: {
    'backup-unencrypted': "The backup has no passphrase, so it holds the server's secret in the clear.",
    'backup-unreadable': 'The file is missing, damaged, truncated, not a backup, or from a later version.',
    'wrong-passphrase':
      'The passphrase is wrong or missing, or was given for a backup that is not encrypted.',
    'log-in-the-way': 'The bus already has a log that is not the one in the backup.',
    'agents-running':
      "Agents are connected to a bus without Quorate's accounts, and would write to the log before it is restored. Stop them first.",
    'backup-half-restored': 'A `backup restore` into this folder was interrupted. Run it again.',
    'restored-as-of':
      'The restored server knows nothing of [what happened after the backup](recovery.md#what-happened-after-the-backup), and holds every name until you readmit it.',
  },
};

export const STARTING_REASONS = {
  title: 'Starting a service',
  codes: {
    'folder-in-use': 'Another running process uses this `--dir`.',
    'folder-of-another-host': 'This `--dir` belongs to a host of another name.',
    'etcd-dir-changed': "`--etcd-dir` has changed, and the members' data is not in the new folder.",
    'file-unreadable':
      "One of Quorate's files is damaged or from a later version. An unreadable [member file](troubleshooting.md#an-unreadable-member-file) affects only that member.",
    'program-missing':
      'etcd, etcdctl or nats-server is not on this machine, and [could not be fetched](deployment.md#where-etcd-and-nats-server-come-from).',
    'bus-failed':
      'nats-server did not start, usually because its port is taken. From an `access` command, it means that nats-server has not reloaded yet.',
    'cannot-listen': "The address in `--http` is not this machine's, or this user may not bind its port.",
    'wrong-secret':
      '`--secret-file` is missing, or is not the secret that this folder, these credentials or this cluster were made with. The secret from before a finished rotation is wrong too.',
    'bus-not-clustered': '`--replicas` was given, but the NATS server is not part of a cluster.',
    'replicas-unsafe':
      'A replicated log [needs nats-server 2.11 or later](deployment.md#the-number-of-replicas), and a node is older.',
    'no-agent-folder': '`agent status` or `agent stop` was given a folder that no agent has used.',
  },
};

export const DOCTOR_REASONS = {
  title: 'From doctor',
  codes: {
    'jetstream-off': 'JetStream is not enabled on the bus.',
    'log-missing': 'The bus has no `QUORATE` stream, because no controller has created it.',
    'controller-silent': 'No controller answers.',
    'projector-silent': 'No projector answers.',
    'signing-unchecked':
      '`doctor` could not test whether the server can sign certificates for the cluster. The message says why.',
    'bus-no-fsync':
      'Your NATS server does not fsync each event. It is version 2.9, or lacks `sync_interval: always`.',
    'bus-fsync-unknown': '`doctor` [cannot tell](deployment.md#fsync) whether this bus fsyncs each event.',
    'log-unreplicated': 'The bus is a NATS cluster, but the log has only one copy.',
    'replica-offline': "The log's leader has not heard from a node for 3 s.",
    'replica-behind': "A node's copy of the log is not current.",
    'log-no-quorum': 'The log has no leader, or its leader has lost most of the replicas.',
    'no-hosts': 'No agent has registered.',
    'end-of-life':
      'A cluster runs a minor version of etcd that [gets no more fixes](versions.md#which-releases-quorate-takes).',
    'etcd-outdated':
      'A cluster runs a release of etcd that [lacks important fixes](versions.md#which-releases-quorate-takes).',
    'nats-end-of-life':
      'The bus runs a nats-server that gets no more security fixes. Run the installer again, or `quorate programs fetch nats-server`.',
    'node-end-of-life':
      'The CLI or an agent runs on a Node that gets no more fixes. Install a maintained one and restart the service, which restarts no etcd.',
    'check-up-unanswered': 'An agent is reporting, but did not run its host checks in time.',
    'cluster-forming': 'The cluster has not had a quorum yet.',
    'cluster-degraded': 'The cluster serves writes, but [is not healthy](concepts.md#health).',
    'cluster-unavailable': 'The cluster does not serve writes.',
    'cluster-unknown': 'Quorate has no fresh evidence about the cluster.',
  },
};
