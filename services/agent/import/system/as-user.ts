// Lets root act with no more rights than another user has. That takes a child process: where Node is linked to the
// system's libuv, as Debian's is, it refuses to change the user of its own process.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import type { FileHandle } from 'node:fs/promises';
import { isAbsolute } from 'node:path';
import { buffer, text } from 'node:stream/consumers';
import { ignore } from '../../../../shared/runtime/ignore.ts';
import type { User } from './proc.ts';

/** This only ends a child that hangs, for example on a named pipe. */
const TIMEOUT_MS = 60_000;

interface Options {
  /** The child enters this folder before it gives up root. */
  cwd: string;
  stdin?: string | Uint8Array;
  /** The child has these from descriptor 3 on. */
  files?: (FileHandle | undefined)[];
}

/** Node's own `uid` option drops the supplementary groups, through which etcd often reads its keys. */
function becomeUser({ uid, gid, groups }: User): { prefix: string[]; ids?: { uid: number; gid: number } } {
  if (process.geteuid?.() !== 0) return { prefix: [] };
  if (groups.every((group) => group === gid)) return { prefix: [], ids: { uid, gid } };
  return { prefix: ['setpriv', `--reuid=${uid}`, `--regid=${gid}`, `--groups=${groups.join()}`, '--'] };
}

/** Runs a command, as `user` if this process is root, and returns what it prints. */
export async function runAs(
  user: User,
  argv: string[],
  { cwd, stdin, files = [] }: Options,
): Promise<Buffer> {
  const { prefix, ids } = becomeUser(user);
  const [program = '', ...args] = [...prefix, ...argv];
  const child = spawn(program, args, {
    ...ids,
    cwd,
    // A relative entry would be looked up in `cwd`, which another user may control.
    env: { PATH: process.env.PATH?.split(':').filter(isAbsolute).join(':') || undefined },
    // In a session of its own, the child cannot reach root's terminal.
    detached: true,
    timeout: TIMEOUT_MS,
    stdio: ['pipe', 'pipe', 'pipe', ...files.map((file) => file?.fd ?? 'ignore')],
  });
  // A command that could not read its input fails by itself, which says more than the broken pipe does.
  child.stdin?.on('error', ignore).end(stdin);
  const [[code], output, errors = ''] = await Promise.all([
    once(child, 'exit'),
    child.stdout && buffer(child.stdout),
    child.stderr ? text(child.stderr) : undefined,
  ]);
  if (code === 0 && output) return output;
  throw new Error(
    /^\w*Error: (.*)$/m.exec(errors)?.[1] ?? (errors.trim() || `a process of uid ${user.uid} did not finish`),
  );
}
