// Lets root act with no more rights than another user has.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import type { FileHandle } from 'node:fs/promises';
import { buffer, text } from 'node:stream/consumers';
import type { User } from './proc.ts';

const SCRIPT_TIMEOUT_MS = 20_000;

/** Node's own `uid` option would drop the supplementary groups, through which etcd often reads its keys. */
const PROLOGUE = `
const fs = require('node:fs');
const { user, input } = JSON.parse(fs.readFileSync(0, 'utf8'));
if (process.geteuid() === 0) {
  process.setgroups(user.groups);
  process.setgid(user.gid);
  process.setuid(user.uid);
}`;

/**
 * Runs a script in a Node process of its own, which becomes `user` if this one is root, and returns what it prints.
 * The script sees `fs` and `input`. It enters `cwd` before it gives up root, and has `files` from descriptor 3 on.
 */
export async function runScriptAs(
  user: User,
  script: string,
  input: unknown,
  { cwd, files = [] }: { cwd: string; files?: (FileHandle | undefined)[] },
): Promise<Buffer> {
  const child = spawn(process.execPath, ['--eval', `${PROLOGUE}\n${script}`], {
    cwd,
    env: {},
    timeout: SCRIPT_TIMEOUT_MS,
    stdio: ['pipe', 'pipe', 'pipe', ...files.map((file) => file?.fd ?? 'ignore')],
  });
  // A script that could not read its input fails by itself, which says more than the broken pipe does.
  child.stdin?.on('error', Boolean).end(JSON.stringify({ user, input }));
  const [[code], output, errors] = await Promise.all([
    once(child, 'exit'),
    child.stdout && buffer(child.stdout),
    child.stderr && text(child.stderr),
  ]);
  if (code === 0 && output) return output;
  throw new Error(
    /^\w*Error: (.*)$/m.exec(errors ?? '')?.[1] ?? `a process of uid ${user.uid} did not finish`,
  );
}

/** Does `work` with the rights of `user`. That affects the whole process, so nothing else may use files meanwhile. */
export async function withEffectiveUser<T>(user: User, work: () => Promise<T>): Promise<T> {
  const [gid = 0, groups = []] = [process.getegid?.(), process.getgroups?.()];
  process.setgroups?.(user.groups);
  process.setegid?.(user.gid);
  process.seteuid?.(user.uid);
  try {
    return await work();
  } finally {
    process.seteuid?.(0);
    process.setegid?.(gid);
    process.setgroups?.(groups);
  }
}
