import type { TrackedCertificate } from '../../contracts/certificates.ts';
import type { Reason } from '../../contracts/errors.ts';
import { isImporting } from '../../contracts/import.ts';
import { LIMITS } from '../../contracts/limits.ts';
import { TIMING } from '../../contracts/timing.ts';
import { renewOrForgetHint } from '../../operations/certificates/reasons.ts';
import { renewInheritedHint } from '../../operations/import/reasons.ts';
import type { Cluster } from './state.ts';

/** The longest notice that is given of an expiry, and how long an expired certificate is still listed. */
const NOTICE_MS = 30 * 24 * 60 * 60 * 1000;

export interface Lifetime {
  issuedAt: string;
  expiresAt: string;
}

const lifetimeMs = ({ issuedAt, expiresAt }: Lifetime): number =>
  Date.parse(expiresAt) - Date.parse(issuedAt);
const remainingMs = ({ expiresAt }: Pick<Lifetime, 'expiresAt'>, now: Date): number =>
  Date.parse(expiresAt) - now.getTime();

/** Renewal is due after a third of a certificate's life, which leaves two thirds for outages that delay it. */
export const dueInMs = (lifetime: Lifetime, now: Date): number =>
  remainingMs(lifetime, now) - (lifetimeMs(lifetime) * 2) / 3;

export const hasExpired = (lifetime: Lifetime, now: Date): boolean => remainingMs(lifetime, now) <= 0;

/** Whether a certificate was issued after `now`, by more than clocks differ. It then lasts longer than intended. */
export const isFutureDated = (lifetime: Lifetime, now: Date): boolean =>
  Date.parse(lifetime.issuedAt) - now.getTime() >
  Math.min(TIMING.futureDatedMs, lifetimeMs(lifetime) / 3 + TIMING.clockOffsetMs);

export const needsRenewal = (lifetime: Lifetime, now: Date): boolean =>
  dueInMs(lifetime, now) <= 0 || isFutureDated(lifetime, now);

export const isSameCertificate = (
  a: TrackedCertificate,
  b: Pick<TrackedCertificate, 'name' | 'key'>,
): boolean => a.name === b.name && a.key === b.key;

export const listedCertificates = (certificates: TrackedCertificate[], now: Date): TrackedCertificate[] =>
  certificates.filter((it) => remainingMs(it, now) > (it.transient ? 0 : -NOTICE_MS));

/**
 * Adds an issued certificate to the tracked ones. Old ones are dropped only by count and never by date, because all of
 * them would look expired to a clock that is ahead.
 */
export function withIssued(
  certificates: TrackedCertificate[],
  issued: TrackedCertificate,
): TrackedCertificate[] {
  const all = [...certificates.filter((it) => !isSameCertificate(it, issued)), issued];
  const dropped = [
    ...all.filter(({ transient }) => transient).slice(0, -LIMITS.transientCertificates),
    ...all
      .filter((it) => !it.transient && it !== issued)
      .sort((a, b) => Date.parse(b.expiresAt) - Date.parse(a.expiresAt))
      .slice(LIMITS.certificates),
  ];
  return all.filter((it) => !dropped.includes(it));
}

function checkExpiry(whose: string, expiresAt: string, lengthMs: number, now: Date): Omit<Reason, 'hint'>[] {
  const leftMs = remainingMs({ expiresAt }, now);
  if (leftMs > Math.min(NOTICE_MS, lengthMs / 3)) return [];
  return leftMs > 0
    ? [{ code: 'certificate-expiring', message: `the certificate of ${whose} expires at ${expiresAt}` }]
    : [{ code: 'certificate-expired', message: `the certificate of ${whose} expired at ${expiresAt}` }];
}

/** Warns of the certificates that should have been renewed by now. */
export function expiryWarnings({ name: cluster, spec, members, certificates }: Cluster, now: Date): Reason[] {
  const ofMembers = members.flatMap(({ host, certificateExpiresAt }) => {
    if (!certificateExpiresAt) return [];
    const ttlMs = isImporting(spec) ? undefined : spec.pki?.ttlMs;
    const hint =
      spec.imported && ttlMs === undefined
        ? renewInheritedHint(cluster, host, spec.imported)
        : `The agent on ${host} renews it as soon as it reaches a controller that has the cluster's secret.`;
    return checkExpiry(`the member on ${host}`, certificateExpiresAt, ttlMs ?? Infinity, now).map(
      (reason) => ({ ...reason, host, hint }),
    );
  });
  const futureDated = (it: TrackedCertificate): Omit<Reason, 'hint'> => ({
    code: 'certificate-future-dated',
    message: `the certificate of ${it.name} is dated ${it.issuedAt}, which is in the future: the server's clock was ahead then, or is behind now`,
  });
  const ofApplications = listedCertificates(certificates, now)
    .filter(({ transient }) => !transient)
    .flatMap((it) =>
      (isFutureDated(it, now)
        ? [futureDated(it)]
        : checkExpiry(it.name, it.expiresAt, lifetimeMs(it), now)
      ).map((reason) => ({
        ...reason,
        hint: renewOrForgetHint(cluster, it.name, it.key),
      })),
    );
  return [...ofMembers, ...ofApplications];
}
