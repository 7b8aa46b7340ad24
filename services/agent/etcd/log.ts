import { appendFileSync, readSync, truncateSync } from 'node:fs';
import { appendFile, type FileHandle, open, rm, stat, truncate, writeFile } from 'node:fs/promises';
import { devNull } from 'node:os';
import { bytesAt, ifExists, isDiskFull, withFile } from '../../../shared/runtime/files.ts';

/** At this size a member's log is moved into `<log>.1`, so the two files together hold about twice this. */
export const LOG_CAP_BYTES = 10 * 1024 * 1024;

/** How much of what etcd writes during a trim is kept. */
const LATE_BYTES = 1024 * 1024;

/** This is enough for a panic with the stacks of all goroutines. */
const LAST_RUN_BYTES = 256 * 1024;
const RUN_MARK = '--- quorate starts ';

async function readTail(path: string, bytes: number): Promise<Buffer> {
  const tail = withFile(path, async (file) => {
    const { size } = await file.stat();
    return bytesAt(file, Math.max(0, size - bytes), Math.min(size, bytes));
  });
  return (await ifExists(tail)) ?? Buffer.alloc(0);
}

/**
 * etcd keeps its log open, so the file is copied and truncated, not renamed. The last steps are synchronous, so that only
 * a line that is written in the instant before the truncation is lost.
 */
export async function trimLog(path: string): Promise<void> {
  if (((await ifExists(stat(path)))?.size ?? 0) < LOG_CAP_BYTES) return;
  await withFile(path, async (file) => {
    const { size } = await file.stat();
    try {
      const kept = await bytesAt(file, Math.max(0, size - LOG_CAP_BYTES), Math.min(size, LOG_CAP_BYTES));
      await writeFile(`${path}.1`, kept, { mode: 0o600 });
      const late = Buffer.alloc(LATE_BYTES);
      const length = readSync(file.fd, late, 0, LATE_BYTES, size);
      truncateSync(path);
      appendFileSync(`${path}.1`, late.subarray(0, length));
    } catch (error) {
      // On a full disk, freeing space matters more than keeping the old lines.
      if (!isDiskFull(error)) throw error;
      await truncate(path);
    }
  });
}

/** Opens the log for a new run of etcd. It is opened for appending, so that writes after a truncation leave no hole. */
export async function openLog(path: string, program: string): Promise<FileHandle> {
  try {
    await trimLog(path);
    await appendFile(path, `\n${RUN_MARK}${program} at ${new Date().toISOString()}\n`, { mode: 0o600 });
    return await open(path, 'a');
  } catch (error) {
    // A member whose data is on another disk must start even if the log's disk is full.
    if (isDiskFull(error)) return open(devNull, 'a');
    throw error;
  }
}

/** Reads the last lines that etcd wrote in its latest run. */
export async function readLastRun(path: string): Promise<string[]> {
  const lines = (await readTail(path, LAST_RUN_BYTES)).toString().split('\n');
  return lines
    .slice(lines.findLastIndex((line) => line.startsWith(RUN_MARK)) + 1)
    .filter((line) => line.trim() !== '');
}

export async function deleteLog(path: string): Promise<void> {
  await Promise.all([path, `${path}.1`].map((file) => rm(file, { force: true })));
}
