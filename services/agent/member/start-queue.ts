import { TIMING } from '../../../shared/contracts/timing.ts';
import type { Clock } from '../../../shared/runtime/clock.ts';

/**
 * Lets a host's new members start a few at a time, in order of arrival. Dozens of etcds that boot together starve each
 * other, the running members and the agent.
 */
export class StartQueue {
  readonly #clock: Pick<Clock, 'now'>;
  /** The queue entries by member, in order of arrival. */
  readonly #places = new Map<string, { wake: () => void; admittedAt?: number }>();

  constructor(clock: Pick<Clock, 'now'>) {
    this.#clock = clock;
  }

  /** Returns the entries that may start. A slow one stops counting, so that it does not hold up the rest. */
  #front() {
    const { atOnce, holdMs } = TIMING.firstStarts;
    const now = this.#clock.now();
    return [...this.#places.values()]
      .filter(({ admittedAt = now }) => now - admittedAt < holdMs)
      .slice(0, atOnce);
  }

  /** Whether a member may start. If not, it keeps its place, and `wake` is called when a slot is free for it. */
  admits(member: string, wake: () => void): boolean {
    const place = this.#places.get(member) ?? { wake };
    this.#places.set(member, place);
    if (this.#front().includes(place)) place.admittedAt ??= this.#clock.now();
    return place.admittedAt !== undefined;
  }

  leave(member: string): void {
    if (!this.#places.delete(member)) return;
    for (const { wake, admittedAt } of this.#front()) if (admittedAt === undefined) wake();
  }
}
