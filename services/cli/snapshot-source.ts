import { existsSync } from 'node:fs';
import { hasCode } from '../../shared/contracts/errors.ts';
import { Id } from '../../shared/contracts/names.ts';
import type { Quorate } from '../../shared/sdk/client.ts';
import type { Receipt } from '../../shared/sdk/options.ts';
import { verifySnapshotFile } from '../../shared/sdk/snapshot-files.ts';
import { transferProgress } from '../../shared/terminal/progress.ts';

/** A snapshot named on the command line: a local file, or the id of a stored snapshot. */
interface SnapshotSource {
  /** The id under which the snapshot is stored, or would be. */
  id: string;
  file?: string;
}

/** Resolves an id or a path, and verifies a file without storing it. A file wins over an id of the same name. */
export async function resolveSnapshotSource(text: string): Promise<SnapshotSource> {
  if (Id.safeParse(text).success && !existsSync(text)) return { id: text };
  return { id: (await verifySnapshotFile(text)).id, file: text };
}

interface SendOptions {
  cluster: string;
  dryRun: boolean;
  signal: AbortSignal;
  /** Sends the command. Only a dry run may name no snapshot. */
  send(snapshot: string | undefined, dryRun: boolean): Promise<Receipt>;
}

/**
 * Sends a command that starts from a snapshot. A file is uploaded only if the command would be accepted and has work to
 * do. It is then uploaded even if the server has a copy, since that copy may be damaged.
 */
export async function sendWithSnapshot(
  quorate: Quorate,
  { id, file }: SnapshotSource,
  { cluster, dryRun, signal, send }: SendOptions,
): Promise<Receipt> {
  if (file === undefined) return send(id, dryRun);
  const asStored = await send(id, true).catch((error) =>
    hasCode(error, 'unknown-snapshot') ? undefined : Promise.reject(error),
  );
  const preview = asStored ?? (await send(undefined, true));
  if (dryRun) return preview;
  const isRepeat = asStored?.steps?.length === 0 && (await quorate.cluster(cluster, { signal })).settled;
  if (isRepeat) return send(id, false);
  const progress = transferProgress('uploading');
  const uploaded = await quorate.snapshots
    .upload(cluster, file, { signal, onProgress: progress.show })
    .finally(progress.end);
  return send(uploaded.id, false);
}
