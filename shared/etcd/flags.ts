import { GO_VARIABLES } from '../contracts/settings.ts';
import { goBoolean, goDurationNs, goInteger } from './go-values.ts';

/** What a flag takes. `what` completes "is not …". */
interface Kind {
  /** The value that etcd makes of a text, or undefined if it refuses it. */
  read(text: string): string | bigint | boolean | undefined;
  /** A spelling that etcd takes, and reads otherwise than its writer probably meant. */
  misleading?: RegExp;
  what: string;
}

const oneOf = (...words: string[]): Kind => ({
  read: (text) => (words.includes(text) ? text : undefined),
  what: `one of ${words.join(', ')}`,
});

const NUMBER: Kind = {
  read: goInteger,
  // etcd would read 010 as 8.
  misleading: /^[+-]?0[\d_]/,
  what: 'a whole number with no unit and no leading zero, such as 10000, 10_000 or 0x2710',
};
const SWITCH: Kind = { read: goBoolean, what: 'true or false' };
const DURATION: Kind = { read: goDurationNs, what: 'a duration in ms, s, m or h, such as 500ms or 2h' };
/** A bare number is hours or revisions, by the mode. etcd reads it in base 10, and takes no underscore in it. */
const RETENTION: Kind = {
  read: (text) => (/^\+?\d+$/.test(text) ? `${BigInt(text)}` : goDurationNs(text)),
  what: 'a whole number, or a duration in s, m or h, such as 24h',
};
const ANY: Kind = { read: (text) => text, what: 'a text' };

const all = (kind: Kind, flags: string) =>
  flags
    .trim()
    .split(/\s+/)
    .map((flag): [string, Kind] => [flag, kind]);

/** The list below is whole up to this minor version. A later etcd may have more. */
export const LAST_KNOWN_MINOR = 7;

/** The flags of etcd 3.4 to 3.7 that a cluster may set, without any `experimental-`, and the variables. */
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
  ...all(ANY, [...GO_VARIABLES.keys()].join(' ')),
  ['auto-compaction-mode', oneOf('periodic', 'revision')],
  ['auto-compaction-retention', RETENTION],
  ['backend-bbolt-freelist-type', oneOf('map', 'array')],
  ['log-level', oneOf('debug', 'info', 'warn', 'error', 'panic', 'fatal')],
  ['metrics', oneOf('basic', 'extensive')],
]);

/** Whether etcd makes the same of two texts for a flag. Undefined stands for a flag that is not set. */
export function sameValue(flag: string, a: string | undefined, b: string | undefined): boolean {
  if (a === b || a === undefined || b === undefined) return a === b;
  const kind = ETCD_FLAGS.get(flag.replace(/^experimental-/, ''));
  // A plus sign is refused where a number has no sign, so a change to one must reach etcd to be judged.
  if (!kind || a.startsWith('+') !== b.startsWith('+')) return false;
  const value = kind.read(a);
  return value !== undefined && value === kind.read(b);
}
