import { errorMessage } from '../../../../shared/contracts/errors.ts';
import { findVersion } from '../../../../shared/etcd/version.ts';
import { runProgram } from '../../../../shared/runtime/run-program.ts';
import { FileMemo } from '../../host/file-memo.ts';
import { CLEAN_ENV } from '../process.ts';

export interface Program {
  path: string;
  version: string;
}
export type Binary = Program | { path: string; failure: string };

/** A program on a network disk can take this long to start for the first time. */
const VERSION_TIMEOUT_MS = 120_000;

export async function readVersion(path: string): Promise<string> {
  const options = { env: CLEAN_ENV, timeoutMs: VERSION_TIMEOUT_MS };
  const { code, stdout, stderr, startError } = await runProgram(path, ['--version'], options);
  if (code !== 0) throw startError ?? new Error(`Command failed: ${path} --version\n${stderr}`);
  const version = findVersion(stdout, 'etcd Version: ');
  if (version === undefined) throw new Error('its --version does not name a version of etcd');
  return version;
}

/** Lists the etcd programs that are installed on this host. It runs one again only when its file has changed. */
export class InstalledBinaries {
  readonly #paths: string[];
  readonly #versions = new FileMemo(readVersion);

  constructor(paths: string[]) {
    this.#paths = paths;
  }

  list(): Promise<Binary[]> {
    return Promise.all(this.#paths.map((path) => this.#describe(path)));
  }

  async #describe(path: string): Promise<Binary> {
    try {
      return { path, version: await this.#versions.get(path) };
    } catch (error) {
      return { path, failure: errorMessage(error).trim().split('\n').at(-1)?.slice(0, 200) ?? '' };
    }
  }
}
