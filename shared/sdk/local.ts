import { readdir, rm } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { z } from 'zod';
import { QuorateError } from '../contracts/errors.ts';
import { ifExists, makeFolder, readJson, writeJson } from '../runtime/files.ts';
import { birthmarkOf } from '../runtime/processes.ts';

const LocalServer = z.object({
  v: z.literal(1),
  url: z.string(),
  pid: z.int(),
  birthmark: z.string(),
  startedAt: z.string(),
});
export type LocalServer = z.infer<typeof LocalServer>;

/** This user's folder for what Quorate keeps when it is given no `--dir`. */
export const stateFolder = (): string =>
  join(process.env.XDG_STATE_HOME || join(homedir(), '.local', 'state'), 'quorate');

const registry = () => join(stateFolder(), 'servers');

/** Lets this user's clients find a control plane that runs in this process. Returns the function that undoes it. */
export async function advertise(url: string): Promise<() => Promise<void>> {
  const { pid } = process;
  const path = join(registry(), `${pid}.json`);
  await makeFolder(registry());
  await writeJson(path, {
    v: 1,
    url,
    pid,
    birthmark: await birthmarkOf(pid),
    startedAt: new Date().toISOString(),
  });
  return () => rm(path, { force: true });
}

/** The `dev` and `server` processes that this user runs on this machine, newest first. */
export async function localServers(): Promise<LocalServer[]> {
  const live: LocalServer[] = [];
  for (const name of ((await ifExists(readdir(registry()))) ?? []).filter((it) => it.endsWith('.json'))) {
    const path = join(registry(), name);
    const server = await readJson(path, LocalServer);
    if (server && (await birthmarkOf(server.pid)) === server.birthmark) live.push(server);
    else await rm(path, { force: true });
  }
  return live.sort((a, b) => b.startedAt.localeCompare(a.startedAt));
}

/** The bus to use: the one given, else `QUORATE_NATS`, else the local one. It does not guess between several. */
export async function busUrl(given: string | undefined): Promise<string> {
  const url = given || process.env.QUORATE_NATS;
  if (url) return url;
  const [only, ...others] = new Set((await localServers()).map((server) => server.url));
  if (only !== undefined && others.length === 0) return only;
  throw new QuorateError({
    code: 'unreachable',
    message:
      only === undefined
        ? 'no bus was named, and no "quorate dev" or "quorate server" runs on this machine under this user'
        : `no bus was named, and several run on this machine: ${[only, ...others].join(', ')}`,
    hint: 'Pass --nats URL, or set QUORATE_NATS.',
  });
}

/** A URL as it may be shown: without the password or token in it. */
export const withoutSecrets = (url: string): string => url.replace(/(^|\/\/|,)[^/,]*@/g, '$1');
