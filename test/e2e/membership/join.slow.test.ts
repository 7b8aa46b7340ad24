import { symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { expectEtcdAgrees } from '../../support/agreement.ts';
import {
  C,
  changesSince,
  expectSettled,
  listed,
  running,
  succeeds,
  waitingFor,
  waitUntilDown,
} from '../../support/membership.ts';
import { test } from '../../support/test.ts';
import { tripwire } from '../../support/tripwire.ts';
import { until } from '../../support/until.ts';

test.concurrent('slow join: an add to a cluster that is unreachable, then unhealthy, completes by itself', async ({
  site,
}) => {
  const writer = await running(site, ['a', 'b', 'c'], ['d']);
  for (const host of ['a', 'b', 'c']) await site.signalEtcd(host, 'SIGSTOP');
  const add = site.launch(['add', C, 'd']);
  await add.printed('a, b and c are down');

  for (const host of ['a', 'b']) await site.signalEtcd(host, 'SIGCONT');
  await writer.goesOn();
  const { operation } = await site.viewWhere(C, (view) => view.operation && view.health === 'degraded');
  await waitingFor(site, { operation: operation.id }, 'voter-in-the-way', /^c is down/);
  expect(await listed(site, 'a')).toEqual(['a', 'b', 'c']);

  await site.signalEtcd('c', 'SIGCONT');
  expect(await add.exited).toMatchObject({ code: 0 });
  await expectSettled(site, ['a', 'b', 'c', 'd'], writer);
});

test.concurrent('a slow learner is left to finish, and the next host waits its turn', async ({ site }) => {
  const slow = await site.gatedEtcd('b');
  await site.startServer();
  await site.startAgents(['b'], { etcdBin: slow.path });
  const writer = await running(site, ['a'], ['b', 'c']);
  await site.quorate.send(C, 'add', { hosts: ['b'] });
  await site.quorate.wait(C, ['members=2', 'voters=1']);
  const next = await site.quorate.send(C, 'add', { hosts: ['c'] });
  expect(await waitingFor(site, next, 'join-queued')).toMatchObject({ host: 'c', state: 'running' });

  // Longer than a dead learner would be given.
  const timeoutMs = TIMING.learnerGoneMs + 2000;
  await expect(site.quorate.wait(C, ['voters=2'], { timeoutMs })).rejects.toMatchObject({ code: 'timeout' });
  await slow.open();
  await next.wait();
  expect(await changesSince(site)).toEqual(['admitted b', 'promoted b', 'admitted c', 'promoted c']);
  await expectSettled(site, ['a', 'b', 'c'], writer);
});

test.concurrent('a caught-up learner that dies just before its promotion is not promoted, and holds up nobody', async ({
  site,
}) => {
  const wire = await tripwire(site);
  await site.startParts();
  const writer = await running(site, ['a'], ['b', 'c'], wire.setup);
  const promoting = wire.hold('memberPromote', 'before');
  const add = await site.quorate.send(C, 'add', { hosts: ['b'] });
  const promotion = await promoting();
  await waitingFor(site, add, 'catching-up', /^b is catching up: at entry (\d+) of \1$/);

  // With the controller frozen the step stays open, so only the agent's own last look can save the quorum.
  site.services.get('controller').signal('SIGSTOP');
  await site.killHost('b');
  promotion.fail();
  await waitUntilDown(site, 'b');
  await writer.goesOn();
  site.services.get('controller').signal('SIGCONT');
  expect(await listed(site, 'a')).toEqual(['a', 'b (learner)']);
  expect(wire.attempted()).toEqual(['memberAdd', 'memberPromote']);

  await (await site.quorate.send(C, 'add', { hosts: ['c'] })).wait();
  expect(await changesSince(site)).toEqual(['admitted b', 'departed b', 'admitted c', 'promoted c']);
  await site.startAgents(['b']);
  await add.wait();
  await expectSettled(site, ['a', 'b', 'c'], writer);
});

test.concurrent('a host is added only once its checks pass, and remove calls off a join whose etcd never starts', async ({
  site,
}) => {
  const never = await site.gatedEtcd('b');
  const etcdBin = join(site.dir, 'etcd-to-be-installed');
  await site.startServer();
  await site.startAgents(['b'], { etcdBin });
  const writer = await running(site, ['a'], ['b']);
  const add = site.launch(['add', C, 'b', '--json']);
  await site.quorate.wait(C, ['member/b=blocked']);
  expect(await listed(site, 'a')).toEqual(['a']);

  await symlink(never.path, etcdBin);
  await site.quorate.wait(C, ['members=2', 'voters=1', 'available']);
  await until('the etcd of b is launched', async () => (await site.etcdPids('b')).length > 0);
  await writer.goesOn();

  await succeeds(site, 'remove', C, 'b');
  const { code, stdout } = await add.exited;
  expect(code).toBe(1);
  expect(JSON.parse(stdout).error).toMatchObject({
    code: 'superseded',
    message: expect.stringContaining('superseded by a later remove'),
  });
  expect(await site.etcdPids('b')).toEqual([]);
  await expectSettled(site, ['a'], writer);
});

test.concurrent('a failed call is retried, and a refusal by etcd’s auth blocks the join until auth is off', async ({
  site,
}) => {
  const wire = await tripwire(site);
  await site.startServer();
  await site.startAgents(['a', 'b'], wire.setup);
  // With no certificate to show, an agent is nobody to etcd's auth.
  const { endpoints } = await site.form(C, ['a'], { tls: 'off' });
  async function etcdctl(...args) {
    expect(await site.etcdctl(endpoints, ...args)).toMatchObject({ code: 0 });
  }
  await etcdctl('user', 'add', 'root:secret');
  await etcdctl('auth', 'enable');
  const dials = [1, 2, 3].map(() => wire.hold('memberAdd', 'before'));
  const add = await site.quorate.send(C, 'add', { hosts: ['b'] });
  for (const dial of dials) (await dial()).fail();

  expect(await waitingFor(site, add, 'login-needed')).toMatchObject({ state: 'blocked' });

  await etcdctl('--user=root:secret', 'auth', 'disable');
  await add.wait();
  await expectEtcdAgrees(site, await site.quorate.wait(C, ['hosts=a,b']));
});
