import type { Clock } from '../../../shared/runtime/clock.ts';
import type { Time } from './time.ts';

const EPOCH_MS = Date.UTC(2030, 0, 1);
const NOTHING = () => undefined;

/** One run of a service. Everything that wakes its code passes through here, so it can be paused or killed anywhere. */
export class Process implements Clock {
  readonly name: string;
  alive = true;
  paused = false;
  /** When it last came out of a pause. */
  resumedAt = -1;
  skewMs = 0;
  /** When its wall clock last jumped. */
  jumpedAt = -Infinity;
  readonly #time: Time;
  readonly #bornAt: number;
  readonly #backlog: (() => void)[] = [];
  readonly #onDeath: (() => void)[] = [];
  #trap: { left: number; spring: () => void } | undefined;

  constructor(name: string, time: Time) {
    this.name = name;
    this.#time = time;
    this.#bornAt = time.now;
  }

  now() {
    return this.#time.now - this.#bornAt;
  }

  wall() {
    return new Date(EPOCH_MS + this.#time.now + this.skewMs);
  }

  after(ms: number, fire: () => void) {
    if (ms === Infinity) return NOTHING;
    let cancelled = false;
    const cancel = this.#time.after(Math.max(1, ms), () => this.wake(() => cancelled || fire()));
    return () => {
      cancelled = true;
      cancel();
    };
  }

  /** Runs some of the process's code. The code waits while the process is paused, and is dropped if it is dead. */
  wake(run: () => unknown) {
    if (this.alive && (this.paused || this.#backlog.length > 0)) this.#backlog.push(run);
    else if (this.alive) run();
  }

  /** Returns a promise that settles only while this process runs. */
  pending<T>(start: (resolve: (value: T) => void, reject: (error: Error) => void) => void) {
    return new Promise<T>((resolve, reject) =>
      start(
        (value) => this.wake(() => resolve(value)),
        (error) => this.wake(() => reject(error)),
      ),
    );
  }

  /** Performs a side effect that is visible outside the process. A trap may fire just before or just after it. */
  effect(act: () => void) {
    this.#step();
    if (!this.alive) return;
    act();
    this.#step();
  }

  /** Calls `spring` after this many boundaries. Each side effect has one boundary before it and one after it. */
  trap(boundaries: number, spring: () => void) {
    this.#trap = { left: boundaries, spring };
  }

  disarm() {
    this.#trap = undefined;
  }

  #step() {
    const trap = this.#trap;
    if (!trap || --trap.left > 0) return;
    this.#trap = undefined;
    trap.spring();
  }

  resume() {
    this.paused = false;
    this.resumedAt = this.#time.now;
    const next = () => {
      if (this.paused || !this.alive) return;
      this.#backlog.shift()?.();
      if (this.#backlog.length > 0) this.#time.after(0, next);
    };
    this.#time.after(0, next);
  }

  onDeath(listener: () => void) {
    this.#onDeath.push(listener);
  }

  kill() {
    if (!this.alive) return;
    this.alive = false;
    for (const listener of this.#onDeath) listener();
  }
}
