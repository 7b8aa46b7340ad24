import { TIMING } from '../../../shared/contracts/timing.ts';
import type { Clock } from '../../../shared/runtime/clock.ts';

/**
 * Lets a host's new members start a few at a time, in the order in which they came. Dozens of etcds that boot together
 * starve each other, the members that serve, and the agent that is to see them start.
 */
export class StartQueue {
  readonly #clock: Pick<Clock, 'now'>;
  /** By member, first come first. */
  readonly #places = new Map<string, { wake: () => void; admittedAt?: number }>();

  constructor(clock: Pick<Clock, 'now'>) {
    this.#clock = clock;
  }

  /** Those that may go on now. One that is slow no longer counts, so that it holds up nobody for long. */
  #front() {
    const { atOnce, holdMs } = TIMING.firstStarts;
    const now = this.#clock.now();
    return [...this.#places.values()]
      .filter(({ admittedAt = now }) => now - admittedAt < holdMs)
      .slice(0, atOnce);
  }

  /** Whether a member may start. If not it keeps its place, and `wake` is called when one ahead of it has left. */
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
