import { expect, test } from 'vitest';
import { Backends } from '../../../services/proxy/backends.ts';

function start(serving: string[], endpoints = ['a', 'b', 'c']) {
  const time = { ms: 0 };
  const backends = new Backends({ now: () => time.ms });
  backends.update({ endpoints, serving });
  return { backends, time };
}

test('connections take turns among the members that serve, and the others are the last resort', () => {
  const { backends } = start(['a', 'c']);

  expect([1, 2, 3].map(() => backends.rank().join(''))).toEqual(['acb', 'cab', 'acb']);
});

test('a member that has just failed is tried last for a while, and its clients are moved until it has answered', () => {
  const { backends, time } = start(['a', 'b']);

  backends.noteFailure('a');
  expect([backends.rank(), backends.shouldLeave('a')]).toEqual([['b', 'c', 'a'], true]);
  time.ms += 5000;
  expect([backends.rank().at(-1), backends.shouldLeave('a')]).toEqual(['c', true]);
  backends.noteSuccess('a');
  expect(backends.shouldLeave('a')).toBe(false);
});

test('clients stay where they are while no other member is better, unless theirs has left the cluster', () => {
  const { backends, time } = start([]);
  expect(['a', 'gone'].map((url) => backends.shouldLeave(url))).toEqual([false, true]);

  backends.update({ endpoints: ['a', 'b'], serving: ['b'] });
  expect(backends.shouldLeave('a')).toBe(true);
  backends.noteFailure('b');
  time.ms += 60_000;
  expect(backends.shouldLeave('a')).toBe(false);
});
