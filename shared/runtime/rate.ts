import type { Clock } from './clock.ts';

interface Rate {
  perSecond: number;
  /** This many may arrive at once after a quiet period. */
  burst: number;
}

/** `onExcess` is called at most once for each key in this period, and idle keys are forgotten as often. */
const REVIEW_MS = 60_000;

/** Limits each key to its own rate, so that a key that floods takes nothing from the others. */
export class RateLimiter {
  readonly #rate: Rate;
  readonly #clock: Clock;
  readonly #onExcess: (key: string) => void;
  /** This holds the time at which each key will have its whole burst again. */
  readonly #refilledAt = new Map<string, number>();
  readonly #reported = new Set<string>();
  #reviewedAt: number;

  constructor(rate: Rate, clock: Clock, onExcess: (key: string) => void) {
    this.#rate = rate;
    this.#clock = clock;
    this.#onExcess = onExcess;
    this.#reviewedAt = clock.now();
  }

  /**
   * Charges `amount` to a key, or returns false if the key has used up its burst. An amount that overshoots the burst
   * is admitted, and the key then waits longer.
   */
  admits(key: string, amount = 1): boolean {
    const now = this.#clock.now();
    if (now - this.#reviewedAt >= REVIEW_MS) this.#review(now);
    const eachMs = 1000 / this.#rate.perSecond;
    const owedMs = Math.max(0, (this.#refilledAt.get(key) ?? now) - now);
    if (Math.round(owedMs / eachMs) < this.#rate.burst) {
      this.#refilledAt.set(key, now + owedMs + amount * eachMs);
      return true;
    }
    if (!this.#reported.has(key)) this.#onExcess(key);
    this.#reported.add(key);
    return false;
  }

  #review(now: number): void {
    this.#reviewedAt = now;
    this.#reported.clear();
    for (const [key, refilledAt] of this.#refilledAt) if (refilledAt <= now) this.#refilledAt.delete(key);
  }
}
