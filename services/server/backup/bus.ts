import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { readCredentials } from '../../../shared/sdk/credentials.ts';
import { listLocalServers } from '../../../shared/sdk/local-servers.ts';
import { type BusChoice, CREDENTIALS_FILES } from '../../../shared/sdk/locate-bus.ts';

/**
 * Chooses the bus of the server in `dir`: the one that a flag names, or else the one in the server's own credentials.
 * These take precedence over the environment, since one installation's secret with another's log is no backup.
 */
export async function chooseServerBus(dir: string, { nats, credentials }: BusChoice): Promise<BusChoice> {
  const own = join(dir, CREDENTIALS_FILES.server);
  if (credentials || !existsSync(own)) return { nats, credentials };
  if (nats) return { nats, credentials: (await readCredentials(own)).managed ? undefined : own };
  // The local URL comes first, because the server's own machine may be unable to dial the advertised address.
  const local = (await listLocalServers().catch(() => [])).find(({ secured }) => secured?.dir === dir);
  return { credentials: own, nats: local?.url ?? (await readCredentials(own)).urls?.join(',') };
}
