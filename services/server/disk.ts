import { randomBytes, randomUUID } from 'node:crypto';
import { open, rm, statfs } from 'node:fs/promises';
import { hostname } from 'node:os';
import { join } from 'node:path';
import type { Reason } from '../../shared/contracts/errors.ts';
import { isDiskFull } from '../../shared/runtime/files.ts';

/** Appends stop when less than this is free, so that those in flight still fit. */
const MIN_FREE_MIB = 2;
/** nats-server creates new files as its stream grows. */
const MIN_FREE_INODES = 16;
const PROBE_BYTES = 256 * 1024;

export const diskFull = (dir: string, consequence: string): Reason => ({
  code: 'server-disk-full',
  message: `the disk under ${dir} on the server ${hostname()} is full, so ${consequence}`,
  hint: `Free at least ${MIN_FREE_MIB} MiB there, and check inodes and quotas too. The server then goes on by itself. Running clusters do not depend on it.`,
});

/** Whether the file system reports too little room. Some network file systems report no figures. */
export async function looksFull(dir: string): Promise<boolean> {
  const { blocks, bsize, bavail, bfree, files, ffree } = await statfs(dir);
  // Root may use the blocks that are reserved for it.
  const freeBytes = bsize * (process.geteuid?.() === 0 ? bfree : bavail);
  return (blocks > 0 && freeBytes < MIN_FREE_MIB * 1024 ** 2) || (files > 0 && ffree < MIN_FREE_INODES);
}

/** Tries a write, which is the only way to detect an exhausted quota or a file system that overstates its room. */
export async function refusesWrites(dir: string): Promise<boolean> {
  const path = join(dir, `probe.${randomUUID()}`);
  try {
    const file = await open(path, 'wx', 0o600);
    await rm(path)
      .then(() => file.writeFile(randomBytes(PROBE_BYTES)))
      .then(() => file.sync())
      .finally(() => file.close());
    return false;
  } catch (error) {
    if (isDiskFull(error)) return true;
    throw error;
  }
}
