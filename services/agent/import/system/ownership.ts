// Gives an etcd's folders to another user. Root does this in folders that others can write, so it follows no links.
import { constants, type Stats } from 'node:fs';
import { chmod, chown, type FileHandle, open, readdir, stat } from 'node:fs/promises';
import { basename, dirname } from 'node:path';
import * as z from 'zod';
import { ifExists, syncFolder } from '../../../../shared/runtime/files.ts';
import { pathAndAncestors } from '../../host/mounts/paths.ts';
import type { User } from './proc.ts';

/** Linux's flag for a descriptor that only names a file. Opening a pipe or a device with it has no effect. */
const O_PATH = 0o10000000;

interface Folders {
  dataDir: string;
  walDir: string;
}

const Access = z.object({ uid: z.int(), gid: z.int(), mode: z.int() });
type Access = z.infer<typeof Access>;
export const ParentChange = z.object({ path: z.string(), before: Access, after: Access });
export type ParentChange = z.infer<typeof ParentChange>;

/** This path leads to the file that was opened, whatever has been renamed since. */
export const pathOfOpen = ({ fd }: FileHandle): string => `/proc/self/fd/${fd}`;

type Work = (pinned: string, found: Stats) => Promise<void>;

/** Works on a file through a path that cannot be redirected. It skips a link, and a file that is gone. */
async function withPinned(path: string, work: Work): Promise<void> {
  const file = await ifExists(open(path, O_PATH | constants.O_NOFOLLOW));
  try {
    const found = file && (await stat(pathOfOpen(file)));
    if (file && (found?.isFile() || found?.isDirectory())) await work(pathOfOpen(file), found);
  } finally {
    await file?.close();
  }
}

/** Gives a user a socket that root has just made, unless that user has put something else in its place. */
export async function giveSocket(path: string, { uid, gid }: User): Promise<void> {
  const file = await open(path, O_PATH | constants.O_NOFOLLOW);
  try {
    const found = await stat(pathOfOpen(file));
    if (found.isSocket() && found.nlink === 1) await chown(pathOfOpen(file), uid, gid);
  } finally {
    await file.close();
  }
}

/** Like {@link withPinned}, but none of the folders above the file may be a link either. */
const withPinnedPath = (path: string, work: Work): Promise<void> =>
  path === '/'
    ? withPinned(path, work)
    : withPinnedPath(dirname(path), (parent) => withPinned(`${parent}/${basename(path)}`, work));

/**
 * Gives what `from` owns of etcd's files to `to`. Other folders in the data folder are not etcd's, and stay as they are.
 * Groups stay too, except that `regroup` replaces the group of `from`.
 */
export async function changeOwner(
  { dataDir, walDir }: Folders,
  from: User,
  to: User,
  regroup = false,
): Promise<void> {
  if (from.uid === to.uid) return;
  const visit =
    (enters: (name: string) => boolean): Work =>
    async (pinned, found) => {
      if (found.uid === from.uid)
        await chown(pinned, to.uid, regroup && found.gid === from.gid ? to.gid : found.gid);
      if (!found.isDirectory()) return;
      for (const entry of await readdir(pinned, { withFileTypes: true }))
        if (!entry.isDirectory() || enters(entry.name))
          await withPinned(
            `${pinned}/${entry.name}`,
            visit(() => true),
          );
      await syncFolder(pinned);
    };
  await withPinnedPath(
    dataDir,
    visit((name) => name === 'member'),
  );
  await withPinnedPath(
    walDir,
    visit(() => true),
  );
}

/** Returns the least change that lets the agent pass through a folder, or undefined if it can already. */
export function planAccess(
  { uid, gid, mode }: Access,
  agent: User,
  belongsToEtcd: boolean,
): Access | undefined {
  const inGroup = [agent.gid, ...agent.groups].includes(gid);
  const passBit = uid === agent.uid ? 0o100 : inGroup ? 0o010 : 0o001;
  // Debian's package resets the mode of /var/lib/etcd at each upgrade, so only a change of its owner lasts.
  if (belongsToEtcd && !(mode & 0o001)) return { uid: agent.uid, gid, mode: mode | 0o110 };
  if (mode & passBit) return undefined;
  // A group that has no rights loses nothing, and then the folder need not be opened to everyone.
  if (passBit === 0o001 && !(mode & 0o070)) return { uid, gid: agent.gid, mode: mode | 0o010 };
  return { uid, gid, mode: mode | passBit };
}

export async function planParents(
  { dataDir, walDir }: Folders,
  old: User,
  agent: User,
): Promise<ParentChange[]> {
  if (agent.uid === 0 || agent.uid === old.uid) return [];
  const changes: ParentChange[] = [];
  const given = [dataDir, `${dataDir}/member`, walDir];
  for (const path of new Set([dataDir, walDir].flatMap(pathAndAncestors))) {
    if (given.includes(path)) continue;
    const { uid, gid, mode } = await stat(path);
    const before = { uid, gid, mode: mode & 0o7777 };
    // A person's home is not given away because they once started etcd in it.
    const belongsToEtcd =
      uid !== 0 && uid === old.uid && (basename(path).includes('etcd') || (await readdir(path)).length === 1);
    const after = planAccess(before, agent, belongsToEtcd);
    if (after) changes.push({ path, before, after });
  }
  return changes;
}

export async function changeParents(changes: ParentChange[], to: 'before' | 'after'): Promise<void> {
  for (const change of changes) {
    const { uid, gid, mode } = change[to];
    await withPinnedPath(change.path, async (pinned, found) => {
      if (!found.isDirectory() || ![change.before.uid, change.after.uid].includes(found.uid)) return;
      await chown(pinned, uid, gid);
      await chmod(pinned, mode);
      await syncFolder(pinned);
    });
  }
}
