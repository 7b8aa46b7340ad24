import { BusError } from '../../../shared/bus/bus.ts';
import { QuorateError } from '../../../shared/contracts/errors.ts';
import type { Reader } from '../../../shared/domain/access/scope.ts';
import { seedsInUse } from '../../../shared/domain/access/seeds.ts';
import { KeyedMutex } from '../../../shared/runtime/keyed-mutex.ts';
import { recordAccess } from '../record-access.ts';
import { retryOnConflict } from '../settle.ts';
import type { SnapshotDeps } from './deps.ts';

/** Records each person's download of a snapshot before any of its bytes is sent. */
export class DownloadLog {
  readonly #deps: SnapshotDeps;
  readonly #mutex = new KeyedMutex();

  constructor(deps: SnapshotDeps) {
    this.#deps = deps;
  }

  /** Call this before a chunk is sent. It throws if the chunk must be withheld, since the log takes no event. */
  async record(cluster: string, id: string, chunk: number, caller: Reader): Promise<void> {
    if (caller?.role === 'host') return;
    try {
      await (caller
        ? this.#recordOnce(cluster, id, chunk, caller.name)
        : this.#recordAnonymous(cluster, id, chunk));
    } catch (error) {
      if (!(error instanceof BusError)) throw error;
      const message = `the download of snapshot ${id} of ${cluster} cannot be recorded (${error.message})`;
      // With no caller, the bus is open or this is the control plane itself, so a refusal would protect nothing.
      if (!caller) return this.#deps.log.warn(message);
      const hint = `Nothing was sent. On the server's machine, copy the file from --snapshot-dir or the bucket, or pass control-plane.json as --credentials.`;
      throw new QuorateError({ code: error.refusal?.code ?? 'log-unavailable', message, hint });
    }
  }

  /** An open bus does not tell a person from a host, so any reader of a seed counts as a host that restores it. */
  async #recordAnonymous(cluster: string, id: string, chunk: number): Promise<void> {
    const { state } = this.#deps;
    const isSeed = () => seedsInUse(state.fleet.clusters.get(cluster)).some((seed) => seed.id === id);
    if (chunk > 0 || isSeed()) return;
    await state.catchUp();
    if (!isSeed()) await this.#recordOnce(cluster, id, chunk, 'anonymous');
  }

  /** A download begins with chunk 0. A later chunk counts as one too, unless the log has this caller's download. */
  async #recordOnce(cluster: string, id: string, chunk: number, by: string): Promise<void> {
    const { state } = this.#deps;
    const isRecorded = () => chunk > 0 && state.fleet.downloads.hasSnapshot(cluster, id, by);
    if (isRecorded()) return;
    await this.#mutex.run(`${cluster} ${by}`, () =>
      retryOnConflict(async () => {
        // Another server may have recorded the first chunk.
        await state.catchUp();
        if (isRecorded()) return undefined;
        const seq = await recordAccess(
          this.#deps,
          cluster,
          { type: 'snapshot.downloaded', snapshot: id },
          by,
        );
        return seq === 'conflict' ? seq : state.reach(seq);
      }),
    );
  }
}
