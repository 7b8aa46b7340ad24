import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { readCredentials } from '../../../shared/sdk/credentials.ts';
import { localServers } from '../../../shared/sdk/local.ts';
import { type BusChoice, FILE_OF } from '../../../shared/sdk/locate.ts';

/**
 * Chooses the bus of the server in `dir`: the one that a flag names, or else the one in the server's own credentials.
 * These take precedence over the environment, since one installation's secret with another's log is no backup.
 */
export async function busOfFolder(dir: string, { nats, credentials }: BusChoice): Promise<BusChoice> {
  const own = join(dir, FILE_OF.server);
  if (credentials || !existsSync(own)) return { nats, credentials };
  if (nats) return { nats, credentials: (await readCredentials(own)).managed ? undefined : own };
  // The local URL comes first, because the server's own machine may be unable to dial the advertised address.
  const local = (await localServers().catch(() => [])).find(({ secured }) => secured?.dir === dir);
  return { credentials: own, nats: local?.url ?? (await readCredentials(own)).urls?.join(',') };
}
