import type { Progress } from '../../../shared/contracts/report.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';

/** Measures how fast a member applies raft entries, from the answers to its status probes. */
export class ProgressGauge {
  readonly #samples: { at: number; index: number }[] = [];
  #answeringSince: number | undefined;
  #advancedAt = 0;

  /** `index` is undefined if the member did not answer. */
  record(at: number, index: number | undefined): void {
    this.#answeringSince = index === undefined ? undefined : (this.#answeringSince ?? at);
    if (index === undefined) return;
    if (index !== this.#samples.at(-1)?.index) this.#advancedAt = at;
    this.#samples.push({ at, index });
    while (at - (this.#samples[1]?.at ?? at) >= TIMING.progressWindowMs) this.#samples.shift();
  }

  read(now: number): Progress | undefined {
    const [first, last] = [this.#samples[0], this.#samples.at(-1)];
    if (!first || !last || this.#answeringSince === undefined) return undefined;
    // A rate over less than a second would be mostly noise.
    const seconds = Math.max(1, (last.at - first.at) / 1000);
    return {
      answeringMs: Math.round(last.at - this.#answeringSince),
      entriesPerSecond: Math.round((Math.max(0, last.index - first.index) / seconds) * 100) / 100,
      idleMs: Math.round(now - this.#advancedAt),
    };
  }
}
