// Starts an etcd that had no supervisor again, as it was started before.
import { constants } from 'node:fs';
import { type FileHandle, lstat, open, readFile, readlink, stat } from 'node:fs/promises';
import * as z from 'zod';
import { replaceFile } from '../../../../shared/runtime/files.ts';
import { ifReadable } from '../../host/mounts/paths.ts';
import { runAs } from './as-user.ts';
import { pathOfOpen } from './ownership.ts';
import type { ProcessDetails, User } from './proc.ts';

export const Launch = z.object({
  exe: z.string(),
  /** Tells whether `exe` is still the program that ran. */
  exeId: z.string().optional(),
  env: z.record(z.string(), z.string()),
  cwd: z.string(),
  /** The regular files that its stdout and stderr went to. */
  logs: z.array(z.string().nullable()),
});
export type Launch = z.infer<typeof Launch>;

async function readFileId(path: string): Promise<string | undefined> {
  const found = await ifReadable(stat(path));
  return found && `${found.ino}/${found.size}/${found.mtimeMs}`;
}

/** Notes how a process was started, and copies its program to `copy`, since an upgrade may replace or remove that. */
export async function saveLaunch(
  { pid, exe, env, cwd, descriptors }: ProcessDetails,
  copy: string,
): Promise<Launch> {
  async function findLog(fd: number): Promise<string | null> {
    const link = `/proc/${pid}/fd/${fd}`;
    const [file, access] = await Promise.all([ifReadable(stat(link)), ifReadable(lstat(link))]);
    const isLog = file?.isFile() && access && access.mode & 0o200;
    return (isLog && descriptors.find((it) => it.fd === fd)?.target) || null;
  }
  await replaceFile(copy, await readFile(`/proc/${pid}/exe`), { mode: 0o755 });
  return {
    exe,
    exeId: await readFileId(`/proc/${pid}/exe`),
    env,
    cwd,
    logs: [await findLog(1), await findLog(2)],
  };
}

/** Root opens the log, as the shell that started etcd may have. So it must be sure that no link leads it elsewhere. */
async function openLog(path: string | null): Promise<FileHandle | undefined> {
  if (path === null) return undefined;
  const { O_WRONLY, O_APPEND, O_NOFOLLOW, O_NONBLOCK } = constants;
  const file = await ifReadable(open(path, O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK));
  const found = await file?.stat();
  if (file && found?.isFile() && found.nlink === 1 && (await readlink(pathOfOpen(file))) === path)
    return file;
  await file?.close();
  return undefined;
}

/** The variables reach etcd only after root has been given up. A failed spawn ends the script with its error. */
const START_SCRIPT = `
const { program, argv: [argv0, ...args], env, logs } = JSON.parse(require('node:fs').readFileSync(0, 'utf8'));
const stdio = ['ignore', ...logs.map((fd) => fd ?? 'ignore')];
require('node:child_process').spawn(program, args, { argv0, env, stdio, detached: true }).unref();`;

export async function startAgain(launch: Launch, user: User, argv: string[], copy: string): Promise<void> {
  const program = (await readFileId(launch.exe)) === launch.exeId ? launch.exe : copy;
  const cwd = (await ifReadable(stat(launch.cwd))) ? launch.cwd : '/';
  const files = await Promise.all(launch.logs.map(openLog));
  try {
    const logs = files.map((file, index) => file && 3 + index);
    const stdin = JSON.stringify({ program, argv, env: launch.env, logs });
    await runAs(user, [process.execPath, '--eval', START_SCRIPT], { cwd, stdin, files });
  } finally {
    await Promise.all(files.map((file) => file?.close()));
  }
}
