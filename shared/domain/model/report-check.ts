import { LIMITS } from '../../contracts/limits.ts';
import type { Observation, Report } from '../../contracts/report.ts';

const holdsAnothers = (host: string, { assignment, cluster, member }: Observation): boolean =>
  assignment !== undefined &&
  (assignment.host !== host || assignment.cluster !== cluster || assignment.member !== member);

/** Why a report that the bus says is from this host does not speak for it alone. */
export function objectionToSender(report: Report, host: string): string | undefined {
  if (report.host !== host) return 'it names another host';
  if (report.members.some((observation) => holdsAnothers(host, observation)))
    return "it holds another member's assignment";
  return undefined;
}

/**
 * Why a report of `chars` characters is too large to show. Views repeat these parts of it, and one view that the bus cannot carry would keep
 * everybody from listing the fleet.
 */
export function objectionToSize(
  { agentVersion, capabilities, nodeVersion, notUnderstood, etcdVersions, stranded, members }: Report,
  chars: number,
): string | undefined {
  if (chars <= LIMITS.observationChars) return undefined;
  if (new Set(members.map(({ cluster }) => cluster)).size > LIMITS.clusters)
    return `it names more than ${LIMITS.clusters} clusters`;
  const parts = [
    { agentVersion, capabilities, nodeVersion, notUnderstood, etcdVersions, stranded },
    ...members,
  ];
  return parts.some((part) => JSON.stringify(part).length > LIMITS.observationChars)
    ? `it says more than ${LIMITS.observationChars} characters about its host or about one member`
    : undefined;
}
