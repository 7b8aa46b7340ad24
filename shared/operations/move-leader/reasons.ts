import type { Reason } from '../../contracts/errors.ts';

export const cannotLead = (cluster: string, host: string, why: string): Reason => ({
  code: 'cannot-lead',
  host,
  message: `${host} cannot lead ${cluster}, since it ${why}`,
  hint: `Choose another voter. "quorate status ${cluster}" shows the members.`,
});

export const witnessCannotLead = (cluster: string, host: string): Reason =>
  cannotLead(cluster, host, 'is a witness, which hands leadership on at once');
