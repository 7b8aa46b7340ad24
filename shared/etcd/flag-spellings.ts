import { minorOf, type Settings } from '../contracts/settings.ts';

const EXPERIMENTAL = 'experimental-';

/** Flags that lost the prefix `experimental-`, by the first minor version that knows them without it. */
const GRADUATED = new Map<string, number>([
  ['backend-bbolt-freelist-type', 5],
  ...[
    'bootstrap-defrag-threshold-megabytes',
    'compact-hash-check-time',
    'compaction-batch-limit',
    'compaction-sleep-interval',
    'corrupt-check-time',
    'distributed-tracing-address',
    'distributed-tracing-instance-id',
    'distributed-tracing-sampling-rate',
    'distributed-tracing-service-name',
    'downgrade-check-time',
    'enable-distributed-tracing',
    'max-learners',
    'memory-mlock',
    'peer-skip-client-san-verification',
    'snapshot-catchup-entries',
    'warning-apply-duration',
    'warning-unary-request-duration',
    'watch-progress-notify-interval',
  ].map((flag) => [flag, 6] as const),
]);

/** Switches that became entries of `--feature-gates`. 3.6 takes either form but not both, and 3.7 only the gate. */
const GATES_SINCE = 6;
const GATES = new Map([
  ['experimental-compact-hash-check-enabled', 'CompactHashCheck'],
  ['experimental-enable-lease-checkpoint', 'LeaseCheckpoint'],
  ['experimental-enable-lease-checkpoint-persist', 'LeaseCheckpointPersist'],
  ['experimental-initial-corrupt-check', 'InitialCorruptCheck'],
  ['experimental-stop-grpc-service-on-defrag', 'StopGRPCServiceOnDefrag'],
  ['experimental-txn-mode-write-with-shared-buffer', 'TxnModeWriteWithSharedBuffer'],
]);

/** As Go reads a boolean. */
const isOn = (value: string) => /^(1|t|T|true|True|TRUE)$/.test(value);
const isOff = (value: string) => /^(0|f|F|false|False|FALSE)$/.test(value);

/**
 * Flags that are gone, and the values with which nothing is lost by leaving them out. With any other, etcd is left to
 * refuse the flag: an upgrade that fails and goes back is better than one that silently turns the v2 API off.
 */
const DROPPED = new Map<string, { since: number; harmless: (value: string) => boolean }>([
  ['debug', { since: 5, harmless: (value) => isOn(value) || isOff(value) }],
  // It tuned a logger that Quorate never uses.
  ['log-package-levels', { since: 5, harmless: () => true }],
  ['enable-v2', { since: 6, harmless: isOff }],
  ['experimental-enable-v2v3', { since: 6, harmless: (value) => value === '' }],
]);

function spelling(flag: string, minor: number): string {
  const plain = flag.startsWith(EXPERIMENTAL) ? flag.slice(EXPERIMENTAL.length) : flag;
  // No etcd has these as flags without the prefix.
  if (GATES.has(`${EXPERIMENTAL}${plain}`)) return `${EXPERIMENTAL}${plain}`;
  const since = GRADUATED.get(plain);
  if (since === undefined) return flag;
  return minor < since ? `${EXPERIMENTAL}${plain}` : plain;
}

function withGates(flags: Map<string, string>, minor: number): void {
  let gates = flags.get('feature-gates')?.split(',').filter(Boolean) ?? [];
  for (const [flag, gate] of GATES) {
    const entry = gates.findLast((it) => it.trim().startsWith(`${gate}=`));
    const value = flags.get(flag);
    if (minor >= GATES_SINCE) {
      if (value !== undefined && entry === undefined) gates.push(`${gate}=${value}`);
      flags.delete(flag);
    } else if (entry !== undefined) {
      flags.set(flag, entry.slice(entry.indexOf('=') + 1).trim());
      gates = gates.filter((it) => !it.trim().startsWith(`${gate}=`));
    }
  }
  if (gates.length > 0) flags.set('feature-gates', gates.join(','));
  else flags.delete('feature-gates');
}

/** The same settings as this version of etcd spells them. Where two spellings of one are given, the newer wins. */
export function flagsFor(settings: Settings, version: string): Settings {
  const minor = minorOf(version);
  const flags = new Map<string, string>();
  for (const [flag, value] of Object.entries(settings)) {
    const dropped = DROPPED.get(flag);
    if (dropped && minor >= dropped.since && dropped.harmless(value)) continue;
    const name = spelling(flag, minor);
    if (!flags.has(name) || !flag.startsWith(EXPERIMENTAL)) flags.set(name, value);
  }
  if (isOn(settings.debug ?? '') && !flags.has('debug') && !flags.has('log-level'))
    flags.set('log-level', 'debug');
  withGates(flags, minor);
  return Object.fromEntries(flags);
}
