import { execFile } from 'node:child_process';
import { stat } from 'node:fs/promises';
import { promisify } from 'node:util';
import { messageOf } from '../../../shared/contracts/errors.ts';
import { CLEAN_ENV } from './etcd-process.ts';

export interface Program {
  path: string;
  version: string;
}
export type Binary = Program | { path: string; failure: string };

/** A program on a cold network disk is slow, not broken. */
const VERSION_TIMEOUT_MS = 120_000;

/** Changes whenever the file is replaced or written to. */
export async function stampOf(path: string): Promise<string> {
  const { ino, size, ctimeMs } = await stat(path);
  return `${ino}/${size}/${ctimeMs}`;
}

export async function versionOf(path: string): Promise<string> {
  const running = promisify(execFile)(path, ['--version'], { env: CLEAN_ENV, timeout: VERSION_TIMEOUT_MS });
  const version = /^etcd Version: (\d+\.\d+\.\d+)/m.exec((await running).stdout)?.[1];
  if (version === undefined) throw new Error('its --version does not name a version of etcd');
  return version;
}

/** The etcd programs that are installed on this host. Each is asked for its version again only when its file has changed. */
export class Binaries {
  readonly #paths: string[];
  readonly #versions = new Map<string, { stamp: string; version: Promise<string> }>();

  constructor(paths: string[]) {
    this.#paths = paths;
  }

  list(): Promise<Binary[]> {
    return Promise.all(this.#paths.map((path) => this.#describe(path)));
  }

  async #describe(path: string): Promise<Binary> {
    try {
      const stamp = await stampOf(path);
      const known = this.#versions.get(path);
      const version = known?.stamp === stamp ? known.version : versionOf(path);
      this.#versions.set(path, { stamp, version });
      return { path, version: await version };
    } catch (error) {
      this.#versions.delete(path);
      return { path, failure: messageOf(error).trim().split('\n').at(-1)?.slice(0, 200) ?? '' };
    }
  }
}
