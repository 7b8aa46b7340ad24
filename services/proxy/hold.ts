import { TIMING } from '../../shared/contracts/timing.ts';
import type { Clock } from '../../shared/runtime/clock.ts';

/** Says when clients' calls are held back: while leadership moves, but never for long, since the view may be stale. */
export class Hold {
  readonly #clock: Clock;
  readonly #onChange: (isOn: boolean) => void;
  #isMoving = false;
  #cancelTimer: (() => void) | undefined;

  constructor(clock: Clock, onChange: (isOn: boolean) => void) {
    this.#clock = clock;
    this.#onChange = onChange;
  }

  get isOn(): boolean {
    return this.#cancelTimer !== undefined;
  }

  update(isMoving: boolean): void {
    if (isMoving === this.#isMoving) return;
    this.#isMoving = isMoving;
    if (isMoving) this.#begin();
    else this.#end();
  }

  #begin(): void {
    this.#cancelTimer = this.#clock.after(TIMING.leaderNotice.holdMs, () => this.#end());
    this.#onChange(true);
  }

  #end(): void {
    if (!this.#cancelTimer) return;
    this.#cancelTimer();
    this.#cancelTimer = undefined;
    this.#onChange(false);
  }
}
