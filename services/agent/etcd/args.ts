import { join } from 'node:path';
import { etcdUrl, memberClientUrl, memberPeerUrl } from '../../../shared/contracts/address.ts';
import { type JoinedAssignment, memberSettings } from '../../../shared/contracts/assignment.ts';
import { lacksCaKey } from '../../../shared/contracts/import.ts';
import { encodeNotice } from '../../../shared/contracts/predecessors.ts';
import type { Tuning } from '../../../shared/contracts/rollout.ts';
import { flagSettings, type Settings } from '../../../shared/contracts/settings.ts';
import { spellFlags } from '../../../shared/etcd/flag-spellings.ts';
import { formatFlags } from '../../../shared/etcd/flags.ts';
import { minorVersion } from '../../../shared/etcd/version.ts';
import { PEER_IDENTITY, REVOCATION_LIST, TLS_FILES, tlsLinkPath } from '../host/keyring.ts';
import {
  buildInheritedFlags,
  buildInheritedTlsFlags,
  findSanCheck,
  trustsOldPeerCa,
} from '../import/inherited-args.ts';

/** Returns the flags that Quorate sets unless a cluster's settings say otherwise. */
const buildDefaults = (version: string): Settings => ({
  // Pre-vote is off by default in 3.4, where a member that returns from a partition would force an election.
  'pre-vote': 'true',
  // Before 3.6 etcd keeps ten times as many entries in memory, and replays them at each start. kubeadm sets this too.
  'snapshot-count': '10000',
  // This lets a watch on quiet keys resume from a recent revision. kubeadm and Talos set it too. Early releases of 3.4
  // lack the flag.
  ...(minorVersion(version) > 4 && { 'experimental-watch-progress-notify-interval': '5s' }),
});

/**
 * By default etcd keeps all history until it reaches its quota. In the mode `revision` it would read a retention of
 * `1h` as a huge number of revisions, so a cluster with that mode gets no default.
 */
const buildCompactionDefaults = (settings: Settings): Settings =>
  (settings['auto-compaction-mode'] ?? 'periodic') === 'periodic'
    ? { 'auto-compaction-mode': 'periodic', 'auto-compaction-retention': '1h' }
    : {};

/** etcd serves its metrics on the cluster's metrics port, and also on the URLs of a `listen-metrics-urls` setting. */
function buildMetricsFlags({ metricsPort, settings }: Tuning, listenOn: string[]): Settings {
  if (metricsPort === undefined) return {};
  const own = listenOn.map((ip) => etcdUrl(ip, metricsPort, false));
  return { 'listen-metrics-urls': [settings['listen-metrics-urls'], ...own].filter(Boolean).join(',') };
}

/** Which of a member's TLS files exist. */
export interface TlsFiles {
  certificates: boolean;
  revocationList: boolean;
}

function buildTlsFlags(assignment: JoinedAssignment, folder: string, has: TlsFiles): Settings {
  const { placement, spec } = assignment;
  if (lacksCaKey(spec)) return buildInheritedTlsFlags(assignment, folder);
  const settings = memberSettings(assignment);
  const file = (name: string) => join(tlsLinkPath(folder), name);
  const { imported } = spec;
  const dialling = {
    'peer-cert-file': file(imported?.peerTls ? PEER_IDENTITY : TLS_FILES.peer),
    'peer-key-file': file(imported?.peerTls ? PEER_IDENTITY : TLS_FILES.key),
    'peer-trusted-ca-file': file(TLS_FILES.peerCa),
  };
  // While a cluster turns TLS on, a member that does not listen with it yet must be able to dial those that do.
  if (!placement.tls) return spec.pki && has.certificates ? dialling : {};
  // etcd refuses every connection while the list is missing. An operator's own list takes precedence.
  const listFlag = (flag: string) =>
    has.revocationList && !(flag in settings) ? { [flag]: file(REVOCATION_LIST) } : {};
  // The clients of an imported cluster are asked for no more than they were before.
  const clientAuth = imported?.clientTls ? imported.clientAuth : 'user';
  const hasPeerTls = placement.peerTls ?? true;
  return {
    'cert-file': file(TLS_FILES.server),
    'key-file': file(TLS_FILES.key),
    ...(clientAuth !== 'none' && { 'trusted-ca-file': file(TLS_FILES.clientCa) }),
    ...(clientAuth === 'user' && { 'client-cert-auth': 'true' }),
    ...(hasPeerTls && {
      ...dialling,
      'peer-client-cert-auth': 'true',
      // etcd would also want a peer's source address in its certificate, which NAT or a second interface defeats.
      // Quorate's peer CA signs for this cluster's members alone, so that check adds nothing. An imported CA may not.
      ...(trustsOldPeerCa(spec) ? findSanCheck(assignment) : { 'peer-skip-client-san-verification': 'true' }),
    }),
    ...listFlag('client-crl-file'),
    ...(hasPeerTls && listFlag('peer-crl-file')),
  };
}

/**
 * A member without TLS has no certificate to carry its notices, so they go into its command line, which etcd shows at
 * `/debug/vars`. etcd ignores this flag, since it is never told to discover its peers through DNS.
 */
const buildNoticeFlags = ({ placement, predecessors = [] }: JoinedAssignment): Settings =>
  placement.tls || predecessors.length === 0
    ? {}
    : { 'discovery-srv-name': predecessors.map(encodeNotice).join() };

/** Builds the command line with which a member's etcd is started. */
export function etcdArgs(
  assignment: JoinedAssignment,
  folder: string,
  address: string,
  listenOn: string[],
  version: string,
  tlsFiles: TlsFiles,
): string[] {
  const { host, incarnation, identity, spec } = assignment;
  const settings = memberSettings(assignment);
  const placement = { ...assignment.placement, address };
  const listenUrls = (port: number, tls = placement.tls) =>
    listenOn.map((ip) => etcdUrl(ip, port, tls)).join(',');
  // etcd reads the initial cluster at its first start only, but checks at every start that it is in there.
  const initialCluster = identity.initialCluster.map(
    (member) => `${member.host}=${member.host === host ? memberPeerUrl(placement) : member.peerUrl}`,
  );
  const flags = {
    ...buildDefaults(version),
    ...buildCompactionDefaults(settings),
    ...flagSettings(settings),
    ...buildMetricsFlags({ ...spec, settings }, listenOn),
    ...buildNoticeFlags(assignment),
    name: host,
    'data-dir': folder,
    'listen-client-urls': listenUrls(placement.clientPort),
    'advertise-client-urls': memberClientUrl(placement),
    'listen-peer-urls': listenUrls(placement.peerPort, placement.peerTls),
    'initial-advertise-peer-urls': memberPeerUrl(placement),
    'initial-cluster': initialCluster.join(','),
    'initial-cluster-token': incarnation,
    'initial-cluster-state': identity.founder ? 'new' : 'existing',
    ...buildInheritedFlags(assignment, placement),
    ...buildTlsFlags(assignment, folder, tlsFiles),
    logger: 'zap',
    'log-outputs': 'stderr',
  };
  return formatFlags(spellFlags(flags, version));
}

/** Reads the address that a running etcd advertises from its command line. */
export function parseAdvertisedAddress(commandLine: string): string | undefined {
  return /--advertise-client-urls=https?:\/\/\[?([^\s\]]+?)\]?:\d+([\s,]|$)/.exec(commandLine)?.[1];
}

export function parseMetricsPorts(commandLine: string): number[] {
  const urls = / --listen-metrics-urls=(\S+)/.exec(commandLine)?.[1]?.split(',') ?? [];
  return urls.map((url) => Number(url.slice(url.lastIndexOf(':') + 1)));
}

export const listensWithTls = (commandLine: string): boolean =>
  commandLine.includes('--advertise-client-urls=https:');
