export const IMPORT_REASONS = {
  title: 'Importing',
  intro: '[Importing a running cluster](import.md) explains these.',
  codes: {
    'root-needed': 'The agent may not read or stop the old etcd. The hint has the command to run as root.',
    'etcd-not-found': "No etcd listens on the agent's `--ports`.",
    'etcd-embedded': 'The program on the ports is no etcd of its own, such as k3s.',
    'etcd-unreadable': 'The configuration, the data folder or a TLS file of the old etcd cannot be read.',
    'config-changed':
      'The configuration of the old etcd has changed since it started, or since the plan was made.',
    'supervisor-unknown': 'Something that Quorate cannot tell to let go would start the old etcd again.',
    'setting-not-kept': 'The old etcd has a setting that Quorate cannot keep. `--unset` drops it.',
    'setting-ignored': 'The old etcd ignores a part of its configuration, and so does Quorate.',
    'members-differ': 'The members differ in a setting, a minor version or their TLS.',
    'volume-differs': "The old etcd's data is on a volume that the agent's `--etcd-dir` is not on.",
    'member-not-listed': 'The cluster has a member on a host that `--hosts` does not name.',
    'cluster-unhealthy': 'A member does not serve, or etcd has raised an alarm.',
    'learner-promoted': 'The cluster has a learner, which Quorate promotes once the import is finished.',
    'ca-key-missing': "Quorate does not have the key of the cluster's CA, and so cannot issue a certificate.",
    'cluster-observed': 'Quorate does not change a cluster until its import is finished.',
    'old-etcd-down': 'The etcd of an observed member does not run. Its own supervisor has to start it.',
    'takeover-failed': 'A member did not serve under its agent, and has gone back to its old supervisor.',
  },
} as const;
