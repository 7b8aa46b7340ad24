// This table holds what Quorate knows about etcd's flags. It imports nothing, so that the contracts may import it.

/** A `retention` is a whole number or a duration, and a `list` is texts with commas between them. */
export type FlagKind = 'integer' | 'boolean' | 'duration' | 'retention' | 'text' | 'list';

export type FlagValue = string | bigint | boolean;

export interface Flag {
  kind: FlagKind;
  /** The only values that etcd accepts. */
  choices?: string[];
  /** The first minor version that knows the flag without the prefix `experimental-`. */
  stableSince?: number;
  /** The entry of `--feature-gates` that replaces the flag. As a flag it exists only with the prefix. */
  gate?: string;
  /**
   * The minor version that dropped the flag, and the values with which it can be left out at no loss. With any other
   * value etcd is left to refuse it, because an upgrade that fails is better than one that turns a feature off.
   */
  removed?: { since: number; isHarmless(value: FlagValue | undefined): boolean; spelled?: string };
  /** The values under which Quorate cannot keep its guarantees. `harm` completes the sentence "The setting …". */
  unsafe?: { when(value: FlagValue | undefined): boolean; harm: string };
  /**
   * The flag's keys in etcd's configuration file, where they differ from its name. The keys are the JSON names of etcd's
   * `embed.Config`. A field that has no such name can still be reached by its name in Go.
   */
  configKeys?: string[];
  /** The same for the flag with the prefix `experimental-`, where that differs again. */
  experimentalConfigKeys?: string[];
  /** Further keys that some etcd reads, and that Quorate never writes. */
  otherConfigKeys?: string[];
  /** etcd takes 0 to mean its default. For other flags 0 is a value like any other, or turns something off. */
  zeroIsDefault?: true;
  /** The setting is no flag, but a variable of the Go runtime in etcd's environment. `expected` completes "is not …". */
  variable?: { pattern: RegExp; expected: string };
}

/** The table is complete from etcd 3.4 up to this minor version. A later etcd may have more flags. */
export const LAST_KNOWN_MINOR = 7;

/** Feature gates came with this minor version. It takes either a gate or its flag, and the next takes only the gate. */
export const GATES_SINCE = 6;

export const EXPERIMENTAL = 'experimental-';

const CLIENT_TLS = 'client-transport-security';
const PEER_TLS = 'peer-transport-security';

/** The flags by name, without dashes in front and without the prefix `experimental-`. */
const TABLE: Record<string, Flag> = {
  'auth-token-ttl': { kind: 'integer' },
  'backend-batch-limit': { kind: 'integer', zeroIsDefault: true },
  'bcrypt-cost': { kind: 'integer' },
  'bootstrap-defrag-threshold-megabytes': { kind: 'integer', stableSince: 6 },
  'compaction-batch-limit': { kind: 'integer', stableSince: 6, zeroIsDefault: true },
  'distributed-tracing-sampling-rate': { kind: 'integer', stableSince: 6 },
  'election-timeout': { kind: 'integer' },
  'heartbeat-interval': { kind: 'integer' },
  'max-concurrent-streams': { kind: 'integer' },
  'max-learners': {
    kind: 'integer',
    stableSince: 6,
    unsafe: { when: (value) => Number(value) < 1, harm: 'lets no member join, or be rebuilt' },
  },
  'max-request-bytes': { kind: 'integer' },
  'max-snapshots': { kind: 'integer' },
  'max-txn-ops': { kind: 'integer' },
  'max-wals': { kind: 'integer' },
  'quota-backend-bytes': { kind: 'integer', zeroIsDefault: true },
  'self-signed-cert-validity': { kind: 'integer', zeroIsDefault: true },
  'snapshot-catchup-entries': {
    kind: 'integer',
    stableSince: 6,
    experimentalConfigKeys: ['experimental-snapshot-catch-up-entries'],
    zeroIsDefault: true,
  },
  'snapshot-count': { kind: 'integer', zeroIsDefault: true },

  'compact-hash-check-enabled': { kind: 'boolean', gate: 'CompactHashCheck' },
  debug: { kind: 'boolean', removed: { since: 5, isHarmless: (value) => value !== undefined } },
  'enable-distributed-tracing': { kind: 'boolean', stableSince: 6 },
  'enable-grpc-gateway': { kind: 'boolean' },
  'enable-lease-checkpoint': { kind: 'boolean', gate: 'LeaseCheckpoint' },
  'enable-lease-checkpoint-persist': { kind: 'boolean', gate: 'LeaseCheckpointPersist' },
  'enable-pprof': { kind: 'boolean' },
  'enable-v2': { kind: 'boolean', removed: { since: 6, isHarmless: (value) => value === false } },
  'initial-corrupt-check': { kind: 'boolean', gate: 'InitialCorruptCheck' },
  'initial-election-tick-advance': { kind: 'boolean' },
  'memory-mlock': { kind: 'boolean', stableSince: 6 },
  'pre-vote': { kind: 'boolean' },
  'socket-reuse-address': { kind: 'boolean', configKeys: ['socket-options.reuse-address'] },
  'socket-reuse-port': { kind: 'boolean', configKeys: ['socket-options.reuse-port'] },
  'stop-grpc-service-on-defrag': { kind: 'boolean', gate: 'StopGRPCServiceOnDefrag' },
  'txn-mode-write-with-shared-buffer': { kind: 'boolean', gate: 'TxnModeWriteWithSharedBuffer' },
  'unsafe-no-fsync': {
    kind: 'boolean',
    unsafe: {
      when: (value) => value === true,
      harm: 'lets a member lose acknowledged writes and its votes in a power cut',
    },
  },

  'backend-batch-interval': { kind: 'duration', zeroIsDefault: true },
  'compact-hash-check-time': { kind: 'duration', stableSince: 6 },
  'compaction-sleep-interval': { kind: 'duration', stableSince: 6, zeroIsDefault: true },
  'corrupt-check-time': { kind: 'duration', stableSince: 6 },
  'downgrade-check-time': { kind: 'duration', stableSince: 6 },
  'grpc-keepalive-interval': { kind: 'duration' },
  'grpc-keepalive-min-time': { kind: 'duration' },
  'grpc-keepalive-timeout': { kind: 'duration' },
  'raft-read-timeout': { kind: 'duration', configKeys: [] },
  'raft-write-timeout': { kind: 'duration', configKeys: [] },
  'warning-apply-duration': { kind: 'duration', stableSince: 6 },
  'warning-unary-request-duration': { kind: 'duration', stableSince: 6, zeroIsDefault: true },
  'watch-progress-notify-interval': { kind: 'duration', stableSince: 6, zeroIsDefault: true },

  'auth-token': { kind: 'text' },
  'cipher-suites': { kind: 'list' },
  'client-crl-file': { kind: 'text', configKeys: ['ClientTLSInfo.CRLFile'] },
  cors: { kind: 'text' },
  'distributed-tracing-address': { kind: 'text', stableSince: 6 },
  'distributed-tracing-instance-id': { kind: 'text', stableSince: 6 },
  'distributed-tracing-service-name': { kind: 'text', stableSince: 6 },
  'enable-v2v3': {
    kind: 'text',
    removed: { since: 6, isHarmless: (value) => value === '', spelled: 'experimental-enable-v2v3' },
  },
  'feature-gates': { kind: 'text' },
  'host-whitelist': { kind: 'text' },
  'listen-metrics-urls': { kind: 'text' },
  // This flag tuned a logger that Quorate never uses.
  'log-package-levels': { kind: 'text', removed: { since: 5, isHarmless: () => true } },
  'peer-crl-file': { kind: 'text', configKeys: ['PeerTLSInfo.CRLFile'] },
  'tls-max-version': { kind: 'text' },
  'tls-min-version': { kind: 'text' },
  'v2-deprecation': { kind: 'text' },

  GOGC: {
    kind: 'text',
    variable: { pattern: /^(off|[1-9]\d{0,5})$/, expected: 'a percentage such as 50, or off' },
  },
  GOMEMLIMIT: {
    kind: 'text',
    variable: {
      // Go refuses to start with any other unit.
      pattern: /^(off|[1-9]\d{0,17}B?|[1-9]\d{0,5}[GT]iB|[1-9]\d{0,9}[KM]iB)$/,
      expected: 'a size in B, KiB, MiB, GiB or TiB, such as 1500MiB, or off',
    },
  },
  GOMAXPROCS: {
    kind: 'text',
    variable: { pattern: /^[1-9]\d{0,3}$/, expected: 'a number of threads, such as 4' },
  },

  'auto-compaction-mode': { kind: 'text', choices: ['periodic', 'revision'] },
  'auto-compaction-retention': { kind: 'retention' },
  'backend-bbolt-freelist-type': { kind: 'text', choices: ['map', 'array'], stableSince: 5 },
  'log-level': {
    kind: 'text',
    choices: ['debug', 'info', 'warn', 'error', 'panic', 'fatal'],
    unsafe: {
      when: (value) => /^(error|d?panic|fatal)$/i.test(`${value}`),
      harm: 'hides the warnings from which an agent learns why its etcd has exited',
    },
  },
  metrics: { kind: 'text', choices: ['basic', 'extensive'] },

  // Quorate sets the remaining flags itself.
  name: { kind: 'text' },
  'data-dir': { kind: 'text' },
  'listen-client-urls': { kind: 'text' },
  'advertise-client-urls': { kind: 'text' },
  'listen-peer-urls': { kind: 'text' },
  'initial-advertise-peer-urls': { kind: 'text' },
  'initial-cluster': { kind: 'text' },
  'initial-cluster-token': { kind: 'text' },
  'initial-cluster-state': { kind: 'text' },
  'cert-file': { kind: 'text', configKeys: [`${CLIENT_TLS}.cert-file`] },
  'key-file': { kind: 'text', configKeys: [`${CLIENT_TLS}.key-file`] },
  'trusted-ca-file': { kind: 'text', configKeys: [`${CLIENT_TLS}.trusted-ca-file`] },
  'client-cert-auth': { kind: 'boolean', configKeys: [`${CLIENT_TLS}.client-cert-auth`] },
  'peer-cert-file': { kind: 'text', configKeys: [`${PEER_TLS}.cert-file`] },
  'peer-key-file': { kind: 'text', configKeys: [`${PEER_TLS}.key-file`] },
  'peer-trusted-ca-file': { kind: 'text', configKeys: [`${PEER_TLS}.trusted-ca-file`] },
  'peer-client-cert-auth': { kind: 'boolean', configKeys: [`${PEER_TLS}.client-cert-auth`] },
  'peer-skip-client-san-verification': {
    kind: 'boolean',
    stableSince: 6,
    // A later etcd has a key for this, which overwrites the field in Go. So both are written.
    configKeys: [`${PEER_TLS}.skip-client-san-verification`, 'PeerTLSInfo.SkipClientSANVerify'],
    otherConfigKeys: ['experimental-peer-skip-client-san-verification'],
  },
  logger: { kind: 'text' },
  'log-outputs': { kind: 'list' },

  // No cluster may set these either, but an etcd that is imported may have them.
  'wal-dir': { kind: 'text' },
  'listen-client-http-urls': { kind: 'text' },
  'force-new-cluster': { kind: 'boolean' },
  'strict-reconfig-check': { kind: 'boolean' },
  discovery: { kind: 'text' },
  'discovery-endpoints': {
    kind: 'list',
    configKeys: [],
    otherConfigKeys: ['discovery-config.client.endpoints'],
  },
  'discovery-fallback': { kind: 'text' },
  'discovery-proxy': { kind: 'text' },
  'discovery-srv': { kind: 'text' },
  // Quorate puts its notices into this flag, and those do not belong in a file.
  'discovery-srv-name': { kind: 'text', configKeys: [], otherConfigKeys: ['discovery-srv-name'] },
  'discovery-token': { kind: 'text', configKeys: [], otherConfigKeys: ['discovery-config.token'] },
  proxy: { kind: 'text' },
  'proxy-dial-timeout': { kind: 'integer' },
  'proxy-failure-wait': { kind: 'integer' },
  'proxy-read-timeout': { kind: 'integer' },
  'proxy-refresh-interval': { kind: 'integer' },
  'proxy-write-timeout': { kind: 'integer' },
  'auto-tls': { kind: 'boolean', configKeys: [`${CLIENT_TLS}.auto-tls`] },
  'client-cert-file': { kind: 'text', configKeys: [`${CLIENT_TLS}.client-cert-file`] },
  'client-key-file': { kind: 'text', configKeys: [`${CLIENT_TLS}.client-key-file`] },
  // Only the file can set this. No etcd has it as a flag.
  'client-cert-allowed-cn': {
    kind: 'list',
    configKeys: [`${CLIENT_TLS}.allowed-cn`],
    otherConfigKeys: ['ClientTLSInfo.AllowedCN'],
  },
  'client-cert-allowed-hostname': {
    kind: 'list',
    configKeys: [`${CLIENT_TLS}.allowed-hostname`],
    otherConfigKeys: ['ClientTLSInfo.AllowedHostname'],
  },
  'peer-auto-tls': { kind: 'boolean', configKeys: [`${PEER_TLS}.auto-tls`] },
  'peer-client-cert-file': { kind: 'text', configKeys: [`${PEER_TLS}.client-cert-file`] },
  'peer-client-key-file': { kind: 'text', configKeys: [`${PEER_TLS}.client-key-file`] },
  'peer-cert-allowed-cn': {
    kind: 'list',
    configKeys: [`${PEER_TLS}.allowed-cn`],
    otherConfigKeys: ['PeerTLSInfo.AllowedCN'],
  },
  'peer-cert-allowed-hostname': {
    kind: 'list',
    configKeys: [`${PEER_TLS}.allowed-hostname`],
    otherConfigKeys: ['PeerTLSInfo.AllowedHostname'],
  },
  'log-output': { kind: 'list' },
  'log-format': { kind: 'text' },
  'enable-log-rotation': { kind: 'boolean' },
  'log-rotation-config-json': { kind: 'text' },
};

export const FLAGS: ReadonlyMap<string, Flag> = new Map(Object.entries(TABLE));

/**
 * No cluster may set these flags, because Quorate sets them or cannot work under them. They are patterns, so that they
 * also cover the related flags of other versions. Each text completes the sentence "Quorate controls …".
 */
const OWNED: [RegExp, string][] = [
  [/^(name|initial-cluster.*|discovery.*|force-new-cluster|strict-reconfig-check|proxy.*)$/, 'membership'],
  [/^(data-dir|wal-dir)$/, 'where data lies (see the agent’s --etcd-dir)'],
  [/^(listen-(peer|client)(-http)?-urls|(initial-)?advertise-(peer|client)-urls)$/, 'addresses and ports'],
  [/^(peer-|client-)*((cert|key|trusted-ca|ca)-file|auto-tls|cert-auth|cert-allowed-(cn|hostname))$/, 'TLS'],
  [/skip-client-san-verification$/, 'TLS'],
  [/^(logger|log-outputs?|log-format|enable-log-rotation|log-rotation-config-json)$/, 'the log'],
  [/^(config-file|version|help|h)$/, 'how etcd is launched'],
];

/** Returns what Quorate controls with this flag, or undefined if a cluster may set it. */
export const findOwnedConcern = (name: string): string | undefined =>
  OWNED.find(([pattern]) => pattern.test(name))?.[1];

export const SETTABLE_FLAGS: ReadonlyMap<string, Flag> = new Map(
  [...FLAGS].filter(([name]) => !findOwnedConcern(name)),
);

export const stripExperimental = (name: string): string =>
  name.startsWith(EXPERIMENTAL) ? name.slice(EXPERIMENTAL.length) : name;

/** Looks a flag up by either of its spellings. */
export const findFlag = (name: string): Flag | undefined => FLAGS.get(stripExperimental(name));
