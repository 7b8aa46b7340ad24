import { BusError } from '../../shared/bus/bus.ts';
import { type Refusal, refuse } from '../../shared/contracts/errors.ts';
import type { StateCache } from '../../shared/state/state-cache.ts';

/**
 * Catches up with the log, or returns the refusal to send if it cannot be read. Call it before answering an agent,
 * since another controller may just have added or removed that agent's member, or ended its cluster.
 */
export async function catchUpOrRefuse(state: StateCache): Promise<Refusal | undefined> {
  try {
    await state.catchUp();
    return undefined;
  } catch (error) {
    if (!(error instanceof BusError)) throw error;
    return refuse({ code: 'log-unavailable', message: error.message, hint: 'Ask again.' });
  }
}
