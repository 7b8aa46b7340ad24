import { TIMING } from '../contracts/timing.ts';
import type { Endpoint, Etcd } from '../etcd/client.ts';
import { type Clock, sleep } from '../runtime/clock.ts';

/**
 * An agent's notice that it is about to move leadership. Raft drops the writes that reach the leader during a move, so
 * the notice goes into the agent's report and from there into the view, and proxies hold calls back while it is there.
 */
export class LeaderNotice {
  readonly #clock: Clock;
  readonly #report: () => void;
  #isGiven = false;
  #failedAt = -Infinity;

  constructor(clock: Clock, report: () => void) {
    this.#clock = clock;
    this.#report = report;
  }

  get isGiven(): boolean {
    return this.#isGiven;
  }

  /** Gives the notice, runs `move` once the writes have paused, and returns what it returns: whether it has worked. */
  async during(etcd: Etcd, voter: Endpoint, move: () => Promise<boolean>): Promise<boolean> {
    if (this.#clock.now() - this.#failedAt < TIMING.leaderNotice.afterFailureMs) return move();
    let hasWorked = false;
    this.#set(true);
    try {
      await this.#awaitPause(etcd, voter);
      hasWorked = await move();
      return hasWorked;
    } finally {
      if (!hasWorked) this.#failedAt = this.#clock.now();
      this.#set(false);
    }
  }

  #set(isGiven: boolean): void {
    this.#isGiven = isGiven;
    this.#report();
  }

  async #awaitPause(etcd: Etcd, voter: Endpoint): Promise<void> {
    const { quietMs, mostMs } = TIMING.leaderNotice;
    const deadline = this.#clock.now() + mostMs;
    let last: number | undefined;
    while (this.#clock.now() < deadline) {
      const { raftIndex } = await etcd.status(voter);
      if (raftIndex === last) return;
      last = raftIndex;
      await sleep(this.#clock, quietMs);
    }
  }
}
