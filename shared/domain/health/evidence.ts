import type { Observation, Sighting } from '../../contracts/report.ts';
import { TIMING } from '../../contracts/timing.ts';
import type { MemberHealth } from '../../contracts/views.ts';
import type { World } from '../model/planner-input.ts';
import type { Member } from '../model/state.ts';

/** An observation that is fresh enough to count, with the member that it comes from. */
export interface Testimony {
  member: Member;
  observation: Observation;
  /** Of its report. Ages inside the observation come on top. */
  ageMs: number;
}

export function testimonyOf(member: Member, world: World): Testimony | undefined {
  const hearing = world.host(member.host);
  if (hearing.presence !== 'online') return undefined;
  const observation = hearing.report.members.find((observed) => observed.member === member.incarnation);
  return observation && { member, observation, ageMs: hearing.ageMs };
}

export interface Judgement {
  health: MemberHealth;
  /** What the verdict `down` rests on. */
  because?: 'not-running' | 'not-answering' | 'unreachable' | 'cut-off';
  /** For how long probes of it have failed, if they have. */
  downForMs: number;
  /** Hosts whose probes of its peer port keep failing. */
  unreachableFrom: string[];
}

const accuses = ({ failures }: Pick<Sighting, 'failures'>): boolean => failures >= TIMING.failuresForDown;

/** Whether its etcd has only just begun to answer, so that its peers may not have probed it since. */
export const hasJustStarted = (id: string | undefined, own: Observation): boolean =>
  own.stage !== 'voter' &&
  own.contactAgeMs === undefined &&
  own.sightings.some((it) => it.id === id && it.failures === 0 && !it.steady);

/** What the other hosts see of a member, with ages as of now. */
function sightingsOf(id: string | undefined, testimonies: Testimony[]) {
  const seen: { failures: number; ageMs: number; by: Member }[] = [];
  for (const { member, observation, ageMs } of testimonies) {
    const sighting = member.id === id ? undefined : observation.sightings.find((it) => it.id === id);
    if (sighting) seen.push({ failures: sighting.failures, ageMs: sighting.ageMs + ageMs, by: member });
  }
  return seen;
}

/** Whether the member with this etcd id is up. `own` is its own agent's word, if there is any. */
export function judge(
  id: string | undefined,
  own: Testimony | undefined,
  testimonies: Testimony[],
): Judgement {
  const sightings = sightingsOf(id, testimonies);
  const accusations = sightings.filter(accuses);
  const answered = sightings.filter(({ failures }) => failures === 0);
  const verdict = (health: MemberHealth, because?: Judgement['because']): Judgement => ({
    health,
    because,
    downForMs: Math.max(0, ...accusations.map(({ ageMs }) => ageMs)),
    unreachableFrom: accusations.map(({ by }) => by.host),
  });

  const self = own?.observation.sightings.find((sighting) => sighting.id === id);
  if (own && !own.observation.process) return verdict('down', 'not-running');
  if (own && (!self || accuses(self))) return verdict('down', 'not-answering');

  const justStarted = own && own.ageMs < TIMING.steadyMs && hasJustStarted(id, own.observation);
  if (accusations.length > 0 && !justStarted) {
    // The last report of a host that has just died or been cut off looks as fresh as any. So an accusation
    // falls only to a later sign of life, or to a host that nobody accuses in turn.
    const accusedAgoMs = Math.min(...accusations.map(({ ageMs }) => ageMs));
    const contactAgoMs = own ? own.ageMs + (own.observation.contactAgeMs ?? Infinity) : Infinity;
    const vouched = answered.some(
      ({ ageMs, by }) => ageMs < accusedAgoMs || !sightingsOf(by.id, testimonies).some(accuses),
    );
    if (!vouched && contactAgoMs >= accusedAgoMs) return verdict('down', 'unreachable');
  }

  if (!own) return verdict(sightings.some((sighting) => !accuses(sighting)) ? 'up' : 'unknown');
  // Where no member has a quorum, none is to blame for it.
  const cutOff = !own.observation.quorum && testimonies.some(({ observation }) => observation.quorum);
  return cutOff ? verdict('down', 'cut-off') : verdict('up');
}
