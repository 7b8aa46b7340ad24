import fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  chooseBase,
  findChain,
  findRangeOfRevision,
  findRangeOfTime,
  findRanges,
  selectExpiredChanges,
} from '../../../../shared/domain/model/restore-points.ts';
import { forAll } from '../../../support/property.ts';

const GIB = 1024 ** 3;
const at = (second: number) => new Date(second * 1000).toISOString();

/** Here each revision is made at the second of its number. */
const base = (revision: number, more = {}) => ({
  ...{ id: `s${revision}`, cause: 'schedule', takenAt: at(revision), serial: revision, bytes: 1, sha256: '' },
  ...{ incarnation: 'one', lastRevision: revision, ...more },
});
const segment = (first: number, last: number, more = {}) => ({
  incarnation: 'one',
  first,
  last,
  savedAtMs: last * 1000,
  bytes: 1,
  ...more,
});
const spans = (ranges) => ranges.map(({ from, to }) => `${from.revision}-${to.revision}`);

const stored = fc.record({
  bases: fc
    .uniqueArray(fc.integer({ min: 1, max: 60 }), { maxLength: 6 })
    .map((all) => all.map((it) => base(it))),
  segments: fc
    .array(fc.tuple(fc.integer({ min: 2, max: 60 }), fc.nat(6)), { maxLength: 25 })
    .map((all) => all.map(([first, more]) => segment(first, first + more))),
});

/** Works out by brute force whether some base and single revisions lead to a revision. */
function isReachable(bases, segments, revision: number) {
  if (bases.some(({ lastRevision }) => lastRevision === revision)) return true;
  return (
    segments.some(({ first, last }) => first <= revision && revision <= last) &&
    isReachable(bases, segments, revision - 1)
  );
}

const REVISIONS = Array.from({ length: 70 }, (_, index) => index + 1);

test('a revision is in a range exactly if a base and changes with no gap lead to it', () => {
  forAll(stored, ({ bases, segments }) => {
    const ranges = findRanges(bases, segments);
    for (const revision of REVISIONS) {
      const range = findRangeOfRevision(ranges, revision, undefined);
      expect(range !== undefined).toBe(isReachable(bases, segments, revision));
      expect(findRangeOfTime(ranges, revision * 1000)).toBe(range);
      if (!range) continue;
      const { lastRevision } = chooseBase(bases, range, { revision });
      expect(lastRevision).toBeLessThanOrEqual(revision);
      expect(findChain(segments, 'one', lastRevision).at(-1)?.last ?? lastRevision).toBeGreaterThanOrEqual(
        revision,
      );
    }
  });
});

test('retention takes nothing that the snapshots in its window need, and leaves nothing before them', () => {
  forAll(fc.tuple(stored, fc.integer({ min: 1, max: 4 })), ([{ bases, segments }, keep]) => {
    const expired = selectExpiredChanges(bases, segments, { keep, incarnation: 'one' });
    const left = segments.filter((it) => !expired.includes(it));
    const window = bases.toSorted((a, b) => b.serial - a.serial).slice(0, keep);
    for (const revision of REVISIONS)
      expect(isReachable(window, left, revision)).toBe(isReachable(window, segments, revision));
    expect(left.filter(({ last }) => last <= (window.at(-1)?.lastRevision ?? 0))).toEqual([]);
  });
});

test('changes that outgrow their room go oldest first, but never those since the newest base', () => {
  const large = [segment(2, 10), segment(11, 20), segment(21, 30)].map((it) => ({ ...it, bytes: 0.4 * GIB }));
  const expiredOf = (bases, segments = large) =>
    selectExpiredChanges(bases, segments, { keep: 24, incarnation: 'one' });
  expect(expiredOf([base(1), base(10), base(20)])).toEqual(large.slice(0, 1));
  expect(expiredOf([base(1, { bytes: 2 * GIB }), base(10), base(20)])).toEqual([]);
  expect(expiredOf([base(1)])).toEqual([]);
});

test('the changes of an earlier incarnation last while its base is in the window, and a new one may await its base', () => {
  const [old, young] = [segment(2, 5), segment(101, 102, { incarnation: 'two' })];
  const expiredOf = (bases) => selectExpiredChanges(bases, [old, young], { keep: 2, incarnation: 'two' });
  const later = [100, 103].map((revision) => base(revision, { incarnation: 'two' }));
  expect([expiredOf([base(1)]), expiredOf([base(1), later[0]]), expiredOf([base(1), ...later])]).toEqual([
    [],
    [],
    [old],
  ]);
});

test('a revision leads to an earlier incarnation only if the present one began after it', () => {
  const ranges = findRanges(
    [base(1), base(1, { id: 'new', serial: 99, incarnation: 'two' })],
    [segment(2, 50), segment(2, 9, { incarnation: 'two' })],
  );
  expect(spans(ranges)).toEqual(['1-9', '1-50']);
  const find = (revision: number, seed?) =>
    findRangeOfRevision(ranges, revision, { incarnation: 'two', seed })?.incarnation;
  expect([
    find(5),
    find(20),
    find(20, { snapshot: { revision: 7 }, bump: 0 }),
    find(20, { snapshot: { revision: 7 }, bump: 1000 }),
  ]).toEqual(['two', undefined, undefined, 'one']);
});

test('a quiet time belongs to a range only as far as the cluster was seen to stay at its last revision', () => {
  const endOf = (bases, sighting?) => findRanges(bases, [segment(2, 5)], sighting)[0].to.at;
  const seen = (revision: number) => ({ incarnation: 'one', revision, at: at(90) });
  expect([
    endOf([base(1)]),
    endOf([base(1)], seen(5)),
    endOf([base(1)], seen(6)),
    endOf([base(1), base(5, { takenAt: at(70) })]),
  ]).toEqual([at(5), at(90), at(5), at(70)]);
});

test('a base that has failed its test restore is used only if there is no other', () => {
  const failed = base(3, { verification: { failure: {} } });
  const choose = (bases) => chooseBase(bases, findRanges(bases, [segment(2, 5)])[0], { revision: 4 }).id;
  expect([choose([base(1), failed]), choose([failed])]).toEqual(['s1', 's3']);
});
