/** What a flag takes. `what` completes "is not …". */
interface Kind {
  pattern: RegExp;
  what: string;
}

const oneOf = (...words: string[]): Kind => ({
  pattern: new RegExp(`^(${words.join('|')})$`),
  what: `one of ${words.join(', ')}`,
});

/** etcd would read 010 as 8. */
const NUMBER = {
  pattern: /^-?(0|[1-9](_?\d)*|0x[\da-f]+)$/i,
  what: 'a whole number in plain digits, with no unit and no leading zero',
};
const SWITCH = { pattern: /^(true|True|TRUE|false|False|FALSE|[01tTfF])$/, what: 'true or false' };
const DURATION = {
  pattern: /^-?(0|(\d*\.?\d+(ns|us|µs|ms|s|m|h))+)$/,
  what: 'a duration in ms, s, m or h, such as 500ms or 2h',
};
/** A bare number is hours or revisions, by the mode. */
const RETENTION = {
  pattern: new RegExp(`^\\d+$|${DURATION.pattern.source}`),
  what: 'a whole number, or a duration in s, m or h, such as 24h',
};
const ANY = { pattern: /^/, what: 'a text' };

const all = (kind: Kind, flags: string) =>
  flags
    .trim()
    .split(/\s+/)
    .map((flag): [string, Kind] => [flag, kind]);

/** The list below is whole up to this minor version. A later etcd may have more. */
export const LAST_KNOWN_MINOR = 6;

/** The flags of etcd 3.4 to 3.6 that a cluster may set, without any `experimental-`. */
export const ETCD_FLAGS = new Map<string, Kind>([
  ...all(
    NUMBER,
    `auth-token-ttl backend-batch-limit bcrypt-cost bootstrap-defrag-threshold-megabytes compaction-batch-limit
    distributed-tracing-sampling-rate election-timeout heartbeat-interval max-concurrent-streams max-learners
    max-request-bytes max-snapshots max-txn-ops max-wals quota-backend-bytes self-signed-cert-validity
    snapshot-catchup-entries snapshot-count`,
  ),
  ...all(
    SWITCH,
    `compact-hash-check-enabled debug enable-distributed-tracing enable-grpc-gateway enable-lease-checkpoint
    enable-lease-checkpoint-persist enable-pprof enable-v2 initial-corrupt-check initial-election-tick-advance
    memory-mlock pre-vote socket-reuse-address socket-reuse-port stop-grpc-service-on-defrag
    txn-mode-write-with-shared-buffer unsafe-no-fsync`,
  ),
  ...all(
    DURATION,
    `backend-batch-interval compact-hash-check-time compaction-sleep-interval corrupt-check-time downgrade-check-time
    grpc-keepalive-interval grpc-keepalive-min-time grpc-keepalive-timeout raft-read-timeout raft-write-timeout
    warning-apply-duration warning-unary-request-duration watch-progress-notify-interval`,
  ),
  ...all(
    ANY,
    `auth-token cipher-suites client-crl-file cors distributed-tracing-address
    distributed-tracing-instance-id distributed-tracing-service-name enable-v2v3 feature-gates host-whitelist
    listen-metrics-urls log-package-levels peer-crl-file tls-max-version tls-min-version v2-deprecation`,
  ),
  ['auto-compaction-mode', oneOf('periodic', 'revision')],
  ['auto-compaction-retention', RETENTION],
  ['backend-bbolt-freelist-type', oneOf('map', 'array')],
  ['log-level', oneOf('debug', 'info', 'warn', 'error', 'panic', 'fatal')],
  ['metrics', oneOf('basic', 'extensive')],
]);
