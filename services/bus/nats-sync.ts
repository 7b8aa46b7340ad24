import { open, readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { STREAM } from '../../shared/contracts/subjects.ts';
import { ifExists, syncFolder } from '../../shared/runtime/files.ts';
import { ignore } from '../../shared/runtime/ignore.ts';

async function syncFile(path: string): Promise<void> {
  const file = await ifExists(open(path, 'r'));
  await file?.sync().finally(() => file.close());
}

/**
 * Returns a function that syncs the log's files, and resolves once everything acknowledged before the call is on disk.
 * Overlapping calls share a sync. nats-server 2.9 needs this: it writes an event to a block file before it acknowledges
 * it, but syncs that file only every two minutes, and has no setting to change that.
 */
export function createLogSyncer(storeDir: string): () => Promise<void> {
  const root = join(storeDir, 'jetstream');
  /** The newest block that has been synced, by stream folder. All earlier blocks are complete. */
  const newest = new Map<string, number>();

  async function syncStream(account: string): Promise<void> {
    const stream = join(root, account, 'streams', STREAM);
    const folder = join(stream, 'msgs');
    const names = (await ifExists(readdir(folder))) ?? [];
    const blocks = names.flatMap((name) => /^(\d+)\.blk$/.exec(name)?.[1] ?? []).map(Number);
    if (blocks.length === 0) return;
    const [known, last] = [newest.get(folder), Math.max(...blocks)];
    const from = known === undefined || known > last ? 0 : known;
    await Promise.all(blocks.filter((it) => it >= from).map((it) => syncFile(join(folder, `${it}.blk`))));
    if (last !== known) await syncFolder(folder);
    if (from === 0) {
      const above = [stream, join(root, account, 'streams'), join(root, account), root, storeDir];
      await Promise.all(['meta.inf', 'meta.sum'].map((name) => syncFile(join(stream, name))));
      await Promise.all(above.map(syncFolder));
    }
    newest.set(folder, last);
  }

  async function syncAll(): Promise<void> {
    const entries = await readdir(root, { withFileTypes: true });
    await Promise.all(entries.filter((it) => it.isDirectory()).map(({ name }) => syncStream(name)));
  }

  let running: Promise<unknown> = Promise.resolve();
  let queued: Promise<void> | undefined;
  return () => {
    queued ??= running.then(() => {
      queued = undefined;
      return syncAll();
    });
    running = queued.catch(ignore);
    return queued;
  };
}
