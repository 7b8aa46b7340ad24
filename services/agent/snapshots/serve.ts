import type { Message } from '../../../shared/bus/bus.ts';
import { errorMessage, QuorateError, type Reason, refuse } from '../../../shared/contracts/errors.ts';
import { parseBody } from '../../../shared/contracts/parse.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { type SnapshotEstimate, TakeRequest, TRANSFER } from '../../../shared/contracts/transfer.ts';
import { type Endpoint, type Etcd, EtcdError, orError } from '../../../shared/etcd/client.ts';
import { childController } from '../../../shared/runtime/abort.ts';
import { sleep } from '../../../shared/runtime/clock.ts';
import { Spool } from '../../../shared/transfer/spool.ts';
import type { AgentDeps } from '../deps.ts';

/**
 * The sources of this host's snapshots, by member incarnation. Each returns undefined if the member is not in the right
 * state. `signal` aborts when the transfer ends, for whatever reason.
 */
interface Sources {
  running(member: string): Endpoint | undefined;
  /** Makes a snapshot from a stopped member's data. The first bytes may take minutes. */
  salvage(member: string, signal: AbortSignal): AsyncIterable<Uint8Array> | undefined;
}

interface Transfer {
  opened: Promise<{ outlook: SnapshotEstimate; spool: Spool } | Reason>;
  ending: AbortController;
  cancelExpiry?: () => void;
}

/** Describes the coming snapshot. The read ensures that it holds every write acknowledged before the request. */
async function readOutlook(etcd: Etcd, own: Endpoint): Promise<SnapshotEstimate> {
  await etcd.read(own);
  const { dbBytes, revision, version } = await etcd.status(own);
  return { bytes: dbBytes, revision, etcdVersion: version };
}

/** Reads what a test restore is later compared with, and what shows that users or roles have changed since. */
async function describeData(etcd: Etcd, own: Endpoint, signal: AbortSignal): Promise<SnapshotEstimate> {
  const ifAnswered = async <T>(call: Promise<T>) => {
    const answer = await orError(call);
    return answer instanceof EtcdError ? undefined : answer;
  };
  const [hashed, authRevision] = await Promise.all([
    ifAnswered(etcd.hash(own, 0, signal)),
    ifAnswered(etcd.authRevision(own)),
  ]);
  return { hashed, authRevision };
}

/** Lets the control plane pull snapshots from this run of the agent. Returns a function that stops serving. */
export function serveSnapshots(deps: AgentDeps, boot: string, sources: Sources): () => void {
  const { bus, clock, etcd, log, machine } = deps;
  const { host } = machine;
  const transfers = new Map<string, Transfer>();

  const failed = (why: string): Reason => ({
    code: 'snapshot-failed',
    host,
    message: `${host} could not give a snapshot: ${why}`,
    hint: `It is tried again. If it keeps failing, read the member's log on ${host}.`,
  });
  const toReason = (error: unknown): Reason => {
    if (error instanceof EtcdError && error.reason) return error.reason;
    return error instanceof QuorateError ? { ...error.toJSON(), host } : failed(errorMessage(error));
  };

  async function open(
    { member, salvage, describe }: TakeRequest & { do: 'open' },
    signal: AbortSignal,
  ): Transfer['opened'] {
    try {
      const own = salvage ? undefined : sources.running(member);
      const outlook = own ? await readOutlook(etcd, own) : {};
      if (own && describe) Object.assign(outlook, await describeData(etcd, own, signal));
      const stream = salvage ? sources.salvage(member, signal) : own && etcd.snapshot(own, signal);
      if (!stream) return failed(salvage ? 'it does not know the member' : 'its member is not running');
      const spool = new Spool(stream);
      // Only the first chunk may be slow. The snapshot scheduler waits for it for as long as this agent answers.
      await spool.read(0, 0);
      return { outlook, spool };
    } catch (error) {
      return toReason(error);
    }
  }

  function close(id: string): void {
    const transfer = transfers.get(id);
    transfers.delete(id);
    transfer?.cancelExpiry?.();
    transfer?.ending.abort();
    transfer?.opened
      .then((opened) => ('spool' in opened ? opened.spool.close() : undefined))
      .catch((error) => log.warn(`cannot clean up after a snapshot: ${errorMessage(error)}`));
  }

  async function answer(request: TakeRequest): Promise<unknown> {
    const id = request.transfer;
    if (request.do === 'close') return close(id);
    if (request.do === 'open' && !transfers.has(id)) {
      const ending = childController(deps.signal);
      transfers.set(id, {
        ending,
        opened: open(request, ending.signal),
      });
    }
    const transfer = transfers.get(id);
    if (!transfer) return refuse(failed('the server had stopped asking for it'));
    // An open snapshot keeps etcd from reusing pages and from defragmenting, so it must not outlive its reader.
    transfer.cancelExpiry?.();
    transfer.cancelExpiry = clock.after(TRANSFER.patienceMs, () => close(id));

    const opened = await (request.do === 'open'
      ? Promise.race([transfer.opened, sleep(clock, TIMING.sweepMs, transfer.ending.signal)])
      : transfer.opened);
    if (!opened) return { ok: true };
    if ('code' in opened) return refuse(opened);
    if (request.do === 'open') return { ok: true, outlook: opened.outlook };
    return opened.spool.read(request.chunk, request.from)?.catch((error) => refuse(toReason(error)));
  }

  async function onRequest({ body, reply }: Message): Promise<void> {
    const request = parseBody(TakeRequest, body);
    const result = request.ok ? await answer(request.value) : request;
    if (result) reply(result);
  }

  const unsubscribe = bus.subscribe(subjects.takeSnapshot(host, boot), onRequest);
  return () => {
    unsubscribe();
    for (const id of [...transfers.keys()]) close(id);
  };
}
