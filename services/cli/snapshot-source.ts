import { existsSync } from 'node:fs';
import { Id } from '../../shared/contracts/names.ts';
import type { Quorate } from '../../shared/sdk/client.ts';
import { verifySnapshotFile } from '../../shared/sdk/snapshot-files.ts';
import { transferProgress } from './progress.ts';

/** A snapshot as the command line names it: a local file, or the id of one that is stored. */
export interface Source {
  /** Under which it is stored, or would be. */
  id: string;
  file?: string;
}

/** Verifies a file whole, and stores nothing. A file that happens to be named like an id is the file. */
export async function sourceOf(text: string): Promise<Source> {
  if (Id.safeParse(text).success && !existsSync(text)) return { id: text };
  return { id: (await verifySnapshotFile(text)).id, file: text };
}

/** Uploads a file, showing how far it has got, and gives its id. */
export async function upload(
  quorate: Quorate,
  cluster: string,
  file: string,
  signal: AbortSignal,
): Promise<string> {
  const progress = transferProgress('uploading');
  try {
    return (await quorate.snapshots.upload(cluster, file, { signal, onProgress: progress.show })).id;
  } finally {
    progress.end();
  }
}
