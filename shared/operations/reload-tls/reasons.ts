import type { Reason } from '../../contracts/errors.ts';

export const reloadBehindFailure = (cluster: string, host: string, failed: string): Reason => ({
  code: 'restart-pending',
  host,
  message: `${host} is not restarted while the member on ${failed} keeps failing`,
  hint: `See why it fails: quorate status ${cluster}`,
});

export const restartPending = (cluster: string, host: string, why: Reason): Reason => ({
  code: 'restart-pending',
  host,
  message: `${host} keeps its open connections and its trusted CAs until it is restarted, which has to wait: ${why.message}`,
  hint: `Quorate restarts it as soon as that is safe. To do it now: quorate restart ${cluster} --allow-downtime`,
});

export const revocationPending = (host: string): Reason => ({
  code: 'revocation-pending',
  host,
  message: `the agent on ${host} is not reporting, so its member may still have its old TLS files`,
  hint: 'It gets the new ones when its agent reaches the bus, and before it starts etcd again. If that etcd runs meanwhile, keep clients away from it.',
});
