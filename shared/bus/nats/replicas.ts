import type { PeerInfo, StreamInfo } from 'nats';
import type { Reason } from '../../contracts/errors.ts';

/**
 * A leader that has heard from a majority this recently cannot have a successor yet. It hears from each node once a
 * second, and no node stands for election until it has missed its leader for 4 s.
 */
const LEASE_NANOS = 3e9;

/** One node's copy of the log, as the leader sees it. */
export interface Replica {
  name: string;
  state: 'leader' | 'current' | 'behind' | 'offline';
  /** How far the replica is behind, in entries of the replication log. */
  lag: number;
}

export interface Replication {
  lastSeq: number;
  /** How many copies the stream is set to have. */
  copies: number;
  /** This is empty if the bus is not a NATS cluster. */
  replicas: Replica[];
}

// `active` is the time since the leader last heard from the node, but it is also 0 if it never has.
const isInContact = ({ active, current, offline }: PeerInfo) =>
  !offline && active < LEASE_NANOS && (active > 0 || current);

export function parseReplication({ config, state, cluster }: StreamInfo): Replication {
  const followers = (cluster?.replicas ?? []).map(
    (peer): Replica => ({
      name: peer.name,
      state: !isInContact(peer) ? 'offline' : peer.current ? 'current' : 'behind',
      lag: peer.lag ?? 0,
    }),
  );
  const leader: Replica[] =
    cluster?.name && cluster.leader ? [{ name: cluster.leader, state: 'leader', lag: 0 }] : [];
  return { lastSeq: state.last_seq, copies: config.num_replicas, replicas: [...leader, ...followers] };
}

/**
 * Returns why this report may be out of date, or undefined. With no leader, any node answers from its own copy. A
 * leader that is cut off goes on answering for ten seconds, while the others elect a new one and append.
 */
export function checkFreshness({ copies, replicas }: Replication): string | undefined {
  if (copies <= 1) return undefined;
  if (!replicas.some(({ state }) => state === 'leader')) return "the log's replicas have no leader";
  const inContact = replicas.filter(({ state }) => state !== 'offline').length;
  return inContact > replicas.length / 2 ? undefined : "the log's leader has lost touch with most replicas";
}

/**
 * On 2.9, several writers can win the same conditional append to a replicated stream. 2.10 fixed that for a steady
 * leader, but a new leader there serves appends and reads before it has applied all that its predecessor committed.
 */
export function isSafeToReplicate(version: string): boolean {
  const [major = 0, minor = 0] = version.split('.').map(Number);
  return major > 2 || (major === 2 && minor >= 11);
}

export const replicasUnsafe = (node: string, version: string, replicated: boolean): Reason => ({
  code: 'replicas-unsafe',
  message: `${replicated ? 'the log is replicated' : 'the log cannot be replicated'}: the node ${node} runs nats-server ${version}, on which two controllers can both win the same append to a replicated stream`,
  hint: `Upgrade every node to 2.11 or later, or ${replicated ? 'set the stream back to one replica' : 'leave out --replicas'}.`,
});
