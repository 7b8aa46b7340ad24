import type { Message } from '../../../shared/bus/bus.ts';
import { errorMessage, QuorateError, refuse } from '../../../shared/contracts/errors.ts';
import { parseBody } from '../../../shared/contracts/parse.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { ScratchRequest, type ScratchResult, TRANSFER } from '../../../shared/contracts/transfer.ts';
import { cannotVerify } from '../../../shared/reasons/snapshots.ts';
import { Jobs } from '../../../shared/runtime/jobs.ts';
import { KeyedMutex } from '../../../shared/runtime/keyed-mutex.ts';
import { download } from '../../../shared/transfer/download.ts';
import type { AgentDeps } from '../deps.ts';

/** Lets the control plane have snapshots restored into a scratch etcd, one at a time. Returns a function that stops it. */
export function serveVerifications(deps: AgentDeps, boot: string): () => Promise<void> {
  const { bus, machine } = deps;
  const { host } = machine;
  const jobs = new Jobs<ScratchResult>(deps, { holdMs: TIMING.sweepMs, expiryMs: TRANSFER.patienceMs });
  const mutex = new KeyedMutex();

  async function answer(request: ScratchRequest): Promise<unknown> {
    const { job, cluster, snapshot, from } = request;
    const polled = await jobs.poll(job, ({ signal }) =>
      mutex.run('', () => {
        signal.throwIfAborted();
        return machine.restorer.verify(
          request,
          download({ ...deps, signal }, cluster, snapshot, from),
          signal,
        );
      }),
    );
    return { ok: true, result: polled.done ? polled.result : undefined };
  }

  const toRefusal = (error: unknown) =>
    refuse(error instanceof QuorateError ? error.toJSON() : cannotVerify(host, errorMessage(error)));

  const unsubscribe = bus.subscribe(subjects.verifySnapshot(host, boot), async ({ body, reply }: Message) => {
    const request = parseBody(ScratchRequest, body);
    reply(request.ok ? await answer(request.value).catch(toRefusal) : request);
  });
  return () => {
    unsubscribe();
    return jobs.close();
  };
}
