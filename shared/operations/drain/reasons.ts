import type { Reason } from '../../contracts/errors.ts';

/** `risk` is what the guard would say to this drain without `--allow-downtime`. */
export const drainCausesOutage = (cluster: string, host: string, risk: Reason): Reason => ({
  ...risk,
  message: `${cluster} will be unavailable while ${host} is drained (${risk.message})`,
  hint: `To end the outage: quorate undrain ${host}`,
});
