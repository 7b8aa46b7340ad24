import { errorMessage } from '../../../../shared/contracts/errors.ts';
import { findVersion } from '../../../../shared/etcd/version.ts';
import { runProgram } from '../../../../shared/runtime/run-program.ts';
import type { FileMemo } from '../../host/file-memo.ts';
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

/** Describes an installed etcd program, with its version from `versions`, or with the reason why it does not run. */
export async function describeBinary(path: string, versions: FileMemo<string>): Promise<Binary> {
  try {
    return { path, version: await versions.get(path) };
  } catch (error) {
    return { path, failure: errorMessage(error).trim().split('\n').at(-1)?.slice(0, 200) ?? '' };
  }
}
