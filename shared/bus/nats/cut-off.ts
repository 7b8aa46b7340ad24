import { TIMING } from '../../contracts/timing.ts';
import { sleep, systemClock } from '../../runtime/clock.ts';
import type { BusError, EventLog } from '../bus.ts';
import { asBusError, jetStreamCode } from './errors.ts';
import { NO_SUCH_STREAM } from './log.ts';

const RETRY_MS = 250;
/** How long to wait after a probe that succeeded, and after one that failed. */
const USUAL_PACE = { intervalMs: TIMING.heartbeatMs, retryMs: RETRY_MS };
/** Hosts probe less often, because there are many of them and each probe costs a server two messages. */
const HOST_PACE = { intervalMs: 5000, retryMs: 4 * RETRY_MS };
/** How long the log may go without answering. Most elections end sooner, and are no reason to change nodes. */
const MAX_SILENCE_MS = 8000;

/** Detects that the connected node is cut off from its NATS cluster. Such a node still answers clients' pings. */
export class CutOffDetector {
  readonly #log: EventLog;
  /** How many nodes in a row could not reach the log. The more there are, the longer the next one is given. */
  #failedNodes = 0;

  constructor(log: EventLog) {
    this.#log = log;
  }

  async #probe(asHost: boolean): Promise<BusError | undefined> {
    try {
      // A host has no permission to ask for the log's last sequence.
      await (asHost ? this.#log.get({ seq: 1 }) : this.#log.lastSeq());
      return undefined;
    } catch (thrown) {
      const error = asBusError(thrown);
      return error.refusal || jetStreamCode(error.cause) === NO_SUCH_STREAM ? undefined : error;
    }
  }

  /** Resolves with the reason to try another node, or with undefined once the connection has `ended`. */
  async untilCutOff(asHost: boolean, ended: AbortSignal): Promise<BusError | undefined> {
    const { intervalMs, retryMs } = asHost ? HOST_PACE : USUAL_PACE;
    let leaveAt = systemClock.now() + Math.min(MAX_SILENCE_MS, RETRY_MS * (2 ** this.#failedNodes++ - 1));
    while (!ended.aborted) {
      const trouble = await this.#probe(asHost);
      if (ended.aborted) break;
      if (trouble && systemClock.now() >= leaveAt) return trouble;
      if (!trouble) {
        this.#failedNodes = 0;
        leaveAt = systemClock.now() + MAX_SILENCE_MS;
      }
      await sleep(systemClock, trouble ? retryMs : intervalMs, ended);
    }
    return undefined;
  }
}
