// The record of every certificate that has been signed, which is what makes each of them revocable.

import { ROOT_USER } from '../../contracts/certificates.ts';
import { PKI_LIMITS } from '../../contracts/pki.ts';
import type { Cluster, IssuedCertificate, UnlistedCertificates } from './state.ts';

/** An expired certificate is forgotten only once this many newer ones exist, since the clock may be ahead. */
const ALWAYS_KEPT = 100;
const UNLISTED_KEPT = 1000;

export const isValidAt = ({ expiresAt }: { expiresAt: string }, now: Date | string): boolean =>
  Date.parse(expiresAt) > new Date(now).getTime();

/** Notes certificates whose serial numbers are not known. One entry stands for all of one holder from one CA. */
export function withUnlisted(cluster: Cluster, added: UnlistedCertificates[]): Cluster {
  if (added.length === 0) return cluster;
  const byHolder = new Map<string, UnlistedCertificates>();
  for (const { ca, name, by, member, seq, expiresAt } of [...cluster.unlisted, ...added]) {
    const holder = JSON.stringify([ca, name, by, member]);
    const known = byHolder.get(holder)?.expiresAt ?? '';
    const isLater = expiresAt.localeCompare(known) > 0;
    byHolder.set(holder, { ca, name, by, member, seq, expiresAt: isLater ? expiresAt : known });
  }
  const unlisted = [...byHolder.values()].sort((a, b) => a.expiresAt.localeCompare(b.expiresAt));
  return { ...cluster, unlisted: unlisted.slice(-UNLISTED_KEPT) };
}

/** Records certificates that were signed at the time `at`. Those that make room for them become unlisted. */
export function withSigned(cluster: Cluster, added: IssuedCertificate[], at: string): Cluster {
  const all = [...cluster.issued, ...added];
  const caller = added[0]?.by;
  const dropped = new Set([
    ...all.slice(0, -ALWAYS_KEPT).filter((it) => !isValidAt(it, at)),
    ...all
      .filter((it) => caller !== undefined && it.by === caller && isValidAt(it, at))
      .slice(0, -PKI_LIMITS.ofCaller),
  ]);
  return withUnlisted({ ...cluster, issued: all.filter((it) => !dropped.has(it)) }, [...dropped]);
}

/** Returns the certificates that were last signed for a member. */
export function latestOfMember({ issued }: Cluster, member: string): IssuedCertificate[] {
  const own = issued.filter((it) => it.member === member);
  return own.filter(({ seq }) => seq === own.at(-1)?.seq);
}

/** Whether the access of the host that holds something, or of the caller that asked for it, has been revoked since. */
export function isOfRevokedCaller(
  { by, name, member, seq }: Pick<UnlistedCertificates, 'by' | 'name' | 'member' | 'seq'>,
  revocations: ReadonlyMap<string, number>,
): boolean {
  const caller = member === undefined ? by : name;
  return caller !== undefined && seq < (revocations.get(caller) ?? 0);
}

/** Whether a caller took a certificate for itself. Any other is probably in use by an application. */
export const isPersonal = ({ use, name, by }: IssuedCertificate): boolean =>
  use === 'transient' || name === by || name === ROOT_USER;
