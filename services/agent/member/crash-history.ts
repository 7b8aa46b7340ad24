import ms from 'ms';
import type { Assignment } from '../../../shared/contracts/assignment.ts';
import type { Reason } from '../../../shared/contracts/errors.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';

/** Remembers the recent exits of a member that had served, so that it does not look well between them. */
export class CrashHistory {
  #exits: { at: number; reason: Reason }[] = [];

  record(at: number, reason: Reason): void {
    // An exit after the member had proved itself starts a new count.
    const earlier = this.#isOver(at) ? [] : this.#exits;
    this.#exits = [...earlier.filter((exit) => at - exit.at < TIMING.crashLoop.windowMs), { at, reason }];
  }

  clear(): void {
    this.#exits = [];
  }

  get #spanMs(): number {
    return (this.#exits.at(-1)?.at ?? 0) - (this.#exits[0]?.at ?? 0);
  }

  /** The median, so that one exit long before the others does not stretch it. */
  get #gapMs(): number {
    const gaps = this.#exits.slice(1).map(({ at }, index) => at - (this.#exits[index]?.at ?? at));
    return gaps.sort((a, b) => a - b)[(gaps.length - 1) >> 1] ?? 0;
  }

  get #proofMs(): number {
    const { least, most } = TIMING.crashLoop.proofMs;
    return Math.min(most, Math.max(least, 2 * this.#gapMs));
  }

  #isOver(now: number): boolean {
    return (
      this.#exits.length >= TIMING.crashLoop.exits && now - (this.#exits.at(-1)?.at ?? 0) >= this.#proofMs
    );
  }

  warning({ host, cluster }: Pick<Assignment, 'host' | 'cluster'>, now: number): Reason | undefined {
    const last = this.#exits.at(-1)?.reason;
    if (!last || this.#exits.length < TIMING.crashLoop.exits || this.#isOver(now)) return undefined;
    const roughly = (duration: number) => ms(Math.max(1000, duration), { long: true });
    const how = last.message.replace(`etcd on ${host} `, '');
    return {
      code: 'crash-loop',
      host,
      message: `etcd on ${host} keeps dying: ${this.#exits.length} times in ${roughly(this.#spanMs)}, about every ${roughly(this.#gapMs)}. The last time, it ${how}`,
      hint: `${last.hint.replace(/\.?$/, '.')} It counts as healthy again after ${roughly(this.#proofMs)} with no exit. To move the member to another host: quorate replace ${cluster} ${host} NEW`,
    };
  }
}
