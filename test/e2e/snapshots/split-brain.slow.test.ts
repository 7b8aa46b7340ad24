import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { expect } from 'vitest';
import { findWarning, formWhole, isWhole, memberOn } from '../../support/health.ts';
import { C } from '../../support/membership.ts';
import { put, startWithTool } from '../../support/restoring.ts';
import type { Site } from '../../support/site.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';
import { startWriter } from '../../support/writer.ts';

const HOSTS = ['a', 'b', 'c'];
const LOST = ['b', 'c'];

/** Forms on a, b and c, powers b and c off and recovers on a. Gives a client that keeps trying the old endpoints. */
async function recovered(site: Site, tls: string) {
  await startWithTool(site, HOSTS);
  const before = await formWhole(site, C, HOSTS, { tls });
  await Promise.all(LOST.map((host) => site.killHost(host)));
  const receipt = await until('it is accepted', () =>
    site.quorate.send(C, 'recover', { confirm: before.incarnation }),
  );
  await receipt.wait();
  return writerTo(
    site,
    LOST.map((host) => memberOn(before, host).clientUrl),
  );
}

async function restoreOnD(site: Site, confirm: string, snapshot: string) {
  await (await site.quorate.send(C, 'restore', { confirm, snapshot, hosts: ['d'] })).wait();
}

const saved = async (site: Site) =>
  (await (await site.quorate.send(C, 'snapshot-save', {})).wait()).snapshot.id;

function writerTo(site: Site, endpoints: string[]) {
  const writer = startWriter(endpoints);
  site.onClose(writer.stop);
  return writer;
}

const holdBack = (site: Site, hosts: string[]) =>
  Promise.all(hosts.map((host) => site.services.get(host).printed('is from before prod was restored')));

test.for(['on', 'off'])(
  'with TLS %s and no Quorate process left, old hosts learn from a new member not to start',
  async (tls, { site }) => {
    const writer = await recovered(site, tls);
    const view = await site.viewWhere(C, (view) => findWarning(view, 'old-majority-unaccounted'));
    expect(findWarning(view, 'old-majority-unaccounted').message).toContain('on b and c');
    expect(await site.cli('check', C)).toMatchObject({
      code: 1,
      stdout: expect.stringContaining('old-majority'),
    });

    for (const name of ['server', 'a']) await site.services.get(name).stop('SIGTERM');
    for (const host of LOST) site.launchAgent(host);
    await holdBack(site, LOST);
    const { members } = JSON.parse(
      (await site.cli('agent', 'status', '--dir', site.agentDir('b'), '--json')).stdout,
    );
    expect(members).toMatchObject([
      { stage: 'blocked', etcdPid: null, reason: { code: 'member-superseded' } },
    ]);

    await site.startServer();
    await site.startAgents(['a']);
    await site.viewWhere(C, isWhole);
    expect(writer.acknowledged).toEqual([]);
    expect((await site.stages(C, 'b')).filter((stage) => stage === 'started')).toHaveLength(1);
  },
);

test.for(['on', 'off'])(
  'with TLS %s, an old host is told by a new member on a host that it has never heard of',
  async (tls, { site }) => {
    await startWithTool(site, ['a', 'd']);
    const { incarnation, endpoints } = await formWhole(site, C, ['a'], { tls });
    const snapshot = await saved(site);
    await site.killHost('a');
    await restoreOnD(site, incarnation, snapshot);
    await site.services.get('server').stop('SIGTERM');

    const writer = writerTo(site, endpoints);
    site.launchAgent('a');
    await holdBack(site, ['a']);
    expect([await site.etcdPids('a'), writer.acknowledged]).toEqual([[], []]);
  },
);

test('an old member that runs on with no agent is made to refuse writes', async ({ site }) => {
  await startWithTool(site, ['a', 'd']);
  const { incarnation, endpoints } = await formWhole(site, C, ['a']);
  const snapshot = await saved(site);
  await site.services.get('a').stop();
  await restoreOnD(site, incarnation, snapshot);

  const view = await site.viewWhere(C, (view) => findWarning(view, 'old-member-served'));
  expect(findWarning(view, 'old-member-served').host).toBe('a');
  expect((await site.etcdctl(endpoints, 'put', 'key', 'lost')).stderr).toContain('corrupt cluster');

  await site.services.get('server').stop('SIGTERM');
  site.launchAgent('a');
  await holdBack(site, ['a']);
  expect(await site.etcdPids('a')).toEqual([]);
});

test('an old member that served with no agent is still reported after its host has rebooted', async ({
  site,
}) => {
  await startWithTool(site, ['a', 'd']);
  const { incarnation } = await formWhole(site, C, ['a']);
  const snapshot = await saved(site);
  await site.services.get('a').stop();
  await restoreOnD(site, incarnation, snapshot);
  await site.viewWhere(C, (view) => findWarning(view, 'old-member-served'));

  await site.signalEtcd('a', 'SIGKILL');
  await site.startAgents(['a']);
  await site.viewWhere(C, (view) => findWarning(view, 'old-member-served')?.message.includes('set-aside'));
});

test('old members that reach nobody serve, stop once they reach a new one, and are reported with their data', async ({
  site,
}) => {
  const writer = await recovered(site, 'on');
  await site.services.get('server').stop('SIGTERM');
  await site.killHost('a');
  for (const host of LOST) site.launchAgent(host);
  await until('the old majority takes writes', () => writer.acknowledged.length > 20);

  site.launchAgent('a');
  await holdBack(site, LOST);
  expect([...(await site.etcdPids('b')), ...(await site.etcdPids('c'))]).toEqual([]);

  await site.startServer();
  const named = ({ warnings }) =>
    warnings.flatMap(
      ({ code, message }) => (code === 'old-member-served' && /is in (\S+)/.exec(message)?.[1]) || [],
    );
  const view = await site.viewWhere(C, (view) => view.health === 'healthy' && named(view).length === 2);
  expect(named(view).map((folder) => existsSync(`${folder}/member/wal`))).toEqual([true, true]);
  expect((await site.cli('check', C)).code).toBe(1);
  await put(site, view.endpoints, 'key', 'kept');

  for (const folder of named(view)) await rm(folder, { recursive: true });
  await site.viewWhere(C, isWhole);
});
