import { LIMITS } from '../../contracts/limits.ts';
import type { Observation, Report } from '../../contracts/report.ts';

const hasOthersAssignment = (host: string, { assignment, cluster, member }: Observation): boolean =>
  assignment !== undefined &&
  (assignment.host !== host || assignment.cluster !== cluster || assignment.member !== member);

/**
 * Returns why a report that the bus attributes to `host` is invalid: it also makes claims for another host or member.
 */
export function checkReportSender(report: Report, host: string): string | undefined {
  if (report.host !== host) return 'it names another host';
  if (report.members.some((observation) => hasOthersAssignment(host, observation)))
    return "it holds another member's assignment";
  return undefined;
}

/**
 * Returns why a report of `chars` characters is too large. Views repeat these parts of a report, and one view that is
 * too large for the bus would keep everybody from listing the fleet.
 */
export function checkReportSize(
  {
    agentVersion,
    capabilities,
    nodeVersion,
    notUnderstood,
    etcdVersions,
    stranded,
    problems,
    members,
  }: Report,
  chars: number,
): string | undefined {
  if (chars <= LIMITS.observationChars) return undefined;
  if (new Set(members.map(({ cluster }) => cluster)).size > LIMITS.clusters)
    return `it names more than ${LIMITS.clusters} clusters`;
  const parts = [
    { agentVersion, capabilities, nodeVersion, notUnderstood, etcdVersions, stranded, problems },
    ...members,
  ];
  return parts.some((part) => JSON.stringify(part).length > LIMITS.observationChars)
    ? `it says more than ${LIMITS.observationChars} characters about its host or about one member`
    : undefined;
}
