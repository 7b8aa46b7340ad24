import type { Reason } from '../../contracts/errors.ts';
import { keepsDroppingOut } from '../../reasons/recurrence.ts';
import { quorumSize } from '../model/state.ts';
import type { Assessment, ObservedMember } from './assessment.ts';
import { findThrottling } from './causes.ts';
import { findCrashLoop } from './impairment.ts';
import { proofMs } from './recurrence.ts';
import { findSighting } from './sightings.ts';

/**
 * Warns of a member that a majority of the voters keep losing and finding again. One peer's word is not enough, since
 * the fault may be its own.
 */
export function dropoutWarning(member: ObservedMember, { cluster, members }: Assessment): Reason | undefined {
  const voters = members.filter(({ role }) => role === 'voter');
  const peers = voters.filter((peer) => peer !== member && findSighting(peer, member)?.dropouts);
  const dropouts = peers[0] && findSighting(peers[0], member)?.dropouts;
  if (!dropouts || peers.length < quorumSize(voters.length)) return undefined;
  if (findCrashLoop(member) || findThrottling(member)) return undefined;
  return keepsDroppingOut(
    { cluster: cluster.name, host: member.host, recurrence: dropouts, proofMs: proofMs(dropouts) },
    peers.map(({ host }) => host),
    findSighting(member, member)?.dropouts !== undefined,
  );
}
