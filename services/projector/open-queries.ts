import { Allowance, callerLabel } from '../../shared/bus/allowance.ts';
import type { Bus } from '../../shared/bus/bus.ts';
import { type Departure, Departures, type Sender } from '../../shared/bus/departures.ts';
import type { Caller } from '../../shared/contracts/access.ts';
import { type Reason, type Refusal, refuse } from '../../shared/contracts/errors.ts';
import { LIMITS, QUOTAS } from '../../shared/contracts/limits.ts';
import type { Answer } from '../../shared/contracts/queries.ts';
import { childController } from '../../shared/runtime/abort.ts';
import type { Runtime } from '../../shared/runtime/runtime.ts';
import { TimeShare } from '../../shared/runtime/time-share.ts';

/** One query, for as long as the projector works on it. */
export interface OpenQuery {
  caller: Caller | undefined;
  /** Aborts when the projector stops, or when it gives up on this query. */
  signal: AbortSignal;
  /** Await this before each piece of work, so that a caller with many queries does not hold up the others. */
  yieldToOthers(): Promise<void> | undefined;
  /** Call this before the query waits for a change. It refuses if the caller has too many waiting queries. */
  hold(): Refusal | undefined;
}

type Work = (query: OpenQuery) => Promise<Answer>;

interface Held {
  since: number;
  giveUp(reason: Reason): void;
}

const GONE: Record<Departure, Reason> = {
  disconnected: { code: 'closed', message: 'the connection that asked has ended', hint: 'Ask again.' },
  revoked: {
    code: 'credentials-refused',
    message: 'the access of the caller has been revoked',
    hint: 'Ask an operator to grant it again.',
  },
  unsure: { code: 'view-behind', message: 'the projector has lost the bus meanwhile', hint: 'Ask again.' },
};

const DISPLACED: Reason = {
  code: 'busy',
  message: `this query was held for over ${LIMITS.heldQueryMs / 1000} s, and has made room for a newer one at the limit`,
  hint: 'Ask again. For a long wait, ask repeatedly with a short timeout.',
};

const ANSWERED = Symbol('answered');

/** A query counts once for each KiB of its body, because a larger query costs more to keep. */
const queryWeight = (chars: number): number =>
  Math.max(1, Math.ceil(Math.min(chars, LIMITS.requestBytes) / 1024));

/**
 * Keeps each caller's queries within its limits, and gives up those of a caller that has gone. Waiting queries are
 * counted separately, so that a caller with too many of them can still ask for the current state.
 */
export class OpenQueries {
  readonly #runtime: Runtime;
  readonly #departures: Departures;
  readonly #timeShare: TimeShare;
  readonly #active: Allowance;
  readonly #waiting: Allowance;
  /** The waiting queries of each caller, oldest first. */
  readonly #held = new Map<string, Set<Held>>();

  constructor(bus: Bus, runtime: Runtime) {
    this.#runtime = runtime;
    this.#departures = new Departures(bus);
    this.#timeShare = new TimeShare(runtime.clock);
    this.#active = new Allowance('queries being answered', QUOTAS.queries, runtime);
    this.#waiting = new Allowance('queries held open', QUOTAS.queries, runtime);
  }

  /** Returns the answer of `work`, or why the query was refused or given up. `chars` is the length of its body. */
  run(sender: Sender, chars: number, work: Work): Promise<Answer> {
    const { caller } = sender;
    const weight = queryWeight(chars);
    const active = this.#active.take(caller, weight);
    // A refusal must be cheap, so the connection is parsed only for an admitted query. The message is not retained.
    return active.ok
      ? this.#runAdmitted({ caller, connection: sender.connection }, weight, active, work)
      : Promise.resolve(active);
  }

  async #runAdmitted(
    sender: Sender,
    weight: number,
    active: { release(): void },
    work: Work,
  ): Promise<Answer> {
    const { caller } = sender;
    const name = callerLabel(caller);
    const ending = childController(this.#runtime.signal);
    let leave = active.release;
    let givenUp: Refusal | undefined;
    const giveUp = (reason: Reason) => {
      givenUp ??= refuse(reason);
      leave();
      ending.abort(reason);
    };
    const hold = () => {
      if (givenUp) return givenUp;
      this.#evictOld(caller, weight);
      const reservation = this.#waiting.take(caller, weight);
      if (!reservation.ok) return reservation;
      active.release();
      const held = { since: this.#runtime.clock.now(), giveUp };
      const own = this.#held.get(name) ?? new Set();
      this.#held.set(name, own.add(held));
      leave = () => {
        reservation.release();
        if (own.delete(held) && own.size === 0) this.#held.delete(name);
      };
      return undefined;
    };
    const unwatch = this.#departures.watch(sender, (departure) => giveUp(GONE[departure]));
    try {
      const yieldToOthers = () => caller && this.#timeShare.turn(name);
      const answer = await work({ caller, signal: ending.signal, yieldToOthers, hold });
      return givenUp ?? answer;
    } finally {
      unwatch();
      leave();
      ending.abort(ANSWERED);
    }
  }

  /** Evicts a caller's old queries at its limit. A departure can be missed, and must not lock it out for a day. */
  #evictOld(caller: Caller | undefined, weight: number): void {
    const now = this.#runtime.clock.now();
    for (const { since, giveUp } of this.#held.get(callerLabel(caller)) ?? []) {
      if (this.#waiting.hasRoomFor(caller, weight) || now - since <= LIMITS.heldQueryMs) return;
      giveUp(DISPLACED);
    }
  }

  close(): void {
    this.#departures.close();
  }
}
