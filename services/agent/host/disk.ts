import { lstat, statfs } from 'node:fs/promises';
import { ifReadable, pathAndAncestors } from './mounts/paths.ts';

/** A new member reserves two raft log files of 64 MB each, and needs a little for its database. */
export const FIRST_START_BYTES = 144 * 2 ** 20;

/** ext4 counts up to this many blocks as free that it keeps for itself, and that not even root can use. */
const EXT4_OWN_BLOCKS = 4096;

export interface FreeSpace {
  bytes: number;
  files: number;
  /** The number of inodes, free or not. */
  allFiles: number;
}

/** Returns the bytes and inodes that this user may still use on the file system where a folder is or would be. */
export async function readFreeSpace(folder: string): Promise<FreeSpace> {
  const { bsize, blocks, bfree, bavail, files, ffree } = await statfs(await nearestExisting(folder));
  // Root may use the reserved blocks. A total of zero means that the file system keeps no count.
  const free = process.geteuid?.() === 0 ? Math.max(bavail, bfree - EXT4_OWN_BLOCKS) : bavail;
  return {
    bytes: blocks > 0 ? free * bsize : Infinity,
    files: files > 0 ? ffree : Infinity,
    allFiles: files,
  };
}

/** Returns the path itself if it exists, or else its nearest existing ancestor. */
export async function nearestExisting(path: string): Promise<string> {
  for (const candidate of pathAndAncestors(path).reverse())
    if (await ifReadable(lstat(candidate))) return candidate;
  return '/';
}
