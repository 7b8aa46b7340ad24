import fc from 'fast-check';
import { expect, test } from 'vitest';
import { timesInOrder } from '../../../services/projector/history/times.ts';
import { forAll } from '../../support/property.ts';

const decided = (...times: number[]) => times.map((atMs) => ({ atMs, isDecision: true }));

test('a clock that was behind for a moment leaves the earlier times as they were', () => {
  expect(timesInOrder(decided(10, 20, 30, -900, -899, 40), 50)).toEqual([10, 20, 30, 30, 30, 40]);
});

test('a clock that was ahead leaves the later times as they are, however much was decided meanwhile', () => {
  expect(timesInOrder(decided(10, 900, 901, 902, 20), 50)).toEqual([10, 20, 20, 20, 20]);
});

test('times are in order whatever the clocks said, and those that were in order are kept', () => {
  const stamps = fc.array(fc.record({ atMs: fc.nat(50), isDecision: fc.boolean() }));
  forAll(fc.tuple(stamps, fc.nat(60)), ([given, nowMs]) => {
    const times = timesInOrder(given, nowMs);
    expect(times).toEqual(times.toSorted((a, b) => a - b));
    const again = given.map((stamp, index) => ({ ...stamp, atMs: times[index] }));
    expect(timesInOrder(again, nowMs)).toEqual(times);
  });
});
