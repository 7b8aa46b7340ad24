import { expect } from 'vitest';
import {
  C,
  clientUrl,
  expectSettled,
  leaderOf,
  running,
  succeeds,
  waitingFor,
} from '../../support/membership.ts';
import { test } from '../../support/test.ts';
import { tripwire } from '../../support/tripwire.ts';

const HOSTS = ['a', 'b', 'c'];

test.concurrent('the patch-and-reboot loop takes each host through all of its clusters, under writes', async ({
  site,
}) => {
  const wire = await tripwire(site);
  const writer = await running(site, HOSTS, [], { ...wire.setup, pairs: 2 });
  await site.form('other', HOSTS);
  const leader = await leaderOf(site);

  for (const host of [leader, ...HOSTS.filter((it) => it !== leader)]) {
    await succeeds(site, 'drain', host);
    expect(await site.etcdPids(host)).toEqual([]);
    // The agent did it, not etcd on its way out.
    expect(wire.effective()).toContain('moveLeader');

    await site.killHost(host);
    await writer.goesOn();
    const { key } = writer.acknowledged.at(-1);
    await site.startAgents([host]);
    for (const cluster of [C, 'other'])
      await site.quorate.wait(cluster, ['available', `member/${host}=stopped`]);
    expect(await site.etcdPids(host)).toEqual([]);

    await succeeds(site, 'undrain', host);
    // Served from the member's own copy, so it must have caught up.
    const local = await site.etcdctl([clientUrl(site, host)], 'get', key, '--consistency=s');
    expect(local.stdout).toContain(key);
    expect(await site.etcdPids(host)).toHaveLength(2);
  }
  await site.quorate.wait('other', ['healthy', 'settled']);
  await expectSettled(site, HOSTS, writer);
});

test.concurrent('two people cannot drain two hosts of three, and a drained member counts as down', async ({
  site,
}) => {
  const writer = await running(site, HOSTS, ['d']);
  const racers = await Promise.allSettled(
    ['a', 'b'].map((host) => site.quorate.sendToHost(host, 'drain', {})),
  );
  expect(racers.map(({ status }) => status).sort()).toEqual(['fulfilled', 'rejected']);
  const [drained, refused] = racers[0].status === 'fulfilled' ? 'ab' : 'ba';
  expect(racers.find((racer) => racer.reason).reason).toMatchObject({
    code: 'quorum-at-risk',
    message: expect.stringContaining(`3 voters, ${drained} is drained: stopping ${refused} leaves 1 of 3`),
  });
  await racers.find((racer) => racer.value).value.wait();
  expect((await site.quorate.hosts()).filter((host) => host.drained)).toMatchObject([{ name: drained }]);
  expect(await site.quorate.cluster(C)).toMatchObject({ health: 'degraded', failureTolerance: 0 });

  await expect(site.quorate.send(C, 'remove', { hosts: ['c'] })).rejects.toMatchObject({
    code: 'quorum-at-risk',
    message: expect.stringContaining(`${drained} is drained: removing c leaves 1 of 2`),
  });
  const add = await site.quorate.send(C, 'add', { hosts: ['d'] });
  await waitingFor(site, add, 'voter-in-the-way', new RegExp(`^${drained} is drained`));
  await writer.goesOn();

  await (await site.quorate.sendToHost(drained, 'undrain', {})).wait();
  await add.wait();
  await expectSettled(site, [...HOSTS, 'd'], writer);
});
