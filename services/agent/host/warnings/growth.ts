import ms from 'ms';
import type { Assignment } from '../../../../shared/contracts/assignment.ts';
import type { Reason } from '../../../../shared/contracts/errors.ts';
import { bytes } from '../../../../shared/runtime/words.ts';
import { listLargest } from './space.ts';

const MINUTE_MS = 60_000;
const HOUR_MS = 60 * MINUTE_MS;

/**
 * Growth counts only if it has lasted for three periods in a row, so that one bulk load causes no warning. The longer
 * it has lasted, the further ahead it is projected.
 */
const QUOTA_TRENDS = [
  { periodMs: 6000, horizonMs: 15 * MINUTE_MS },
  { periodMs: MINUTE_MS, horizonMs: 2 * HOUR_MS },
  { periodMs: 10 * MINUTE_MS, horizonMs: 24 * HOUR_MS },
  { periodMs: 2 * HOUR_MS, horizonMs: 7 * 24 * HOUR_MS },
];
/** Other programs fill a disk and empty it again, so its short trends say less. */
const DISK_TRENDS = [
  { periodMs: MINUTE_MS, horizonMs: 30 * MINUTE_MS },
  { periodMs: 10 * MINUTE_MS, horizonMs: 6 * HOUR_MS },
  { periodMs: 2 * HOUR_MS, horizonMs: 4 * 24 * HOUR_MS },
];
const PERIODS = 3;
/** The time that is left is rounded up to one of these, because each new message causes a report. */
const DEADLINES_MS = [1, 2, 5, 15, 30, 60, 120, 360, 720, 1440, 2880, 5760, 10_080].map(
  (it) => it * MINUTE_MS,
);

interface Sample {
  at: number;
  size: number;
}

/** Returns the growth in bytes per millisecond during the slowest of the periods between these samples. */
const slowestRate = (samples: Sample[]): number =>
  Math.min(
    ...samples.flatMap((after, index) => {
      const before = samples[index - 1];
      return before ? (after.size - before.size) / (after.at - before.at) : [];
    }),
  );

/** Projects when a growing size will reach a limit. */
class Projection {
  size = 0;
  readonly #trends: { periodMs: number; horizonMs: number; samples: Sample[] }[];

  constructor(trends: typeof QUOTA_TRENDS) {
    this.#trends = trends.map((trend) => ({ ...trend, samples: [] }));
  }

  record(at: number, size: number): void {
    for (const trend of this.#trends)
      if (at - (trend.samples.at(-1)?.at ?? -Infinity) >= trend.periodMs)
        trend.samples = [...trend.samples.slice(-PERIODS), { at, size }];
    this.size = size;
  }

  /** Returns the time within which the limit is reached, in words, if that is soon enough for a warning. */
  deadline(limit: number): string | undefined {
    const estimates = this.#trends.flatMap(({ samples, horizonMs }) => {
      const leftMs = samples.length > PERIODS ? (limit - this.size) / slowestRate(samples) : Infinity;
      return limit > this.size && leftMs > 0 && leftMs <= horizonMs ? leftMs : [];
    });
    const deadlineMs = DEADLINES_MS.find((it) => it >= Math.min(...estimates));
    return deadlineMs === undefined ? undefined : ms(deadlineMs, { long: true });
  }
}

/**
 * Projects when a database will reach its quota. It follows the size of the file, which is what the quota limits, and
 * which stays the same while compactions free as much as is written.
 */
export class GrowthGauge {
  #projection = new Projection(QUOTA_TRENDS);

  record(at: number, dbBytes: number): void {
    // A defragmentation has shrunk the file.
    if (dbBytes < this.#projection.size) this.#projection = new Projection(QUOTA_TRENDS);
    this.#projection.record(at, dbBytes);
  }

  warning({ host, cluster }: Pick<Assignment, 'host' | 'cluster'>, quota: number): Reason | undefined {
    const deadline = this.#projection.deadline(quota);
    if (deadline === undefined) return undefined;
    return {
      code: 'quota-approaching',
      host,
      message: `the database on ${host} keeps growing, and at this rate reaches its quota of ${bytes(quota)} within ${deadline}`,
      hint: `At the quota etcd refuses all writes. Find the client that writes so much, or raise quota-backend-bytes with "quorate restart ${cluster} --set". If old revisions fill it, run: quorate defrag ${cluster} --compact`,
    };
  }
}

/** Projects when a disk will be full, whatever fills it. */
export class FillingGauge {
  readonly #projection = new Projection(DISK_TRENDS);

  read(host: string, folder: string, freeBytes: number, at: number): Reason | undefined {
    this.#projection.record(at, -freeBytes);
    const deadline = this.#projection.deadline(0);
    if (deadline === undefined) return undefined;
    return {
      code: 'disk-filling',
      host,
      message: `the disk under ${folder} on ${host} keeps filling, and at this rate is full within ${deadline}`,
      hint: `etcd exits when its disk is full. Stop what fills it, or grow the volume. To find it, ${listLargest(folder)}`,
    };
  }
}
