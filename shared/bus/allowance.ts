import type { Caller } from '../contracts/access.ts';
import { type Refusal, refuse } from '../contracts/errors.ts';
import type { Quota } from '../contracts/limits.ts';
import { RateLimiter } from '../runtime/rate.ts';
import type { Runtime } from '../runtime/runtime.ts';

type Reservation = { ok: true; release(): void } | Refusal;

/** Names a caller in messages and counts. Anonymous callers, as on an open bus, count as one. */
export const callerLabel = (caller: Caller | undefined): string =>
  caller ? `the ${caller.role} ${caller.name}` : '';

export const WARNING_RATE = { perSecond: 1 / 60, burst: 1 };

/** Limits how much of a shared resource each caller holds, so that no caller can use it all up. */
export class Allowance {
  readonly #what: string;
  readonly #quota: Quota;
  readonly #log: Runtime['log'];
  readonly #warningRate: RateLimiter;
  readonly #held = new Map<string, number>();
  #total = 0;

  /** `what` names the resource in messages, where it follows a number: "queries held open". */
  constructor(what: string, quota: Quota, { clock, log }: Pick<Runtime, 'clock' | 'log'>) {
    this.#what = what;
    this.#quota = quota;
    this.#log = log;
    this.#warningRate = new RateLimiter(WARNING_RATE, clock, () => undefined);
  }

  /** Returns why the caller cannot take `amount` more, or undefined if it can. */
  #checkLimit(caller: Caller | undefined, amount: number): string | undefined {
    const { person, host, all, reserved } = this.#quota;
    const wanted = (this.#held.get(callerLabel(caller)) ?? 0) + amount;
    const own = caller?.role === 'host' ? host : person;
    if (caller && wanted > own) return `${callerLabel(caller)} is at its limit of ${own} ${this.#what}`;
    if (this.#total + amount > all && wanted > reserved)
      return `the server is at its limit of ${all} ${this.#what}`;
    return undefined;
  }

  hasRoomFor(caller: Caller | undefined, amount = 1): boolean {
    return this.#checkLimit(caller, amount) === undefined;
  }

  /** Reserves `amount` for the caller, or refuses. Calling `release` more than once is harmless. */
  take(caller: Caller | undefined, amount = 1): Reservation {
    const name = callerLabel(caller);
    const message = this.#checkLimit(caller, amount);
    if (message !== undefined) {
      if (this.#warningRate.admits(name)) this.#log.warn({ caller: caller?.name }, message);
      const hint =
        'Nothing was changed. Ask again shortly. If that does not help, look for a program that asks in a loop, or give each program credentials of its own.';
      return refuse({ code: 'busy', message, hint });
    }
    this.#count(name, amount);
    let left = amount;
    const release = () => {
      this.#count(name, -left);
      left = 0;
    };
    return { ok: true, release };
  }

  /** Reserves one unit while `work` runs, or refuses without starting it. */
  async during<T>(caller: Caller | undefined, work: () => Promise<T>): Promise<T | Refusal> {
    const taken = this.take(caller);
    if (!taken.ok) return taken;
    try {
      return await work();
    } finally {
      taken.release();
    }
  }

  #count(name: string, change: number): void {
    const held = (this.#held.get(name) ?? 0) + change;
    if (held > 0) this.#held.set(name, held);
    else this.#held.delete(name);
    this.#total += change;
  }
}
