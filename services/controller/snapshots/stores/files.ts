import { randomUUID } from 'node:crypto';
import { link, open, readdir, rename, rm, stat } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import * as z from 'zod';
import { errnoCode, errorMessage, hasCode, QuorateError } from '../../../../shared/contracts/errors.ts';
import { Id } from '../../../../shared/contracts/names.ts';
import { Snapshot } from '../../../../shared/contracts/snapshots.ts';
import { Verifier } from '../../../../shared/etcd/snapshot-file.ts';
import { readDataVersion } from '../../../../shared/etcd/storage/bolt.ts';
import {
  createFile,
  ifExists,
  makeFolder,
  readJson,
  syncFolder,
  writeJson,
} from '../../../../shared/runtime/files.ts';
import type { Runtime } from '../../../../shared/runtime/runtime.ts';
import type { Draft, Hook, Priority, SnapshotStore } from '../store.ts';
import { runHook } from './hook.ts';
import { checkRoom, measureRoom, type Room } from './room.ts';

/** These names cannot clash with a cluster's folder, since no cluster's name begins with a dot. */
const DRAFTS = '.partial';
const IDENTITY = '.store.json';
/** A draft that has not changed for this long is abandoned, since a transfer gives up much sooner. */
const ABANDONED_MS = 3 * 60_000;
/** Room is checked and the file is synced after each such amount. One large sync at the end would stall the log. */
const SYNC_EVERY_BYTES = 16 * 1024 ** 2;

const Identity = z.object({ v: z.literal(1), id: Id });
/** The `<id>.json` that describes a snapshot. `draft` names the snapshot's file until that is moved into place. */
const Sidecar = Snapshot.extend({ v: z.literal(1), draft: Id });

/** Makes a hard link, unless `to` exists. Returns false if `from` does not exist. */
async function linkIfExists(from: string, to: string): Promise<boolean> {
  try {
    await link(from, to);
  } catch (error) {
    if (errnoCode(error) === 'ENOENT') return false;
    if (errnoCode(error) !== 'EEXIST') throw error;
  }
  return true;
}

export interface FileStoreOptions {
  dir: string;
  /** A program to run on each snapshot. */
  hook?: string | undefined;
  measure?: (folder: string) => Promise<Room>;
}

/** Stores snapshots as plain files. `<cluster>/<id>.db` counts as stored once `<id>.json` describes it. */
export class FileStore implements SnapshotStore {
  readonly hook: Hook | undefined;
  readonly #dir: string;
  readonly #measure: (folder: string) => Promise<Room>;
  readonly #runtime: Pick<Runtime, 'clock' | 'log'>;
  /** The last listing of each cluster. A description never changes, so only new ones are read. */
  readonly #described = new Map<string, Map<string, Snapshot>>();
  /** By file name: each draft's size and mtime at the last `tidy`, and since when (monotonic) it has had them. */
  #drafts = new Map<string, { stamp: string; since: number }>();

  constructor(
    { dir, hook, measure = measureRoom }: FileStoreOptions,
    runtime: Pick<Runtime, 'clock' | 'log'>,
  ) {
    this.#dir = resolve(dir);
    this.#measure = measure;
    this.#runtime = runtime;
    this.hook = hook === undefined ? undefined : this.#createHook(hook);
  }

  #path(cluster: string, id: string, ending: 'db' | 'json' | 'hook' | 'held'): string {
    return join(this.#dir, cluster, `${id}.${ending}`);
  }

  /** A removed snapshot's description stays here until `tidy` deletes it with the drafts. */
  #removedPath(cluster: string, id: string): string {
    return join(this.#dir, DRAFTS, `${cluster}.${id}.json`);
  }

  async #translateErrors<T>(work: () => Promise<T>): Promise<T> {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof Error && 'syscall' in error)) throw error;
      throw new QuorateError({
        code: 'snapshot-dir-unusable',
        message: `the server cannot use ${this.#dir} for snapshots (${errorMessage(error)})`,
        hint: "Check that its --snapshot-dir is mounted, has room, and may be written by the server's user.",
      });
    }
  }

  /** Lists the ids of a cluster's files that have this ending. */
  async #ids(cluster: string, ending: string): Promise<string[]> {
    const names = (await ifExists(readdir(join(this.#dir, cluster)))) ?? [];
    return names.flatMap((name) => (name.endsWith(ending) ? name.slice(0, -ending.length) : []));
  }

  async #describe(
    cluster: string,
    id: string,
    path = this.#path(cluster, id, 'json'),
  ): Promise<Snapshot | undefined> {
    const sidecar = await readJson(path, Sidecar);
    return sidecar?.id === id ? Snapshot.parse(sidecar) : undefined;
  }

  identity = () =>
    this.#translateErrors(async () => {
      const path = join(this.#dir, IDENTITY);
      for (;;) {
        const known = await readJson(path, Identity);
        if (known) return known.id;
        await makeFolder(this.#dir);
        await createFile(path, `${JSON.stringify({ v: 1, id: randomUUID() })}\n`);
      }
    });

  list = (cluster: string) =>
    this.#translateErrors(async () => {
      const before = this.#described.get(cluster);
      const now = new Map<string, Snapshot>();
      for (const id of await this.#ids(cluster, '.db')) {
        try {
          const snapshot = before?.get(id) ?? (await this.#describe(cluster, id));
          if (snapshot) now.set(id, snapshot);
        } catch (error) {
          if (!hasCode(error, 'file-unreadable')) throw error;
          this.#runtime.log.warn({ cluster }, `a snapshot is not counted: ${error.message}`);
        }
      }
      if (now.size > 0) this.#described.set(cluster, now);
      else this.#described.delete(cluster);
      return [...now.values()];
    });

  find = (cluster: string, id: string) =>
    this.#translateErrors(
      async () => (await ifExists(stat(this.#path(cluster, id, 'db')))) && this.#describe(cluster, id),
    );

  read = (cluster: string, id: string, offset: number, length: number) =>
    this.#translateErrors(async () => {
      // A removal that races with a hold unlinks the `.db` name for a moment.
      const file =
        (await ifExists(open(this.#path(cluster, id, 'db'), 'r'))) ??
        (await ifExists(open(this.#path(cluster, id, 'held'), 'r')));
      if (!file) return undefined;
      try {
        const buffer = Buffer.allocUnsafe(length);
        let filled = 0;
        while (filled < length) {
          const { bytesRead } = await file.read(buffer, filled, length - filled, offset + filled);
          if (bytesRead === 0) break;
          filled += bytesRead;
        }
        return buffer.subarray(0, filled);
      } finally {
        await file.close();
      }
    });

  checkRoom = (bytes: number, priority?: Priority) =>
    this.#translateErrors(async () => {
      await makeFolder(join(this.#dir, DRAFTS));
      checkRoom(this.#dir, await this.#measure(this.#dir), bytes, priority);
    });

  begin = (cluster: string, expectedBytes: number, what: string, priority?: Priority) =>
    this.#translateErrors(async (): Promise<Draft> => {
      await this.checkRoom(expectedBytes, priority);
      const draft = randomUUID();
      const path = join(this.#dir, DRAFTS, draft);
      const file = await open(path, 'wx', 0o600);
      const verifier = new Verifier();
      let written = 0;
      let checkedAt = 0;
      let syncing = Promise.resolve();
      return {
        append: (chunk) =>
          this.#translateErrors(async () => {
            if (written - checkedAt >= SYNC_EVERY_BYTES) {
              checkedAt = written;
              await syncing;
              syncing = file.datasync();
              // This avoids an unhandled rejection. A failure is thrown where `syncing` is next awaited.
              void Promise.allSettled([syncing]);
              await this.checkRoom(Math.max(chunk.length, expectedBytes - written), priority);
            }
            written += chunk.length;
            const writing = file.writeFile(chunk);
            verifier.update(chunk);
            await writing;
          }),
        commit: (label) =>
          this.#translateErrors(async () => {
            const measured = verifier.finish(what);
            await syncing;
            await file.sync();
            await file.close();
            // A file whose version cannot be read is still stored. An agent reports the fault if it is ever restored.
            const dataVersion = await readDataVersion(path).catch(() => undefined);
            return this.#place(cluster, { ...label(measured.sha256), ...measured, dataVersion }, draft);
          }),
        discard: () =>
          file
            .close()
            .finally(() => rm(path, { force: true }))
            .catch((error) => this.#runtime.log.warn(`cannot delete ${path}: ${errorMessage(error)}`)),
      };
    });

  /**
   * Moves a draft into place. If two servers store one id, the first to describe it wins, and either may move its file.
   */
  async #place(cluster: string, snapshot: Snapshot, draft: string): Promise<Snapshot> {
    const { id } = snapshot;
    const [db, json] = [this.#path(cluster, id, 'db'), this.#path(cluster, id, 'json')];
    const move = (name: string) => rename(join(this.#dir, DRAFTS, name), db);
    const own = { v: 1, ...snapshot, draft };
    await makeFolder(join(this.#dir, cluster));
    if (this.hook) await createFile(this.#path(cluster, id, 'hook'), '');
    await createFile(json, `${JSON.stringify(own, null, 2)}\n`);
    let first = await readJson(json, Sidecar);
    if (first && first.sha256 !== snapshot.sha256) {
      await ifExists(move(first.draft));
      if (!(await ifExists(stat(db)))) first = undefined;
    }
    if (!first) await writeJson(json, own);
    // If the content is the same, this also repairs a corrupt copy.
    if (!first || first.sha256 === snapshot.sha256) await ifExists(move(draft));
    // If the draft was gone, the other server has moved it into place. Otherwise this throws.
    await stat(db);
    await syncFolder(join(this.#dir, cluster));
    return Snapshot.parse(first ?? snapshot);
  }

  /** A hold is a hard link, which the file system creates only while the `.db` file exists. */
  hold = (cluster: string, id: string) =>
    this.#translateErrors(async () => {
      if (!(await linkIfExists(this.#path(cluster, id, 'db'), this.#path(cluster, id, 'held')))) return false;
      await syncFolder(join(this.#dir, cluster));
      return true;
    });

  remove = (cluster: string, id: string) =>
    this.#translateErrors(async () => {
      const [db, held] = [this.#path(cluster, id, 'db'), this.#path(cluster, id, 'held')];
      if (await ifExists(stat(held))) return;
      await rm(db, { force: true });
      // Another server may have placed a hold since the check above.
      if (await linkIfExists(held, db)) return;
      await rm(this.#path(cluster, id, 'hook'), { force: true });
      await makeFolder(join(this.#dir, DRAFTS));
      await ifExists(rename(this.#path(cluster, id, 'json'), this.#removedPath(cluster, id)));
    });

  findEvenIfRemoved = (cluster: string, id: string) =>
    this.#translateErrors(
      async () =>
        (await this.#describe(cluster, id)) ?? this.#describe(cluster, id, this.#removedPath(cluster, id)),
    );

  /** This compares no file's date with a clock, since a clock that is ahead would make live drafts look abandoned. */
  tidy = () =>
    this.#translateErrors(async () => {
      const folder = join(this.#dir, DRAFTS);
      const before = this.#drafts;
      const drafts: typeof before = new Map();
      for (const name of (await ifExists(readdir(folder))) ?? []) {
        const found = await ifExists(stat(join(folder, name)));
        if (!found) continue;
        const stamp = `${found.size} ${found.mtimeMs}`;
        const now = this.#runtime.clock.now();
        const known = before.get(name);
        const since = known?.stamp === stamp ? known.since : now;
        if (now - since >= ABANDONED_MS) await rm(join(folder, name), { force: true });
        else drafts.set(name, { stamp, since });
      }
      this.#drafts = drafts;
    });

  /** An empty `<id>.hook` file marks a snapshot that still needs the hook, so that the mark survives a restart. */
  #createHook(program: string): Hook {
    return {
      pending: (cluster) => this.#translateErrors(() => this.#ids(cluster, '.hook')),
      run: (cluster, snapshot, signal) =>
        this.#translateErrors(async () => {
          const path = this.#path(cluster, snapshot.id, 'db');
          await runHook(program, { path, cluster, snapshot }, this.#runtime.clock, signal);
          await rm(this.#path(cluster, snapshot.id, 'hook'), { force: true });
        }),
    };
  }
}
