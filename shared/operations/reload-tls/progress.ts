// How far each member has got with the cluster's current TLS files.

import type { Reason } from '../../contracts/errors.ts';
import type { Pki } from '../../contracts/pki.ts';
import { checkCapabilities } from '../../domain/engine/capabilities.ts';
import type { Assessment, ObservedMember } from '../../domain/health/assessment.ts';
import { awaitsReload, findReloads } from '../../domain/health/reloads.ts';
import { isInstalled } from '../../domain/model/pki.ts';
import { isWanted } from '../../domain/model/state.ts';
import { agentSilent } from '../../reasons/hosts.ts';
import { inProgress } from '../../reasons/members.ts';
import { checkLastingObstacle, willReload } from './plan.ts';
import { restartPending, revocationPending } from './reasons.ts';

/** A member that etcd does not list yet fetches its files when it starts, and one that leaves a dead host needs none. */
export const concernedMembers = ({ members }: Assessment): ObservedMember[] =>
  members.filter((member) => member.role !== 'none' && (isWanted(member) || member.presence !== 'silent'));

/** A revoked host's last report counts for some seconds more, but its agent will fetch nothing. */
export const isAbsent = ({ host, presence }: ObservedMember, { input }: Assessment): boolean =>
  presence === 'silent' || input.fleet.files.isRevoked(host);

/** Returns why a member does not run with the current TLS files yet. */
export function explainTlsLag(member: ObservedMember, pki: Pki, assessment: Assessment): Reason | undefined {
  const { cluster, input } = assessment;
  const { host, own, incarnation } = member;
  if (member.presence !== 'online') return agentSilent(host, ', so its member cannot get its new TLS files');
  if (!isInstalled(pki, own?.tls))
    return (
      checkCapabilities('change-certificates', [host], input) ??
      own?.warnings.find(
        ({ code }) => code.startsWith('certificate-') || code === 'clock-offset' || code === 'wrong-secret',
      ) ??
      inProgress('certificate-pending', host, `${host} is fetching its new TLS files`)
    );
  if (!awaitsReload(member, pki) && findReloads(assessment).open?.member !== incarnation) return undefined;
  if (willReload(member, assessment))
    return inProgress('step-running', host, `${host} has yet to be restarted with its new TLS files`);
  const obstacle = checkLastingObstacle(member, assessment);
  return obstacle && restartPending(cluster.name, host, obstacle);
}

/**
 * Returns what the goal `certified` waits for. It does not wait for a silent agent, or for a restart that is not safe,
 * unless that etcd checks no revocation list until then.
 */
export function explainUncertified(
  { allowDowntime }: { allowDowntime: boolean },
  assessment: Assessment,
): Reason[] {
  const { pki } = assessment.cluster.spec;
  if (!pki) return [];
  const isAwaited = (member: ObservedMember) => {
    const { own } = member;
    const checksList = isInstalled(pki, own?.tls) && own?.tls?.started !== undefined;
    return !isAbsent(member, assessment) && (!checksList || willReload(member, assessment, allowDowntime));
  };
  return concernedMembers(assessment)
    .filter(isAwaited)
    .flatMap((it) => explainTlsLag(it, pki, assessment) ?? []);
}

/** Warns of the members whose restart has to wait. */
export function deferredReloads(assessment: Assessment): Reason[] {
  const { name, spec } = assessment.cluster;
  return assessment.members.flatMap((member) => {
    const obstacle = spec.pki && awaitsReload(member, spec.pki) && checkLastingObstacle(member, assessment);
    return obstacle ? restartPending(name, member.host, obstacle) : [];
  });
}

/** Returns what the goal `certified` has not waited for. */
export const certifiedNotes = (assessment: Assessment): Reason[] => [
  ...concernedMembers(assessment).flatMap((it) =>
    isAbsent(it, assessment) ? revocationPending(it.host) : [],
  ),
  ...deferredReloads(assessment),
];
