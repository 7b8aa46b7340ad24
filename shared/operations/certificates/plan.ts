import type { ClusterEvent } from '../../contracts/events.ts';
import { lacksCaKey } from '../../contracts/import.ts';
import type { Rule } from '../../domain/engine/rule.ts';
import type { ObservedMember } from '../../domain/health/assessment.ts';
import { memberRef } from '../../domain/model/state.ts';

/** Whether nothing is in a founder's way, so that it will have started in a moment. */
const isStarting = ({ founder, own }: ObservedMember): boolean =>
  founder && own?.stage === 'accepted' && !own.reason;

/**
 * Records when each member's certificates expire, so that Quorate can warn of it even when the agent has gone silent.
 */
export const recordCertificates: Rule = ({ cluster, members }) => {
  // Agents may still report certificates just after a switch to TLS has been cancelled.
  if (!cluster.spec.pki && !lacksCaKey(cluster.spec)) return [];
  // This wait lets the founders' certificates share one decision, which is made while they wait for their election.
  if (cluster.health === 'forming' && members.some(isStarting)) return [];
  return members.flatMap((member): ClusterEvent[] => {
    const expiresAt = member.own?.certificateExpiresAt;
    if (expiresAt === undefined || expiresAt === member.certificateExpiresAt) return [];
    return [{ type: 'certificate.installed', ...memberRef(member), expiresAt }];
  });
};
