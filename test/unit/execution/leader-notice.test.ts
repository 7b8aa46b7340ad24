import { expect, test } from 'vitest';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { LeaderNotice } from '../../../shared/execution/leader-notice.ts';

const { quietMs, mostMs, afterFailureMs } = TIMING.leaderNotice;

/** Returns a notice on a clock that skips each wait, in a cluster that takes writes until `writesUntilMs`. */
function start(writesUntilMs: number) {
  const time = { ms: 0 };
  const clock = {
    now: () => time.ms,
    after(ms: number, fire: () => void) {
      time.ms += ms;
      queueMicrotask(fire);
      return Boolean;
    },
  };
  const etcd = { status: async () => ({ raftIndex: Math.min(time.ms, writesUntilMs) }) };
  const reports: boolean[] = [];
  const notice = new LeaderNotice(clock as never, () => reports.push(notice.isGiven));
  const move = (work: () => Promise<boolean>) => notice.during(etcd as never, {} as never, work);
  return { time, reports, move };
}

test.for([
  [0, quietMs],
  [2 * quietMs, 3 * quietMs],
  [Infinity, mostMs],
])('with writes for %d ms, leadership moves after %d ms of notice', async ([writesUntilMs, expectedMs]) => {
  const { time, reports, move } = start(writesUntilMs);
  let seen: unknown;

  await move(async () => {
    seen = [time.ms, ...reports];
    return true;
  });

  expect([seen, reports]).toEqual([
    [expectedMs, true],
    [true, false],
  ]);
});

test('a move that fails takes its notice back, and is repeated without one for a while', async () => {
  const { time, reports, move } = start(0);

  await expect(move(() => Promise.reject(new Error('denied')))).rejects.toThrow('denied');
  await move(async () => false);
  expect(reports).toEqual([true, false]);

  time.ms += afterFailureMs;
  await move(async () => true);
  expect(reports).toEqual([true, false, true, false]);
});
