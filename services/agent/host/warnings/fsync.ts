import type { SecureContext } from 'node:tls';
import type { Reason } from '../../../../shared/contracts/errors.ts';
import { fetchText } from '../../etcd/https.ts';

/** etcd's metrics exceed 100 kB, so they are read rarely, and not at all while nothing is written. */
const SCRAPE_EVERY_MS = 5000;
/** The warning is based on the fsyncs in this window, and so clears this long after the last slow one. */
const WINDOW_MS = 20_000;
/** etcd asks for 10 ms. From this bucket on, fsyncs come close to holding up a heartbeat (100 ms). */
const SLOW_SECONDS = 0.064;
/** Any disk is slow occasionally, so a warning needs both this many slow fsyncs and this share of all. */
const SLOW_COUNT = 5;
const SLOW_SHARE = 0.1;
/** From this bucket on, an fsync outlasts an election timeout. Few of them fit into the window, so fewer are needed. */
const VERY_SLOW = { seconds: 1.024, count: 2 };

/** How many fsyncs took no longer than each bound, in seconds. The last bound is Infinity. */
type Histogram = Map<number, number>;

const BUCKET = /^etcd_disk_wal_fsync_duration_seconds_bucket\{le="([^"]+)"\} (\S+)/gm;

export function parseFsyncs(metrics: string): Histogram | undefined {
  const buckets = [...metrics.matchAll(BUCKET)]
    .map(([, bound, count]) => [bound === '+Inf' ? Infinity : Number(bound), Number(count)] as const)
    .filter(([bound, count]) => bound > 0 && Number.isFinite(count));
  const histogram = new Map(buckets.sort(([a], [b]) => a - b));
  return histogram.has(Infinity) ? histogram : undefined;
}

/** Returns the fsyncs between two readings. Counters that have decreased mean that etcd was restarted. */
export function fsyncsBetween(before: Histogram, after: Histogram): Histogram {
  const gained = [...after].map(([bound, count]) => [bound, count - (before.get(bound) ?? 0)] as const);
  return gained.some(([, count], index) => count < (gained[index - 1]?.[1] ?? 0)) ? after : new Map(gained);
}

/** Returns the highest bound that too many fsyncs exceeded, or undefined if the disk is not slow. */
export function slowBeyond(periods: Histogram[]): number | undefined {
  const within = (bound: number) => periods.reduce((sum, period) => sum + (period.get(bound) ?? 0), 0);
  const all = within(Infinity);
  const needed = (bound: number) =>
    Math.max(bound >= VERY_SLOW.seconds ? VERY_SLOW.count : SLOW_COUNT, all * SLOW_SHARE);
  return [...(periods[0]?.keys() ?? [])].findLast(
    (bound) => bound >= SLOW_SECONDS && all - within(bound) >= needed(bound),
  );
}

/** Tracks how long one member's fsyncs take, according to etcd's metrics. */
export class FsyncGauge {
  #last: { at: number; raftIndex: number; total: Histogram | undefined } | undefined;
  #periods: { at: number; fsyncs: Histogram }[] = [];

  /** `raftIndex` is undefined while the member does not answer. */
  async read(
    clientUrl: string,
    raftIndex: number | undefined,
    now: number,
    tls?: SecureContext,
  ): Promise<void> {
    const last = this.#last;
    this.#periods = this.#periods.filter(({ at }) => now - at < WINDOW_MS);
    if (raftIndex === undefined) return;
    if (last && (now - last.at < SCRAPE_EVERY_MS || (last.total && raftIndex === last.raftIndex))) return;
    // If etcd does not answer, the probes report that.
    const total = await fetchText(`${clientUrl}/metrics`, tls).then(parseFsyncs, () => undefined);
    // The first reading is only a baseline, because it may count fsyncs from long ago.
    if (total && last?.total) this.#periods.push({ at: now, fsyncs: fsyncsBetween(last.total, total) });
    this.#last = { at: now, raftIndex, total: total ?? last?.total };
  }

  warning(host: string, etcdDir: string): Reason | undefined {
    const seconds = slowBeyond(this.#periods.map(({ fsyncs }) => fsyncs));
    if (seconds === undefined) return undefined;
    return {
      code: 'slow-disk',
      host,
      message: `the disk under ${etcdDir} on ${host} is slow: at least one fsync in ten takes over ${Math.round(seconds * 1000)} ms`,
      hint: 'etcd wants 10 ms or less, and loses heartbeats and leaders on a slow disk. Move other load off it, or give it a faster one.',
    };
  }
}
