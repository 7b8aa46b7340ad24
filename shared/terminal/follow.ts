import { formatDuration } from '../contracts/duration.ts';
import { DetailedError, QuorateError, type Reason } from '../contracts/errors.ts';
import type { OperationView } from '../contracts/views.ts';
import { childController } from '../runtime/abort.ts';
import { systemClock } from '../runtime/clock.ts';
import type { Receipt } from '../sdk/options.ts';
import { createProgress, memberLabel } from './progress.ts';

function describeTimeout(
  timeoutMs: number,
  operation: OperationView | undefined,
  outage: Reason | undefined,
): Reason {
  const stages =
    operation?.members.map((member) => `${memberLabel(member, operation)} is at ${member.stage}`) ?? [];
  const waits = outage ? [outage] : (operation?.waitingFor ?? []);
  return {
    code: 'timeout',
    message: [
      `still in progress after ${formatDuration(timeoutMs)}${stages.length > 0 ? `: ${stages.join(', ')}` : ''}`,
      ...waits.map(({ message }) => message),
    ].join('; '),
    hint: `Only the waiting has ended: the operation goes on. Follow it with: quorate status ${operation?.clusters[0] ?? ''}`.trim(),
  };
}

/**
 * Shows the progress of an operation until it is done. At the timeout it throws an error that says how far the
 * operation has got. `spentMs` is the part of the timeout that is already used up.
 */
export async function follow(
  receipt: Pick<Receipt, 'changed' | 'seq' | 'operation' | 'wait'>,
  timeoutMs: number,
  interrupted: AbortSignal,
  spentMs = 0,
): Promise<OperationView | undefined> {
  const progress = createProgress(receipt.changed ? receipt.seq : 0);
  const waiting = childController(interrupted);
  let latest: OperationView | undefined;
  let outage: Reason | undefined;
  const cancel = systemClock.after(Math.max(0, timeoutMs - spentMs), () => {
    const details = {
      operation: receipt.operation,
      state: latest?.state,
      members: latest?.members,
      waitingFor: latest?.waitingFor,
    };
    waiting.abort(new DetailedError(describeTimeout(timeoutMs, latest, outage), details));
  });
  try {
    return await receipt.wait({
      signal: waiting.signal,
      onProgress(operation) {
        [latest, outage] = [operation, undefined];
        progress.show(operation);
      },
      onOutage(reason) {
        outage = reason;
        progress.outage(reason);
      },
    });
  } catch (error) {
    if (!(error instanceof QuorateError) || latest?.state !== 'failed') throw error;
    throw new DetailedError(error.toJSON(), {
      operation: latest.id,
      state: latest.state,
      members: latest.members,
    });
  } finally {
    cancel();
    waiting.abort();
    progress.end();
  }
}
