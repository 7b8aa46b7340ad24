import { Allowance } from '../../../shared/bus/allowance.ts';
import type { Message } from '../../../shared/bus/bus.ts';
import { QuorateError, refuse } from '../../../shared/contracts/errors.ts';
import { Name } from '../../../shared/contracts/names.ts';
import { parseBody, parseValue, quote } from '../../../shared/contracts/parse.ts';
import { unknownSnapshot } from '../../../shared/contracts/snapshots.ts';
import { SNAPSHOT_VERBS, subjects } from '../../../shared/contracts/subjects.ts';
import {
  BuildRequest,
  DeleteRequest,
  ListRequest,
  RangesRequest,
  ReadRequest,
  TRANSFER,
  UploadRequest,
  VerifyRequest,
} from '../../../shared/contracts/transfer.ts';
import { authorize } from '../../../shared/domain/access/authorize.ts';
import { newestFirst } from '../../../shared/domain/model/snapshot-order.ts';
import { frameChunk } from '../../../shared/transfer/chunks.ts';
import type { SnapshotDeps } from './deps.ts';
import { DownloadLog } from './download-log.ts';
import { toReason } from './store.ts';
import { Task } from './task.ts';
import { Uploads } from './uploads.ts';

const QUEUE = 'keepers';
const PAGE = 1000;
/** Each request may hold a chunk, so this bounds the memory that readers can tie up. */
const REQUEST_QUOTA = { person: 64, host: 32, all: 128, reserved: 2 };

interface Scheduler {
  id: string;
  submit(task: Task): Promise<unknown>;
  onUpload(cluster: string): Promise<void> | undefined;
}

const TASK_REQUESTS = {
  ranges: RangesRequest,
  build: BuildRequest,
  verify: VerifyRequest,
  delete: DeleteRequest,
};
type TaskVerb = keyof typeof TASK_REQUESTS;
const isTaskVerb = (verb: string): verb is TaskVerb => Object.hasOwn(TASK_REQUESTS, verb);

/** Serves the requests on snapshots. Any server can, for any cluster. Returns a function that stops it. */
export function serveSnapshotRequests(
  deps: SnapshotDeps,
  { id: schedulerId, submit, onUpload }: Scheduler,
): () => Promise<void> {
  const { bus, state, store, log } = deps;
  const downloads = new DownloadLog(deps);
  const uploads = new Uploads(deps, onUpload);
  const inFlight = new Allowance('requests on snapshots in hand', REQUEST_QUOTA, deps);

  async function list(cluster: string, { body }: Message) {
    const request = parseBody(ListRequest, body);
    if (!request.ok) return request;
    const { after } = request.value;
    const stored = await store.list(cluster);
    if (after !== undefined && !stored.some(({ id }) => id === after)) {
      // Retention may have deleted the last snapshot of the previous page. Its description still gives its position.
      const removed = await store.findEvenIfRemoved(cluster, after);
      if (!removed) {
        const hint = 'The list cannot go on after it. Ask for the first page again.';
        return refuse({ ...unknownSnapshot(cluster, after), hint });
      }
      stored.push(removed);
    }
    const all = newestFirst(stored);
    const start = all.findIndex(({ id }) => id === after) + 1;
    const outage = store.remote?.outage(cluster);
    const warnings = outage ? [outage] : store.remote?.warnings(cluster);
    return { ok: true, data: all.slice(start, start + PAGE), more: all.length > start + PAGE, warnings };
  }

  async function read(cluster: string, { body, caller }: Message) {
    const request = parseBody(ReadRequest, body);
    if (!request.ok) return request;
    const { id, chunk } = request.value;
    const check = () =>
      authorize(caller, { kind: 'snapshot', name: cluster, id, cluster: state.fleet.clusters.get(cluster) });
    // Another controller may have made the decision that the agent is acting on.
    if (caller?.role === 'host' && (chunk === 0 || check())) await state.catchUp();
    const objection = check();
    if (objection) return refuse(objection);
    const bytes = await store.read(cluster, id, chunk * TRANSFER.chunkBytes, TRANSFER.chunkBytes);
    if (!bytes) return refuse(unknownSnapshot(cluster, id));
    await downloads.record(cluster, id, chunk, caller);
    return frameChunk(bytes);
  }

  async function upload(cluster: string, { body, caller }: Message) {
    const request = parseBody(UploadRequest, body);
    if (!request.ok) return request;
    const { id, bytes } = request.value;
    await uploads.begin(cluster, id, bytes, caller);
    return { ok: true, subject: subjects.snapshotParts(cluster, schedulerId, id) };
  }

  async function runTask(verb: TaskVerb, cluster: string, { body, caller }: Message) {
    const request = parseBody(TASK_REQUESTS[verb], body);
    return request.ok
      ? submit(Task.parse({ verb, cluster, request: request.value, by: caller?.name ?? 'anonymous' }))
      : request;
  }

  function onRequest(cluster: string, message: Message): Promise<unknown> {
    const verb = message.subject.split('.')[3] ?? '';
    if (verb === 'list') return list(cluster, message);
    if (verb === 'read') return read(cluster, message);
    if (verb === 'upload') return upload(cluster, message);
    if (isTaskVerb(verb)) return runTask(verb, cluster, message);
    throw new QuorateError({
      code: 'unknown-verb',
      message: `verb: ${quote(verb)} is not a request on snapshots`,
      hint: `End the subject with one of: ${SNAPSHOT_VERBS.join(', ')}.`,
    });
  }

  function onPart(cluster: string, { subject, bytes, caller }: Message): Promise<unknown> {
    const [id = '', part = ''] = subject.split('.').slice(-2);
    return uploads.receive(cluster, id, part, bytes, caller);
  }

  const serve = (handle: typeof onRequest) => async (message: Message) => {
    const cluster = parseValue(Name, message.subject.split('.')[2], 'cluster');
    if (!cluster.ok) return message.reply(cluster);
    try {
      message.reply(await inFlight.during(message.caller, () => handle(cluster.value, message)));
    } catch (error) {
      message.reply(refuse(toReason(error, log)));
    }
  };

  const subscriptions = [
    bus.subscribe(subjects.snapshotRequest('*', '*'), serve(onRequest), QUEUE),
    bus.subscribe(`${subjects.snapshotParts('*', schedulerId, '*')}.*`, serve(onPart)),
  ];
  return () => {
    for (const unsubscribe of subscriptions) unsubscribe();
    return uploads.close();
  };
}
