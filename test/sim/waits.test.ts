// These tests check that operations neither end too early nor wait for something that cannot happen.

import { expect, test } from 'vitest';
import { defineScenario } from './scenarios.ts';

const HOSTS = ['a', 'b', 'c'];

test('a defrag with leave for downtime does not go past a member that has just been cut off', async () => {
  const { violations, transcript } = await defineScenario(
    HOSTS,
    async ({ world, operator, send, complete }) => {
      await complete('form', { hosts: HOSTS, tls: 'off' });
      await world.run(6000);
      const [group] = world.network.groups.values();
      const cutOff = HOSTS.findLast((host) => host !== group.leader.host);
      const pairs = HOSTS.filter((host) => host !== cutOff).map((host) => [host, cutOff]);
      world.network.setCut(pairs, true);
      await send('defrag', { allowDowntime: true });
      await world.run(20_000);

      const { operation } = await world.time.drive(operator.view('x'));
      expect(operation?.waitingFor).toContainEqual(expect.objectContaining({ host: cutOff }));
      world.network.setCut(pairs, false);
      await world.run(20_000, () => operator.awaited.size === 0);
      const rewrites = world.transcript().filter((line) => line.includes('asks etcd: defragment'));
      expect(rewrites).toHaveLength(3);
    },
  )();
  expect(violations, transcript.join('\n')).toEqual([]);
  expect(transcript.join('\n')).toContain('done: defrag x');
});

test('a recovery whose survivor loses its disk fails by itself, and the next starts from another', async () => {
  const hosts = [...'abcde'];
  const { violations, transcript } = await defineScenario(
    hosts,
    async ({ world, operator, nemesis, send, complete }) => {
      await complete('form', { hosts, tls: 'off' });
      for (const host of 'cde') world.powerOff(host);
      await world.run(10_000);
      const { incarnation: confirm } = await world.time.drive(operator.view('x'));
      await send('recover', { confirm, from: 'a' });
      world.powerOff('a');
      world.hosts.get('a').volume.clear();
      nemesis.damage.hosts.add('a');
      world.boot('a');
      await world.run(60_000, () => operator.awaited.size === 0);
      expect(world.transcript().join('\n')).toMatch(
        /recover x .*: no-survivor \(the recovery of x is called off/,
      );

      await complete('recover', { confirm });
      for (const host of 'cde') world.boot(host);
    },
  )();
  expect(violations, transcript.join('\n')).toEqual([]);
  expect(transcript.join('\n')).toContain('done: recover x');
});
