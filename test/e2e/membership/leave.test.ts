import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { C, expectSettled, leaderOf, listed, running, succeeds } from '../../support/membership.ts';
import { test } from '../../support/test.ts';
import { tripwire } from '../../support/tripwire.ts';
import { until } from '../../support/until.ts';

const HOSTS = ['a', 'b', 'c'];

test.concurrent('the leader hands over, is removed, and only then is stopped and its data set aside', async ({
  site,
}) => {
  const wire = await tripwire(site);
  const writer = await running(site, HOSTS, [], wire.setup);
  const leader = await leaderOf(site);
  const others = HOSTS.filter((host) => host !== leader);
  const data = await site.dataFolder(leader, C);
  const removing = wire.hold('memberRemove', 'before');
  const remove = await site.quorate.send(C, 'remove', { hosts: [leader] });

  const removal = await removing();
  expect(wire.attempted()[0]).toBe('moveLeader');
  await site.viewWhere(C, (view) => others.includes(view.leader));
  expect(await site.etcdPids(leader)).toHaveLength(1);
  expect(await readdir(data)).toContain('member');
  removal.release();

  const { notes } = await remove.wait();
  expect(await listed(site, others[0])).toEqual(others);
  expect(await site.etcdPids(leader)).toEqual([]);
  expect(await site.stages(C, leader)).toEqual(['accepted', 'started', 'voter', 'removed', 'stopped']);
  expect(notes).toMatchObject([{ code: 'data-set-aside', host: leader }]);
  expect(await readdir(join(notes[0].message.split(' ').at(-1), 'member'))).toContain('wal');
  await expect(readdir(data)).rejects.toThrow('ENOENT');
  await expectSettled(site, others, writer);
});

test.concurrent('a member removed while its host is off retires when it boots, and can be added again', async ({
  site,
}) => {
  const writer = await running(site, HOSTS);
  const idOfC = async () => (await site.quorate.cluster(C)).members.find(({ host }) => host === 'c').id;
  const oldId = await idOfC();
  await site.killHost('c');
  const removed = await succeeds(site, 'remove', C, 'c');
  expect(removed.stderr).toContain('c has not confirmed that its etcd has stopped');
  expect(await listed(site, 'a')).toEqual(['a', 'b']);

  await site.startAgents(['c']);
  const stoodDown = await until('c has stood down', async () =>
    (await site.events(C)).find(({ type, host }) => type === 'member.stopped' && host === 'c'),
  );
  expect(stoodDown).toMatchObject({ retired: true, setAside: expect.stringContaining('set-aside') });
  expect(await site.etcdPids('c')).toEqual([]);
  // The agent may report the power cut itself, but nothing after it.
  const failures = (await site.stages(C, 'c')).filter((stage) => stage === 'failed');
  expect(failures.length).toBeLessThanOrEqual(1);

  await succeeds(site, 'add', C, 'c');
  expect(await idOfC()).not.toBe(oldId);
  await expectSettled(site, HOSTS, writer);
});
