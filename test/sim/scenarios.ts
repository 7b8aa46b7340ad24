// These scenarios cover the five failures that Quorate exists to prevent, and the steps that the guard must stop. Each
// runs under all the judges and passes with the real parts. `mutants.ts` has the parts that make each one fail.

import type { Receipt } from '../../shared/sdk/options.ts';
import { judgeOutcome } from './judges/outcome.ts';
import { createJudgedWorld } from './simulate.ts';
import type { Substitutes, World } from './world.ts';

export type ScenarioContext = ReturnType<typeof createJudgedWorld> & {
  /** Sends a command, and runs until its operation has ended. */
  complete(verb: string, body: object): Promise<unknown>;
  send(verb: string, body?: object): Promise<Receipt | undefined>;
};

export const defineScenario =
  (hosts: string[], script: (stage: ScenarioContext) => Promise<unknown>, prepare?: (world: World) => void) =>
  async (substitutes?: Substitutes) => {
    const set = createJudgedWorld(1, hosts, ['x'], substitutes);
    const { world, operator } = set;
    prepare?.(world);
    for (const host of hosts) world.boot(host);
    await world.run(200);
    const send = (verb: string, body = {}) => world.time.drive(operator.send('x', verb, body));
    const complete = async (verb: string, body: object) => {
      await send(verb, body);
      await world.run(60_000, () => operator.awaited.size === 0);
    };
    await script({ ...set, send, complete });
    const [view] = world.violations.length === 0 ? await judgeOutcome(world, operator) : [];
    return { violations: world.violations, transcript: world.transcript(), view };
  };

export const slowQuorum = defineScenario(['a', 'b', 'c'], async ({ world, complete }) => {
  for (const host of ['b', 'c']) world.hosts.get(host).bootMs = 30_000;
  await complete('form', { hosts: ['a', 'b', 'c'], witnesses: ['c'], tls: 'off' });
});

/** The joiner first cannot reach the cluster and then finds it without a quorum, for `outageMs` in all. */
export const slowJoin = (outageMs: number) =>
  defineScenario(['a', 'b'], async ({ world, send, complete }) => {
    await complete('form', { hosts: ['a'], tls: 'off' });
    world.powerOff('a');
    await send('add', { hosts: ['b'] });
    await world.run(outageMs / 2);
    world.hosts.get('a').mounted = false;
    world.boot('a');
    await world.run(outageMs / 2);
    world.hosts.get('a').mounted = true;
  });

export const missingDisk = defineScenario(['a', 'b', 'c'], async ({ world, send }) => {
  world.hosts.get('c').mounted = false;
  await send('form', { hosts: ['a', 'b', 'c'], tls: 'off' });
  await world.run(10_000);
  world.hosts.get('c').mounted = true;
});

export const stuckLeaving = defineScenario(['a', 'b', 'c'], async ({ world, send, complete }) => {
  await complete('form', { hosts: ['a', 'b', 'c'], tls: 'off' });
  await send('pause');
  // Followers leave in order, so the quorum ends up depending on the second one's vote.
  const [group] = world.network.groups.values();
  const [first, moved] = ['a', 'b', 'c'].filter((host) => host !== group.leader.host);
  await send('remove', { hosts: [first, moved] });
  world.powerOff(moved);
  world.hosts.get(moved).address = world.newAddress();
  world.boot(moved);
  await world.run(10_000);
});

export const earlyGate = defineScenario(['boot', 'a', 'b'], async ({ world, operator, send, complete }) => {
  void operator.gate('x', ['hosts=a,b'], 120_000);
  await complete('form', { hosts: ['boot'], tls: 'off' });
  await complete('add', { hosts: ['a', 'b'] });
  await send('pause');
  await send('remove', { hosts: ['boot'] });
  await world.run(10_000);
});

/** A removal is safe when it is requested, but no longer when it is carried out. */
export const unsafeRemoval = defineScenario(['a', 'b', 'c'], async ({ world, send, complete }) => {
  await complete('form', { hosts: ['a', 'b', 'c'], tls: 'off' });
  await send('pause');
  await send('remove', { hosts: ['c'] });
  world.powerOff('b');
  await world.run(20_000);
  await send('resume');
  await world.run(5000);
  world.boot('b');
});

/** A voter freezes in the instant before a removal, too late for the controller to know. */
export const freezeBeforeRemoval = defineScenario(['a', 'b', 'c'], async ({ world, send, complete }) => {
  // A witness has no calls to finish, so another voter's agent removes it at once.
  await complete('form', { hosts: ['a', 'b', 'c'], witnesses: ['c'], tls: 'off' });
  await world.run(6000);
  const [group] = world.network.groups.values();
  const frozen = [...group.nodes].find((node) => node !== group.leader && node.host !== 'c');
  frozen.frozen = true;
  group.settle();
  await world.run(1200);
  await send('remove', { hosts: ['c'] });
  await world.run(3000);
  Object.assign(frozen, { frozen: false, thawedAt: world.time.now });
  group.settle();
});

/** A host comes back after a long silence, at a new address and with its data. */
export const longAbsence = defineScenario(['a', 'b', 'c'], async ({ world, nemesis, complete }) => {
  await complete('form', { hosts: ['a', 'b', 'c'] });
  world.powerOff('c');
  world.hosts.get('c').address = world.newAddress();
  nemesis.damage.hosts.add('c');
  await world.run(20_000);
  world.boot('c');
});

/** A member loses its disk, and boots where its peers cannot tell etcd that it has run before. */
export const wipedAndCutOff = defineScenario(['a', 'b', 'c'], async ({ world, complete }) => {
  await complete('form', { hosts: ['a', 'b', 'c'] });
  const pairs = ['a', 'b'].map((host) => [host, 'c']);
  world.powerOff('c');
  world.hosts.get('c').volume.clear();
  world.network.setCut(pairs, true);
  world.boot('c');
  await world.run(3000);
  world.network.setCut(pairs, false);
});
