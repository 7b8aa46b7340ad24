import type { Health } from '../../contracts/events.ts';
import { TIMING } from '../../contracts/timing.ts';
import { quorumSize } from '../model/state.ts';
import type { ObservedMember, UnmanagedMember } from './assessment.ts';
import type { FreshObservation } from './evidence.ts';

/** A member is probed at least this often, so if its last contact with the quorum is older, a probe has failed. */
const CONTACT_GAP_MS = TIMING.electionGraceMs / 2;

const contactAgoMs = ({ ageMs, observation }: FreshObservation): number =>
  ageMs + (observation.contactAgeMs ?? Infinity);

/** Whether a member's report of a quorum is current, and not only kept up for the grace period of an election. */
function isCurrent(
  { observation: { contactAgeMs = Infinity, status } }: FreshObservation,
  cutOff: ObservedMember[],
): boolean {
  const followsFormerLeader = cutOff.some(({ id, own }) => id === status?.leader && own?.stage !== 'voter');
  return contactAgeMs < CONTACT_GAP_MS && status?.leader !== undefined && !followsFormerLeader;
}

/** Whether a member confirmed its quorum after one of these voters came back, and so not before the outage. */
const followsReturn = (
  { observation: { contactAgeMs = Infinity, sightings } }: FreshObservation,
  cutOff: ObservedMember[],
): boolean =>
  contactAgeMs < TIMING.steadyMs &&
  sightings.some(({ id, failures, steady }) => failures === 0 && steady && cutOff.some((it) => it.id === id));

/**
 * A voter counts as cut off when it has no quorum and another member claims one. This corrects the two cases in which
 * that is wrong, which only a look at the whole cluster reveals:
 * - The claim is left over from a quorum that is gone. Then the voter is up.
 * - The quorum is real, and cannot exist without some of those voters. A member votes before its first read returns,
 * and its report can lag. It is not known which of them vote, so their health is unknown.
 */
export function reviseCutOffs(
  voters: ObservedMember[],
  foreign: UnmanagedMember[],
  observations: FreshObservation[],
  logged: Health,
): void {
  const cutOff = voters.filter(({ because }) => because === 'cut-off');
  if (cutOff.length === 0) return;
  const ownObservations = (members: ObservedMember[]) =>
    observations.filter(({ observation }) => members.some(({ own }) => own === observation));
  const claims = ownObservations(voters.filter(({ health, own }) => health === 'up' && own?.quorum));
  const current = claims.some((claim) => isCurrent(claim, cutOff));
  const majority = quorumSize(voters.length + foreign.length);
  const others = [...voters, ...foreign].filter(({ health }) => health !== 'down').length;
  // When all members lose the quorum at once, their claims still expire a probe or two apart.
  const lostWithTheRest = (own: FreshObservation) =>
    claims.every((claim) => contactAgoMs(own) <= contactAgoMs(claim) + CONTACT_GAP_MS);
  if (others >= majority && (current || !ownObservations(cutOff).some(lostWithTheRest))) return;

  // After a short outage a leader may not have stepped down yet, and the verdict would flap when it does.
  const isBack = logged !== 'unavailable' || claims.some((claim) => followsReturn(claim, cutOff));
  const needed = current && isBack && others + cutOff.length >= majority;
  for (const voter of cutOff) {
    voter.health = needed ? 'unknown' : 'up';
    voter.because = undefined;
  }
}
