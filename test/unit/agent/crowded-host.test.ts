import { expect, test } from 'vitest';
import { StartQueue } from '../../../services/agent/member/start-queue.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { afterIdle } from '../../../shared/runtime/idle-timer.ts';
import { Throttle } from '../../../shared/runtime/throttle.ts';
import { Time } from '../../sim/fakes/time.ts';

function paced(gapMs: number) {
  const time = new Time();
  const clock = { now: () => time.now, wall: () => new Date(), after: (ms, fire) => time.after(ms, fire) };
  const [start, doneAt] = [time.now, []];
  const { signal } = new AbortController();
  const throttle = new Throttle(
    { clock, signal },
    () => gapMs,
    () => doneAt.push(time.now - start),
  );
  return { time, throttle, doneAt };
}

test('paced work is done at once after a rest, and once for all who ask within the gap', async () => {
  const { time, throttle, doneAt } = paced(100);
  expect(throttle.request()).toBeUndefined();
  await time.run(30);
  const seenBy = Promise.all([1, 2, 3].map(() => throttle.request().then(() => doneAt.length)));
  await time.run(470);
  throttle.request();
  expect(doneAt).toEqual([0, 100, 500]);
  expect(await seenBy).toEqual([2, 2, 2]);
});

test('with no gap, nothing is put off', () => {
  const { throttle, doneAt } = paced(0);
  expect([throttle.request(), throttle.request()]).toEqual([undefined, undefined]);
  expect(doneAt).toEqual([0, 0]);
});

test('an idle timer does not count the time in which the process is busy', async () => {
  const start = performance.now();
  const firedAt = new Promise<number>((resolve) => afterIdle(100, () => resolve(performance.now())));
  while (performance.now() - start < 150);
  expect((await firedAt) - start).toBeGreaterThan(240);
});

test('an idle timer fires in the end although the process is never idle', async () => {
  let fired = false;
  afterIdle(10, () => {
    fired = true;
  });
  while (!fired) await new Promise(setImmediate);
  expect(fired).toBe(true);
});

test('new members start four at a time, in order, and a slow one holds up nobody for long', () => {
  let now = 0;
  const queue = new StartQueue({ now: () => now });
  const woken: string[] = [];
  const admitted = (members: string) =>
    [...members].filter((it) => queue.admits(it, () => woken.push(it))).join('');
  expect(admitted('abcdefg')).toBe('abcd');
  queue.leave('a');
  expect(woken).toEqual(['e']);
  expect(admitted('gfeb')).toBe('eb');
  now += TIMING.firstStarts.holdMs;
  expect(admitted('bcfg')).toBe('bcfg');
});
