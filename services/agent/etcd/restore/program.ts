import { PROGRAM_FAILED } from '../../../../shared/etcd/log-lines.ts';
import { runProgram } from '../../../../shared/runtime/run-program.ts';
import type { Exit } from '../../ports.ts';
import { CLEAN_ENV } from '../process.ts';

/** This is enough for a panic and its stack trace. */
const LINES_KEPT = 400;

/** etcdctl before 3.4 speaks the old API unless it is told otherwise. */
const ENV = { ...CLEAN_ENV, ETCDCTL_API: '3' };

export interface Output {
  exit: Exit;
  /** The last lines that the program printed, on either stream. */
  lines: string[];
}

interface Options {
  cwd: string;
  /** When this aborts, the program is killed, and the run rejects once the program is gone. */
  signal: AbortSignal;
  background?: boolean;
  /** `stop` sends the program SIGTERM. */
  onLine?(line: string, stop: () => void): unknown;
}

/** Runs one of etcd's programs until it exits. It gets its own process group, in case it is behind a wrapper script. */
export async function runEtcdProgram(
  path: string,
  args: string[],
  { onLine, ...options }: Options,
): Promise<Output> {
  const lines: string[] = [];
  const keep = (line: string, stop: () => void) => {
    if (line.trim() !== '' && lines.push(line) > LINES_KEPT) lines.shift();
    onLine?.(line, stop);
  };
  const exit = await runProgram(path, args, { ...options, env: ENV, ownGroup: true, onLine: keep });
  if (exit.startError) throw exit.startError;
  options.signal.throwIfAborted();
  return { exit, lines };
}

const MESSAGE_CHARS = 400;

/** Says how a program ended, and quotes its fatal error or its last line. */
export function describeExit({ exit, lines }: Output): string {
  const message = lines.find((line) => PROGRAM_FAILED.test(line)) ?? (exit.signal ? undefined : lines.at(-1));
  const how = exit.signal ? `was killed by ${exit.signal}` : `exited with status ${exit.code}`;
  return message
    ? `${how}: ${message.replace(/^\{.*?"msg":|,"stacktrace":.*/g, '').slice(0, MESSAGE_CHARS)}`
    : how;
}
