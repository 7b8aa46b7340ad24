import type { Reason } from '../../contracts/errors.ts';
import { listSome } from '../../runtime/words.ts';

export const ROOT_MISSING: Reason = {
  code: 'root-ca-missing',
  message: "the CA is an intermediate one, and its certificate file does not have the root's certificate",
  hint: 'Clients on Node or Python need the root in their ca.crt. Append it to the file, and run "quorate cert rotate-ca" with that.',
};

export const rotationRunning = (cluster: string): Reason => ({
  code: 'rotation-running',
  message: `the CAs of ${cluster} are being rotated, or its TLS is being turned on`,
  hint: `Finish that first. To follow a rotation: quorate cert rotate-ca ${cluster}`,
});

export const followsRotation = (cluster: string): Reason => ({
  code: 'rotation-running',
  message: `a rotation of the CAs of ${cluster} is under way already, so this command follows that one`,
  hint: 'If its new CAs have been exposed too, rotate again once it is done.',
});

export const hasSuppliedCa = (cluster: string): Reason => ({
  code: 'ca-supplied',
  message: `${cluster} has a CA that you supplied, and a CA made by Quorate would lock out whatever else that one has signed`,
  hint: 'Give the next CA with --ca-cert and --ca-key, or pass --keep-ca or --generate-ca.',
});

export const applicationPending = (cluster: string, names: string[]): Reason => ({
  code: 'application-pending',
  message: `${listSome(names)} ${names.length === 1 ? 'has' : 'have'} yet to renew, and would be locked out when the old CA is dropped`,
  hint: `Run "quorate cert issue ${cluster} NAME --out FOLDER" where its files are, and reload it. If one is no longer used: quorate cert forget ${cluster} NAME. To wait for none: quorate cert rotate-ca ${cluster} --force`,
});

export const oldCertificatesValid = (cluster: string, untilMs: number): Reason => ({
  code: 'application-pending',
  message: `certificates from the old CA may be in use until ${new Date(untilMs).toISOString()}`,
  hint: `The rotation goes on by itself then. To wait only for the applications that are tracked: quorate cert rotate-ca ${cluster}`,
});

export const transientsEnd = (cluster: string, names: string[]): Reason => ({
  code: 'transient-certificates-end',
  message: `the rotation does not wait for the certificates that "quorate env" and etcdOptions have given to ${listSome(names)}`,
  hint: `They stop working once the members have new certificates. Run "quorate env ${cluster}" again, and have those programs call etcdOptions again.`,
});

export const clocksInDoubt = (cluster: string): Reason => ({
  code: 'clock-offset',
  message: `the rotation of ${cluster} goes by the server's clock, and a majority of its hosts does not confirm that clock`,
  hint: 'It goes on by itself once they report, and their clocks agree.',
});

export const tooLateToCancel = (cluster: string, why: string): Reason => ({
  code: 'cannot-cancel',
  message: `this change to the certificates of ${cluster} can no longer be called off, since ${why}`,
  hint: `Let it finish. "quorate status ${cluster}" says what it waits for.`,
});

export const caExpiring = (
  cluster: string,
  expiresAt: string,
  hasExpired: boolean,
  isSupplied: boolean,
): Reason => ({
  code: hasExpired ? 'ca-expired' : 'ca-expiring',
  message: `a CA of ${cluster} ${hasExpired ? 'expired' : 'expires'} at ${expiresAt}, and so ${hasExpired ? 'did' : 'do'} its certificates`,
  hint: `Rotate it: quorate cert rotate-ca ${cluster}${isSupplied ? ' --ca-cert FILE --ca-key FILE' : ''}${hasExpired ? ' --allow-downtime' : ''}`,
});
