import { readdir, rm } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import * as z from 'zod';
import { ifExists, makeFolder, readJson, writeJson } from '../runtime/files.ts';
import { processStartId } from '../runtime/processes.ts';

const LocalServer = z.object({
  v: z.literal(1),
  url: z.string(),
  /** For a bus that asks for credentials: the folder that holds them, and the bus's other URLs. */
  secured: z.object({ dir: z.string(), urls: z.array(z.string()) }).optional(),
  pid: z.int(),
  birthmark: z.string(),
  startedAt: z.string(),
});
export type LocalServer = z.infer<typeof LocalServer>;

/** Returns this user's folder for what Quorate stores when no `--dir` is given. */
export const stateFolder = (): string =>
  join(process.env.XDG_STATE_HOME || join(homedir(), '.local', 'state'), 'quorate');

const registryFolder = () => join(stateFolder(), 'servers');

/** Registers this process's control plane, so that this user's clients find it. Returns a function that undoes that. */
export async function registerLocalServer(
  url: string,
  secured?: LocalServer['secured'],
): Promise<() => Promise<void>> {
  const { pid } = process;
  const path = join(registryFolder(), `${pid}.json`);
  await makeFolder(registryFolder());
  await writeJson(path, {
    v: 1,
    url,
    secured,
    pid,
    birthmark: await processStartId(pid),
    startedAt: new Date().toISOString(),
  });
  return () => rm(path, { force: true });
}

/** Lists this user's `dev` and `server` processes on this machine, newest first, and deletes stale entries. */
export async function listLocalServers(): Promise<LocalServer[]> {
  const live: LocalServer[] = [];
  const names = (await ifExists(readdir(registryFolder()))) ?? [];
  for (const name of names.filter((it) => it.endsWith('.json'))) {
    const path = join(registryFolder(), name);
    const server = await readJson(path, LocalServer);
    if (server && (await processStartId(server.pid)) === server.birthmark) live.push(server);
    else await rm(path, { force: true });
  }
  return live.sort((a, b) => b.startedAt.localeCompare(a.startedAt));
}
