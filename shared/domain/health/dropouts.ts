import type { Reason } from '../../contracts/errors.ts';
import { list } from '../../runtime/words.ts';
import { quorumSize } from '../model/state.ts';
import type { Assessment, ObservedMember } from './assessment.ts';
import { findLocalCause, findSighting } from './causes.ts';
import { findCrashLoop } from './impairment.ts';
import { describeProof, describeRecurrence } from './recurrence.ts';

/**
 * Warns of a member that a majority of the voters keep losing and finding again. One peer's word is not enough, since
 * the fault may be its own.
 */
export function dropoutWarning(member: ObservedMember, { cluster, members }: Assessment): Reason | undefined {
  const voters = members.filter(({ role }) => role === 'voter');
  const peers = voters.filter((peer) => peer !== member && findSighting(peer, member)?.dropouts);
  const dropouts = peers[0] && findSighting(peers[0], member)?.dropouts;
  if (!dropouts || peers.length < quorumSize(voters.length)) return undefined;
  if (findCrashLoop(member) || findLocalCause(member)) return undefined;

  const { host, placement } = member;
  const hosts = list(peers.map((peer) => peer.host));
  const [evidence, act] = findSighting(member, member)?.dropouts
    ? [
        'It fell silent on its own host too, so its process stalls',
        `Look on ${host} for what pauses etcd, such as swapping, a debugger or a frozen control group.`,
      ]
    : [
        'Its own agent saw no stall, which points to the network or to pauses of the whole host',
        `Look for lost packets and a flapping link between ${hosts} and port ${placement?.peerPort} of ${host}.`,
      ];
  return {
    code: 'member-flapping',
    host,
    message: `${host} keeps dropping out: ${hosts} have lost it ${describeRecurrence(dropouts)}. ${evidence}`,
    hint: `${act} This clears after ${describeProof(dropouts)} with no dropout. To move the member to another host: quorate replace ${cluster.name} ${host} NEW`,
  };
}
