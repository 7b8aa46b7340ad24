import { statSync } from 'node:fs';
import { stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import * as z from 'zod';
import { QuorateError, type Reason } from '../../../shared/contracts/errors.ts';
import { Id, StoredName } from '../../../shared/contracts/names.ts';
import { ifExists, makeFolder, readJson, writeJson } from '../../../shared/runtime/files.ts';
import { KeyedMutex } from '../../../shared/runtime/keyed-mutex.ts';
import { lockFolder, readLockHolder } from '../../../shared/runtime/lock.ts';
import { systemRandom } from '../../../shared/runtime/random.ts';
import type { MemberRecord } from '../member/record.ts';
import { checkAgentVolume } from './checks/volume.ts';
import { type AgentOptions, agentPaths } from './options.ts';
import { readMembers } from './records.ts';

const AgentIdentity = z.object({ v: z.literal(1), agent: Id, host: StoredName, etcdDir: z.string() });
export type AgentIdentity = z.infer<typeof AgentIdentity>;

export const readIdentity = (dir: string): Promise<AgentIdentity | undefined> =>
  readJson(agentPaths({ dir, etcdDir: '' }).identity, AgentIdentity);

/** Reads the agent's identity from a folder given on the command line, and throws if there is none. */
export async function requireIdentity(dir: string, requireMount?: string): Promise<AgentIdentity> {
  const identity = await readIdentity(dir);
  if (identity) return identity;
  throw new QuorateError(
    (await checkAgentVolume({ host: 'this host', dir, etcdDir: dir, requireMount })) ?? {
      code: 'no-agent-folder',
      message: `no agent has run in ${dir}`,
      hint: "Pass the agent's own --dir. If that lies on a volume, check that it is mounted.",
    },
  );
}

export const readRecords = async (dir: string): Promise<MemberRecord[]> =>
  (await readMembers(dir)).flatMap(({ record }) => record ?? []);

/** Rejects a mistyped `--etcd-dir`, which would look like lost data and get every member on the host rebuilt. */
async function assertDataMoved(options: AgentOptions, from: string): Promise<void> {
  for (const { record, ...ref } of await readMembers(options.dir)) {
    const hasNoData = record && (!record.launched || record.retired);
    if (hasNoData || (await ifExists(stat(agentPaths(options).data(ref))))) continue;
    throw new QuorateError({
      code: 'etcd-dir-changed',
      message: `the data of this host's member of ${ref.cluster} was put under ${from}, and is not under ${options.etcdDir}`,
      hint: `Pass --etcd-dir ${from}, or drain the host and move the data first.`,
    });
  }
}

/** Sets up the agent's folder, or checks that it belongs to this host. Returns the agent's id. */
export async function openAgentFolder(options: AgentOptions): Promise<string> {
  const { dir, host, etcdDir } = options;
  const paths = agentPaths(options);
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

const recreateMutex = new KeyedMutex();

/**
 * Recreates the agent's folder if it was emptied under the running agent. If the folder vanished with its volume,
 * `device`, this writes nothing and returns the reason.
 */
export const ensureAgentFolder = (
  options: AgentOptions,
  agent: string,
  device: number,
): Promise<Reason | undefined> =>
  recreateMutex.run(options.dir, () => recreateIfMissing(options, agent, device));

/** Returns a function to call before each write to the agent's folder. It throws while the volume is missing. */
export function folderGuard(options: AgentOptions, agent: string): () => Promise<void> {
  const device = statSync(options.dir).dev;
  return async () => {
    const gone = await ensureAgentFolder(options, agent, device);
    if (gone) throw new QuorateError(gone);
  };
}

async function recreateIfMissing(
  options: AgentOptions,
  agent: string,
  device: number,
): Promise<Reason | undefined> {
  const { dir, host, etcdDir } = options;
  const paths = agentPaths(options);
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
  await makeFolder(paths.logs);
  // Without the lock, a second agent could start under the same id. The original `unlock` releases this one too.
  if ((await readLockHolder(dir)) !== process.pid) await lockFolder(dir);
  await writeJson(paths.identity, { v: 1, agent, host, etcdDir } satisfies AgentIdentity);
  // This folder is created last, because its presence shows that the rest is there.
  await makeFolder(paths.records);
  return undefined;
}
