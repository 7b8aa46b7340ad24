import { expect } from 'vitest';
import { C, clientUrl, expectSettled, leaderOf, running, succeeds } from '../../support/membership.ts';
import { test } from '../../support/test.ts';

const HOSTS = ['a', 'b', 'c'];

test('leadership goes to the member that is named, and not to one that has just frozen', async ({ site }) => {
  const writer = await running(site, HOSTS);
  const leader = await leaderOf(site);
  const [next, last] = HOSTS.filter((host) => host !== leader);
  const leads = async (host: string) => {
    const { stdout } = await site.etcdctl([clientUrl(site, host)], 'endpoint', 'status');
    return stdout.includes(', true, false, ');
  };

  await succeeds(site, 'move-leader', C, next);
  expect(await leads(next)).toBe(true);

  await succeeds(site, 'pause', C);
  const move = await site.quorate.send(C, 'move-leader', { to: last });
  await site.signalEtcd(last, 'SIGSTOP');
  await succeeds(site, 'resume', C);
  await expect(move.wait()).rejects.toMatchObject({ code: 'member-down', host: last });
  expect(await leads(next)).toBe(true);
  await site.signalEtcd(last, 'SIGCONT');
  await expectSettled(site, HOSTS, writer);
});
