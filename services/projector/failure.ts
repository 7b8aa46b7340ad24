import { BusError } from '../../shared/bus/bus.ts';
import { type Refusal, refuse } from '../../shared/contracts/errors.ts';
import type { Log } from '../../shared/runtime/runtime.ts';

/** Turns an error that a query threw into a refusal. Anything but an outage of the bus is logged as a bug. */
export function toRefusal(error: unknown, query: string, log: Log): Refusal {
  if (error instanceof BusError) {
    return refuse({
      code: 'view-behind',
      message: `the view is not up to date: ${error.message}`,
      hint: 'Ask again.',
    });
  }
  log.error({ err: error, query }, 'a query met a bug');
  return refuse({
    code: 'internal',
    message: 'the projector failed on this query',
    hint: 'Its log has the details. Please report this.',
  });
}
