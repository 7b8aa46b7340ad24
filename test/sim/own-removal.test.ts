import { expect, test } from 'vitest';
import { defineScenario, type ScenarioContext } from './scenarios.ts';

const HOSTS = ['a', 'b', 'c', 'd'];

/** Forms a cluster, and notes each etcd that is told to stop and each removal that is sent. */
async function formAndWatch({ world, complete }: ScenarioContext, hosts: string[], set = {}) {
  await complete('form', { hosts, tls: 'off', set });
  await world.run(6000);
  const [group] = world.network.groups.values();
  const leaving = hosts.find((host) => host !== group.leader.host);
  const acts: string[] = [];
  world.watchers.push({
    stopping: (host, { stopping }) => stopping || acts.push(`${host.name} stops`),
    calling(host, { kind, target }) {
      const votes = group.nodeOf(target) && group.inTouch(group.nodeOf(target));
      if (kind === 'remove') acts.push(`${host} removes a member that ${votes ? 'votes' : 'is down'}`);
    },
  });
  return { leaving, acts, group };
}

async function expectClean(scenario: ReturnType<typeof defineScenario>) {
  const { violations, transcript, view } = await scenario();
  expect(violations, transcript.join('\n')).toEqual([]);
  expect(view).toMatchObject({ health: 'healthy', settled: true });
}

test('a member sends its clients away before it is removed, and votes until then', () =>
  expectClean(
    defineScenario(HOSTS, async (context) => {
      const { leaving, acts } = await formAndWatch(context, HOSTS);
      await context.complete('remove', { hosts: [leaving] });
      expect(acts).toEqual([`${leaving} stops`, `${leaving} removes a member that votes`]);
    }),
  ));

test('a member that the others cannot spare is removed without being stopped', () =>
  expectClean(
    defineScenario(['a', 'b'], async (context) => {
      const { leaving, acts, group } = await formAndWatch(context, ['a', 'b']);
      await context.complete('remove', { hosts: [leaving] });
      expect(acts[0]).toBe(`${group.leader.host} removes a member that votes`);
    }),
  ));

test('a member whose etcd would exit at once is removed without being stopped', () =>
  expectClean(
    defineScenario(HOSTS, async (context) => {
      const { leaving, acts, group } = await formAndWatch(context, HOSTS, { 'enable-grpc-gateway': 'false' });
      await context.complete('remove', { hosts: [leaving] });
      expect(acts[0]).toBe(`${group.leader.host} removes a member that votes`);
    }),
  ));

test('another agent removes a member whose own agent dies after it has stopped it', () =>
  expectClean(
    defineScenario(HOSTS, async (context) => {
      const { world, send } = context;
      const { leaving, acts, group } = await formAndWatch(context, HOSTS);
      await send('remove', { hosts: [leaving] });
      await world.run(1000, () => acts.length > 0);
      world.powerOff(leaving);
      await world.run(20_000, () => group.voters.length === 3);
      expect(acts).toEqual([`${leaving} stops`, `${group.leader.host} removes a member that is down`]);
      world.boot(leaving);
    }),
  ));

test('a member starts again if another is lost before the removal is sent', () =>
  expectClean(
    defineScenario(HOSTS.slice(0, 3), async (context) => {
      const { world, send } = context;
      const { leaving, acts, group } = await formAndWatch(context, HOSTS.slice(0, 3));
      const lost = HOSTS.find((host) => host !== leaving && host !== group.leader.host);
      await send('remove', { hosts: [leaving] });
      await world.run(1000, () => acts.length > 0);
      world.powerOff(lost);
      await world.run(15_000);
      expect(acts).toEqual([`${leaving} stops`]);
      expect(group.write()).toBe(true);
      world.boot(lost);
    }),
  ));

test.for(['leader', 'follower'])(
  'the quorum is kept if a %s is lost while a fourth member is stopping',
  (role) =>
    expectClean(
      defineScenario(HOSTS, async (context) => {
        const { world, send } = context;
        const { leaving, acts, group } = await formAndWatch(context, HOSTS);
        const follower = HOSTS.find((host) => host !== leaving && host !== group.leader.host);
        const lost = role === 'leader' ? group.leader.host : follower;
        await send('remove', { hosts: [leaving] });
        await world.run(1000, () => acts.length > 0);
        world.powerOff(lost);
        const hasMajority = () =>
          group.voters.filter(({ id }) => group.nodeOf(id)).length > group.voters.length / 2;
        await world.run(15_000, () => !hasMajority());
        expect({ kept: hasMajority(), voters: group.voters.length }).toEqual({ kept: true, voters: 3 });
        world.boot(lost);
      }),
    ),
);

test('a member is not stopped until etcd would take its removal', () =>
  expectClean(
    defineScenario(HOSTS.slice(0, 3), async (context) => {
      const { world, send } = context;
      const { leaving, acts, group } = await formAndWatch(context, HOSTS.slice(0, 3));
      const restarted = HOSTS.find((host) => host !== leaving && host !== group.leader.host);
      world.powerOff(restarted);
      await world.run(6000);
      world.boot(restarted);
      await world.run(2000);
      await send('remove', { hosts: [leaving] });
      await world.run(2000);
      expect(acts).toEqual([]);
      await world.run(10_000, () => group.voters.length === 2);
      expect(acts).toEqual([`${leaving} stops`, `${leaving} removes a member that votes`]);
    }),
  ));
