import { expect, test } from 'vitest';
import { defineScenario, type ScenarioContext } from './scenarios.ts';

const DAY = 86_400_000;
const STEPS = [
  ['200 days ahead', 200 * DAY],
  ['200 days behind', -200 * DAY],
] as const;
const SERVER = ['controller-1', 'projector'];

function tools({ world, operator }: ScenarioContext) {
  const taken: string[] = [];
  world.watchers.push({ stored: ({ snapshot }) => taken.push(snapshot.id) });
  return {
    /** The ids of all snapshots that were ever stored, oldest first. */
    taken,
    view: () => world.time.drive(operator.view('x')),
    listed: async () => (await world.time.drive(world.quorate.snapshots.list('x'))).map(({ id }) => id),
    setClock(skewMs: number) {
      for (const name of SERVER) {
        world.skews.set(name, skewMs);
        world.processes.get(name).skewMs = skewMs;
      }
    },
    restartServer() {
      for (const name of SERVER) {
        world.processes.get(name).kill();
        world.start(name);
      }
    },
  };
}

async function onCluster(script: (context: ScenarioContext & ReturnType<typeof tools>) => Promise<unknown>) {
  const { violations } = await defineScenario(['a'], async (context) => {
    await context.complete('form', { hosts: ['a'], tls: 'off', policy: { continuousBackup: false } });
    await script({ ...context, ...tools(context) });
  })();
  expect(violations).toEqual([]);
}

test.for(STEPS)('snapshots keep the order in which they were taken, with a clock once %s', ([, stepMs]) =>
  onCluster(async ({ world, complete, setClock, restartServer, taken, listed, view }) => {
    await complete('snapshot-schedule', { everyMs: 0 });
    for (const skewMs of [0, stepMs, 0]) {
      setClock(skewMs);
      await complete('snapshot-save', {});
      restartServer();
      await world.run(5000);
      expect(await listed()).toEqual(taken.toReversed());
      expect((await world.time.drive(world.quorate.snapshots.find('x'))).id).toBe(taken.at(-1));
      expect((await view()).snapshots.latest?.id).toBe(taken.at(-1));
    }
    expect(taken).toHaveLength(3);
  }),
);

test.for(STEPS)('the schedule keeps its pace, and retention the newest, through a clock %s', ([, stepMs]) =>
  onCluster(async ({ world, complete, setClock, taken, listed, view }) => {
    await complete('snapshot-schedule', { everyMs: 10_000, keep: 2, keepDaily: 3 });
    await world.run(30_000);
    for (const skewMs of [stepMs, 0, 2 * stepMs, 0]) {
      const before = taken.length;
      setClock(skewMs);
      await world.run(1500);
      expect((await view()).warnings.filter(({ code }) => code.startsWith('snapshot'))).toEqual([]);
      await world.run(38_500);
      expect(taken.length - before).toBeOneOf([3, 4, 5]);
      await world.run(10_000, () => world.storage.of('x').length <= 3);
      // No day has passed, so there is no daily snapshot to keep.
      const proven = (await view()).snapshots.proven.id;
      expect(await listed()).toEqual([...new Set([...taken.slice(-2).reverse(), proven])]);
    }
  }),
);

test.for(STEPS)('the age of a snapshot that was taken with the clock %s is right afterwards', ([, stepMs]) =>
  onCluster(async ({ world, complete, setClock, view }) => {
    setClock(stepMs);
    await complete('snapshot-save', {});
    const savedMs = world.processes.get('a').wall().getTime();
    setClock(0);
    await world.run(100_000);
    const { snapshots, warnings } = await view();
    expect(Math.abs(Date.parse(snapshots.latestAt) - savedMs)).toBeLessThan(3000);
    expect(warnings).toEqual([]);
  }),
);

test('a restarted server does not wait for a date that a wrong clock has given', () =>
  onCluster(async ({ world, complete, setClock, restartServer, taken, view }) => {
    setClock(200 * DAY);
    await complete('snapshot-schedule', { everyMs: 60_000 });
    await world.run(120_000, () => taken.length > 0);
    setClock(0);
    restartServer();
    await world.run(10_000);
    expect(taken).toHaveLength(2);
    expect((await view()).snapshots.latest?.id).toBe(taken[1]);
  }));

test('a schedule that was set with the clock ahead begins all the same', () =>
  onCluster(async ({ world, complete, setClock, taken }) => {
    setClock(200 * DAY);
    await complete('snapshot-schedule', { everyMs: 20_000 });
    setClock(0);
    await world.run(35_000);
    expect(taken).not.toEqual([]);
  }));

test('a snapshot that does not come is overdue, although the last one is dated ahead', async () => {
  let stalled = false;
  const { violations } = await defineScenario(['a'], async (context) => {
    const { world, complete } = context;
    const { setClock, taken, view } = tools(context);
    await complete('form', { hosts: ['a'], tls: 'off' });
    setClock(200 * DAY);
    await complete('snapshot-schedule', { everyMs: 10_000 });
    await world.run(30_000, () => taken.length > 0);
    stalled = true;
    setClock(0);
    await world.run(40_000);
    expect((await view()).warnings.map(({ code }) => code)).toEqual(['snapshots-overdue']);
  })({
    store: (real) => ({
      ...real,
      begin: (...args) => (stalled ? new Promise(() => undefined) : real.begin(...args)),
    }),
  });
  expect(violations).toEqual([]);
});
