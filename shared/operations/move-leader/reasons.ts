import type { Reason } from '../../contracts/errors.ts';

export const cannotLead = (cluster: string, host: string, why: string): Reason => ({
  code: 'cannot-lead',
  host,
  message: `${host} cannot lead ${cluster}, since it ${why}`,
  hint: `Choose another voter. "quorate status ${cluster}" shows the members.`,
});
