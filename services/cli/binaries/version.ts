import { PROGRAMS, type Program, requirement } from './programs.ts';
import { run } from './run.ts';
import { describe } from './source.ts';

/** An answer takes 20 ms, but macOS scans a new binary for seconds before its first run. */
const VERSION_TIMEOUT_MS = 30_000;

/** Says why the file cannot serve as the program, or nothing if it can. */
export async function objectionTo(program: Program, file: string): Promise<string | undefined> {
  const { floor, versionArgument } = PROGRAMS[program];
  // etcd and etcdctl read their own variables as flags, so the caller's stay out.
  // etcdctl 3.3 has a `version` command only in its v3 mode.
  const env = { PATH: process.env.PATH, ETCDCTL_API: '3' };
  let output: string;
  try {
    output = await run(file, [versionArgument], { env, timeoutMs: VERSION_TIMEOUT_MS });
  } catch (error) {
    return `it does not run (${describe(error)})`;
  }
  const version = /(\d+)\.(\d+)\.\d+/.exec(output);
  if (!version) return 'it prints no version';
  const aboveFloor = Number(version[1]) - floor[0] || Number(version[2]) - floor[1];
  return aboveFloor < 0
    ? `it is version ${version[0]}, and Quorate needs ${requirement(program)}`
    : undefined;
}
