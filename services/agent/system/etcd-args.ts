import { clientUrlOf, etcdUrl, peerUrlOf } from '../../../shared/contracts/address.ts';
import type { Enlisted } from '../machine.ts';

/** Quorate's choices where a cluster's settings are silent. */
const DEFAULTS = {
  // Off by default in 3.4, where a member that comes back from a partition would depose the leader.
  'pre-vote': 'true',
};

/** etcd's command line. Each value is joined to its flag, so that none can be taken for a flag of its own. */
export function etcdArgs(
  assignment: Enlisted,
  folder: string,
  address: string,
  listenOn: string[],
): string[] {
  const { host, incarnation, identity, spec } = assignment;
  const placement = { ...assignment.placement, address };
  const listenUrls = (port: number) => listenOn.map((ip) => etcdUrl(ip, port)).join(',');
  // etcd reads the initial cluster at its first start only, but checks at every start that it is in there.
  const initialCluster = identity.initialCluster.map(
    (member) => `${member.host}=${member.host === host ? peerUrlOf(placement) : member.peerUrl}`,
  );
  const flags = {
    ...DEFAULTS,
    ...spec.settings,
    name: host,
    'data-dir': folder,
    'listen-client-urls': listenUrls(placement.clientPort),
    'advertise-client-urls': clientUrlOf(placement),
    'listen-peer-urls': listenUrls(placement.peerPort),
    'initial-advertise-peer-urls': peerUrlOf(placement),
    'initial-cluster': initialCluster.join(','),
    'initial-cluster-token': incarnation,
    'initial-cluster-state': identity.founder ? 'new' : 'existing',
    logger: 'zap',
    'log-outputs': 'stderr',
  };
  return Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`);
}

/** The address that a running etcd advertises, from its command line. */
export function addressIn(commandLine: string): string | undefined {
  return /--advertise-client-urls=https?:\/\/\[?([^\s\]]+?)\]?:\d+(\s|$)/.exec(commandLine)?.[1];
}
