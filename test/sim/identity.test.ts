import { expect, test } from 'vitest';
import { describeCases } from './cases.ts';
import { bootCopy, DAY_MS, jumpClocks } from './identity-faults.ts';
import {
  hearsNoNotice,
  renewsOnlyTowardsTheFuture,
  startsUnasked,
  trustsItsDisk,
} from './identity-mutants.ts';
import { overriding } from './mutants.ts';
import { defineScenario, type ScenarioContext } from './scenarios.ts';
import type { Substitutes } from './world.ts';

const THREE = ['a', 'b', 'c'];
const warningCodes = (view) => view.warnings.map(({ code }) => code);
const readView = ({ world, operator }: ScenarioContext) => world.time.drive(operator.view('x'));
const hostsRunningEtcd = ({ world }: ScenarioContext, hosts: string[]) =>
  hosts.filter((host) => world.hosts.get(host).running.size > 0);

const scenarioOnCluster = (tls: string, script: (context: ScenarioContext) => Promise<unknown>) =>
  defineScenario([...THREE, 'd'], async (context) => {
    await context.complete('form', { hosts: THREE, tls });
    await context.complete('snapshot-save', {});
    await script(context);
  });

async function recoverWithoutBAndC(context: ScenarioContext) {
  for (const host of ['b', 'c']) context.world.powerOff(host);
  await context.world.run(8000);
  await context.complete('recover', { confirm: (await readView(context)).incarnation });
  await context.world.run(10_000);
}

async function restoreOnD(context: ScenarioContext) {
  const [{ id }] = context.world.storage.of('x');
  await context.world.run(8000);
  await context.complete('restore', {
    confirm: (await readView(context)).incarnation,
    snapshot: id,
    hosts: ['d'],
  });
  await context.world.run(10_000);
}

/** Cuts these hosts off from the bus for a while, and boots those that are off. */
async function offTheBus({ world }: ScenarioContext, hosts: string[], meanwhile: () => unknown = Boolean) {
  for (const host of hosts) world.cutFromBus(host);
  for (const host of hosts) world.boot(host);
  await world.run(20_000);
  if (world.violations.length === 0) await meanwhile();
  world.offBus.clear();
}

const cutBetween = (one: string[], other: string[]) => one.flatMap((a) => other.map((b) => [a, b]));

const SPLIT_BRAIN = 'an old member does not serve if it can learn of its successor';
const COPY = 'a copy of a machine starts nothing and gets nothing';

const CASES = ['on', 'off'].flatMap((tls) => [
  [
    `old hosts boot beside a recovered member, with no bus and TLS ${tls}`,
    scenarioOnCluster(tls, async (context) => {
      await recoverWithoutBAndC(context);
      expect(warningCodes(await readView(context))).toContain('old-majority-unaccounted');
      await offTheBus(context, ['b', 'c']);
    }),
    hearsNoNotice,
    SPLIT_BRAIN,
  ],
  [
    `old hosts boot after a restore on another host, with no bus and TLS ${tls}`,
    scenarioOnCluster(tls, async (context) => {
      for (const host of THREE) context.world.powerOff(host);
      await restoreOnD(context);
      await offTheBus(context, THREE);
    }),
    hearsNoNotice,
    SPLIT_BRAIN,
  ],
  [
    `an old majority runs on off the bus, with TLS ${tls}`,
    scenarioOnCluster(tls, async (context) => {
      for (const host of THREE) context.world.cutFromBus(host);
      await restoreOnD(context);
      await offTheBus(context, THREE, () => expect(hostsRunningEtcd(context, THREE)).toEqual([]));
    }),
    hearsNoNotice,
    SPLIT_BRAIN,
  ],
]);
CASES.push(
  [
    'old hosts boot where they reach only the bus',
    scenarioOnCluster('on', async (context) => {
      await recoverWithoutBAndC(context);
      const pairs = cutBetween(['a'], ['b', 'c']);
      context.world.network.setCut(pairs, true);
      for (const host of ['b', 'c']) context.world.boot(host);
      await context.world.run(5000);
      context.world.network.setCut(pairs, false);
    }),
    startsUnasked,
    SPLIT_BRAIN,
  ],
  ...[true, false].map((onBus) => [
    `a copy of a machine boots ${onBus ? 'on' : 'off'} the bus, and then the original's agent dies`,
    scenarioOnCluster('on', async ({ world }) => {
      const powerOff = bootCopy(world, world.hosts.get('c'), { onBus });
      await world.run(15_000);
      world.processes.get('c').kill();
      await world.run(20_000);
      powerOff();
      world.start('c');
    }),
    trustsItsDisk,
    COPY,
  ]),
  [
    'all clocks are 200 days ahead for 8 s',
    scenarioOnCluster('on', async ({ world }) => {
      const setRight = jumpClocks(world, [...world.processes.keys()], 200 * DAY_MS);
      await world.run(8000);
      setRight();
    }),
    renewsOnlyTowardsTheFuture,
    'every cluster settles',
  ],
);

describeCases(CASES);

async function expectNoViolations(scenario) {
  const { violations, transcript, view } = await scenario();
  expect(violations, transcript.join('\n')).toEqual([]);
  return view;
}

test('an ordinary reboot of all hosts needs no control plane, also after a recovery', async () => {
  const view = await expectNoViolations(
    scenarioOnCluster('on', async (context) => {
      await recoverWithoutBAndC(context);
      context.world.powerOff('a');
      await offTheBus(context, ['a'], () => expect(hostsRunningEtcd(context, ['a'])).toEqual(['a']));
      for (const host of ['b', 'c']) context.world.boot(host);
    }),
  );
  expect(warningCodes(view)).toEqual([]);
});

test('old members that served unseen and went off again are reported, with their data', async () => {
  const view = await expectNoViolations(
    scenarioOnCluster('on', async (context) => {
      const { world } = context;
      await recoverWithoutBAndC(context);
      const pairs = cutBetween(['a'], ['b', 'c']);
      world.network.setCut(pairs, true);
      await offTheBus(context, ['b', 'c'], () => {
        expect(hostsRunningEtcd(context, ['b', 'c'])).toEqual(['b', 'c']);
        for (const host of ['b', 'c']) world.powerOff(host);
      });
      world.network.setCut(pairs, false);
      for (const host of ['b', 'c']) world.boot(host);
    }),
  );
  expect(view.warnings).toMatchObject(
    ['b', 'c'].map((host) => ({
      code: 'old-member-served',
      host,
      message: expect.stringContaining('/data/set-aside/'),
    })),
  );
});

test('a cluster that is formed under the name of a destroyed one keeps its old members from serving', async () => {
  await expectNoViolations(
    scenarioOnCluster('off', async (context) => {
      for (const host of THREE) context.world.powerOff(host);
      await context.world.run(8000);
      await context.complete('destroy', { confirm: (await readView(context)).incarnation });
      await context.complete('form', { hosts: ['d'], tls: 'off' });
      expect(warningCodes(await readView(context))).toContain('old-majority-unaccounted');
      await offTheBus(context, THREE, () => expect(hostsRunningEtcd(context, THREE)).toEqual([]));
    }),
  );
});

test('a server whose clock is years behind does not replace a certificate that works, and is named', async () => {
  await expectNoViolations(
    scenarioOnCluster('on', async (context) => {
      const { world } = context;
      const held = () => [...world.hosts.get('a').certificates.values()];
      const before = held();
      const resets = [
        jumpClocks(world, ['a'], 200 * DAY_MS),
        jumpClocks(world, ['controller-1'], -500 * DAY_MS),
      ];
      await world.run(20_000);
      expect(held()).toEqual(before);
      expect((await readView(context)).warnings).toContainEqual(
        expect.objectContaining({
          code: 'clock-offset',
          message: expect.stringContaining('cannot get a certificate'),
        }),
      );
      for (const setRight of resets) setRight();
    }),
  );
});

test('a cluster that is adopted into an empty log still keeps its old members from serving', async () => {
  await expectNoViolations(
    scenarioOnCluster('on', async (context) => {
      const { world, nemesis, complete } = context;
      for (const host of THREE) world.powerOff(host);
      await restoreOnD(context);
      world.broker.crash();
      world.broker.loseTail(Infinity);
      nemesis.damage.logLostAt = world.time.now;
      world.broker.up = true;
      await world.run(10_000);
      await complete('adopt', {});
      await world.run(5000);
      await offTheBus(context, THREE, () => expect(hostsRunningEtcd(context, THREE)).toEqual([]));
    }),
  );
});

test('old members that served under agents which know nothing of it are reported by their votes', async () => {
  const saysNothing: Substitutes = {
    ...hearsNoNotice,
    agentBus: (real) =>
      overriding(real, {
        log: {
          ...real.log,
          appendOnce: (subject, event) => real.log.appendOnce(subject, { ...event, servedLate: undefined }),
        },
      }),
  };
  const scenario = scenarioOnCluster('on', async (context) => {
    await recoverWithoutBAndC(context);
    const pairs = cutBetween(['a'], ['b', 'c']);
    context.world.network.setCut(pairs, true);
    await offTheBus(context, ['b', 'c']);
  });
  expect(warningCodes(await expectNoViolations(() => scenario(saysNothing)))).toEqual([
    'old-member-served',
    'old-member-served',
  ]);
});
