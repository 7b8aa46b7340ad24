import type { Reason } from '../../../../shared/contracts/errors.ts';
import { TIMING } from '../../../../shared/contracts/timing.ts';

/**
 * Repeats the host checks while no start is due, so that what would keep a member from starting is known beforehand.
 * Nobody waits for a run, because a name server or a disk may hold it up.
 */
export class RunningChecks {
  #latest: Reason[] = [];
  #confirmed: Reason[] = [];
  #dueAt = 0;

  /** Returns the problems that the last two runs both found, and begins another run if one is due. */
  read(now: number, run: () => Promise<Reason[]>): Reason[] {
    if (now >= this.#dueAt) {
      this.#dueAt = Infinity;
      void run().then((found) => {
        this.#confirmed = found.filter(({ code }) => this.#latest.some((it) => it.code === code));
        this.#latest = found;
        this.#dueAt = found.length > 0 ? now : now + TIMING.runningCheckMs;
      });
    }
    return this.#confirmed;
  }
}
