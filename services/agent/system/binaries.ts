import { execFile } from 'node:child_process';
import { stat } from 'node:fs/promises';
import { promisify } from 'node:util';
import { messageOf } from '../../../shared/contracts/errors.ts';
import { CLEAN_ENV } from './etcd-process.ts';

export type Binary = { path: string } & ({ version: string } | { failure: string });

const VERSION_TIMEOUT_MS = 10_000;

/** The etcd programs that this host offers. Each is asked for its version again only when its file has changed. */
export class Binaries {
  readonly #paths: string[];
  readonly #versions = new Map<string, { stamp: string; version: string }>();

  constructor(paths: string[]) {
    this.#paths = paths;
  }

  list(): Promise<Binary[]> {
    return Promise.all(this.#paths.map((path) => this.#describe(path)));
  }

  async #describe(path: string): Promise<Binary> {
    try {
      const { ino, ctimeMs } = await stat(path);
      const stamp = `${ino}/${ctimeMs}`;
      const known = this.#versions.get(path);
      if (known?.stamp === stamp) return { path, version: known.version };

      const { stdout } = await promisify(execFile)(path, ['--version'], {
        env: CLEAN_ENV,
        timeout: VERSION_TIMEOUT_MS,
      });
      const version = /^etcd Version: (\d+\.\d+\.\d+)/m.exec(stdout)?.[1];
      if (version === undefined) return { path, failure: 'its --version does not name a version of etcd' };
      this.#versions.set(path, { stamp, version });
      return { path, version };
    } catch (error) {
      return { path, failure: messageOf(error).trim().split('\n').at(-1)?.slice(0, 200) ?? '' };
    }
  }
}
