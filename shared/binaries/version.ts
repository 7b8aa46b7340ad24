import { findVersion } from '../etcd/version.ts';
import { formatRequirement, PROGRAMS, type Program } from './programs.ts';
import { run } from './run.ts';
import { describe } from './source.ts';

/** A program answers in 20 ms, but macOS scans a new binary for seconds before its first run. */
const VERSION_TIMEOUT_MS = 30_000;

/** Runs a program's file, and returns the version that it prints. */
export async function readVersion(program: Program, file: string): Promise<string> {
  // etcd and etcdctl read their own variables as flags, so the caller's environment is not passed on. etcdctl 3.3 has a
  // `version` command only in its v3 mode.
  const options = { env: { PATH: process.env.PATH, ETCDCTL_API: '3' }, timeoutMs: VERSION_TIMEOUT_MS };
  const output = await run(file, [PROGRAMS[program].versionArgument], options).catch((error: unknown) => {
    throw new Error(`it does not run (${describe(error)})`);
  });
  const version = findVersion(output);
  if (!version) throw new Error('it prints no version');
  return version;
}

export function isBefore(version: string, [major, minor]: readonly [number, number]): boolean {
  const [itsMajor = 0, itsMinor = 0] = version.split('.').map(Number);
  return (itsMajor - major || itsMinor - minor) < 0;
}

/** Says why a file cannot serve as the program, or returns undefined if it can. */
export const checkProgram = (program: Program, file: string): Promise<string | undefined> =>
  readVersion(program, file).then(
    (version) =>
      isBefore(version, PROGRAMS[program].floor)
        ? `it is version ${version}, and Quorate needs ${formatRequirement(program)}`
        : undefined,
    describe,
  );
