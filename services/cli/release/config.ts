// etcd's configuration file is not its flags with colons. Keys that it does not know are ignored without a word,
// values are typed, and a few defaults differ. The keys are the JSON names of etcd's `embed.Config`.

import { goBoolean, goDurationNs, goInteger } from '../../../shared/etcd/go-values.ts';

type Value = string | bigint | boolean | string[];
interface Tree {
  [key: string]: Value | Tree;
}

const string = (text: string): string => text;
const list = (text: string): string[] => (text === '' ? [] : text.split(','));

/** The flags that the file has a place for, by type. Each may also have `experimental-` in front. */
const TYPES: [(text: string) => Value | undefined, string][] = [
  [
    string,
    `name data-dir listen-client-urls listen-peer-urls listen-metrics-urls advertise-client-urls
     initial-advertise-peer-urls initial-cluster initial-cluster-token initial-cluster-state auto-compaction-mode
     auto-compaction-retention backend-bbolt-freelist-type cors host-whitelist auth-token metrics logger log-level
     log-package-levels tls-min-version tls-max-version v2-deprecation enable-v2v3 feature-gates
     distributed-tracing-address distributed-tracing-service-name distributed-tracing-instance-id
     cert-file key-file trusted-ca-file client-crl-file peer-cert-file peer-key-file peer-trusted-ca-file peer-crl-file`,
  ],
  [
    goInteger,
    `snapshot-count snapshot-catchup-entries heartbeat-interval election-timeout max-snapshots max-wals
     quota-backend-bytes backend-batch-limit max-txn-ops max-request-bytes max-concurrent-streams bcrypt-cost
     auth-token-ttl compaction-batch-limit bootstrap-defrag-threshold-megabytes max-learners
     distributed-tracing-sampling-rate self-signed-cert-validity`,
  ],
  [
    goBoolean,
    `pre-vote initial-election-tick-advance enable-v2 enable-pprof enable-grpc-gateway debug unsafe-no-fsync
     initial-corrupt-check compact-hash-check-enabled enable-lease-checkpoint enable-lease-checkpoint-persist
     enable-distributed-tracing memory-mlock txn-mode-write-with-shared-buffer stop-grpc-service-on-defrag
     socket-reuse-port socket-reuse-address client-cert-auth peer-client-cert-auth peer-skip-client-san-verification`,
  ],
  [
    // A flag takes `1m30s`, and the file takes nanoseconds.
    goDurationNs,
    `backend-batch-interval grpc-keepalive-min-time grpc-keepalive-interval grpc-keepalive-timeout corrupt-check-time
     compact-hash-check-time compaction-sleep-interval watch-progress-notify-interval downgrade-check-time
     warning-apply-duration warning-unary-request-duration`,
  ],
  [list, 'cipher-suites log-outputs'],
];
const READERS = new Map(
  TYPES.flatMap(([read, flags]) => flags.split(/\s+/).map((flag) => [flag, read] as const)),
);

const [CLIENT, PEER] = ['client-transport-security', 'peer-transport-security'];
// What has no key of its own can still be reached by the name of its field in Go. Where a later etcd has a key,
// that overwrites the field, so both are written.
const SKIP_SAN = [`${PEER}.skip-client-san-verification`, 'PeerTLSInfo.SkipClientSANVerify'];

/** The flags whose key is not their name. */
const PLACES: Partial<Record<string, string[]>> = {
  'cert-file': [`${CLIENT}.cert-file`],
  'key-file': [`${CLIENT}.key-file`],
  'trusted-ca-file': [`${CLIENT}.trusted-ca-file`],
  'client-cert-auth': [`${CLIENT}.client-cert-auth`],
  'client-crl-file': ['ClientTLSInfo.CRLFile'],
  'peer-cert-file': [`${PEER}.cert-file`],
  'peer-key-file': [`${PEER}.key-file`],
  'peer-trusted-ca-file': [`${PEER}.trusted-ca-file`],
  'peer-client-cert-auth': [`${PEER}.client-cert-auth`],
  'peer-crl-file': ['PeerTLSInfo.CRLFile'],
  'peer-skip-client-san-verification': SKIP_SAN,
  'experimental-peer-skip-client-san-verification': SKIP_SAN,
  'socket-reuse-port': ['socket-options.reuse-port'],
  'socket-reuse-address': ['socket-options.reuse-address'],
  'experimental-snapshot-catchup-entries': ['experimental-snapshot-catch-up-entries'],
};

/** What the flags default to, and a file that is silent does not. Without the gateway, there is no JSON API. */
const FLAG_DEFAULTS = { 'enable-grpc-gateway': 'true', 'auto-compaction-mode': 'periodic' };

/** Always quoted, and in ASCII: etcd reads YAML 1.1, where `no` is false and U+2028 ends a line. */
const quoted = (text: string): string =>
  JSON.stringify(text).replace(
    /[^ -~]/gu,
    (char) => `\\U${char.codePointAt(0)?.toString(16).padStart(8, '0')}`,
  );

const linesOf = (tree: Tree): string[] =>
  Object.entries(tree).flatMap(([key, value]) => {
    if (Array.isArray(value)) return `${key}: [${value.map(quoted).join(', ')}]`;
    if (typeof value === 'object') return [`${key}:`, ...linesOf(value).map((line) => `  ${line}`)];
    return `${key}: ${typeof value === 'string' ? quoted(value) : value}`;
  });

/** A command line of `--flag=value`, by flag. */
export const flagsIn = (args: string[]): Record<string, string> =>
  Object.fromEntries(args.map((arg) => /^-*([^=]*)=?(.*)$/s.exec(arg)?.slice(1) ?? []));

/** The file that configures etcd as these flags do, and the flags that no file can stand in for. */
export function configOf(flags: Record<string, string>): { text: string; leftOut: string[] } {
  const top: Tree = {};
  const sections: Record<string, Tree> = {};
  const leftOut: string[] = [];
  for (const [flag, text] of Object.entries({ ...FLAG_DEFAULTS, ...flags })) {
    const value = READERS.get(flag.replace(/^experimental-/, ''))?.(text);
    if (value === undefined) {
      leftOut.push(`--${flag}=${text}`);
      continue;
    }
    for (const place of PLACES[flag] ?? [flag]) {
      const [name = '', key] = place.split('.');
      if (key === undefined) top[name] = value;
      else sections[name] = { ...sections[name], [key]: value };
    }
  }
  const lines = [
    '# Start etcd in this folder, with no other flag: etcd --config-file etcd.yaml',
    '# Durations that are bare numbers are in nanoseconds, but heartbeat-interval and election-timeout in milliseconds.',
    ...leftOut.map((arg) => `# This file has no place for ${quoted(arg)}`),
    ...linesOf({ ...top, ...sections }),
  ];
  return { text: `${lines.join('\n')}\n`, leftOut };
}
