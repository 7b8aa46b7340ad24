import ms from 'ms';
import type { Assignment } from '../../../../shared/contracts/assignment.ts';
import type { Reason } from '../../../../shared/contracts/errors.ts';
import { bytes } from '../../../../shared/runtime/words.ts';

const MINUTE_MS = 60_000;
const HOUR_MS = 60 * MINUTE_MS;

/**
 * Growth counts only if it has lasted for three periods in a row, so that one bulk load causes no warning. The longer
 * it has lasted, the further ahead it is projected.
 */
const TRENDS = [
  { periodMs: 6000, horizonMs: 15 * MINUTE_MS },
  { periodMs: MINUTE_MS, horizonMs: 2 * HOUR_MS },
  { periodMs: 10 * MINUTE_MS, horizonMs: 24 * HOUR_MS },
  { periodMs: 2 * HOUR_MS, horizonMs: 7 * 24 * HOUR_MS },
];
const PERIODS = 3;
/** The time that is left is rounded up to one of these, because each new message causes a report. */
const DEADLINES_MS = [1, 2, 5, 15, 30, 60, 120, 360, 720, 1440, 2880, 5760, 10_080].map(
  (it) => it * MINUTE_MS,
);

interface Sample {
  at: number;
  dbBytes: number;
}

/** Returns the growth in bytes per millisecond during the slowest of the periods between these samples. */
const slowestRate = (samples: Sample[]): number =>
  Math.min(
    ...samples.flatMap((after, index) => {
      const before = samples[index - 1];
      return before ? (after.dbBytes - before.dbBytes) / (after.at - before.at) : [];
    }),
  );

/**
 * Projects when a database will reach its quota. It follows the size of the file, which is what the quota limits, and
 * which stays the same while compactions free as much as is written.
 */
export class GrowthGauge {
  readonly #trends = TRENDS.map((trend) => ({ ...trend, samples: [] as Sample[] }));
  #dbBytes = 0;

  record(at: number, dbBytes: number): void {
    for (const trend of this.#trends) {
      // A defragmentation has shrunk the file.
      if (dbBytes < this.#dbBytes) trend.samples = [];
      if (at - (trend.samples.at(-1)?.at ?? -Infinity) >= trend.periodMs)
        trend.samples = [...trend.samples.slice(-PERIODS), { at, dbBytes }];
    }
    this.#dbBytes = dbBytes;
  }

  warning({ host, cluster }: Pick<Assignment, 'host' | 'cluster'>, quota: number): Reason | undefined {
    const estimates = this.#trends.flatMap(({ samples, horizonMs }) => {
      const leftMs = samples.length > PERIODS ? (quota - this.#dbBytes) / slowestRate(samples) : Infinity;
      return leftMs > 0 && leftMs <= horizonMs ? leftMs : [];
    });
    const deadlineMs = DEADLINES_MS.find((it) => it >= Math.min(...estimates));
    if (deadlineMs === undefined) return undefined;
    return {
      code: 'quota-approaching',
      host,
      message: `the database on ${host} keeps growing, and at this rate reaches its quota of ${bytes(quota)} within ${ms(deadlineMs, { long: true })}`,
      hint: `At the quota etcd refuses all writes. Find the client that writes so much, or raise quota-backend-bytes with "quorate restart ${cluster} --set". If old revisions fill it, run: quorate defrag ${cluster} --compact`,
    };
  }
}
