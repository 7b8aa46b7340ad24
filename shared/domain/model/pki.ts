// What follows from a cluster's `Pki`: who signs, who is trusted, and what a member still has to do.

import { type Authorities, type CaRef, caExpiry, type Pki, type TlsRevisions } from '../../contracts/pki.ts';

export const pickAuthorities = (it: Authorities): Authorities => ({
  secret: it.secret,
  peerCa: it.peerCa,
  clientCa: it.clientCa,
  caExpiresAt: it.caExpiresAt,
  caTtlMs: it.caTtlMs,
  supplied: it.supplied,
  clientTrust: it.clientTrust,
  peerTrust: it.peerTrust,
});

/** The CAs that members trust, beginning with those that sign for them. */
export const memberTrust = (pki: Pki): Authorities[] =>
  pki.rotation && pki.rotation.phase !== 'drop' ? [pki, pki.rotation.other] : [pki];

/** The CAs that applications are to trust, beginning with those that sign for them. */
export function applicationTrust(pki: Pki): [Authorities, ...Authorities[]] {
  const { phase, other } = pki.rotation ?? {};
  if (!other || phase === 'trust' || phase === 'drop') return [pki];
  return phase === 'applications' ? [other, pki] : [pki, other];
}

/** The CAs that the cluster has once the rotation that is under way, if any, is done. */
export function newestAuthorities(pki: Pki): Authorities {
  const { phase, other } = pki.rotation ?? {};
  return other && (phase === 'trust' || phase === 'applications') ? other : pki;
}

/** Names the client CAs that applications are to trust. A supplied CA can get a new certificate for the same key. */
export function trustName(pki: Pki): string {
  const names = applicationTrust(pki).map(({ clientCa, supplied }) =>
    supplied ? `${clientCa}/${supplied.expiresAt}` : clientCa,
  );
  return [...new Set(names)].sort().join();
}

/** Whether the members accept certificates from the CA with this id, or will until a rotation has ended. */
export const isTrusted = (pki: Pki, ca: string): boolean =>
  [pki, pki.rotation?.other].some((it) => ca === it?.peerCa || ca === it?.clientCa);

/** When the first of two CAs expires, or undefined if neither does. */
export const firstExpiry = (of: Authorities): string | undefined =>
  [of.caExpiresAt, of.supplied?.expiresAt].filter((it) => it !== undefined).sort()[0];

/** Rounds a time down to whole seconds, as a certificate stores it. */
export const toTheSecond = (ms: number): string => new Date(ms - (ms % 1000)).toISOString();

/** When a certificate that is signed now expires. None outlasts its CA. */
export function leafExpiry(ca: CaRef, now: Date, ttlMs: number): string {
  const last = caExpiry(ca);
  return toTheSecond(Math.min(now.getTime() + ttlMs, last ? Date.parse(last) : Infinity));
}

/**
 * The latest time at which an application's certificate from a derived CA expires. The last tenth of the CA's life is
 * thus free for an automatic rotation to finish in.
 */
export const applicationDeadlineMs = ({ supplied, caExpiresAt, caTtlMs = 0 }: Authorities): number =>
  supplied || !caExpiresAt ? Infinity : Date.parse(caExpiresAt) - caTtlMs / 10;

export const isRevoked = ({ revoked = [] }: Pki, serial: string): boolean =>
  revoked.some((it) => it.serial === serial);

/** Whether a member has the files of the current revision. */
export const isInstalled = ({ revision = 0 }: Pki, held: TlsRevisions | undefined): boolean =>
  held !== undefined && held.installed >= revision;

export const needsNewKey = ({ newKeysAt = 0, rotation }: Pki, keyRevision: number): boolean =>
  keyRevision < Math.max(newKeysAt, rotation?.since ?? 0);

/** Whether a running etcd has to be restarted. It reads its CAs only when it starts, and gets a new key only then. */
export const needsReload = (pki: Pki, held: TlsRevisions | undefined): boolean =>
  (held?.started ?? 0) < Math.max(pki.restartAt ?? 0, pki.rotation?.since ?? 0) ||
  needsNewKey(pki, held?.key ?? 0);
