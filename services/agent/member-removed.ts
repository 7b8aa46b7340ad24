import type { Reason } from '../../shared/contracts/errors.ts';

export const memberRemoved = (host: string): Reason => ({
  code: 'member-removed',
  host,
  message: `etcd on ${host} has exited, because its member was removed from the cluster`,
  hint: 'It is not started again. "quorate status" shows how to bring the host back or let it go.',
});
