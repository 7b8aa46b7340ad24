import { join } from 'node:path';
import { clientUrlOf, etcdUrl, peerUrlOf } from '../../../shared/contracts/address.ts';
import type { JoinedAssignment } from '../../../shared/contracts/assignment.ts';
import { nameOfNotice } from '../../../shared/contracts/predecessors.ts';
import type { Tuning } from '../../../shared/contracts/rollout.ts';
import { flagsIn, type Settings } from '../../../shared/contracts/settings.ts';
import { flagsFor } from '../../../shared/etcd/flag-spellings.ts';
import { formatFlags } from '../../../shared/etcd/flags.ts';
import { minorOf } from '../../../shared/etcd/version.ts';
import { TLS_FILES, tlsLinkIn } from '../host/keyring.ts';

/** Quorate's choices where a cluster's settings are silent. */
const defaultsFor = (version: string): Settings => ({
  // Off by default in 3.4, where a member that comes back from a partition would depose the leader.
  'pre-vote': 'true',
  // Before 3.6 etcd keeps ten times as many entries in memory, and replays them at each start. kubeadm sets this too.
  'snapshot-count': '10000',
  // As kubeadm and Talos have it, so that a watch on quiet keys resumes from a recent revision. Early 3.4 lacks the flag.
  ...(minorOf(version) > 4 && { 'experimental-watch-progress-notify-interval': '5s' }),
});

/**
 * etcd keeps all history by default, until it meets its quota. A retention of `1h` would be a number of nanoseconds
 * to the mode `revision`, so whoever picks that mode gets no default.
 */
const compaction = (settings: Settings): Settings =>
  (settings['auto-compaction-mode'] ?? 'periodic') === 'periodic'
    ? { 'auto-compaction-mode': 'periodic', 'auto-compaction-retention': '1h' }
    : {};

/** Those of a `listen-metrics-urls` setting are served as well. */
function metricsFlags({ metricsPort, settings }: Tuning, listenOn: string[]): Settings {
  if (metricsPort === undefined) return {};
  const own = listenOn.map((ip) => etcdUrl(ip, metricsPort, false));
  return { 'listen-metrics-urls': [settings['listen-metrics-urls'], ...own].filter(Boolean).join(',') };
}

function tlsFlags(folder: string): Record<string, string> {
  const file = (use: keyof typeof TLS_FILES) => join(tlsLinkIn(folder), TLS_FILES[use]);
  return {
    'cert-file': file('server'),
    'key-file': file('key'),
    'trusted-ca-file': file('clientCa'),
    'client-cert-auth': 'true',
    'peer-cert-file': file('peer'),
    'peer-key-file': file('key'),
    'peer-trusted-ca-file': file('peerCa'),
    'peer-client-cert-auth': 'true',
    // etcd would also want a peer's source address in its certificate, which NAT or a second interface defeats.
    // The peer CA signs for this cluster's members alone, so that check adds nothing.
    'peer-skip-client-san-verification': 'true',
  };
}

/**
 * With no certificate to carry its notices, a member has them in its command line, which etcd shows at `/debug/vars`.
 * etcd ignores this flag, since it is never told to discover its peers through DNS.
 */
const noticeFlags = ({ placement, predecessors = [] }: JoinedAssignment): Settings =>
  placement.tls || predecessors.length === 0
    ? {}
    : { 'discovery-srv-name': predecessors.map(nameOfNotice).join() };

/** etcd's command line. Each value is joined to its flag, so that none can be taken for a flag of its own. */
export function etcdArgs(
  assignment: JoinedAssignment,
  folder: string,
  address: string,
  listenOn: string[],
  version: string,
): string[] {
  const { host, incarnation, identity, spec } = assignment;
  const placement = { ...assignment.placement, address };
  const listenUrls = (port: number) => listenOn.map((ip) => etcdUrl(ip, port, placement.tls)).join(',');
  // etcd reads the initial cluster at its first start only, but checks at every start that it is in there.
  const initialCluster = identity.initialCluster.map(
    (member) => `${member.host}=${member.host === host ? peerUrlOf(placement) : member.peerUrl}`,
  );
  const flags = {
    ...defaultsFor(version),
    ...compaction(spec.settings),
    ...flagsIn(spec.settings),
    ...metricsFlags(spec, listenOn),
    ...noticeFlags(assignment),
    name: host,
    'data-dir': folder,
    'listen-client-urls': listenUrls(placement.clientPort),
    'advertise-client-urls': clientUrlOf(placement),
    'listen-peer-urls': listenUrls(placement.peerPort),
    'initial-advertise-peer-urls': peerUrlOf(placement),
    'initial-cluster': initialCluster.join(','),
    'initial-cluster-token': incarnation,
    'initial-cluster-state': identity.founder ? 'new' : 'existing',
    ...(placement.tls ? tlsFlags(folder) : {}),
    logger: 'zap',
    'log-outputs': 'stderr',
  };
  return formatFlags(flagsFor(flags, version));
}

/** The address that a running etcd advertises, from its command line. */
export function addressIn(commandLine: string): string | undefined {
  return /--advertise-client-urls=https?:\/\/\[?([^\s\]]+?)\]?:\d+(\s|$)/.exec(commandLine)?.[1];
}

export function metricsPortsIn(commandLine: string): number[] {
  const urls = / --listen-metrics-urls=(\S+)/.exec(commandLine)?.[1]?.split(',') ?? [];
  return urls.map((url) => Number(url.slice(url.lastIndexOf(':') + 1)));
}
