import { setImmediate as turn } from 'node:timers/promises';
import { pino } from 'pino';
import { expect, test, vi } from 'vitest';
import { chooseTool } from '../../../services/agent/etcd/restore/tools.ts';
import { SnapshotRestore } from '../../../services/agent/snapshots/restore.ts';

const assignment = { host: 'a', cluster: 'prod', bootstrap: { seed: { snapshot: { id: 's1', bytes: 6 } } } };

/** Returns a `SnapshotRestore` whose attempts read the whole snapshot, and then end as the test says. */
function controlledRestore() {
  const hand = { now: 0, obstacle: undefined, attempts: [], onChange: vi.fn() };
  const runtime = {
    clock: { now: () => hand.now },
    random: { fraction: () => 1 },
    log: pino({ level: 'silent' }),
    signal: new AbortController().signal,
  };
  const restorer = {
    checkRestore: async () => hand.obstacle,
    async restore(_, snapshot, signal) {
      for await (const _chunk of snapshot);
      await new Promise((resolve, reject) => hand.attempts.push({ resolve, reject, signal }));
    },
  };
  async function* fetch() {
    yield* [Buffer.alloc(4), Buffer.alloc(2)];
  }
  const snapshotRestore = new SnapshotRestore(runtime, restorer, fetch, hand.onChange);
  const ensureStarted = async () =>
    (await Promise.all([snapshotRestore.ensureStarted(assignment), turn()]))[0];
  return { hand, seeder: snapshotRestore, sow: ensureStarted };
}

test('nothing is fetched past an obstacle, and then one attempt runs at a time', async () => {
  const { hand, seeder: snapshotRestore, sow: ensureStarted } = controlledRestore();
  hand.obstacle = { code: 'disk-full' };
  expect([(await ensureStarted()).code, hand.attempts.length]).toEqual(['disk-full', 0]);
  hand.obstacle = undefined;
  expect([(await ensureStarted()).code, (await ensureStarted()).code]).toEqual([
    'seed-pending',
    'seed-pending',
  ]);
  expect([hand.attempts.length, snapshotRestore.receivedBytes]).toEqual([1, 6]);
  hand.onChange.mockClear();
  hand.attempts[0].resolve();
  await turn();
  expect([hand.onChange.mock.calls.length, snapshotRestore.receivedBytes]).toEqual([1, undefined]);
});

test('a failure stands through the retries, which come ever later', async () => {
  const { hand, sow: ensureStarted } = controlledRestore();
  await ensureStarted();
  for (const [done, waitMs] of [1000, 2000, 4000].entries()) {
    hand.attempts[done].reject(new Error('etcdutl exited'));
    await turn();
    hand.now += waitMs - 1;
    await ensureStarted();
    expect(hand.attempts).toHaveLength(done + 1);
    hand.now += 1;
    expect(await ensureStarted()).toMatchObject({
      code: 'restore-failed',
      message: 'a cannot restore snapshot s1: etcdutl exited',
    });
    expect(hand.attempts).toHaveLength(done + 2);
  }
});

test('stop waits until the attempt has ended, and that is no failure', async () => {
  const { hand, seeder: snapshotRestore, sow: ensureStarted } = controlledRestore();
  await ensureStarted();
  const stopped = snapshotRestore.stop().then(() => 'stopped');
  expect([await Promise.race([stopped, turn('waits')]), hand.attempts[0].signal.aborted]).toEqual([
    'waits',
    true,
  ]);
  hand.attempts[0].reject(new Error('aborted'));
  await stopped;
  expect((await ensureStarted()).code).toBe('seed-pending');
});

test('the tool is the one nearest to etcd among those that will do', () => {
  const tools = [
    { path: 'new', version: '3.6.4', bumps: true },
    { path: 'next', version: '3.5.16', bumps: true },
    { path: 'own', version: '3.4.23', bumps: false },
  ];
  expect(chooseTool(tools, false, '3.4.23').path).toBe('own');
  expect(chooseTool(tools, true, '3.4.23').path).toBe('next');
  expect(chooseTool(tools.slice(2), true, '3.4.23')).toBeUndefined();
});
