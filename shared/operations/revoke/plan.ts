// Revokes, without being asked, the certificates that nobody should use any more.

import type { Pki } from '../../contracts/pki.ts';
import type { Rule } from '../../domain/engine/rule.ts';
import type { Assessment } from '../../domain/health/assessment.ts';
import { isOfRevokedCaller, isPersonal } from '../../domain/model/issued.ts';
import { isInstalled } from '../../domain/model/pki.ts';
import type { IssuedCertificate } from '../../domain/model/state.ts';
import { revokedWithAccess } from './reasons.ts';
import { endangersQuorum, type Revocation, roomOnList, toRevoked, validCertificates } from './revocation.ts';

/** Whether a member now runs with a key that it got later. During a rotation, the end of the old CA does this job. */
function hasNewerKey(certificate: IssuedCertificate, pki: Pki, { cluster, members }: Assessment): boolean {
  const held = members.find(({ incarnation }) => incarnation === certificate.member)?.own?.tls;
  if (pki.rotation || !held || held.keyId === certificate.key || !isInstalled(pki, held)) return false;
  return cluster.issued.some(
    (it) => it.member === certificate.member && it.key === held.keyId && it.seq > certificate.seq,
  );
}

export function findCause(
  certificate: IssuedCertificate,
  pki: Pki,
  assessment: Assessment,
): Revocation['cause'] {
  const { cluster, input } = assessment;
  const { member } = certificate;
  const isRevoked = isOfRevokedCaller(certificate, input.fleet.files.revocations);
  if (member === undefined) return isRevoked && isPersonal(certificate) ? 'access-revoked' : undefined;
  if (isRevoked) return endangersQuorum(certificate, assessment) ? undefined : 'access-revoked';
  if (!cluster.members.some(({ incarnation }) => incarnation === member)) return 'member-left';
  return hasNewerKey(certificate, pki, assessment) ? 'key-replaced' : undefined;
}

/**
 * A revoked caller may be hostile, so its open connections are ended too, by an operation that can be followed. A
 * member that merely leaves does not cost the others a restart.
 */
export const revokeLeftovers: Rule = (assessment, newId) => {
  const { cluster, input } = assessment;
  const { pki } = cluster.spec;
  if (!pki || cluster.destroyed) return [];
  const owed = validCertificates(assessment, pki).flatMap((certificate) => {
    const cause = findCause(certificate, pki, assessment);
    return cause ? { certificate, cause } : [];
  });
  const cause = owed.find((it) => it.cause === 'access-revoked')?.cause ?? owed[0]?.cause;
  const certificates = owed
    .filter((it) => it.cause === cause)
    .slice(0, Math.max(0, roomOnList(pki, input.wall)))
    .map(({ certificate }) => toRevoked(certificate));
  if (certificates.length === 0) return [];
  const disconnect = cause === 'access-revoked';
  const revocation: Revocation = { type: 'certificate.revoked', certificates, cause, disconnect };
  if (!disconnect) return [revocation];
  const goals = [{ until: 'certified' as const, task: newId(), allowDowntime: false }];
  const names = [...new Set(certificates.map(({ name }) => name))];
  return [
    revocation,
    {
      type: 'operation.opened',
      operation: newId(),
      kind: 'cert-revoke',
      goals,
      cause: revokedWithAccess(names),
    },
  ];
};
