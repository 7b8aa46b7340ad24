import { execFile } from 'node:child_process';
import { basename } from 'node:path';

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
export function run(tool: string, args: readonly string[], options: RunOptions): Promise<string> {
  const { env, cwd, signal, timeoutMs: timeout = DEFAULT_TIMEOUT_MS } = options;
  return new Promise((resolve, reject) => {
    execFile(tool, args, { env, cwd, signal, timeout, killSignal: 'SIGKILL' }, (error, stdout, stderr) => {
      if (!error) return resolve(stdout);
      const lastLine = stderr.trim().split('\n').at(-1) || `failed with ${error.code ?? error.signal}`;
      const reason = error.killed ? `no answer in ${timeout / 1000} s` : lastLine;
      reject(new Error(`${basename(tool)}: ${error.code === 'ENOENT' ? 'not found' : reason}`));
    });
  });
}
