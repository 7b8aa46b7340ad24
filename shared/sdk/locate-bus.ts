import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { type Destination, parseHostPorts } from '../bus/nats/login.ts';
import { QuorateError } from '../contracts/errors.ts';
import { readCredentials } from './credentials.ts';
import { type LocalServer, listLocalServers } from './local-servers.ts';
import { withHostRenewal } from './renewed-credentials.ts';

export interface BusChoice {
  /** The bus's URL. Defaults to `QUORATE_NATS`, the URL in the credentials, or the local `dev` or `server`. */
  nats?: string | undefined;
  /** The path of a credentials file. Defaults to `QUORATE_CREDENTIALS`, or a local `server`'s operator file. */
  credentials?: string | undefined;
}

/** The credentials files that a server keeps in its folder. */
export const CREDENTIALS_FILES = { operator: 'operator.json', server: 'control-plane.json' } as const;

const noBus = (message: string): QuorateError =>
  new QuorateError({
    code: 'unreachable',
    message,
    hint: 'Pass --credentials FILE or --nats URL, or set QUORATE_CREDENTIALS or QUORATE_NATS.',
  });

/** Returns the URL of the only local bus, and throws if there are none or several. */
function requireSingleUrl(servers: LocalServer[]): string {
  const [only, ...others] = new Set(servers.map((server) => server.url));
  if (only !== undefined && others.length === 0) return only;
  throw noBus(
    only === undefined
      ? 'no bus was named, and no "quorate dev" or "quorate server" runs on this machine under this user'
      : `no bus was named, and several run on this machine: ${[only, ...others].join(', ')}`,
  );
}

function servesUrl({ url, secured }: LocalServer, named: string): boolean {
  const own = [url, ...(secured?.urls ?? [])].flatMap(parseHostPorts);
  return parseHostPorts(named).some(
    (it) => own.includes(it.replace(/^localhost:/, '127.0.0.1:')) || own.includes(it),
  );
}

function findCredentialsFile(dir: string, url: string, role: 'operator' | 'server' | 'host'): string {
  const path = role === 'host' ? undefined : join(dir, CREDENTIALS_FILES[role]);
  if (path && existsSync(path)) return path;
  throw new QuorateError({
    code: 'credentials-needed',
    message: `the bus at ${url} asks for credentials, and ${path ? `${path} is gone` : 'an agent needs those of its own host'}`,
    hint: path
      ? 'Pass --credentials FILE, or see "Getting back in" in docs/access.md.'
      : 'Pass --join with the output of "quorate access token". Or run "quorate access grant NAME --role host --out FILE", and pass --credentials FILE.',
  });
}

/** Decides which bus and credentials file to use. The returned function rereads the file, which may be replaced. */
export async function locateBus(
  choice: BusChoice,
  role: 'operator' | 'server' | 'host',
  agentDir?: string,
): Promise<() => Promise<Destination>> {
  let named = choice.nats || process.env.QUORATE_NATS;
  let file = choice.credentials || process.env.QUORATE_CREDENTIALS;
  if (!file) {
    // If a URL was given, an unreadable home folder does not matter.
    const servers = await listLocalServers().catch((error) => (named ? [] : Promise.reject(error)));
    const url = named || requireSingleUrl(servers);
    const dir = servers.find((server) => server.secured && servesUrl(server, url))?.secured?.dir;
    if (dir === undefined || url.includes('@')) return async () => ({ url });
    [named, file] = [url, findCredentialsFile(dir, url, role)];
  }
  const path = file;
  return async () => {
    const credentials = await withHostRenewal(await readCredentials(path), agentDir);
    const url = named || credentials.urls?.join(',');
    if (!url) throw noBus(`no bus was named, and ${path} names none`);
    return { url, credentials, file: path };
  };
}
