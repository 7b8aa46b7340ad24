// What the command and the automatic rule share.

import type { ClusterEvent } from '../../contracts/events.ts';
import { PKI_LIMITS, type Pki, type RevokedCertificate } from '../../contracts/pki.ts';
import type { Assessment } from '../../domain/health/assessment.ts';
import { isValidAt } from '../../domain/model/issued.ts';
import { isTrusted } from '../../domain/model/pki.ts';
import { type IssuedCertificate, quorumSize } from '../../domain/model/state.ts';

export type Revocation = ClusterEvent & { type: 'certificate.revoked' };

export const toRevoked = ({ serial, name, expiresAt, ca, key }: IssuedCertificate): RevokedCertificate => ({
  serial,
  name,
  expiresAt,
  ca,
  key,
});

/** The certificates that still work. A restore ends the old peer CA, and with it all that it has signed. */
export const validCertificates = ({ cluster, input }: Assessment, pki: Pki): IssuedCertificate[] =>
  cluster.issued.filter((it) => isValidAt(it, input.wall) && (it.use !== 'peer' || isTrusted(pki, it.ca)));

/** How many more certificates the revocation list can take. Those that have expired make room. */
export const roomOnList = ({ revoked = [] }: Pki, now: Date): number =>
  PKI_LIMITS.revoked - revoked.filter((it) => isValidAt(it, now)).length;

/**
 * Whether revoking a certificate would cost the quorum. A voter whose peer certificate is revoked is cut off until its
 * agent fetches a new one, which a silent or a revoked agent does not.
 */
export function endangersQuorum({ use, member }: IssuedCertificate, { members, input }: Assessment): boolean {
  const voters = members.filter(({ role }) => role === 'voter');
  const holder = voters.find(({ incarnation }) => incarnation === member);
  if (use !== 'peer' || !holder) return false;
  if (holder.presence === 'online' && !input.fleet.files.isRevoked(holder.host)) return false;
  const others = voters.filter(
    ({ host, health, drain }) =>
      host !== holder.host && health === 'up' && !drain && !input.fleet.files.isRevoked(host),
  );
  return others.length < quorumSize(voters.length);
}
