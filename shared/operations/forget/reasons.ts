import type { Reason } from '../../contracts/errors.ts';
import { list } from '../../runtime/words.ts';

export const hostInUse = (host: string, clusters: string[]): Reason => ({
  code: 'host-in-use',
  host,
  message: `${host} still has a member in ${list(clusters)}`,
  hint: `Remove or replace it first: quorate remove ${clusters[0]} ${host}`,
});

export const hostOnline = (host: string): Reason => ({
  code: 'host-online',
  host,
  message: `the agent on ${host} is reporting, and would register again at once`,
  hint: 'Stop it, and wait until "quorate hosts" shows it offline.',
});
