import type { Draft, SnapshotStore } from '../../../services/controller/snapshots/store.ts';
import type { Segment } from '../../../shared/contracts/changes.ts';
import { QuorateError } from '../../../shared/contracts/errors.ts';
import type { Snapshot, Verification } from '../../../shared/contracts/snapshots.ts';
import { unknownSnapshot } from '../../../shared/contracts/snapshots.ts';
import { Verifier } from '../../../shared/etcd/snapshot-file.ts';
import { parseSnapshot } from './data.ts';
import type { Dice } from './dice.ts';
import type { Process } from './process.ts';

export interface Stored {
  cluster: string;
  snapshot: Snapshot;
  bytes: Buffer;
  held?: boolean;
  verification?: Verification;
}

/** Hooks through which the judges see snapshots being stored and deleted. */
export interface StorageWatcher {
  stored?(file: Stored): void;
  dropping?(file: Stored): void;
}

/** The folder of snapshots that all controllers share. */
export class Storage {
  readonly files: Stored[] = [];
  segments: (Segment & { cluster: string })[] = [];
  readonly #removed: Stored[] = [];
  mounted = true;
  /** The free space. A snapshot must be smaller than this. */
  roomBytes = Infinity;
  readonly #dice: Dice;
  readonly #watchers: StorageWatcher[];

  constructor(dice: Dice, watchers: StorageWatcher[]) {
    this.#dice = dice;
    this.#watchers = watchers;
  }

  find(cluster: string, id: string) {
    return this.files.find((file) => file.cluster === cluster && file.snapshot.id === id);
  }

  of(cluster: string) {
    return this.files
      .filter((file) => file.cluster === cluster)
      .map(({ snapshot, verification }) => (verification ? { ...snapshot, verification } : snapshot));
  }

  /** Verifies a snapshot as the real store does, and keeps it. */
  put(cluster: string, bytes: Buffer, label: Parameters<Draft['commit']>[0]) {
    const verifier = new Verifier();
    verifier.update(bytes);
    const measured = verifier.finish('the snapshot');
    const snapshot = { ...label(measured.sha256), ...measured, lastRevision: parseSnapshot(bytes).revision };
    const existing = this.find(cluster, snapshot.id);
    if (existing) return existing.snapshot;
    const file = { cluster, snapshot, bytes };
    this.files.push(file);
    for (const watcher of this.#watchers) watcher.stored?.(file);
    return snapshot;
  }

  #drop(file: Stored | undefined) {
    if (!file || file.held) return;
    for (const watcher of this.#watchers) watcher.dropping?.(file);
    this.files.splice(this.files.indexOf(file), 1);
    this.#removed.push(file);
  }

  /** Returns the `SnapshotStore` through which one controller process uses this storage. */
  storeFor(process: Process): SnapshotStore {
    const access = <T>(act: () => T, through = (run: () => void) => run()) =>
      process.pending<T>((resolve, reject) =>
        process.after(this.#dice.between(1, 3), () =>
          through(() => {
            try {
              if (this.mounted) return resolve(act());
              reject(
                new QuorateError({ code: 'snapshot-dir-unusable', message: 'it is away', hint: 'modelled' }),
              );
            } catch (error) {
              reject(error);
            }
          }),
        ),
      );
    const write = <T>(act: () => T) => access(act, (run) => process.effect(run));
    const draftFor = (cluster: string): Draft => {
      const chunks: Uint8Array[] = [];
      return {
        append: (chunk) => access(() => void chunks.push(chunk)),
        commit: (label) => write(() => this.put(cluster, Buffer.concat(chunks), label)),
        discard: async () => undefined,
      };
    };
    const checkRoom = (bytes: number) => {
      if (bytes >= this.roomBytes)
        throw new QuorateError({ code: 'snapshot-no-room', message: 'it is full', hint: 'modelled' });
    };
    const find = (cluster: string, id: string) => this.find(cluster, id);
    return {
      identity: () => access(() => '5ca1ab1e00000000'),
      list: (cluster) => access(() => this.of(cluster)),
      find: (cluster, id) => access(() => this.find(cluster, id)?.snapshot),
      read: (cluster, id, offset, length) =>
        access(() => this.find(cluster, id)?.bytes.subarray(offset, offset + length)),
      async *stream(cluster, { id }) {
        const file = await access(() => find(cluster, id));
        if (!file) throw new QuorateError(unknownSnapshot(cluster, id));
        yield file.bytes;
      },
      replay() {
        throw new Error('the model has no keys to replay');
      },
      recordVerification: (cluster, id, verification) =>
        write(() => void Object.assign(find(cluster, id) ?? {}, { verification })),
      changes: {
        list: (cluster) => access(() => this.segments.filter((it) => it.cluster === cluster)),
        put: (cluster, segment, { length }) =>
          write(() => {
            checkRoom(length);
            this.segments.push({ ...segment, cluster });
          }),
        read: async () => undefined,
        remove: (_, expired) =>
          write(() => {
            this.segments = this.segments.filter((it) => !expired.includes(it));
          }),
      },
      checkRoom: (bytes) => access(() => checkRoom(bytes)),
      begin: (cluster, bytes) =>
        access(() => {
          checkRoom(bytes);
          return draftFor(cluster);
        }),
      hold: (cluster, id) =>
        write(() => {
          const file = this.find(cluster, id);
          if (file) file.held = true;
          return file !== undefined;
        }),
      findEvenIfRemoved: (cluster, id) =>
        access(
          () => this.#removed.find((file) => file.cluster === cluster && file.snapshot.id === id)?.snapshot,
        ),
      remove: (cluster, id) => write(() => this.#drop(this.find(cluster, id))),
      tidy: () => access(() => undefined),
    };
  }
}
