import { expect, test } from 'vitest';
import { subjects } from '../../shared/contracts/subjects.ts';
import { MemoryBus } from './fakes/bus.ts';
import { Process } from './fakes/process.ts';
import { defineScenario, type ScenarioContext } from './scenarios.ts';
import type { Substitutes } from './world.ts';

async function run(
  hosts: string[],
  script: (context: ScenarioContext) => Promise<unknown>,
  substitutes?: Substitutes,
) {
  const { violations, transcript } = await defineScenario(hosts, async (context) => {
    await context.complete('form', { hosts, tls: 'off' });
    await script(context);
  })(substitutes);
  expect(violations).toEqual([]);
  return transcript.join('\n');
}

/** Stores more than a page of snapshots, of which `s1` is the oldest. Returns their ids, newest first. */
function storeManySnapshots({ world }: ScenarioContext) {
  for (let n = 1; n <= 1005; n++) {
    const facts = { takenAt: new Date(n * 1000).toISOString(), bytes: 0, sha256: '', serial: n };
    const snapshot = { id: `s${n}`, cause: 'schedule', incarnation: 'gone', ...facts } as const;
    world.storage.files.push({ cluster: 'old', snapshot, bytes: Buffer.alloc(0) });
  }
  return world.storage
    .of('old')
    .map(({ id }) => id)
    .reverse();
}

test('a list goes on after a snapshot that retention has deleted since the page before', () =>
  run(['a'], async (context) => {
    const { world } = context;
    storeManySnapshots(context);
    const process = new Process('pager', world.time);
    const bus = new MemoryBus(world.broker, process);
    await world.run(100);
    const page = async (after?: string) =>
      JSON.parse(
        await world.time.drive(bus.request(subjects.snapshotRequest('old', 'list'), { after }, 5000)),
      );
    const last = (await page()).data.at(-1).id;
    await world.time.drive(world.storage.storeFor(process).remove('old', last));
    const { data, more } = await page(last);
    expect([data.map(({ id }) => id), more]).toEqual([['s5', 's4', 's3', 's2', 's1'], false]);
    expect((await page('never-stored')).error.code).toBe('unknown-snapshot');
  }));

test('the SDK lists each snapshot once, although the last of a page is deleted by hand', async () => {
  let afterListing = () => undefined;
  const store: Substitutes['store'] = (real) => ({
    ...real,
    list: (cluster) => real.list(cluster).finally(() => cluster === 'old' && afterListing()),
  });
  await run(
    ['a'],
    async (context) => {
      const { storage, time, quorate } = context.world;
      const ids = storeManySnapshots(context);
      afterListing = () => {
        const file = storage.find('old', 's6');
        if (file) storage.files.splice(storage.files.indexOf(file), 1);
      };
      const listed = await time.drive(quorate.snapshots.list('old'));
      expect(listed.map(({ id }) => id)).toEqual(ids.filter((id) => id !== 's6'));
    },
    { store },
  );
});

/** Restores a snapshot that retention deletes `delayMs` after the command has found it. Returns the outcome. */
async function restoreAgainstRetention(delayMs: number) {
  let onFound: () => void;
  let remove: (id: string) => Promise<void>;
  const store: Substitutes['store'] = (real) => {
    remove = (id) => real.remove('x', id);
    return { ...real, find: (cluster, id) => real.find(cluster, id).finally(() => onFound()) };
  };
  let outcome: string;
  await run(
    ['a'],
    async ({ world, operator, complete }) => {
      await complete('snapshot-schedule', { everyMs: 1000, keep: 1000 });
      await world.run(3000);
      const [{ id }] = world.storage.of('x');
      onFound = () => world.time.after(delayMs, () => remove(id));
      const before = await world.time.drive(operator.view('x'));
      await complete('restore', { confirm: before.incarnation, snapshot: id });
      const after = await world.time.drive(operator.view('x'));
      const ended = after.incarnation === before.incarnation ? 'refused' : 'restored';
      outcome = after.operations.length > 0 ? 'waiting' : ended;
    },
    { store },
  );
  return outcome;
}

test('a restore whose snapshot is about to expire is refused or done, and never left waiting', async () => {
  expect(await restoreAgainstRetention(0)).toBeOneOf(['refused', 'restored']);
  expect(await restoreAgainstRetention(4)).toBe('restored');
});

/** Asks for a recovery of three members from the one that is left, first as a dry run. */
async function recovery(prepare: (context: ScenarioContext) => void, substitutes?: Substitutes) {
  const refusals: unknown[] = [];
  const transcript = await run(
    ['a', 'b', 'c'],
    async (context) => {
      const { world, operator } = context;
      for (const host of ['b', 'c']) world.powerOff(host);
      await world.run(8000);
      prepare(context);
      const { incarnation: confirm } = await world.time.drive(operator.view('x'));
      for (const dryRun of [true, false])
        await world.time
          .drive(world.quorate.send('x', 'recover', { confirm, dryRun }))
          .catch(({ code }) => refusals.push(code));
      await world.run(5000);
      for (const host of ['b', 'c']) world.boot(host);
    },
    substitutes,
  );
  return { refusals, stopped: transcript.includes('stops etcd') };
}

test('a recovery that the server has no room for is refused, and its survivor runs on', async () => {
  const outcome = await recovery(({ world }) => {
    world.storage.roomBytes = 0;
  });
  expect(outcome).toEqual({ refusals: ['snapshot-no-room', 'snapshot-no-room'], stopped: false });
});

const MIB = 2 ** 20;

test.for([
  ['to copy its data', { dbBytes: MIB, dataBytes: 200 * MIB, freeBytes: 300 * MIB }],
  ['to restore the snapshot', { dbBytes: 500 * MIB, dataBytes: 600 * MIB, freeBytes: 1000 * MIB }],
] as const)('a recovery whose survivor has no room %s is refused, and it runs on', async ([, disk]) => {
  const machine: Substitutes['machine'] = (real) => ({
    ...real,
    restorer: { ...real.restorer, position: async (it) => ({ ...(await real.restorer.position(it)), disk }) },
  });
  expect(await recovery(() => undefined, { machine })).toEqual({
    refusals: ['disk-full', 'disk-full'],
    stopped: false,
  });
});
