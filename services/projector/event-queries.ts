import { callerLabel } from '../../shared/bus/allowance.ts';
import { Name } from '../../shared/contracts/names.ts';
import { parseBody, parseValue } from '../../shared/contracts/parse.ts';
import { type Answer, type EventPage, EventsQuery } from '../../shared/contracts/queries.ts';
import { TIMING } from '../../shared/contracts/timing.ts';
import type { Clock } from '../../shared/runtime/clock.ts';
import { KeyedMutex } from '../../shared/runtime/keyed-mutex.ts';
import type { StateCache } from '../../shared/state/state-cache.ts';
import type { History } from './history/history.ts';
import type { OpenQuery } from './open-queries.ts';

/** Answers queries for pages of events. This is how a confined caller, who gets no consumer, reads the log. */
export class EventQueries {
  readonly #state: StateCache;
  readonly #history: History;
  readonly #clock: Clock;
  /** Each caller reads one page at a time, so that none can keep the log busy for the others. */
  readonly #readers = new KeyedMutex();

  constructor(state: StateCache, history: History, clock: Clock) {
    this.#state = state;
    this.#history = history;
    this.#clock = clock;
  }

  /** `token` is the cluster's name from the subject, or undefined for all events that the caller may read. */
  async answer(token: string | undefined, body: string, open: OpenQuery): Promise<Answer<EventPage>> {
    const cluster = parseValue(Name.optional(), token, 'cluster');
    if (!cluster.ok) return cluster;
    const query = parseBody(EventsQuery, body);
    if (!query.ok) return query;
    const { limit, timeoutMs } = query.value;
    const { caller, signal } = open;
    const deadline = this.#clock.now() + timeoutMs;
    const busy = timeoutMs > 0 && open.hold();
    if (busy) return busy;
    await this.#state.catchUp();
    for (let { after } = query.value; ; ) {
      await open.yieldToOthers();
      const refusal = await this.#history.checkReached(after);
      if (refusal) return refusal;
      const request = { cluster: cluster.value, after, limit, caller };
      const page = await this.#readers.run(callerLabel(caller), () => this.#history.page(request));
      const leftMs = deadline - this.#clock.now();
      if (page.events.length > 0 || page.next !== null || leftMs <= 0 || signal.aborted)
        return { ok: true, data: page };
      after = page.seq;
      const hasMoved = () => this.#state.fleet.seq !== page.seq;
      await this.#state.changed.until(hasMoved, Math.min(leftMs, TIMING.sweepMs), signal);
    }
  }
}
