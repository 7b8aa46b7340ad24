import { createHash, randomUUID } from 'node:crypto';
import { type FileHandle, link, open, rename, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import * as z from 'zod';
import { errnoCode, hasCode, QuorateError } from '../../../../shared/contracts/errors.ts';
import { Id } from '../../../../shared/contracts/names.ts';
import { Snapshot, unknownSnapshot, Verification } from '../../../../shared/contracts/snapshots.ts';
import { describeDatabase, streamAsSnapshot } from '../../../../shared/etcd/storage/database.ts';
import { replayChanges } from '../../../../shared/etcd/storage/replay.ts';
import { snapshotDamaged } from '../../../../shared/reasons/snapshots.ts';
import {
  bytesAt,
  createFile,
  ifExists,
  makeFolder,
  readJson,
  readJsonIfIntact,
  syncFolder,
  writeJson,
} from '../../../../shared/runtime/files.ts';
import { ignore } from '../../../../shared/runtime/ignore.ts';
import type { Runtime } from '../../../../shared/runtime/runtime.ts';
import type { Draft, Hook, Priority, Replay, SnapshotStore } from '../store.ts';
import { Drafts } from './drafts.ts';
import { FileChanges } from './file-changes.ts';
import { ENDINGS, SnapshotFolder } from './folder.ts';
import { createHook } from './hook.ts';
import { measureRoom, type Room } from './room.ts';

/** This name cannot clash with a cluster's folder, since no cluster's name begins with a dot. */
const IDENTITY = '.store.json';
const STREAM_BYTES = 256 * 1024;

const Identity = z.object({ v: z.literal(1), id: Id });
/** The `<id>.json` that describes a snapshot. `draft` names the snapshot's file until that is moved into place. */
const Sidecar = Snapshot.extend({ v: z.literal(1), draft: Id });
export const StoredVerification = z.object({ v: z.literal(1), verification: Verification });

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
  readonly folder: SnapshotFolder;
  readonly drafts: Drafts;
  readonly changes: FileChanges;
  readonly hook: Hook | undefined;
  readonly #log: Runtime['log'];
  /** The last listing of each cluster. A description never changes, so only new ones are read. */
  readonly #described = new Map<string, Map<string, Snapshot>>();

  constructor(
    { dir, hook, measure = measureRoom }: FileStoreOptions,
    runtime: Pick<Runtime, 'clock' | 'log'>,
  ) {
    this.folder = new SnapshotFolder(dir);
    this.drafts = new Drafts(this.folder, measure, runtime);
    this.changes = new FileChanges(this.folder, this.drafts);
    this.hook = hook === undefined ? undefined : createHook(hook, this.folder, runtime.clock);
    this.#log = runtime.log;
  }

  /** A removed snapshot's description stays here until `tidy` deletes it with the drafts. */
  #removedPath = (cluster: string, id: string): string => this.drafts.path(`${cluster}.${id}.json`);

  async #describe(
    cluster: string,
    id: string,
    path = this.folder.path(cluster, id, 'json'),
  ): Promise<Snapshot | undefined> {
    const sidecar = await readJson(path, Sidecar);
    return sidecar?.id === id ? Snapshot.parse(sidecar) : undefined;
  }

  async #withVerification(cluster: string, snapshot: Snapshot): Promise<Snapshot> {
    const stored = await readJsonIfIntact(
      this.folder.path(cluster, snapshot.id, 'verified'),
      StoredVerification,
    );
    return stored ? { ...snapshot, verification: stored.verification } : snapshot;
  }

  identity = () =>
    this.folder.use(async () => {
      const path = join(this.folder.dir, IDENTITY);
      for (;;) {
        const known = await readJson(path, Identity);
        if (known) return known.id;
        await makeFolder(this.folder.dir);
        await createFile(path, `${JSON.stringify({ v: 1, id: randomUUID() })}\n`);
      }
    });

  list = (cluster: string) =>
    this.folder.use(async () => {
      const before = this.#described.get(cluster);
      const now = new Map<string, Snapshot>();
      for (const id of await this.folder.ids(cluster, 'db')) {
        try {
          const snapshot = before?.get(id) ?? (await this.#describe(cluster, id));
          if (snapshot) now.set(id, snapshot);
        } catch (error) {
          if (!hasCode(error, 'file-unreadable')) throw error;
          this.#log.warn({ cluster }, `a snapshot is not counted: ${error.message}`);
        }
      }
      if (now.size > 0) this.#described.set(cluster, now);
      else this.#described.delete(cluster);
      const verified = await this.folder.ids(cluster, 'verified');
      return Promise.all(
        [...now.values()].map((it) => (verified.includes(it.id) ? this.#withVerification(cluster, it) : it)),
      );
    });

  find = (cluster: string, id: string) =>
    this.folder.use(
      async () => (await ifExists(stat(this.folder.path(cluster, id, 'db')))) && this.#describe(cluster, id),
    );

  /** A removal that races with a hold unlinks the `.db` name for a moment. */
  #open = async (cluster: string, id: string): Promise<FileHandle | undefined> =>
    (await ifExists(open(this.folder.path(cluster, id, 'db')))) ??
    ifExists(open(this.folder.path(cluster, id, 'held')));

  read = (cluster: string, id: string, offset: number, length: number) =>
    this.folder.use(async () => {
      const file = await this.#open(cluster, id);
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

  /** Yields what `read` yields from a snapshot's open file. */
  async *#fromFile(cluster: string, id: string, read: (file: FileHandle) => AsyncIterable<Uint8Array>) {
    const file = await this.folder.use(() => this.#open(cluster, id));
    if (!file) throw new QuorateError(unknownSnapshot(cluster, id));
    try {
      yield* read(file);
    } catch (error) {
      throw this.folder.translate(error);
    } finally {
      await file.close();
    }
  }

  stream = (cluster: string, { id, sha256 }: Snapshot): AsyncIterable<Uint8Array> =>
    this.#fromFile(cluster, id, async function* (file) {
      const hash = createHash('sha256');
      for (let at = 0, length = 1; length > 0; at += length) {
        const chunk = await bytesAt(file, at, STREAM_BYTES);
        hash.update(chunk);
        length = chunk.length;
        yield chunk;
      }
      if (hash.digest('hex') !== sha256)
        throw new QuorateError(snapshotDamaged(cluster, id, 'its SHA-256 has changed'));
    });

  async *replay(
    cluster: string,
    { base, changes, changedBytes, revision, signal, onUnknownLeases }: Replay,
  ): AsyncIterable<Uint8Array> {
    // The result gets a SHA-256 of its own, which would hide any damage to the base.
    for await (const _ of this.stream(cluster, base)) signal.throwIfAborted();
    const { file, discard } = await this.folder.use(() => this.drafts.open(base.bytes + changedBytes));
    try {
      yield* this.#fromFile(cluster, base.id, async function* (source) {
        const { unknownLeases } = await replayChanges(source, file, changes, revision, signal);
        if (unknownLeases > 0) onUnknownLeases(unknownLeases);
        yield* streamAsSnapshot(file);
      });
    } finally {
      await discard();
    }
  }

  checkRoom = (bytes: number, priority?: Priority) =>
    this.folder.use(() => this.drafts.checkRoom(bytes, priority));

  /** `beforePlacing` runs just before the snapshot becomes visible. By default it marks the snapshot for the hook. */
  begin = (
    cluster: string,
    expectedBytes: number,
    what: string,
    priority?: Priority,
    beforePlacing = async (id: string) => this.hook && createFile(this.folder.path(cluster, id, 'hook'), ''),
  ) =>
    this.folder.use(async (): Promise<Draft> => {
      const { name, append, finish, discard } = await this.drafts.openSnapshot(expectedBytes, what, priority);
      return {
        append: (chunk) => this.folder.use(() => append(chunk)),
        commit: (label) =>
          this.folder.use(async () => {
            const measured = await finish();
            // A file that cannot be read as a database is still stored. An agent reports the fault if it restores it.
            const described = await describeDatabase(this.drafts.path(name)).catch(ignore);
            const snapshot = { ...label(measured.sha256), ...measured, ...described };
            await makeFolder(join(this.folder.dir, cluster));
            await beforePlacing(snapshot.id);
            return this.#place(cluster, snapshot, name);
          }),
        discard,
      };
    });

  /**
   * Moves a draft into place. If two servers store one id, the first to describe it wins, and either may move its file.
   */
  async #place(cluster: string, snapshot: Snapshot, draft: string): Promise<Snapshot> {
    const { id } = snapshot;
    const [db, json] = [this.folder.path(cluster, id, 'db'), this.folder.path(cluster, id, 'json')];
    const move = (name: string) => rename(this.drafts.path(name), db);
    const own = { v: 1, ...snapshot, draft };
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
    await syncFolder(join(this.folder.dir, cluster));
    return Snapshot.parse(first ?? snapshot);
  }

  recordVerification = (cluster: string, id: string, verification: Verification) =>
    this.folder.use(() => writeJson(this.folder.path(cluster, id, 'verified'), { v: 1, verification }));

  /** A hold is a hard link, which the file system creates only while the `.db` file exists. */
  hold = (cluster: string, id: string) =>
    this.folder.use(async () => {
      if (!(await linkIfExists(this.folder.path(cluster, id, 'db'), this.folder.path(cluster, id, 'held'))))
        return false;
      await syncFolder(join(this.folder.dir, cluster));
      return true;
    });

  remove = (cluster: string, id: string, { evenIfHeld = false } = {}) =>
    this.folder.use(async () => {
      const [db, held] = [this.folder.path(cluster, id, 'db'), this.folder.path(cluster, id, 'held')];
      if (evenIfHeld) await rm(held, { force: true });
      if (await ifExists(stat(held))) return;
      await rm(db, { force: true });
      // Another server may have placed a hold since the check above.
      if (await linkIfExists(held, db)) return;
      await makeFolder(this.drafts.path());
      await ifExists(rename(this.folder.path(cluster, id, 'json'), this.#removedPath(cluster, id)));
      for (const ending of ENDINGS) await rm(this.folder.path(cluster, id, ending), { force: true });
    });

  findEvenIfRemoved = (cluster: string, id: string) =>
    this.folder.use(
      async () =>
        (await this.#describe(cluster, id)) ?? this.#describe(cluster, id, this.#removedPath(cluster, id)),
    );

  tidy = () => this.folder.use(() => this.drafts.tidy());
}
