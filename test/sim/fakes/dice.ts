import type { Random } from '../../../shared/runtime/random.ts';

/** A seeded random number generator (sfc32). All of a run's randomness comes from instances of it. */
export class Dice implements Random {
  readonly #state: Uint32Array;

  constructor(seed: number) {
    this.#state = Uint32Array.of(0x9e3779b9, 0x243f6a88, seed, 1);
    for (let i = 0; i < 15; i++) this.#next();
  }

  #next() {
    const s = this.#state;
    const result = (s[0] + s[1] + s[3]++) >>> 0;
    s[0] = s[1] ^ (s[1] >>> 9);
    s[1] = s[2] + (s[2] << 3);
    s[2] = ((s[2] << 21) | (s[2] >>> 11)) + result;
    return result;
  }

  /** Returns a new generator whose use does not affect this one. */
  fork() {
    return new Dice(this.#next());
  }

  fraction() {
    return this.#next() / 2 ** 32;
  }

  id() {
    return [this.#next(), this.#next()].map((half) => half.toString(16).padStart(8, '0')).join('');
  }

  chance(probability: number) {
    return probability > 0 && this.fraction() < probability;
  }

  between(least: number, most: number) {
    return least + this.fraction() * (most - least);
  }

  pick<T>(items: readonly T[]): T {
    return items[Math.floor(this.fraction() * items.length)];
  }

  some<T>(items: readonly T[], count: number): T[] {
    const left = [...items];
    return Array.from(
      { length: Math.min(count, left.length) },
      () => left.splice(Math.floor(this.fraction() * left.length), 1)[0],
    );
  }

  weighted<K extends string>(weights: Record<K, number>): K {
    const entries = Object.entries(weights) as [K, number][];
    let left = this.fraction() * entries.reduce((sum, [, weight]) => sum + weight, 0);
    for (const [key, weight] of entries) {
      left -= weight;
      if (left < 0) return key;
    }
    return entries[0][0];
  }
}
