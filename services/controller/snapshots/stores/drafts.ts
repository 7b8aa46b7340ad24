import { randomUUID } from 'node:crypto';
import { type FileHandle, open, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { errorMessage } from '../../../../shared/contracts/errors.ts';
import { Verifier } from '../../../../shared/etcd/snapshot-file.ts';
import { ifExists, makeFolder } from '../../../../shared/runtime/files.ts';
import type { Runtime } from '../../../../shared/runtime/runtime.ts';
import type { Priority } from '../store.ts';
import type { SnapshotFolder } from './folder.ts';
import { checkRoom, type Room } from './room.ts';

/** This name cannot clash with a cluster's folder, since no cluster's name begins with a dot. */
const DRAFTS = '.partial';
/** A draft that has not changed for this long is abandoned, since a transfer gives up much sooner. */
const ABANDONED_MS = 3 * 60_000;
/** Room is checked and the file is synced after each such amount. One large sync at the end would stall the log. */
const SYNC_EVERY_BYTES = 16 * 1024 ** 2;

/** The files in a snapshot folder that are still being written. */
export class Drafts {
  readonly #folder: SnapshotFolder;
  readonly #measure: (folder: string) => Promise<Room>;
  readonly #runtime: Pick<Runtime, 'clock' | 'log'>;
  /** By file name: each draft's size and mtime at the last `tidy`, and since when (monotonic) it has had them. */
  #seen = new Map<string, { stamp: string; since: number }>();

  constructor(
    folder: SnapshotFolder,
    measure: (folder: string) => Promise<Room>,
    runtime: Pick<Runtime, 'clock' | 'log'>,
  ) {
    this.#folder = folder;
    this.#measure = measure;
    this.#runtime = runtime;
  }

  path(name = ''): string {
    return join(this.#folder.dir, DRAFTS, name);
  }

  async checkRoom(bytes: number, priority?: Priority): Promise<void> {
    await makeFolder(this.path());
    checkRoom(this.#folder.dir, await this.#measure(this.#folder.dir), bytes, priority);
  }

  /** Checks the room, and opens a new file for reading and writing. */
  async open(
    expectedBytes: number,
    priority?: Priority,
  ): Promise<{ name: string; file: FileHandle; discard(): Promise<void> }> {
    await this.checkRoom(expectedBytes, priority);
    const name = randomUUID();
    const file = await open(this.path(name), 'wx+', 0o600);
    const discard = () =>
      file
        .close()
        .finally(() => rm(this.path(name), { force: true }))
        .catch((error) => this.#runtime.log.warn(`cannot delete ${this.path(name)}: ${errorMessage(error)}`));
    return { name, file, discard };
  }

  /** Opens a draft of a snapshot. `finish` checks it against its SHA-256, and makes it durable. */
  async openSnapshot(expectedBytes: number, what: string, priority?: Priority) {
    const { name, file, discard } = await this.open(expectedBytes, priority);
    const verifier = new Verifier();
    let written = 0;
    let checkedAt = 0;
    let syncing = Promise.resolve();
    const append = async (chunk: Uint8Array) => {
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
    };
    const finish = async () => {
      const measured = verifier.finish(what);
      await syncing;
      await file.sync();
      await file.close();
      return measured;
    };
    return { name, append, finish, discard };
  }

  /** This compares no file's date with a clock, since a clock that is ahead would make live drafts look abandoned. */
  async tidy(): Promise<void> {
    const seen = new Map<string, { stamp: string; since: number }>();
    for (const name of await this.#folder.names(DRAFTS)) {
      const found = await ifExists(stat(this.path(name)));
      if (!found) continue;
      const stamp = `${found.size} ${found.mtimeMs}`;
      const now = this.#runtime.clock.now();
      const known = this.#seen.get(name);
      const since = known?.stamp === stamp ? known.since : now;
      if (now - since >= ABANDONED_MS) await rm(this.path(name), { force: true });
      else seen.set(name, { stamp, since });
    }
    this.#seen = seen;
  }
}
