import { closest, distance } from 'fastest-levenshtein';
import type { Reason } from '../../../shared/contracts/errors.ts';

/** The flags of etcd 3.4 to 3.6 that a cluster may set, without any `experimental-`. */
const KNOWN = `
  auth-token auth-token-ttl auto-compaction-mode auto-compaction-retention backend-batch-interval backend-batch-limit
  backend-bbolt-freelist-type bcrypt-cost bootstrap-defrag-threshold-megabytes cipher-suites client-crl-file
  compact-hash-check-enabled compact-hash-check-time compaction-batch-limit compaction-sleep-interval
  corrupt-check-time cors debug distributed-tracing-address distributed-tracing-instance-id
  distributed-tracing-sampling-rate distributed-tracing-service-name downgrade-check-time election-timeout
  enable-distributed-tracing enable-grpc-gateway enable-lease-checkpoint enable-lease-checkpoint-persist enable-pprof
  enable-v2 enable-v2v3 feature-gates grpc-keepalive-interval grpc-keepalive-min-time grpc-keepalive-timeout
  heartbeat-interval host-whitelist initial-corrupt-check initial-election-tick-advance listen-metrics-urls log-level
  log-package-levels max-concurrent-streams max-learners max-request-bytes max-snapshots max-txn-ops max-wals
  memory-mlock metrics peer-crl-file pre-vote quota-backend-bytes raft-read-timeout raft-write-timeout
  self-signed-cert-validity snapshot-catchup-entries snapshot-count socket-reuse-address socket-reuse-port
  stop-grpc-service-on-defrag tls-max-version tls-min-version txn-mode-write-with-shared-buffer unsafe-no-fsync
  v2-deprecation warning-apply-duration warning-unary-request-duration watch-progress-notify-interval
`
  .trim()
  .split(/\s+/);

/** A swap of two letters counts as two. */
const SLIP = 2;

/** A flag that is nearly a known one is a slip. Any other may be from a later etcd, so it only deserves a warning. */
export function doubtAbout(cluster: string, flag: string): Reason | undefined {
  const [, prefix = '', bare = flag] = /^(experimental-)?(.+)$/.exec(flag) ?? [];
  if (KNOWN.includes(bare)) return undefined;
  const nearest = closest(bare, KNOWN);
  const message = `unknown setting "${flag}"; the nearest valid key is "${prefix}${nearest}"`;
  return distance(bare, nearest) <= Math.max(SLIP, bare.length / 6)
    ? {
        code: 'invalid-file',
        message,
        hint: `Correct it. If your etcd does have this flag, set it once with "quorate restart ${cluster} --set" or "quorate form ${cluster} --set".`,
      }
    : { code: 'unknown-setting', message, hint: 'It is passed on all the same, for etcd to judge.' };
}
