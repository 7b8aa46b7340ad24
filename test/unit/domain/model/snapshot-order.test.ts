import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { Snapshot } from '../../../../shared/contracts/snapshots.ts';
import { newestFirst, nextSerial } from '../../../../shared/domain/model/snapshot-order.ts';
import { dayAfter, selectExpired } from '../../../../shared/domain/model/snapshot-schedule.ts';
import { forAll } from '../../../support/property.ts';

const [HOUR, DAY] = [3_600_000, 86_400_000];
const NOW = Date.UTC(2030, 0, 1);

const snapshot = (id: string, ms: number, more: Partial<Snapshot> = {}): Snapshot => ({
  ...{ id, cause: 'schedule', takenAt: new Date(ms).toISOString(), bytes: 1, sha256: '' },
  incarnation: 'present',
  ...more,
});
const idsOf = (snapshots: Snapshot[]) => snapshots.map(({ id }) => id);

test('snapshots are in the order of their taking, whatever the clock and the log have done', () => {
  const takes = fc.array(fc.record({ days: fc.integer({ min: -999, max: 999 }), logSeq: fc.nat(50) }));
  forAll(takes, (all) => {
    const stored = [snapshot('without-serial', NOW + 5000 * DAY)];
    for (const [n, { days, logSeq }] of all.entries())
      stored.push(snapshot(`s${n}`, NOW + days * DAY, { serial: nextSerial(stored, logSeq) }));
    expect(newestFirst(stored)).toEqual(stored.toReversed());
  });
});

test('older files that are copied into a new folder come after those that were taken there', () => {
  const old = snapshot('old', NOW, { serial: nextSerial([], 10) + 5000 });
  const fresh = snapshot('fresh', NOW, { serial: nextSerial([], 11) });
  expect(idsOf(newestFirst([old, fresh]))).toEqual(['fresh', 'old']);
});

test('snapshots without a serial go by revision, so that a wrong date does not make one the newest', () => {
  const stored = [
    snapshot('1', NOW, { incarnation: 'first', revision: 10 }),
    snapshot('2', NOW + 200 * DAY, { incarnation: 'first', revision: 20 }),
    snapshot('3', NOW + 2 * HOUR, { incarnation: 'first', revision: 30 }),
    snapshot('4', NOW + 3 * HOUR, { revision: 2 }),
    snapshot('5', NOW - 200 * DAY, { revision: 3 }),
    snapshot('6', NOW + 5 * HOUR, { revision: 4 }),
  ];
  expect(idsOf(newestFirst(stored))).toEqual(['6', '5', '4', '3', '2', '1']);
});

test('without serials and with right dates, uploads and all others go by date', () => {
  const stored = [
    snapshot('1', NOW, { revision: 5 }),
    snapshot('2', NOW + HOUR, { cause: 'upload', incarnation: undefined }),
    snapshot('3', NOW + 2 * HOUR, { revision: 5 }),
  ];
  expect(idsOf(newestFirst(stored))).toEqual(['3', '2', '1']);
});

test('a clock that jumps about by days costs no daily snapshot', () => {
  const keptWith = (skewDays: number[]) => {
    let stored: Snapshot[] = [];
    for (let hour = 0; hour < 4 * 24; hour++) {
      const ms = NOW + hour * HOUR + (skewDays[hour] ?? 0) * DAY;
      const day = dayAfter(stored[0], HOUR, new Date(ms));
      stored.unshift(snapshot(`h${hour}`, ms, { serial: nextSerial(stored, 1), day }));
      const dropped = selectExpired(
        stored,
        { everyMs: HOUR, keep: 4, keepDaily: 2 },
        { incarnation: 'present', needed: [] },
      );
      stored = stored.filter((one) => !dropped.includes(one));
    }
    return idsOf(stored);
  };
  const kept = ['h95', 'h94', 'h93', 'h92', 'h71', 'h47'];
  forAll(fc.array(fc.integer({ min: -300, max: 300 }), { maxLength: 96, size: 'max' }), (skewDays) => {
    expect(keptWith(skewDays)).toEqual(kept);
  });
});
