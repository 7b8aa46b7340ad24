import * as z from 'zod';
import { type Message, onOutage } from '../../../shared/bus/bus.ts';
import { refuse } from '../../../shared/contracts/errors.ts';
import { Count, Id, StoredName } from '../../../shared/contracts/names.ts';
import { parseBody } from '../../../shared/contracts/parse.ts';
import { Snapshot } from '../../../shared/contracts/snapshots.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { CHUNK_MARK, TRANSFER } from '../../../shared/contracts/transfer.ts';
import { frameChunk } from '../../../shared/transfer/chunks.ts';
import type { SnapshotDeps } from './deps.ts';
import type { ShardOwnership } from './shard-ownership.ts';
import { type FolderAccess, toReason } from './store.ts';
import { Task } from './task.ts';
import type { Tasks } from './tasks.ts';

const Request = z.discriminatedUnion('do', [
  z.object({ do: z.literal('task'), task: Task }),
  z.object({ do: z.literal('list'), cluster: StoredName }),
  z.object({ do: z.literal('hold'), cluster: StoredName, id: Id }),
  z.object({
    do: z.literal('read'),
    cluster: StoredName,
    id: Id,
    offset: Count,
    length: Count.max(TRANSFER.chunkBytes),
  }),
]);
type Request = z.infer<typeof Request>;

const decodeText = (bytes: Uint8Array): string => new TextDecoder().decode(bytes);

/** Passes tasks to the scheduler of their cluster, and reads the folders of the other servers that share a bucket. */
export class OtherSchedulers implements FolderAccess {
  readonly #deps: SnapshotDeps;
  readonly #ownership: ShardOwnership;
  readonly #tasks: Tasks;

  constructor(deps: SnapshotDeps, ownership: ShardOwnership, tasks: Tasks) {
    this.#deps = deps;
    this.#ownership = ownership;
    this.#tasks = tasks;
  }

  /** Answers the others. Returns a function that stops it. */
  serve(): () => void {
    const { bus, log } = this.#deps;
    return bus.subscribe(subjects.toScheduler(this.#ownership.self), async ({ body, reply }: Message) => {
      const request = parseBody(Request, body);
      reply(
        request.ok
          ? await this.#answer(request.value).catch((error) => refuse(toReason(error, log)))
          : request,
      );
    });
  }

  async #answer(request: Request): Promise<unknown> {
    if (request.do === 'task') return this.#tasks.poll(request.task);
    const own = this.#deps.store.remote?.own;
    if (request.do === 'list') return (await own?.list(request.cluster)) ?? [];
    if (request.do === 'hold') return (await own?.hold(request.cluster, request.id)) ?? false;
    const bytes = await own?.read(request.cluster, request.id, request.offset, request.length);
    return bytes ? frameChunk(bytes) : false;
  }

  /** Returns the task's answer or refusal. If its scheduler has just gone, the sender's next request finds another. */
  async submit(task: Task): Promise<unknown> {
    const { bus, log } = this.#deps;
    const owner = this.#ownership.ownerOf(task.cluster);
    if (owner === this.#ownership.self)
      return this.#tasks.poll(task).catch((error) => refuse(toReason(error, log)));
    const request: Request = { do: 'task', task };
    return bus.request(subjects.toScheduler(owner), request, TIMING.requestTimeoutMs).then(
      JSON.parse,
      onOutage(() => ({ ok: true, warnings: [] })),
    );
  }

  /** A server that does not answer has nothing to give. */
  async #askAll(request: Request): Promise<Uint8Array[]> {
    const ask = (scheduler: string) =>
      this.#deps.bus
        .requestBytes(subjects.toScheduler(scheduler), request, TIMING.probeTimeoutMs)
        .catch(onOutage(() => []));
    return (await Promise.all(this.#ownership.others.map(ask))).flat();
  }

  async list(cluster: string): Promise<Snapshot[]> {
    return (await this.#askAll({ do: 'list', cluster })).flatMap((answer) => {
      const parsed = parseBody(z.array(Snapshot), decodeText(answer), Infinity);
      return parsed.ok ? parsed.value : [];
    });
  }

  hold = async (cluster: string, id: string): Promise<boolean> =>
    (await this.#askAll({ do: 'hold', cluster, id })).some((answer) => decodeText(answer) === 'true');

  read = async (
    cluster: string,
    id: string,
    offset: number,
    length: number,
  ): Promise<Uint8Array | undefined> =>
    (await this.#askAll({ do: 'read', cluster, id, offset, length }))
      .find((answer) => answer[0] === CHUNK_MARK)
      ?.subarray(1);
}
