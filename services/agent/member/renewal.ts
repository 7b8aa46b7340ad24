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

/** Whether the certificate is not valid yet but a new one would be. Quorate's first release did not backdate them. */
export const startsTooLate = (installed: InstalledCertificates, now: Date): boolean =>
  isNotYetValid(installed, now) && installed.validFrom !== VALID_FROM;

/**
 * Whether new certificates are better than the installed ones. If the clocks of host and signer disagree, one of them
 * finds every certificate due, and trusting it alone would keep replacing a good certificate with a bad one.
 */
export function isImprovement(
  fresh: Lifetime,
  installed: InstalledCertificates,
  isIncomplete: boolean,
  now: Date,
): boolean {
  if (hasExpired(fresh, now) && !hasExpired(installed, now)) return false;
  return (
    isIncomplete ||
    startsTooLate(installed, now) ||
    !needsRenewal(fresh, now) ||
    dueInMs(installed, new Date(fresh.issuedAt)) <= 0
  );
}

export const clocksDisagree = (host: string, now: Date, signedAt: string): Reason => ({
  code: 'clock-offset',
  host,
  message: `${host} cannot get a certificate that fits its clock, which shows ${now.toISOString().slice(0, 10)} while the server's shows ${signedAt.slice(0, 10)}`,
  hint: 'Set the clock that is wrong. The certificate is then renewed by itself.',
});

/** Returns why installed certificates are not valid by this host's clock. `cause` is why renewing them has failed. */
export function explainInvalid(
  host: string,
  installed: InstalledCertificates,
  now: Date,
  cause: Reason | undefined,
): Reason | undefined {
  if (isNotYetValid(installed, now)) {
    return {
      code: 'clock-offset',
      host,
      message: `by the clock of ${host}, its certificate is not valid yet: it begins at ${installed.validFrom}${cause ? `, and ${cause.message}` : ''}`,
      hint: startsTooLate(installed, now)
        ? 'A clock was ahead when it was signed, or this one is behind. It is replaced as soon as a controller answers.'
        : 'Set the clock. The member then starts by itself.',
    };
  }
  if (!hasExpired(installed, now)) return undefined;
  if (cause?.code === 'clock-offset') return cause;
  return {
    code: 'certificate-expired',
    host,
    message: `the certificate of the member on ${host} expired at ${installed.expiresAt}${cause ? `, and ${cause.message}` : ''}`,
    hint:
      cause?.hint ??
      `Check the clocks of ${host} and of the server: by the first, a certificate that has just been issued has expired.`,
  };
}
