import { mkdtemp, readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { ifExists, makeFolder } from '../../../../shared/runtime/files.ts';
import { KeyedMutex } from '../../../../shared/runtime/keyed-mutex.ts';
import { processesWith, processStartId, signalProcess } from '../../../../shared/runtime/processes.ts';
import type { AgentOptions } from '../../host/options.ts';

const KILLED_POLL_MS = 10;
/** `mkdtemp` adds this many characters to the prefix. */
const SUFFIX_CHARS = 6;

/** Programs are given this path as their `--data-dir`, and one that is left running is found again by it. */
export const scratchDataFolder = (scratch: string): string => join(scratch, 'data');

/** These are files in the folder where the scratch etcd runs. */
export const SCRATCH_SOCKETS = { client: 'client:0', peer: 'peer:0' };

/** Returns the flags that make a scratch folder's data that of a lone member. A restore takes them too. */
export const scratchMemberFlags = (scratch: string, name: string) => ({
  'data-dir': scratchDataFolder(scratch),
  name,
  'initial-advertise-peer-urls': `unix://${SCRATCH_SOCKETS.peer}`,
  'initial-cluster': `${name}=unix://${SCRATCH_SOCKETS.peer}`,
});

/** Returns the flags of an etcd that runs alone on a scratch folder's data, and that no network can reach. */
export const scratchEtcdFlags = (scratch: string, name: string) => ({
  ...scratchMemberFlags(scratch, name),
  'listen-client-urls': `unix://${SCRATCH_SOCKETS.client}`,
  'advertise-client-urls': `unix://${SCRATCH_SOCKETS.client}`,
  'listen-peer-urls': `unix://${SCRATCH_SOCKETS.peer}`,
  logger: 'zap',
  'log-outputs': 'stderr',
});

async function removeScratch(scratch: string): Promise<void> {
  for (const { pid } of await processesWith(` --data-dir=${scratchDataFolder(scratch)} `)) {
    const startId = await processStartId(pid);
    signalProcess(pid, 'SIGKILL');
    while (startId && (await processStartId(pid)) === startId) await delay(KILLED_POLL_MS);
  }
  await rm(scratch, { recursive: true, force: true });
}

/**
 * Provides private folders for work in progress. They lie beside the members' data, so that a result can be renamed
 * into place.
 */
export class Scratch {
  readonly #root: string;
  readonly #prefix: string;
  readonly #inUse = new Set<string>();
  readonly #mutex = new KeyedMutex();

  constructor({ etcdDir, host }: Pick<AgentOptions, 'etcdDir' | 'host'>) {
    this.#root = etcdDir;
    this.#prefix = `restoring-${host}-`;
  }

  /**
   * Removes the folders that are not in use, such as those of a killed agent, and first kills the programs that run in
   * them.
   */
  removeUnused(): Promise<void> {
    return this.#mutex.run(this.#root, async () => {
      for (const name of (await ifExists(readdir(this.#root))) ?? []) {
        const isOurs = name.slice(0, -SUFFIX_CHARS) === this.#prefix;
        if (isOurs && !this.#inUse.has(join(this.#root, name))) await removeScratch(join(this.#root, name));
      }
    });
  }

  open(): Promise<string> {
    return this.#mutex.run(this.#root, async () => {
      await makeFolder(this.#root);
      const folder = await mkdtemp(join(this.#root, this.#prefix));
      this.#inUse.add(folder);
      return folder;
    });
  }

  close(folder: string): Promise<void> {
    this.#inUse.delete(folder);
    return this.removeUnused();
  }
}
