import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { ifExists } from '../../../../shared/runtime/files.ts';
import { roomAt } from '../../host/disk.ts';

/** A running etcd may delete a file between the listing and the look at it. */
export async function bytesUnder(folder: string): Promise<number> {
  const names = await readdir(folder, { recursive: true });
  const files = await Promise.all(names.map((name) => ifExists(stat(join(folder, name)))));
  return files.reduce((sum, file) => sum + (file?.size ?? 0), 0);
}

/** The sizes from which a recovery's need of room follows. `freeBytes` is absent if the file system keeps no count. */
export async function diskUsageOf(dataFolder: string) {
  const [db, dataBytes, room] = await Promise.all([
    ifExists(stat(join(dataFolder, 'member', 'snap', 'db'))),
    bytesUnder(join(dataFolder, 'member')),
    roomAt(dataFolder),
  ]);
  return {
    dbBytes: db?.size ?? 0,
    dataBytes,
    freeBytes: Number.isFinite(room.bytes) ? room.bytes : undefined,
  };
}
