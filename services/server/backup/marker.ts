import { join } from 'node:path';
import * as z from 'zod';
import { QuorateError } from '../../../shared/contracts/errors.ts';
import { readJson } from '../../../shared/runtime/files.ts';

/** This file marks an unfinished restore, which writes it first and removes it last. */
export const MARKER = 'restoring.json';

const Marker = z.object({ v: z.literal(1), file: z.string(), checksum: z.string() });

export const readRestoreMarker = (dir: string) => readJson(join(dir, MARKER), Marker);

export const unfinishedRestore = (dir: string, file: string): QuorateError =>
  new QuorateError({
    code: 'backup-half-restored',
    message: `the restore of ${file} into ${dir} has not finished`,
    hint: 'Run that "quorate backup restore" again, or delete the folder to give it up.',
  });

/** Throws during a restore. A partial log would look like an old one, and an append would block the rest of it. */
export async function refuseWhileRestoring(dir: string): Promise<void> {
  const restore = await readRestoreMarker(dir);
  if (restore) throw unfinishedRestore(dir, restore.file);
}
