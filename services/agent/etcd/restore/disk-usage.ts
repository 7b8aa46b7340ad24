import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { ifExists } from '../../../../shared/runtime/files.ts';
import { readFreeSpace } from '../../host/disk.ts';

/** Adds up the sizes of the files in a folder. A running etcd may delete some of them meanwhile. */
async function measureFolder(folder: string): Promise<number> {
  const names = await readdir(folder, { recursive: true });
  const files = await Promise.all(names.map((name) => ifExists(stat(join(folder, name)))));
  return files.reduce((sum, file) => sum + (file?.size ?? 0), 0);
}

/** The two folders are measured apart, because an imported member's are links. */
export const measureMember = async (dataFolder: string): Promise<number> =>
  (await measureFolder(join(dataFolder, 'member', 'snap'))) +
  (await measureFolder(join(dataFolder, 'member', 'wal')));

/**
 * Measures the sizes that decide how much room a recovery needs. `freeBytes` is absent if the file system reports none.
 */
export async function measureDiskUsage(dataFolder: string) {
  const [db, dataBytes, room] = await Promise.all([
    ifExists(stat(join(dataFolder, 'member', 'snap', 'db'))),
    measureMember(dataFolder),
    readFreeSpace(dataFolder),
  ]);
  return {
    dbBytes: db?.size ?? 0,
    dataBytes,
    freeBytes: Number.isFinite(room.bytes) ? room.bytes : undefined,
  };
}
