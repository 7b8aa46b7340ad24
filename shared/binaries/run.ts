import { execFile } from 'node:child_process';
import { basename } from 'node:path';

/** Long enough for a package list over a slow link; it only has to end a tool that hangs. */
const DEFAULT_TIMEOUT_MS = 10 * 60_000;

interface RunOptions {
  readonly env: NodeJS.ProcessEnv;
  readonly cwd?: string;
  readonly signal?: AbortSignal | undefined;
  readonly timeoutMs?: number;
}

/** Runs a tool to its end and gives its output. A failure carries the tool's own last words. */
export function run(tool: string, args: readonly string[], options: RunOptions): Promise<string> {
  const { env, cwd, signal, timeoutMs: timeout = DEFAULT_TIMEOUT_MS } = options;
  return new Promise((resolve, reject) => {
    execFile(tool, args, { env, cwd, signal, timeout, killSignal: 'SIGKILL' }, (error, stdout, stderr) => {
      if (!error) return resolve(stdout);
      const lastWords = stderr.trim().split('\n').at(-1) || `failed with ${error.code ?? error.signal}`;
      const reason = error.killed ? `no answer in ${timeout / 1000} s` : lastWords;
      reject(new Error(`${basename(tool)}: ${error.code === 'ENOENT' ? 'not found' : reason}`));
    });
  });
}
