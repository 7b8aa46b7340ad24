import { readdir, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { z } from 'zod';
import { QuorateError, type Reason } from '../../../shared/contracts/errors.ts';
import { Id, StoredName } from '../../../shared/contracts/names.ts';
import { ifExists, makeFolder, readJson, writeJson } from '../../../shared/runtime/files.ts';
import { systemRandom } from '../../../shared/runtime/random.ts';
import { MemberRecord } from '../record.ts';
import { checkAgentVolume } from './checks/volume.ts';
import { type AgentOptions, pathsOf } from './options.ts';

const AgentIdentity = z.object({ v: z.literal(1), agent: Id, host: StoredName, etcdDir: z.string() });
export type AgentIdentity = z.infer<typeof AgentIdentity>;

export const readIdentity = (dir: string): Promise<AgentIdentity | undefined> =>
  readJson(pathsOf({ dir, etcdDir: '' }).identity, AgentIdentity);

export async function readRecords(dir: string): Promise<MemberRecord[]> {
  const { records } = pathsOf({ dir, etcdDir: '' });
  const names = ((await ifExists(readdir(records))) ?? []).filter((name) => name.endsWith('.json')).sort();
  const found = await Promise.all(names.map((name) => readJson(join(records, name), MemberRecord)));
  return found.filter((record) => record !== undefined);
}

/** A mistyped `--etcd-dir` would look like lost data, and have every member on the host rebuilt. */
async function assertDataMoved(options: AgentOptions, from: string): Promise<void> {
  for (const { assignment, launched, retired } of await readRecords(options.dir)) {
    if (!launched || retired || (await ifExists(stat(pathsOf(options).data(assignment))))) continue;
    throw new QuorateError({
      code: 'etcd-dir-changed',
      message: `the data of this host's member of ${assignment.cluster} was put under ${from}, and is not under ${options.etcdDir}`,
      hint: `Pass --etcd-dir ${from}, or drain the host and move the data first.`,
    });
  }
}

/** Sets up the agent's folder, or checks that it is this host's. Returns the agent's id. */
export async function openAgentFolder(options: AgentOptions): Promise<string> {
  const { dir, host, etcdDir } = options;
  const paths = pathsOf(options);
  const known = await readIdentity(dir);
  if (known && known.host !== host) {
    throw new QuorateError({
      code: 'folder-of-another-host',
      message: `${dir} belongs to the agent of ${known.host}, not of ${host}`,
      hint: `Pass --host ${known.host}, or give ${host} a --dir of its own.`,
    });
  }
  if (known && known.etcdDir !== etcdDir) await assertDataMoved(options, known.etcdDir);
  await Promise.all([paths.records, paths.logs].map(makeFolder));
  const agent = known?.agent ?? systemRandom.id();
  if (known?.etcdDir !== etcdDir)
    await writeJson(paths.identity, { v: 1, agent, host, etcdDir } satisfies AgentIdentity);
  return agent;
}

/**
 * Makes the folder anew if it has been emptied under the running agent. If it went with its volume, which was
 * `device`, this writes nothing and says so.
 */
export async function restoreAgentFolder(
  options: AgentOptions,
  agent: string,
  device: number,
): Promise<Reason | undefined> {
  const { dir, host, etcdDir } = options;
  const paths = pathsOf(options);
  if (await ifExists(stat(paths.records))) return undefined;
  let nearest = dir;
  while (!(await ifExists(stat(nearest)))) nearest = dirname(nearest);
  if ((await stat(nearest)).dev !== device) {
    return (
      (await checkAgentVolume(options)) ?? {
        code: 'volume-missing',
        host,
        message: `the volume that held ${dir} on ${host} is no longer mounted at ${nearest}`,
        hint: 'Mount it again. Until then nothing is written beneath it, and afterwards Quorate goes on by itself.',
      }
    );
  }
  await Promise.all([paths.records, paths.logs].map(makeFolder));
  await writeJson(paths.identity, { v: 1, agent, host, etcdDir } satisfies AgentIdentity);
  return undefined;
}
