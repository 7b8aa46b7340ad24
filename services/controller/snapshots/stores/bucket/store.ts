import { createHash } from 'node:crypto';
import { QuorateError, type Reason } from '../../../../../shared/contracts/errors.ts';
import { StoredName } from '../../../../../shared/contracts/names.ts';
import type { Snapshot, Verification } from '../../../../../shared/contracts/snapshots.ts';
import { TIMING } from '../../../../../shared/contracts/timing.ts';
import { fetchingSnapshot } from '../../../../../shared/reasons/bucket.ts';
import { abortable } from '../../../../../shared/runtime/abort.ts';
import { sleep, within } from '../../../../../shared/runtime/clock.ts';
import type { Runtime } from '../../../../../shared/runtime/runtime.ts';
import type {
  Draft,
  FolderAccess,
  Hook,
  ListOptions,
  Priority,
  Remote,
  Replay,
  SnapshotStore,
} from '../../store.ts';
import type { FileStore } from '../files.ts';
import type { EncryptedBucket } from './bucket.ts';
import { Catalogue } from './catalogue.ts';
import { BucketChanges } from './changes.ts';
import { KEPT_MS, LocalCopies } from './local-copies.ts';
import { UploadQueue } from './upload-queue.ts';

/** Changes have a queue of their own, so that they never wait behind a large snapshot. */
const UPLOADS_AT_ONCE = { snapshots: 2, changes: 16 };
/** A read waits this long for a fetch, which is less than the timeout of a request for a chunk. */
const FETCH_WAIT_MS = 3000;

/**
 * Keeps snapshots in a bucket. Each is first stored in the server's own folder and can be read from there, also by other
 * servers, so that nothing that repairs a cluster ever waits for the bucket.
 */
export class BucketStore implements SnapshotStore, Remote {
  readonly remote = this;
  readonly changes: BucketChanges;
  readonly hook: Hook | undefined;
  readonly own: FolderAccess;
  readonly #local: FileStore;
  readonly #bucket: EncryptedBucket;
  readonly #catalogue: Catalogue;
  readonly #copies: LocalCopies;
  readonly #queue: UploadQueue;
  readonly #runtime: Runtime;
  readonly #otherWarnings: () => Reason[];
  #others: FolderAccess | undefined;
  #onSent: ((cluster: string) => void) | undefined;

  /** `otherWarnings` returns the faults of whatever else uses the bucket. */
  constructor(
    local: FileStore,
    bucket: EncryptedBucket,
    runtime: Runtime,
    otherWarnings: () => Reason[] = () => [],
  ) {
    this.#local = local;
    this.#bucket = bucket;
    this.#runtime = runtime;
    this.#otherWarnings = otherWarnings;
    this.#catalogue = new Catalogue(bucket, runtime);
    this.#copies = new LocalCopies(local, bucket, this.#catalogue, runtime);
    this.#queue = new UploadQueue((cluster) => this.#send(cluster), runtime);
    this.changes = new BucketChanges(local.changes, bucket, runtime);
    this.hook = local.hook;
    this.own = {
      list: async (cluster) => (await this.#copies.list(cluster)).filter(({ pending }) => pending),
      hold: (cluster, id) => local.hold(cluster, id).finally(() => this.#queue.add(cluster)),
      read: async (cluster, id, offset, length) => {
        const bytes = await local.read(cluster, id, offset, length);
        if (bytes) this.#copies.noteUse(cluster, id);
        return bytes;
      },
    };
  }

  async #send(cluster: string): Promise<void> {
    while (await this.#copies.sendOne(cluster)) this.#onSent?.(cluster);
    if (this.#bucket.storeId === undefined) return;
    const base = await this.#copies.evict(cluster);
    await this.changes.evict(cluster, base && { incarnation: base.incarnation, revision: base.lastRevision });
  }

  async run(others?: FolderAccess, onSent?: (cluster: string) => void): Promise<void> {
    this.#others = others;
    this.#onSent = onSent;
    await Promise.all([
      this.#queue.run(UPLOADS_AT_ONCE.snapshots),
      this.changes.queue.run(UPLOADS_AT_ONCE.changes),
      this.#sweep(),
    ]);
  }

  /** Finds what an earlier run left unsent, and what was stored before there was a bucket, under any name. */
  async #sweep(): Promise<void> {
    const { clock, signal } = this.#runtime;
    let swept: { storeId: string | undefined; at: number } = { storeId: undefined, at: -Infinity };
    while (!signal.aborted) {
      const { storeId } = this.#bucket;
      if (storeId !== undefined && (storeId !== swept.storeId || clock.now() - swept.at >= KEPT_MS)) {
        // The scheduler reports a folder that cannot be read.
        const names = await this.#local.folder.names().catch(() => []);
        for (const cluster of names.filter((name) => StoredName.safeParse(name).success)) {
          this.#queue.add(cluster);
          this.changes.queue.add(cluster);
        }
        swept = { storeId, at: clock.now() };
      }
      await sleep(clock, TIMING.sweepMs, signal);
    }
  }

  #findFailure = (cluster: string): Reason | undefined =>
    this.#catalogue.outage ?? this.#queue.failures.get(cluster) ?? this.changes.queue.failures.get(cluster);

  outage = (cluster: string): Reason | undefined =>
    this.#findFailure(cluster) ?? this.#catalogue.doubt(cluster);

  warnings(cluster: string): Reason[] {
    const outage = this.#findFailure(cluster);
    const damaged = [...this.#copies.damaged.values()].filter((it) => it.cluster === cluster);
    return [
      ...(outage ? [outage] : this.#otherWarnings()),
      ...damaged.map(({ reason }) => reason),
      ...this.#catalogue.damage(cluster),
    ];
  }

  /** This needs no request, so that servers still agree on it during an outage. */
  async identity(): Promise<string> {
    await this.#local.identity();
    return createHash('sha256').update(this.#bucket.url).digest('hex').slice(0, 32);
  }

  async list(cluster: string, options: ListOptions = {}): Promise<Snapshot[]> {
    // The folders are read first. A snapshot that is sent meanwhile is then found in one place or the other.
    const [copies, elsewhere] = await Promise.all([
      this.#copies.list(cluster),
      this.#others?.list(cluster) ?? [],
    ]);
    const stored = await this.#catalogue.list(cluster, options);
    // A copy that was sent and that the bucket lacks has been deleted, perhaps by another server.
    const local = copies.filter(({ pending }) => pending || this.#catalogue.doubt(cluster));
    return [
      ...new Map([...elsewhere, ...local, ...stored].map((snapshot) => [snapshot.id, snapshot])).values(),
    ];
  }

  async find(cluster: string, id: string): Promise<Snapshot | undefined> {
    const found = (await this.list(cluster)).find((snapshot) => snapshot.id === id);
    const doubt = this.#catalogue.doubt(cluster);
    if (!found && doubt)
      throw new QuorateError(this.#bucket.failure ?? fetchingSnapshot(this.#bucket.url, id));
    return found && { ...found, verification: undefined, pending: undefined };
  }

  async read(cluster: string, id: string, offset: number, length: number): Promise<Uint8Array | undefined> {
    const near =
      (await this.own.read(cluster, id, offset, length)) ??
      (await this.#others?.read(cluster, id, offset, length));
    if (near) return near;
    const underWay = this.#copies.findFetch(cluster, id);
    const snapshot = underWay ? undefined : await this.find(cluster, id);
    const fetching = underWay ?? (snapshot && this.#copies.fetch(cluster, snapshot));
    if (!fetching) return undefined;
    if (!(await within(this.#runtime.clock, FETCH_WAIT_MS, fetching)))
      throw new QuorateError(fetchingSnapshot(this.#bucket.url, id));
    return this.own.read(cluster, id, offset, length);
  }

  stream = (cluster: string, snapshot: Snapshot): AsyncIterable<Uint8Array> =>
    this.#copies.download(cluster, snapshot);

  async *replay(cluster: string, replay: Replay): AsyncIterable<Uint8Array> {
    const { base, signal } = replay;
    this.#copies.noteUse(cluster, base.id);
    if (!(await this.#local.find(cluster, base.id)))
      await abortable(this.#copies.fetch(cluster, base), signal);
    yield* this.#local.replay(cluster, replay);
  }

  checkRoom = (bytes: number, priority?: Priority) => this.#local.checkRoom(bytes, priority);

  async begin(cluster: string, bytes: number, what: string, priority?: Priority): Promise<Draft> {
    const draft = await this.#local.begin(cluster, bytes, what, priority);
    const commit: Draft['commit'] = async (label) => {
      const snapshot = await draft.commit(label);
      await this.#copies.markUnsent(cluster, snapshot.id);
      this.#queue.add(cluster);
      return snapshot;
    };
    return { ...draft, commit };
  }

  recordVerification = (cluster: string, id: string, verification: Verification) =>
    this.#catalogue.recordVerification(cluster, id, verification);

  /** A copy in a folder is held there at once, and in the bucket as soon as that answers. */
  async hold(cluster: string, id: string): Promise<boolean> {
    if ((await this.own.hold(cluster, id)) || (await this.#others?.hold(cluster, id))) return true;
    if (this.#bucket.failure) throw new QuorateError(this.#bucket.failure);
    // A command holds up its cluster while it waits. Once it is in the log, that protects the snapshot too.
    const held = await within(this.#runtime.clock, TIMING.sweepMs, this.#catalogue.hold(cluster, id));
    return held?.value ?? true;
  }

  async remove(cluster: string, id: string, { evenIfHeld = false } = {}): Promise<void> {
    const { folder } = this.#local;
    const heldHere = await folder.use(() => folder.ids(cluster, 'held'));
    if (heldHere.includes(id) && !evenIfHeld) return;
    if (await this.#catalogue.remove(cluster, id, evenIfHeld))
      await this.#local.remove(cluster, id, { evenIfHeld });
    this.#queue.add(cluster);
  }

  findEvenIfRemoved = (cluster: string, id: string) => this.#local.findEvenIfRemoved(cluster, id);

  tidy(): Promise<void> {
    this.#catalogue.tidy();
    return this.#local.tidy();
  }
}
