import { readdir, rm } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { z } from 'zod';
import { ifExists, makeFolder, readJson, writeJson } from '../runtime/files.ts';
import { processStartId } from '../runtime/processes.ts';

const LocalServer = z.object({
  v: z.literal(1),
  url: z.string(),
  /** If its bus asks for credentials: the folder that has them, and the other URLs of that bus. */
  secured: z.object({ dir: z.string(), urls: z.array(z.string()) }).optional(),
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
export async function advertise(url: string, secured?: LocalServer['secured']): Promise<() => Promise<void>> {
  const { pid } = process;
  const path = join(registry(), `${pid}.json`);
  await makeFolder(registry());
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

/** The `dev` and `server` processes that this user runs on this machine, newest first. */
export async function localServers(): Promise<LocalServer[]> {
  const live: LocalServer[] = [];
  for (const name of ((await ifExists(readdir(registry()))) ?? []).filter((it) => it.endsWith('.json'))) {
    const path = join(registry(), name);
    const server = await readJson(path, LocalServer);
    if (server && (await processStartId(server.pid)) === server.birthmark) live.push(server);
    else await rm(path, { force: true });
  }
  return live.sort((a, b) => b.startedAt.localeCompare(a.startedAt));
}
