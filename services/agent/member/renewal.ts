import { VALID_FROM } from '../../../shared/contracts/certificates.ts';
import type { Reason } from '../../../shared/contracts/errors.ts';
import {
  dueInMs,
  hasExpired,
  type Lifetime,
  needsRenewal,
} from '../../../shared/domain/model/certificates.ts';
import type { InstalledCertificates } from '../ports.ts';

export const isNotYetValid = ({ validFrom }: InstalledCertificates, now: Date): boolean =>
  Date.parse(validFrom) > now.getTime();

/** The first release dated certificates by the signer's clock. One that is signed now is valid from an earlier date. */
export const startsTooLate = (held: InstalledCertificates, now: Date): boolean =>
  isNotYetValid(held, now) && held.validFrom !== VALID_FROM;

/**
 * Whether new certificates are better than those that are held. When the clocks of host and signer disagree, one of
 * them finds every certificate due, and its word alone would replace a good one with a bad one, again and again.
 */
export function isImprovement(
  fresh: Lifetime,
  held: InstalledCertificates,
  isIncomplete: boolean,
  now: Date,
): boolean {
  if (hasExpired(fresh, now) && !hasExpired(held, now)) return false;
  return (
    isIncomplete ||
    startsTooLate(held, now) ||
    !needsRenewal(fresh, now) ||
    dueInMs(held, new Date(fresh.issuedAt)) <= 0
  );
}

export const clocksDisagree = (host: string, now: Date, signedAt: string): Reason => ({
  code: 'clock-offset',
  host,
  message: `${host} cannot get a certificate that fits its clock, which shows ${now.toISOString().slice(0, 10)} while the server's shows ${signedAt.slice(0, 10)}`,
  hint: 'Set the clock that is wrong. The certificate is then renewed by itself.',
});
