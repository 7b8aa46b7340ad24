import type { PeerInfo, StreamInfo } from 'nats';
import type { Reason } from '../../contracts/errors.ts';

/**
 * No node stands for election until it has missed its leader for 4 s, and a leader hears from each once a second.
 * So one that has heard from a majority this recently has no successor yet.
 */
const LEASE_NANOS = 3e9;

/** One node's copy of the log, as the leader sees it. */
export interface Replica {
  name: string;
  state: 'leader' | 'current' | 'behind' | 'offline';
  /** In entries of the replication log. */
  lag: number;
}

export interface Replication {
  lastSeq: number;
  /** How many copies the stream is set to have. */
  copies: number;
  /** Empty on a bus that is no cluster. */
  replicas: Replica[];
}

// `active` is the time since a node was last heard, and also 0 for one that never was.
const isHeard = ({ active, current, offline }: PeerInfo) =>
  !offline && active < LEASE_NANOS && (active > 0 || current);

export function replicationOf({ config, state, cluster }: StreamInfo): Replication {
  const followers = (cluster?.replicas ?? []).map(
    (peer): Replica => ({
      name: peer.name,
      state: !isHeard(peer) ? 'offline' : peer.current ? 'current' : 'behind',
      lag: peer.lag ?? 0,
    }),
  );
  const leader: Replica[] =
    cluster?.name && cluster.leader ? [{ name: cluster.leader, state: 'leader', lag: 0 }] : [];
  return { lastSeq: state.last_seq, copies: config.num_replicas, replicas: [...leader, ...followers] };
}

/**
 * Why this may be old news, if it may. With no leader any node answers from its own copy, and a leader that
 * is cut off goes on answering for ten seconds, while the others elect a new one and append.
 */
export function doubtAbout({ copies, replicas }: Replication): string | undefined {
  if (copies <= 1) return undefined;
  if (!replicas.some(({ state }) => state === 'leader')) return "the log's replicas have no leader";
  const heard = replicas.filter(({ state }) => state !== 'offline').length;
  return heard > replicas.length / 2 ? undefined : "the log's leader has lost touch with most replicas";
}

/**
 * On 2.9 several racers win a conditional append to a replicated stream. 2.10 mended that for a steady leader, but
 * a new one takes appends and answers reads before it has applied all that its predecessor committed.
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
