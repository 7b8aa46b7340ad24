import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { readCredentials } from '../../../shared/sdk/credentials.ts';
import { localServers } from '../../../shared/sdk/local.ts';
import { type BusChoice, FILE_OF } from '../../../shared/sdk/locate.ts';

/**
 * The bus of the server in a folder. Unless a flag names another, its own credentials say which, whatever the shell's
 * variables point at: one installation's secret with another's log would be no backup of either.
 */
export async function busOfFolder(dir: string, { nats, credentials }: BusChoice): Promise<BusChoice> {
  const own = join(dir, FILE_OF.server);
  if (credentials || !existsSync(own)) return { nats, credentials };
  if (nats) return { nats, credentials: (await readCredentials(own)).managed ? undefined : own };
  // The advertised address may not be one that the server's own machine can dial.
  const local = (await localServers().catch(() => [])).find(({ secured }) => secured?.dir === dir);
  return { credentials: own, nats: local?.url ?? (await readCredentials(own)).urls?.join(',') };
}
