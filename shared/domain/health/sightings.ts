import type { ProbeResult } from '../../contracts/report.ts';
import type { Assessment, ObservedMember } from './assessment.ts';

/** Returns the result of one member's probes of another's peer port, as its agent last reported it. */
export const findSighting = (from: ObservedMember, to: ObservedMember): ProbeResult | undefined =>
  from.own?.sightings.find(({ id }) => id === to.id);

/** Returns the age of the report that holds a member's own observation, if there is one. */
export const findReportAgeMs = ({ own }: ObservedMember, { observations }: Assessment): number | undefined =>
  observations.find(({ observation }) => observation === own)?.ageMs;
