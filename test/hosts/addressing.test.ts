import { expect } from 'vitest';
import { findWarning, formWhole, isWhole, memberOn } from '../support/health.ts';
import { test } from '../support/network-test.ts';

const HOSTS = ['a', 'b', 'c'];

test('a host behind NAT says that it needs --listen-address, and works with it', async ({
  site,
  network,
}) => {
  const { address, localAddress } = await network.addHost('c', { nat: true });
  await network.startAgents(HOSTS);
  const forming = await site.quorate.send('prod', 'form', { hosts: HOSTS });

  const blocked = await site.viewWhere('prod', (view) => memberOn(view, 'c').stage === 'blocked');
  const { reason } = memberOn(blocked, 'c');
  expect(reason).toMatchObject({
    code: 'address-not-local',
    hint: expect.stringContaining('--listen-address'),
  });
  expect(reason.message).toContain(address);
  expect(reason.message).toContain(localAddress);
  expect(await site.etcdPids('c')).toEqual([]);

  await site.services.get('c').stop();
  await network.startAgents(['c'], { args: ['--listen-address', localAddress] });
  const view = await site.viewWhere('prod', isWhole);
  await forming.wait();
  const { clientUrl } = memberOn(view, 'c');
  expect(clientUrl).toBe(`https://${address}:${site.firstPort('c')}`);
  const { stdout } = await network.etcdctl('a', `--endpoints=${clientUrl}`, 'endpoint', 'status');
  expect(stdout).toContain(`${clientUrl}, ${memberOn(view, 'c').id}`);
});

test('a name that one host cannot resolve is named with that host, at a join and later', async ({
  site,
  network,
}) => {
  const names: Record<string, string> = {};
  for (const host of HOSTS) names[`${host}.test`] = (await network.addHost(host)).address;
  const without = (name: string) => Object.fromEntries(Object.entries(names).filter(([it]) => it !== name));
  await Promise.all(HOSTS.map((host) => network.setNames(host, host === 'c' ? without('a.test') : names)));
  await Promise.all(HOSTS.map((host) => network.startAgents([host], { address: `${host}.test` })));
  await formWhole(site, 'prod', ['a', 'b']);

  const adding = await site.quorate.send('prod', 'add', { hosts: ['c'] });
  const blocked = await site.viewWhere('prod', (view) => memberOn(view, 'c').stage === 'blocked');
  expect(memberOn(blocked, 'c')).toMatchObject({
    id: null,
    reason: {
      code: 'name-unresolved',
      host: 'c',
      message: expect.stringContaining('c cannot resolve a.test'),
    },
  });
  await network.setNames('c', names);
  await adding.wait();
  await site.viewWhere('prod', isWhole);

  // Open connections need no name, so the loss shows once they have to be made again.
  await network.setNames('b', without('c.test'));
  await site.signalEtcd('c', 'SIGKILL');
  const warned = await site.viewWhere('prod', (view) => findWarning(view, 'name-unresolved'));
  expect(findWarning(warned, 'name-unresolved')).toMatchObject({
    host: 'b',
    message: expect.stringContaining('b cannot resolve c.test'),
  });
  await network.setNames('b', names);
  await site.viewWhere('prod', isWhole);
});

test('a founder that cannot resolve a peer is named, and the cluster forms once it can', async ({
  site,
  network,
}) => {
  const names: Record<string, string> = {};
  for (const host of HOSTS) names[`${host}.test`] = (await network.addHost(host)).address;
  const { 'a.test': _, ...lacking } = names;
  await Promise.all(HOSTS.map((host) => network.setNames(host, host === 'c' ? lacking : names)));
  await Promise.all(HOSTS.map((host) => network.startAgents([host], { address: `${host}.test` })));
  const forming = await site.quorate.send('prod', 'form', { hosts: HOSTS });

  await site.viewWhere('prod', (view) =>
    [memberOn(view, 'c').reason, ...view.warnings].some(
      (reason) => reason?.code === 'name-unresolved' && reason.message.includes('c cannot resolve a.test'),
    ),
  );
  await network.setNames('c', names);
  await forming.wait();
  await site.viewWhere('prod', isWhole);
});
