import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { PROGRAM_FAILED } from '../../../../shared/etcd/log-lines.ts';
import { signalProcess } from '../../../../shared/runtime/processes.ts';
import type { Exit } from '../../ports.ts';
import { CLEAN_ENV } from '../process.ts';

/** This is enough for a panic and its stack trace. */
const LINES_KEPT = 400;

/** etcdctl before 3.4 speaks the old API unless it is told otherwise. */
const ENV = { ...CLEAN_ENV, ETCDCTL_API: '3' };

interface ProgramResult {
  exit: Exit;
  /** The last lines that the program printed, on either stream. */
  lines: string[];
}

interface Options {
  cwd: string;
  /** When this aborts, the program is killed, and the run rejects once the program is gone. */
  signal: AbortSignal;
  /** The program is sent SIGTERM at the first line for which this returns true. */
  stopAt?(line: string): boolean;
}

/**
 * Runs one of etcd's programs until it exits. It gets its own process group, so that signals reach it behind a wrapper
 * script.
 */
export function runProgram(
  path: string,
  args: string[],
  { cwd, signal, stopAt }: Options,
): Promise<ProgramResult> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const child = spawn(path, args, { cwd, env: ENV, detached: true, stdio: ['ignore', 'pipe', 'pipe'] });
    const send = (name: NodeJS.Signals) => child.pid !== undefined && signalProcess(-child.pid, name);
    const kill = () => send('SIGKILL');
    const lines: string[] = [];
    let stopping = false;
    for (const input of [child.stdout, child.stderr]) {
      createInterface({ input }).on('line', (line) => {
        if (line.trim() !== '' && lines.push(line) > LINES_KEPT) lines.shift();
        if (!stopping && stopAt?.(line)) stopping = send('SIGTERM');
      });
    }
    signal.addEventListener('abort', kill);
    child.once('error', reject);
    child.once('close', (code, killedBy) => {
      signal.removeEventListener('abort', kill);
      if (signal.aborted) reject(signal.reason);
      else resolve({ exit: { code: code ?? undefined, signal: killedBy ?? undefined }, lines });
    });
  });
}

const MESSAGE_CHARS = 400;

/** Says how a program ended, and quotes its fatal error or its last line. */
export function describeExit({ exit, lines }: ProgramResult): string {
  const message = lines.find((line) => PROGRAM_FAILED.test(line)) ?? (exit.signal ? undefined : lines.at(-1));
  const how = exit.signal ? `was killed by ${exit.signal}` : `exited with status ${exit.code}`;
  return message
    ? `${how}: ${message.replace(/^\{.*?"msg":|,"stacktrace":.*/g, '').slice(0, MESSAGE_CHARS)}`
    : how;
}
