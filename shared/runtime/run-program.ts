import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { constants, setPriority } from 'node:os';
import { createInterface } from 'node:readline';
import { onAbort } from './abort.ts';
import { type Clock, sleep, systemClock } from './clock.ts';
import { ignore } from './ignore.ts';
import { signalProcess } from './processes.ts';

/** Only the end of each stream is kept, so that a program cannot fill this process's memory. */
const KEPT_CHARS = 2 ** 20;
/** With `mayLeaveChildren`, the error output of a program that has failed is awaited for this long. */
const STDERR_GRACE_MS = 200;

interface Options {
  env: NodeJS.ProcessEnv;
  cwd?: string;
  /** The program is killed when this aborts, or after `timeoutMs` on `clock`. */
  signal?: AbortSignal;
  timeoutMs?: number;
  clock?: Clock;
  /** Gives the program its own process group, so that signals reach its children, and a terminal's Ctrl-C does not. */
  ownGroup?: boolean;
  /** Its children may outlive it and keep its pipes open, so stdout is discarded, and the run ends at its exit. */
  mayLeaveChildren?: boolean;
  /** Other processes get the CPU first, and the kernel kills this one first when memory runs out. */
  background?: boolean;
  /** Receives each line of either stream, and a function that sends the program SIGTERM, once at most. */
  onLine?(line: string, stop: () => void): void;
}

export interface ProgramResult {
  code?: number;
  signal?: string;
  stdout: string;
  stderr: string;
  startError?: unknown;
  /** Why the run killed the program, if it did. */
  killedFor?: 'timeout' | 'abort';
  killError?: unknown;
}

async function lowerPriority(pid: number): Promise<void> {
  setPriority(pid, constants.priority.PRIORITY_BELOW_NORMAL);
  await writeFile(`/proc/${pid}/oom_score_adj`, '1000');
}

/** Runs a program with no shell and no input until it has ended. Each caller words the failures in its own way. */
export async function runProgram(
  path: string,
  args: readonly string[],
  {
    env,
    cwd,
    signal,
    timeoutMs = Infinity,
    clock = systemClock,
    ownGroup,
    mayLeaveChildren,
    background,
    onLine,
  }: Options,
): Promise<ProgramResult> {
  signal?.throwIfAborted();
  const stdout = mayLeaveChildren ? 'ignore' : 'pipe';
  const child = spawn(path, args, { env, cwd, detached: ownGroup, stdio: ['ignore', stdout, 'pipe'] });
  const closed = new Promise((resolve) => child.once('close', resolve));
  const result: ProgramResult = { stdout: '', stderr: '' };
  let isStopping = false;
  // A failure is ignored, since the program may have exited already, and only Linux has `oom_score_adj`.
  if (background && child.pid !== undefined) lowerPriority(child.pid).catch(ignore);

  function send(name: NodeJS.Signals): boolean {
    if (child.pid === undefined) return false;
    return ownGroup ? signalProcess(-child.pid, name) : child.kill(name);
  }
  function stop(): void {
    if (!isStopping) isStopping = send('SIGTERM');
  }
  function closePipes(): void {
    child.stdout?.destroy();
    child.stderr?.destroy();
  }
  function kill(cause: ProgramResult['killedFor']): void {
    result.killedFor = cause;
    // Without a group its children survive, and would keep the run waiting on the pipes.
    if (!ownGroup) closePipes();
    try {
      send('SIGKILL');
    } catch (error) {
      result.killError = error;
    }
  }

  for (const name of ['stdout', 'stderr'] as const) {
    const input = child[name]?.setEncoding('utf8').on('data', (text: string) => {
      result[name] = (result[name] + text).slice(-KEPT_CHARS);
    });
    if (input && onLine) createInterface({ input }).on('line', (line) => onLine(line, stop));
  }
  const cancelTimeout = clock.after(timeoutMs, () => kill('timeout'));
  const stopListening = onAbort(signal, () => kill('abort'));
  try {
    const [code, killedBy] = await once(child, 'exit');
    if (!mayLeaveChildren) await closed;
    else if (code !== 0) await Promise.race([closed, sleep(clock, STDERR_GRACE_MS, signal)]);
    return { ...result, code: code ?? undefined, signal: killedBy ?? undefined };
  } catch (startError) {
    return { ...result, startError };
  } finally {
    cancelTimeout();
    stopListening();
    closePipes();
  }
}
