import { once } from 'node:events';
import { createServer } from 'node:http';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import {
  FsyncGauge,
  fsyncsBetween,
  parseFsyncs,
  slowBeyond,
} from '../../../services/agent/host/warnings/fsync.ts';
import { fragmentationWarning, quotaWarning } from '../../../services/agent/host/warnings/space.ts';
import { awkwardText, forAll } from '../../support/property.ts';

const BOUNDS = [...Array.from({ length: 14 }, (_, power) => 2 ** power / 1000), Infinity];

/** etcd's metrics after fsyncs that took these many milliseconds. */
const metricsOf = (fsyncsMs: number[]) =>
  [
    '# TYPE etcd_disk_wal_fsync_duration_seconds histogram',
    'etcd_disk_backend_commit_duration_seconds_bucket{le="+Inf"} 7',
    ...BOUNDS.map((bound) => {
      const count = fsyncsMs.filter((ms) => ms / 1000 <= bound).length;
      return `etcd_disk_wal_fsync_duration_seconds_bucket{le="${bound === Infinity ? '+Inf' : bound}"} ${count}`;
    }),
  ].join('\n');
const histogramOf = (fsyncsMs: number[]) => parseFsyncs(metricsOf(fsyncsMs));
const times = (count: number, ms: number) => Array(count).fill(ms);

describe('fsync', () => {
  test('the difference of two readings is what happened between them', () => {
    const fsyncs = fc.array(fc.nat(10_000));
    forAll(fc.tuple(fsyncs, fsyncs), ([earlier, later]) => {
      const between = fsyncsBetween(histogramOf(earlier), histogramOf([...earlier, ...later]));
      expect([...between]).toEqual([...histogramOf(later)]);
      expect(between.get(Infinity)).toBe(later.length);
    });
  });

  test('after a restart of etcd the new counters stand alone', () => {
    const after = histogramOf(times(50, 1));
    expect(fsyncsBetween(histogramOf(times(80, 1)), after)).toEqual(after);
    expect(fsyncsBetween(histogramOf(times(20, 900)), after)).toEqual(after);
  });

  test('large counts are read in exponent form, and other text is no histogram', () => {
    expect(parseFsyncs('etcd_disk_wal_fsync_duration_seconds_bucket{le="+Inf"} 1.2e+06').get(Infinity)).toBe(
      1_200_000,
    );
    forAll(awkwardText, (text) => expect(parseFsyncs(text)).toBeUndefined());
  });

  test.for([
    ['a fast disk', times(100, 3), undefined],
    ['a few hiccups', times(4, 900), undefined],
    ['a small share', [...times(200, 3), ...times(10, 900)], undefined],
    ['one in ten', [...times(90, 3), ...times(10, 100)], 0.064],
    ['all of them', times(20, 300), 0.256],
    ['beyond the last bucket', times(5, 20_000), 8.192],
  ])('how slow the disk counts as with %s', ([, fsyncs, bound]) => {
    expect(slowBeyond([histogramOf(fsyncs)])).toBe(bound);
  });

  test('the gauge ignores the past, reads seldom, not at all while idle, and clears', async () => {
    const fsyncs = times(50, 900);
    let scrapes = 0;
    const server = createServer((_, response) => response.end(metricsOf(fsyncs))).on(
      'request',
      () => scrapes++,
    );
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void server.close());
    const url = `http://127.0.0.1:${server.address().port}`;
    const gauge = new FsyncGauge();
    const at = async (seconds, raftIndex) => {
      await gauge.read(url, raftIndex, seconds * 1000);
      return [scrapes, gauge.warning('a', '/data')?.code];
    };
    expect(await at(0, 1)).toEqual([1, undefined]);
    fsyncs.push(...times(10, 200));
    expect(await at(2, 11)).toEqual([1, undefined]);
    expect(await at(6, 11)).toEqual([2, 'slow-disk']);
    expect(await at(12, undefined)).toEqual([2, 'slow-disk']);
    expect(await at(30, 11)).toEqual([2, undefined]);
    server.close();
    expect(await at(40, 12)).toEqual([2, undefined]);
  });
});

describe('quota', () => {
  const warningAt = (dbBytes, quota?) =>
    quotaWarning({ host: 'a', spec: { settings: { 'quota-backend-bytes': quota } } }, { dbBytes })?.message;

  test("the quota is the cluster's, or etcd's default, and a negative one is none", () => {
    expect(warningAt(799, '1000')).toBeUndefined();
    expect(warningAt(800, '1000')).toContain('80%');
    for (const unset of [undefined, '0'])
      expect(warningAt(1.9 * 2 ** 30, unset)).toBe('the database on a has reached 95% of its quota of 2 GiB');
    expect(warningAt(2 ** 40, '-1')).toBeUndefined();
  });

  test('the message holds still while the database grows a little', () => {
    expect(warningAt(851, '1000')).toBe(warningAt(899, '1000'));
  });
});

test('fragmentation is worth a warning only when most of the file is unused, and that is much', () => {
  const warningAt = (mib: number, inUseMib: number, quotaMib = 0) =>
    fragmentationWarning(
      { host: 'a', cluster: 'prod', spec: { settings: { 'quota-backend-bytes': `${quotaMib * 2 ** 20}` } } },
      { dbBytes: mib * 2 ** 20, dbBytesInUse: inUseMib * 2 ** 20 },
    );
  expect([warningAt(0, 0), warningAt(90, 1), warningAt(1000, 600)]).toEqual([
    undefined,
    undefined,
    undefined,
  ]);
  expect(warningAt(400, 100)).toMatchObject({
    message: 'the database on a is fragmented: 75% of its 400 MiB is unused',
    hint: expect.stringContaining('quorate defrag prod'),
  });
  expect(warningAt(12, 1, 16)).toMatchObject({ code: 'database-fragmented' });
});
