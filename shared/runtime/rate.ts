import type { Clock } from './clock.ts';

interface Rate {
  perSecond: number;
  /** How many may come at once after a quiet spell. */
  burst: number;
}

/** How often `onExcess` is told of one key, and how often keys that have gone quiet are forgotten. */
const REVIEW_MS = 60_000;

/** Holds each key to a rate of its own, so that one that floods takes nothing from the others. */
export class RateLimiter {
  readonly #rate: Rate;
  readonly #clock: Clock;
  readonly #onExcess: (key: string) => void;
  /** When each key will have its whole burst again. */
  readonly #restedAt = new Map<string, number>();
  readonly #told = new Set<string>();
  #reviewedAt: number;

  constructor(rate: Rate, clock: Clock, onExcess: (key: string) => void) {
    this.#rate = rate;
    this.#clock = clock;
    this.#onExcess = onExcess;
    this.#reviewedAt = clock.now();
  }

  /** Counts `amount` more for this key, unless it has used up its burst. What overshoots the burst is owed. */
  admits(key: string, amount = 1): boolean {
    const now = this.#clock.now();
    if (now - this.#reviewedAt >= REVIEW_MS) this.#review(now);
    const eachMs = 1000 / this.#rate.perSecond;
    const owedMs = Math.max(0, (this.#restedAt.get(key) ?? now) - now);
    if (Math.round(owedMs / eachMs) < this.#rate.burst) {
      this.#restedAt.set(key, now + owedMs + amount * eachMs);
      return true;
    }
    if (!this.#told.has(key)) this.#onExcess(key);
    this.#told.add(key);
    return false;
  }

  #review(now: number): void {
    this.#reviewedAt = now;
    this.#told.clear();
    for (const [key, restedAt] of this.#restedAt) if (restedAt <= now) this.#restedAt.delete(key);
  }
}
