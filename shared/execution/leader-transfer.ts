import { type Endpoint, type Etcd, firstToAnswer } from '../etcd/client.ts';
import type { PeerEndpoint } from './endpoints.ts';

/**
 * Moves leadership to the first of `candidates` to serve a linearizable read, which shows that it is alive and caught
 * up: a move to a frozen member stalls writes for a second. Every move can cost clients a write, since raft drops the
 * writes that followers forward meanwhile. So this prefers a member that will not have to hand over again soon: one
 * that is no witness, is staying, and has finished its rollout step. Returns the new leader, or undefined if none
 * answered.
 */
export async function transferLeadership(
  etcd: Etcd,
  leader: Endpoint,
  candidates: PeerEndpoint[],
): Promise<PeerEndpoint | undefined> {
  const others = candidates.filter(({ id }) => id !== leader.id);
  const leaderRank = ({ away, witness, hadTurn }: PeerEndpoint) =>
    Number(witness) * 4 + Number(away) * 2 + Number(!hadTurn);
  for (const rank of [...new Set(others.map(leaderRank))].sort()) {
    const [successor] = await firstToAnswer(
      etcd,
      others.filter((peer) => leaderRank(peer) === rank),
      1,
    );
    if (!successor) continue;
    await etcd.moveLeader(leader, successor.id);
    return successor;
  }
  return undefined;
}
