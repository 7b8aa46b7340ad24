import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import tls from 'node:tls';
import { connect } from 'nats';
import { buildCredentials } from '../../../services/access/bus/accounts.ts';
import type { Credentials, Grant } from '../../../shared/contracts/access.ts';
import { readSecret } from '../../../shared/pki/secret.ts';

export const hostName = (index: number) => `h${String(index).padStart(4, '0')}`;

export const hostGrant = (name: string): Grant => ({
  name,
  role: 'host',
  number: 1,
  revoked: false,
  id: `grant-${name}`,
  by: 'operator',
  at: '2026-01-01T00:00:00.000Z',
});

export const serverCredentials = async (dir: string, name: string): Promise<Credentials> =>
  JSON.parse(await readFile(join(dir, 'server', `${name}.json`), 'utf8'));

/** Derives what `access grant` would have given each host. */
export async function hostCredentials(dir: string) {
  const [secret, bus] = await Promise.all([
    readSecret(join(dir, 'secret')),
    serverCredentials(dir, 'operator'),
  ]);
  return (name: string) => buildCredentials(secret, hostGrant(name), bus);
}

/** Creating a TLS context is most of a handshake's cost, which real hosts would not pay on one CPU. */
export function shareTlsContext({ ca }: Credentials) {
  const context = tls.createSecureContext({ ca });
  tls.createSecureContext = () => context;
}

export const plainClient = ({ urls, user, password, ca }: Credentials) =>
  connect({
    servers: urls,
    user,
    pass: password,
    tls: { ca },
    noAsyncTraces: true,
    maxReconnectAttempts: -1,
  });
