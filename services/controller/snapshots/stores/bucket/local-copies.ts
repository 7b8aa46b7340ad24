import { rm } from 'node:fs/promises';
import { hasCode, QuorateError, type Reason } from '../../../../../shared/contracts/errors.ts';
import { type Snapshot, unknownSnapshot } from '../../../../../shared/contracts/snapshots.ts';
import { findBases } from '../../../../../shared/domain/model/restore-points.ts';
import { newestFirst } from '../../../../../shared/domain/model/snapshot-order.ts';
import { snapshotDamaged } from '../../../../../shared/reasons/snapshots.ts';
import { readText, replaceFile } from '../../../../../shared/runtime/files.ts';
import type { Runtime } from '../../../../../shared/runtime/runtime.ts';
import type { FileStore } from '../files.ts';
import type { EncryptedBucket } from './bucket.ts';
import { type Catalogue, dataKey } from './catalogue.ts';

/** A copy that the bucket has too is kept for this long after its last use, so that all of a restore's hosts get it. */
export const KEPT_MS = 10 * 60_000;
/** A failed fetch is remembered for this long, so that a reader that is between two requests still learns of it. */
const FAILED_FETCH_KEPT_MS = 3000;

/**
 * The snapshots in the server's own folder, on their way to the bucket or fetched from it. `<id>.sent` marks one that
 * the bucket has, and holds the bucket's id, so that the snapshot is sent again to another bucket or an emptied one.
 */
export class LocalCopies {
  /** The copies that cannot be sent, since they no longer match their SHA-256. */
  readonly damaged = new Map<string, { cluster: string; reason: Reason }>();
  readonly #local: FileStore;
  readonly #bucket: EncryptedBucket;
  readonly #catalogue: Catalogue;
  readonly #runtime: Runtime;
  readonly #usedAt = new Map<string, number>();
  readonly #fetches = new Map<string, Promise<void>>();

  constructor(local: FileStore, bucket: EncryptedBucket, catalogue: Catalogue, runtime: Runtime) {
    this.#local = local;
    this.#bucket = bucket;
    this.#catalogue = catalogue;
    this.#runtime = runtime;
  }

  #markPath = (cluster: string, id: string): string => this.#local.folder.path(cluster, id, 'sent');
  #markSent = (cluster: string, id: string) =>
    this.#local.folder.use(() =>
      replaceFile(this.#markPath(cluster, id), this.#bucket.storeId ?? '', {
        draft: this.#runtime.random.id(),
      }),
    );

  noteUse(cluster: string, id: string): void {
    this.#usedAt.set(`${cluster} ${id}`, this.#runtime.clock.now());
  }

  /** Call this for a snapshot that has just been stored. The bucket's copy, if it has one, may be damaged. */
  async markUnsent(cluster: string, id: string): Promise<void> {
    this.noteUse(cluster, id);
    this.damaged.delete(`${cluster} ${id}`);
    await this.#local.folder.use(() => rm(this.#markPath(cluster, id), { force: true }));
  }

  /** Lists the copies, newest first. Those that have yet to be sent are `pending`. */
  async list(cluster: string): Promise<Snapshot[]> {
    const { storeId } = this.#bucket;
    const withState = async ({ verification: _, ...snapshot }: Snapshot): Promise<Snapshot> => {
      const sentTo = await this.#local.folder.use(() => readText(this.#markPath(cluster, snapshot.id)));
      // Until the bucket has answered once, any mark is believed.
      const isSent = sentTo !== undefined && (storeId === undefined || sentTo === storeId);
      return isSent ? snapshot : { ...snapshot, pending: true };
    };
    return newestFirst(await Promise.all((await this.#local.list(cluster)).map(withState)));
  }

  /** Sends the newest pending snapshot, since that one is worth the most. Returns false if there is none. */
  async sendOne(cluster: string): Promise<boolean> {
    const copies = await this.list(cluster);
    for (const [key, it] of this.damaged)
      if (it.cluster === cluster && !copies.some(({ id }) => key === `${cluster} ${id}`))
        this.damaged.delete(key);
    const found = copies.find(({ id, pending }) => pending && !this.damaged.has(`${cluster} ${id}`));
    if (!found) return false;
    const { pending: _, ...snapshot } = found;
    try {
      await this.#bucket.putStream(
        dataKey(cluster, snapshot),
        this.#local.stream(cluster, snapshot),
        snapshot.bytes,
      );
    } catch (error) {
      if (hasCode(error, 'snapshot-damaged'))
        this.damaged.set(`${cluster} ${snapshot.id}`, { cluster, reason: error.toJSON() });
      else if (!hasCode(error, 'unknown-snapshot')) throw error;
      return true;
    }
    if (await this.#local.find(cluster, snapshot.id)) {
      await this.#catalogue.add(cluster, snapshot);
      await this.#markSent(cluster, snapshot.id);
      this.#runtime.log.info({ cluster }, `sent snapshot ${snapshot.id} to ${this.#bucket.url}`);
    } else await this.#bucket.delete(dataKey(cluster, snapshot));
    return true;
  }

  /**
   * Deletes the copies that the bucket has. The newest base stays, so that a restore works during an outage, and is
   * returned. A hold moves to the bucket first.
   */
  async evict(cluster: string) {
    const copies = await this.list(cluster);
    const held = await this.#local.folder.ids(cluster, 'held');
    const awaitingHook = await this.#local.hook?.pending(cluster);
    const [base] = findBases(copies);
    const now = this.#runtime.clock.now();
    for (const [key, usedAt] of this.#usedAt) if (now - usedAt >= KEPT_MS) this.#usedAt.delete(key);
    for (const { id } of copies.filter(({ pending }) => !pending)) {
      if (held.includes(id)) await this.#catalogue.hold(cluster, id);
      if (id === base?.id || awaitingHook?.includes(id) || this.#usedAt.has(`${cluster} ${id}`)) continue;
      await this.#local.remove(cluster, id, { evenIfHeld: true });
    }
    return base;
  }

  /** Yields the bucket's copy of a snapshot. */
  async *download(cluster: string, snapshot: Snapshot): AsyncIterable<Uint8Array> {
    const content = await this.#bucket.getStream(dataKey(cluster, snapshot));
    if (!content) throw new QuorateError(unknownSnapshot(cluster, snapshot.id));
    try {
      yield* content;
    } catch (error) {
      throw hasCode(error, 'object-unreadable')
        ? new QuorateError(snapshotDamaged(cluster, snapshot.id, error.message))
        : error;
    }
  }

  /** Returns the fetch of this snapshot that is under way, or that has just failed. */
  findFetch = (cluster: string, id: string): Promise<void> | undefined =>
    this.#fetches.get(`${cluster} ${id}`);

  /** Fetches a snapshot into the folder, since the chunks of an encrypted object cannot be read in any order. */
  fetch(cluster: string, snapshot: Snapshot): Promise<void> {
    const key = `${cluster} ${snapshot.id}`;
    const known = this.#fetches.get(key);
    if (known) return known;
    const forget = () => void this.#fetches.delete(key);
    const fetching = this.#fetch(cluster, snapshot);
    fetching.then(forget, () => this.#runtime.clock.after(FAILED_FETCH_KEPT_MS, forget));
    this.#fetches.set(key, fetching);
    return fetching;
  }

  async #fetch(cluster: string, { verification: _, ...snapshot }: Snapshot): Promise<void> {
    const { id, bytes } = snapshot;
    const draft = await this.#local.begin(cluster, bytes, `snapshot ${id}`, {}, () =>
      this.#markSent(cluster, id),
    );
    try {
      for await (const chunk of this.download(cluster, snapshot)) await draft.append(chunk);
      this.noteUse(cluster, id);
      await draft.commit((sha256) => {
        if (sha256 === snapshot.sha256) return snapshot;
        throw new QuorateError(snapshotDamaged(cluster, id, 'its SHA-256 has changed'));
      });
    } finally {
      await draft.discard();
    }
  }
}
