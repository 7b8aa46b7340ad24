import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ScheduleClock } from '../../../../services/controller/snapshots/schedule-clock.ts';
import {
  DEFAULT_SCHEDULE,
  type Snapshot,
  SnapshotCause,
  type SnapshotStatus,
} from '../../../../shared/contracts/snapshots.ts';
import { newestFirst } from '../../../../shared/domain/model/snapshot-order.ts';
import { nextScheduledMs, selectExpired } from '../../../../shared/domain/model/snapshot-schedule.ts';
import { snapshotWarnings } from '../../../../shared/domain/views/snapshots.ts';
import { systemClock } from '../../../../shared/runtime/clock.ts';
import { forAll } from '../../../support/property.ts';
import { Scene } from '../../../support/scene.ts';

const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];
const NOW = Date.UTC(2030, 0, 1);

const takenAt = (ms: number, more: Partial<Snapshot> = {}): Snapshot => ({
  ...{ id: `at${ms}`, cause: 'schedule', takenAt: new Date(ms).toISOString(), bytes: 1, sha256: '' },
  incarnation: 'present',
  ...more,
});
const present = (needed: string[] = []) => ({ incarnation: 'present', needed });

const schedules = fc.record({
  everyMs: fc.constant(HOUR),
  keep: fc.integer({ min: 1, max: 6 }),
  keepDaily: fc.nat(4),
});
const snapshotLists = fc
  .array(
    fc.tuple(
      fc.integer({ min: -200, max: 20 }),
      fc.constantFrom('schedule', 'schedule', 'schedule', ...SnapshotCause.options),
      fc.constantFrom('present', 'present', 'present', 'earlier'),
    ),
    { maxLength: 60, size: 'max' },
  )
  .map((all) =>
    all.map(([hours, cause, incarnation], n) =>
      takenAt(NOW + hours * HOUR, { id: `s${n}`, cause, incarnation }),
    ),
  );

test('retention drops only scheduled snapshots of the present incarnation that nothing needs', () => {
  forAll(fc.tuple(snapshotLists, schedules), ([stored, schedule]) => {
    const dropped = selectExpired(stored, schedule, present(['s1']));
    const subject = newestFirst(stored).filter(
      (one) => one.cause === 'schedule' && one.incarnation === 'present',
    );
    const kept = subject.filter((one) => !dropped.includes(one));
    expect(dropped.filter((one) => !subject.includes(one) || one.id === 's1')).toEqual([]);
    expect(kept.slice(0, schedule.keep)).toEqual(subject.slice(0, schedule.keep));
    expect(kept.filter(({ id }) => id !== 's1').length).toBeLessThanOrEqual(
      schedule.keep + schedule.keepDaily,
    );
    const left = stored.filter((one) => !dropped.includes(one));
    expect(selectExpired(left, schedule, present(['s1']))).toEqual([]);
  });
});

test('a month of the default schedule leaves 24 hourly snapshots and the last of 7 days before them', () => {
  let stored: Snapshot[] = [];
  for (let ms = NOW; ms <= NOW + 30 * DAY + 12 * HOUR; ms += HOUR) {
    stored.push(takenAt(ms));
    const dropped = selectExpired(stored, DEFAULT_SCHEDULE, present());
    stored = stored.filter((one) => !dropped.includes(one));
  }
  expect(stored.slice(0, 8).map((one) => one.takenAt.slice(5, 13))).toEqual([
    ...[23, 24, 25, 26, 27, 28, 29].map((day) => `01-${day}T23`),
    '01-30T13',
  ]);
  expect(stored).toHaveLength(31);
});

test('age alone drops nothing, so a cluster whose snapshots fail keeps those that it has', () => {
  const stored = [1, 2, 3].map((hours) => takenAt(NOW + hours * HOUR));
  expect(selectExpired(stored, DEFAULT_SCHEDULE, present())).toEqual([]);
});

test('turns are one interval apart, however late in its turn a snapshot was taken', () => {
  const cases = fc.tuple(fc.string(), fc.integer({ min: 1000, max: 30 * DAY }), fc.nat(), fc.nat(49));
  forAll(cases, ([name, everyMs, offsetMs, latePercent]) => {
    const first = nextScheduledMs(name, everyMs, NOW + offsetMs);
    expect(first - NOW - offsetMs).toBeGreaterThanOrEqual(Math.min(everyMs / 2, 10 * MINUTE));
    expect(first - NOW - offsetMs).toBeLessThan(1.5 * everyMs);
    expect(nextScheduledMs(name, everyMs, first + (everyMs * latePercent) / 100)).toBe(first + everyMs);
  });
  expect(nextScheduledMs('prod', 0, NOW)).toBe(Infinity);
});

test("a fleet's turns are spread over the interval", () => {
  const perMinute = new Array(60).fill(0);
  for (let n = 0; n < 1000; n++)
    perMinute[Math.floor((nextScheduledMs(`c${n}`, HOUR, NOW) % HOUR) / MINUTE)]++;
  expect(Math.max(...perMinute)).toBeLessThan(35);
});

test('a schedule that fails, is overdue or has nobody to run it is a warning', () => {
  const { cluster, context } = Scene.formed('abc');
  const codes = (afterMs: number, status?: Partial<SnapshotStatus>, of = cluster) => {
    const wall = new Date(NOW + afterMs);
    const timetable = new ScheduleClock({ ...systemClock, now: () => 0, wall: () => wall });
    const standing = timetable.freshness(of, status?.latest ? [status.latest] : []);
    const world = {
      ...context.input,
      wall,
      snapshotStatus: () =>
        status && { v: 1 as const, cluster: 'prod', count: 0, filled: [], ...status, ...standing },
    };
    return snapshotWarnings({ cluster: of, input: world }).map(({ code }) => code);
  };
  const latest = takenAt(NOW + DAY, { incarnation: cluster.incarnation });
  const off = { ...cluster, spec: { ...cluster.spec, snapshots: { ...DEFAULT_SCHEDULE, everyMs: 0 } } };
  expect(
    [
      codes(10 * MINUTE),
      codes(10 * MINUTE, {}),
      codes(DAY + HOUR / 4, { latest }),
      codes(DAY, {}, off),
    ].flat(),
  ).toEqual([]);
  expect(codes(1.5 * HOUR)).toEqual(['snapshots-unknown']);
  expect(codes(1.5 * HOUR, {})).toEqual(['snapshots-overdue']);
  expect(codes(DAY + 1.5 * HOUR, { latest })).toEqual(['snapshots-overdue']);
  expect(codes(DAY, { latest: { ...latest, incarnation: 'earlier' } })).toEqual(['snapshots-overdue']);
  expect(codes(DAY, { latest, trouble: { code: 'snapshot-no-room', message: '', hint: '' } })).toEqual([
    'snapshots-failing',
  ]);
});
