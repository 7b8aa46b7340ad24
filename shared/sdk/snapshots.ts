import type * as z from 'zod';
import type { RestorableRange } from '../contracts/changes.ts';
import { hasCode, QuorateError, type Reason } from '../contracts/errors.ts';
import { Id } from '../contracts/names.ts';
import { parseValue } from '../contracts/parse.ts';
import { type Snapshot, unknownSnapshot } from '../contracts/snapshots.ts';
import { type SnapshotVerb, subjects } from '../contracts/subjects.ts';
import { TIMING } from '../contracts/timing.ts';
import {
  type BuildRequest,
  Done,
  Listed,
  RangesAnswer,
  SnapshotAnswer,
  TRANSFER,
  UploadBegun,
  UploadEnded,
  type VerifyRequest,
} from '../contracts/transfer.ts';
import type { OperationView } from '../contracts/views.ts';
import { chooseSnapshot } from '../domain/model/snapshot-order.ts';
import { childController } from '../runtime/abort.ts';
import { sleep } from '../runtime/clock.ts';
import { ask, type TransferContext, windowed } from '../transfer/chunks.ts';
import { download, serverSilent } from '../transfer/download.ts';
import { type Channel, orThrow, requireName } from './channel.ts';
import type { CallOptions, CommandBody, ProgressOptions, Receipt, Send, WorkOptions } from './options.ts';
import { withSnapshotFile, writeSnapshotFile } from './snapshot-files.ts';

export interface TransferOptions extends CallOptions {
  /** Called after each chunk. */
  onProgress?: ((bytes: number, total: number) => void) | undefined;
}

export interface SnapshotGetOptions extends TransferOptions {
  /** The snapshot to download. Defaults to the newest that was taken from the cluster. */
  id?: string | undefined;
  /** Whether to replace an existing file. */
  overwrite?: boolean | undefined;
}

/** Returns the snapshot that an operation took, or throws the reason why it took none. */
export function requireSavedSnapshot(operation: OperationView | undefined): Snapshot {
  if (operation?.snapshot) return operation.snapshot;
  throw new QuorateError(
    operation?.reason ?? { code: 'snapshot-failed', message: 'no snapshot was taken', hint: 'Try again.' },
  );
}

/** The snapshots that the servers store. Viewers may list them and their ranges; everything else needs an operator's credentials. */
export class Snapshots {
  readonly #channel: Channel;
  readonly #client: { send: Send };

  constructor(channel: Channel, client: { send: Send }) {
    this.#channel = channel;
    this.#client = client;
  }

  /** Takes a snapshot with every write acknowledged before the call, and resolves once it is stored, also in any bucket. */
  async save(cluster: string, options: ProgressOptions = {}): Promise<Snapshot> {
    const receipt = await this.#client.send(cluster, 'snapshot-save', {}, options);
    return requireSavedSnapshot(await receipt.wait(options));
  }

  /** Changes the given parts of the schedule. The cluster's view shows the result. */
  schedule(
    cluster: string,
    change: CommandBody<'snapshot-schedule'>,
    options: CallOptions = {},
  ): Promise<Receipt> {
    return this.#client.send(cluster, 'snapshot-schedule', change, options);
  }

  /** Lists the snapshots stored under this name, newest first, even if the cluster is gone. */
  async list(cluster: string, { signal, onWarning }: Omit<WorkOptions, 'onWork'> = {}): Promise<Snapshot[]> {
    const subject = subjects.snapshotRequest(requireName('cluster', cluster), 'list');
    const all: Snapshot[] = [];
    for (;;) {
      const after = all.at(-1)?.id;
      try {
        const {
          data,
          more,
          warnings = [],
        } = await this.#channel.request('server', subject, () => ({ after }), Listed, {
          signal,
          holdMs: TIMING.requestTimeoutMs,
        });
        all.push(...data);
        for (const warning of warnings) onWarning?.(warning);
        if (!more) return all;
      } catch (error) {
        if (after === undefined || !hasCode(error, 'unknown-snapshot')) throw error;
        // The last snapshot listed has been deleted, so continue from the one before it.
        all.pop();
      }
    }
  }

  /** Returns the snapshot with this id or, without an id, the newest that was taken from the cluster. */
  async find(cluster: string, id?: string, options: CallOptions = {}): Promise<Snapshot> {
    orThrow(parseValue(Id.optional(), id, 'snapshot'));
    let outage: Reason | undefined;
    const onWarning = (warning: Reason) => {
      if (warning.code === 'snapshot-store-unavailable') outage = warning;
    };
    const found = chooseSnapshot(await this.list(cluster, { ...options, onWarning }), id);
    // With no id, an incomplete list cannot say which snapshot is the newest.
    if (found && (id !== undefined || !outage)) return found;
    throw new QuorateError(outage ?? unknownSnapshot(requireName('cluster', cluster), id));
  }

  /** Lists the ranges of revisions and times that can be restored, newest first. */
  ranges(cluster: string, options: WorkOptions = {}): Promise<RestorableRange[]> {
    return this.#work(cluster, 'ranges', {}, RangesAnswer, options);
  }

  /** Stores a snapshot of the cluster as it was at a revision or a time, made from the saved changes. */
  build(cluster: string, point: BuildRequest, options: WorkOptions = {}): Promise<Snapshot> {
    return this.#work(cluster, 'build', point, SnapshotAnswer, options);
  }

  /** Restores a snapshot, by default the newest, into a scratch etcd. It throws unless that proves the snapshot. */
  verify(cluster: string, { id, host, ...options }: VerifyRequest & WorkOptions = {}): Promise<Snapshot> {
    return this.#work(cluster, 'verify', { id, host }, SnapshotAnswer, options);
  }

  /** Deletes a snapshot, and the saved changes that no other snapshot leads to. */
  delete(
    cluster: string,
    id: string,
    { dryRun, ...options }: { dryRun?: boolean | undefined } & WorkOptions = {},
  ): Promise<Snapshot> {
    return this.#work(cluster, 'delete', { id, dryRun }, SnapshotAnswer, options);
  }

  /** Repeats a request until the server has finished its work on it. */
  async #work<T>(
    cluster: string,
    verb: SnapshotVerb,
    request: object,
    schema: z.ZodType<{ data?: T | undefined; warnings: Reason[]; progress?: Reason | undefined }>,
    { signal, onWork, onWarning }: WorkOptions,
  ): Promise<T> {
    const subject = subjects.snapshotRequest(requireName('cluster', cluster), verb);
    const options = { signal, holdMs: TIMING.requestTimeoutMs };
    for (;;) {
      const { data, warnings, progress } = await this.#channel.request(
        'server',
        subject,
        () => request,
        schema,
        options,
      );
      for (const warning of warnings) onWarning?.(warning);
      if (data !== undefined) return data;
      if (progress) onWork?.(progress);
      await sleep(this.#channel.clock, TIMING.outageBackoff.firstMs, signal);
    }
  }

  /** Downloads a snapshot to a private file that etcd's own tools can restore. The file appears only once verified. */
  async get(cluster: string, path: string, options: SnapshotGetOptions = {}): Promise<Snapshot> {
    const snapshot = await this.find(cluster, options.id, options);
    async function* content(context: TransferContext) {
      let bytes = 0;
      for await (const chunk of download(context, requireName('cluster', cluster), snapshot)) {
        yield chunk;
        bytes += chunk.length;
        options.onProgress?.(bytes, snapshot.bytes);
      }
    }
    await this.#withTransfer(options, (context) =>
      writeSnapshotFile(path, content(context), options.overwrite ?? false),
    );
    return snapshot;
  }

  /** Stores a file from `etcdctl snapshot save` under the name of a cluster, which need not exist yet. */
  async upload(cluster: string, path: string, options: TransferOptions = {}): Promise<Snapshot> {
    const begin = subjects.snapshotRequest(requireName('cluster', cluster), 'upload');
    return withSnapshotFile(path, async ({ bytes, chunks, read }) => {
      const request = { id: this.#channel.random.id(), bytes };
      const { subject } = await this.#channel.request('server', begin, () => request, UploadBegun, {
        signal: options.signal,
      });
      const part = (name: number | 'end') => ({ subject: `${subject}.${name}`, silent: serverSilent });
      const send = async (chunk: number, _from: number, context: TransferContext) => {
        await ask(context, part(chunk), await read(chunk), Done);
        return Math.min(bytes, (chunk + 1) * TRANSFER.chunkBytes);
      };
      return this.#withTransfer(options, async (context) => {
        for await (const sent of windowed(context, chunks, send)) options.onProgress?.(sent, bytes);
        return (await ask(context, part('end'), {}, UploadEnded)).data;
      });
    });
  }

  async #withTransfer<T>(
    { signal }: CallOptions,
    work: (context: TransferContext) => Promise<T>,
  ): Promise<T> {
    const { bus, clock, random, closed } = this.#channel;
    const controller = childController(signal, closed);
    try {
      return await work({ bus, clock, random, signal: controller.signal });
    } finally {
      controller.abort();
    }
  }
}
