import { mkdtemp, readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { ifExists, makeFolder } from '../../../../shared/runtime/files.ts';
import { KeyedMutex } from '../../../../shared/runtime/keyed-mutex.ts';
import { processesWith, processStartId, signalProcess } from '../../../../shared/runtime/processes.ts';
import type { AgentOptions } from '../../host/options.ts';

const KILLED_POLL_MS = 10;
/** What `mkdtemp` adds. */
const SUFFIX_CHARS = 6;

/** The one place in a scratch folder where a program is told to write, which is also how it is found again. */
export const dataIn = (scratch: string): string => join(scratch, 'data');

async function clear(scratch: string): Promise<void> {
  for (const { pid } of await processesWith(` --data-dir=${dataIn(scratch)} `)) {
    const birthmark = await processStartId(pid);
    signalProcess(pid, 'SIGKILL');
    while (birthmark && (await processStartId(pid)) === birthmark) await delay(KILLED_POLL_MS);
  }
  await rm(scratch, { recursive: true, force: true });
}

/** Private folders for work in progress. They lie beside the members' data, so that one can be renamed into place. */
export class Scratch {
  readonly #root: string;
  readonly #prefix: string;
  readonly #inUse = new Set<string>();
  readonly #mutex = new KeyedMutex();

  constructor({ etcdDir, host }: Pick<AgentOptions, 'etcdDir' | 'host'>) {
    this.#root = etcdDir;
    this.#prefix = `restoring-${host}-`;
  }

  /** Removes the folders that a killed agent left, after ending the programs that still work in them. */
  sweep(): Promise<void> {
    return this.#mutex.run(this.#root, async () => {
      for (const name of (await ifExists(readdir(this.#root))) ?? []) {
        const isOurs = name.slice(0, -SUFFIX_CHARS) === this.#prefix;
        if (isOurs && !this.#inUse.has(join(this.#root, name))) await clear(join(this.#root, name));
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
    return this.sweep();
  }
}
