import { TIMING } from '../../contracts/timing.ts';
import { sleep, systemClock } from '../../runtime/clock.ts';
import type { BusError, EventLog } from '../bus.ts';
import { asBusError, jetStreamCodeOf } from './errors.ts';
import { NO_SUCH_STREAM } from './log.ts';

/** Hosts are many, and each look costs a server two messages. */
const HOST_INTERVAL_MS = 5000;
const RETRY_MS = 250;
/** Since the last answer. Most elections are over by then, and an election is no reason to move. */
const PATIENCE_MS = 8000;

/** A node that is cut off from the rest of its cluster still takes clients and answers their pings. */
export class CutOffWatch {
  readonly #log: EventLog;
  /** How many nodes in a row have not led to the log. When none does, moving on gets slower. */
  #fruitless = 0;

  constructor(log: EventLog) {
    this.#log = log;
  }

  async #trouble(asHost: boolean): Promise<BusError | undefined> {
    try {
      // A host may not ask where the log ends.
      await (asHost ? this.#log.get({ seq: 1 }) : this.#log.lastSeq());
      return undefined;
    } catch (thrown) {
      const error = asBusError(thrown);
      return error.refusal || jetStreamCodeOf(error.cause) === NO_SUCH_STREAM ? undefined : error;
    }
  }

  /** Resolves with why to try another node, or with nothing when the connection has `ended`. */
  async watch(asHost: boolean, ended: AbortSignal): Promise<BusError | undefined> {
    let leaveAt = systemClock.now() + Math.min(PATIENCE_MS, RETRY_MS * (2 ** this.#fruitless++ - 1));
    while (!ended.aborted) {
      const trouble = await this.#trouble(asHost);
      if (ended.aborted) break;
      if (trouble && systemClock.now() >= leaveAt) return trouble;
      if (!trouble) this.#fruitless = 0;
      const restMs = trouble ? (asHost ? 4 : 1) * RETRY_MS : asHost ? HOST_INTERVAL_MS : TIMING.heartbeatMs;
      if (!trouble) leaveAt = systemClock.now() + PATIENCE_MS;
      await sleep(systemClock, restMs, ended);
    }
    return undefined;
  }
}
