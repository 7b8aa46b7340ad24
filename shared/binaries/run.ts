import { basename } from 'node:path';
import { errnoCode } from '../contracts/errors.ts';
import { runProgram } from '../runtime/run-program.ts';

/** This is long enough to fetch a package list over a slow link. It only has to end a tool that hangs. */
const DEFAULT_TIMEOUT_MS = 10 * 60_000;

interface RunOptions {
  readonly env: NodeJS.ProcessEnv;
  readonly cwd?: string;
  readonly signal?: AbortSignal | undefined;
  readonly timeoutMs?: number;
}

/**
 * Runs a tool until it exits, and returns its output. If it fails, the error quotes the last line of its error output.
 */
export async function run(tool: string, args: readonly string[], options: RunOptions): Promise<string> {
  const { env, cwd, signal, timeoutMs = DEFAULT_TIMEOUT_MS } = options;
  const result = await runProgram(tool, args, { env, cwd, signal, timeoutMs });
  if (result.code === 0) return result.stdout;
  const name = basename(tool);
  const status = errnoCode(result.startError) ?? result.code ?? result.signal;
  if (status === 'ENOENT') throw new Error(`${name}: not found`);
  if (result.killedFor === 'timeout') throw new Error(`${name}: no answer in ${timeoutMs / 1000} s`);
  throw new Error(`${name}: ${result.stderr.trim().split('\n').at(-1) || `failed with ${status}`}`);
}
