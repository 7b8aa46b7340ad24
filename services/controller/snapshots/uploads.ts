import { Allowance, callerLabel } from '../../../shared/bus/allowance.ts';
import type { Caller } from '../../../shared/contracts/access.ts';
import { QuorateError } from '../../../shared/contracts/errors.ts';
import { quote } from '../../../shared/contracts/parse.ts';
import type { Snapshot } from '../../../shared/contracts/snapshots.ts';
import { TRANSFER } from '../../../shared/contracts/transfer.ts';
import { nextSerial } from '../../../shared/domain/model/snapshot-order.ts';
import { deriveUploadId } from '../../../shared/etcd/snapshot-file.ts';
import type { SnapshotDeps } from './deps.ts';
import type { Draft } from './store.ts';

interface Upload {
  bytes: number;
  /** Settles once every write so far is done. After a failure it stays rejected. */
  draft: Promise<Draft>;
  /** The number of the next chunk to write. `early` holds later chunks that arrived before it. */
  next: number;
  early: Map<number, Uint8Array>;
  /** The result is kept for a while, in case the client missed the answer. */
  stored?: Promise<Snapshot>;
  cancelExpiry?: () => void;
  /** Deletes the draft and frees the slot. It is undefined once it has been called. */
  discard?: (() => Promise<void>) | undefined;
}

const UPLOAD_QUOTA = { person: 4, host: 0, all: TRANSFER.openUploads, reserved: 1 };

/** The key includes the caller, since two callers may choose the same id. */
const uploadKey = (cluster: string, id: string, caller: Caller | undefined): string =>
  `${cluster} ${id} ${callerLabel(caller)}`;

const invalid = (message: string) =>
  new QuorateError({
    code: 'invalid-request',
    message,
    hint: `Send the file in order, in parts of ${TRANSFER.chunkBytes} bytes that are numbered from 0, and then "end".`,
  });

/** The snapshot files that operators are uploading to this server. Every request is safe to repeat. */
export class Uploads {
  readonly #deps: SnapshotDeps;
  readonly #onStored: (cluster: string) => Promise<void> | undefined;
  readonly #slots: Allowance;
  readonly #open = new Map<string, Upload>();

  constructor(deps: SnapshotDeps, onStored: (cluster: string) => Promise<void> | undefined) {
    this.#deps = deps;
    this.#onStored = onStored;
    this.#slots = new Allowance('uploads in hand', UPLOAD_QUOTA, deps);
  }

  async begin(cluster: string, id: string, bytes: number, caller: Caller | undefined): Promise<void> {
    const key = uploadKey(cluster, id, caller);
    if (!this.#open.has(key)) {
      const slot = this.#slots.take(caller);
      if (!slot.ok) throw new QuorateError(slot.error);
      const begun = this.#deps.store.begin(cluster, bytes, 'the uploaded file');
      const upload: Upload = { bytes, draft: begun, next: 0, early: new Map() };
      this.#open.set(key, upload);
      upload.discard = async () => {
        const [outcome] = await Promise.allSettled([begun, upload.draft, upload.stored]);
        if (outcome.status === 'fulfilled') await outcome.value.discard();
        slot.release();
      };
    }
    const upload = this.#touch(key);
    await this.#awaitWrites(upload);
  }

  /** `part` is a chunk's number, or `end`. */
  async receive(
    cluster: string,
    id: string,
    part: string,
    chunk: Uint8Array,
    caller: Caller | undefined,
  ): Promise<unknown> {
    const upload = this.#touch(uploadKey(cluster, id, caller));
    if (part === 'end') return { ok: true, data: await this.#end(cluster, upload) };

    const index = /^\d{1,9}$/.test(part) ? Number(part) : Infinity;
    const length = Math.min(TRANSFER.chunkBytes, upload.bytes - index * TRANSFER.chunkBytes);
    if (length <= 0) throw invalid(`a file of ${upload.bytes} bytes has no part ${quote(part)}`);
    if (chunk.length !== length) throw invalid(`part ${index} has ${chunk.length} bytes, not ${length}`);
    if (index >= upload.next + TRANSFER.window)
      throw invalid(`part ${index} came long before part ${upload.next}`);
    if (index >= upload.next) upload.early.set(index, chunk);
    for (let due = upload.early.get(upload.next); due; due = upload.early.get(upload.next)) {
      const bytes = due;
      upload.early.delete(upload.next++);
      upload.draft = upload.draft.then((draft) => draft.append(bytes).then(() => draft));
    }
    await this.#awaitWrites(upload);
    return { ok: true };
  }

  async #end(cluster: string, upload: Upload): Promise<Snapshot> {
    if (upload.next * TRANSFER.chunkBytes < upload.bytes)
      throw invalid(`part ${upload.next} has not arrived`);
    const { clock, state, store } = this.#deps;
    const takenAt = clock.wall().toISOString();
    upload.stored ??= upload.draft.then(async (draft) => {
      const serial = nextSerial(await store.list(cluster), state.fleet.seq);
      const snapshot = await draft.commit((sha256) => ({
        id: deriveUploadId(sha256),
        cause: 'upload',
        takenAt,
        serial,
      }));
      await this.#onStored(cluster);
      return snapshot;
    });
    return upload.stored.finally(() => this.#discard(upload));
  }

  #touch(key: string): Upload {
    const upload = this.#open.get(key);
    if (!upload) {
      throw new QuorateError({
        code: 'upload-abandoned',
        message: `the server knows no such upload: it gives one up after ${TRANSFER.patienceMs / 1000} s of silence`,
        hint: 'Send the file again. Nothing was stored.',
      });
    }
    upload.cancelExpiry?.();
    upload.cancelExpiry = this.#deps.clock.after(TRANSFER.patienceMs, () => void this.#forget(key, upload));
    return upload;
  }

  async #awaitWrites(upload: Upload): Promise<void> {
    try {
      await upload.draft;
    } catch (error) {
      await this.#discard(upload);
      throw error;
    }
  }

  async #discard(upload: Upload): Promise<void> {
    const { discard } = upload;
    upload.discard = undefined;
    await discard?.();
  }

  #forget(key: string, upload: Upload): Promise<void> {
    upload.cancelExpiry?.();
    this.#open.delete(key);
    return this.#discard(upload);
  }

  async close(): Promise<void> {
    await Promise.all([...this.#open].map(([key, upload]) => this.#forget(key, upload)));
  }
}
