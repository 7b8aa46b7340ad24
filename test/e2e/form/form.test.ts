import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { expectEtcdAgrees, expectServes } from '../../support/agreement.ts';
import { filesFor, httpsGet } from '../../support/etcd-credentials.ts';
import { testOnSharedSite } from '../../support/shared-site.ts';
import { until } from '../../support/until.ts';

const test = testOnSharedSite(async (site) => {
  await site.startServer();
  await Promise.all([
    site.startAgents(['a', 'b', 'c', 'd']),
    site.startAgents(['e', 'f', 'g'], { address: 'localhost' }),
  ]);
});

const clientUrl = (site, host) => `https://127.0.0.1:${site.firstPort(host)}`;

test.for([
  { hosts: 'a', failureTolerance: 0 },
  { hosts: 'a,b,c', failureTolerance: 1 },
  { hosts: 'a,b,c,d,e', failureTolerance: 2 },
  { hosts: 'a,b,c,d,e,f,g', failureTolerance: 3 },
])(
  'forms a cluster on $hosts, and ends with its endpoints',
  async ({ hosts, failureTolerance }, { site }) => {
    const { code, stdout, stderr } = await site.cli('form', 'prod', '--hosts', hosts);
    expect(code, stderr).toBe(0);
    expect(stderr).not.toContain('warning');

    const view = await site.viewWhere('prod', ({ health, leader }) => health === 'healthy' && leader);
    expect(view).toMatchObject({ available: true, settled: true, failureTolerance, operation: null });
    expect(view.endpoints).toHaveLength(hosts.split(',').length);
    expect(stdout.trimEnd().split('\n').at(-1)).toBe(`Endpoints: ${view.endpoints.join(',')}`);
    await expectEtcdAgrees(site, view);
    await expectServes(site, view.endpoints);
  },
);

test('an even number of members works, with a warning', async ({ site }) => {
  const { code, stderr } = await site.cli('form', 'pair', '--hosts', 'a,b');
  expect(code, stderr).toBe(0);
  expect(stderr).toContain('warning: pair has an even number of members (2)');

  const view = await site.viewWhere('pair', ({ health }) => health === 'healthy');
  expect(view).toMatchObject({ failureTolerance: 0, warnings: [{ code: 'even-size' }] });
  await expectServes(site, view.endpoints);
});

test('members that have a DNS name are listed under it, and their ids are exact', async ({ site }) => {
  const view = await site.form('named', ['e', 'f', 'g']);
  expect(view.endpoints).toEqual(['e', 'f', 'g'].map((host) => `https://localhost:${site.firstPort(host)}`));
  await expectServes(site, view.endpoints);

  // Of three random 64-bit ids, all fit a double once in eight billion runs.
  expect(view.members.some(({ id }) => BigInt(`0x${id}`) > Number.MAX_SAFE_INTEGER)).toBe(true);
  await expectEtcdAgrees(site, view);
  const { stdout } = await site.etcdctl(view.endpoints, 'member', 'list', '--write-out=json');
  expect(stdout).toContain(`"cluster_id":${BigInt(`0x${view.clusterId}`)},`);
});

test('a witness votes, is no endpoint, and hands leadership to a voter that is alive', async ({ site }) => {
  expect(await site.cli('form', 'prod', '--hosts', 'a,b,c,d,e', '--witness', 'c')).toMatchObject({ code: 0 });
  const view = await site.quorate.cluster('prod');
  const witness = view.members.find(({ host }) => host === 'c');
  expect(witness).toMatchObject({ witness: true, stage: 'voter' });
  expect(view.endpoints).toHaveLength(4);
  expect(view.endpoints).not.toContain(witness.clientUrl);
  await expectEtcdAgrees(site, view);

  // With two of five frozen, there is a quorum only if the witness votes.
  const { leader } = await site.viewWhere('prod', (it) => it.leader && it.leader !== 'c');
  const frozen = ['a', 'b', 'd'].filter((host) => host !== leader).slice(0, 2);
  const alive = view.members.filter((it) => !frozen.includes(it.host) && !it.witness);
  for (const host of frozen) await site.signalEtcd(host, 'SIGSTOP');
  const endpoints = alive.map((it) => it.clientUrl);
  await expectServes(site, endpoints);

  // etcd checks a move every 100 ms and misses one that is undone sooner, so the agent waits until this one is confirmed.
  const agent = site.services.get('c');
  agent.signal('SIGSTOP');
  const withWitness = [...endpoints, witness.clientUrl];
  await until(
    'the witness leads',
    async () => (await site.etcdctl(withWitness, 'move-leader', witness.id)).code === 0,
  );
  const loggedBefore = agent.stderr.length;
  agent.signal('SIGCONT');
  const [, successor] = await until('the witness has handed over', () =>
    /handed leadership to (\w+)/.exec(agent.stderr.slice(loggedBefore)),
  );
  expect(alive.map(({ host }) => host)).toContain(successor);
  await site.viewWhere('prod', (it) => alive.some(({ host }) => host === it.leader));
});

test('an unknown host is refused, with the names that are known', async ({ site }) => {
  const { code, stderr } = await site.cli('form', 'prod', '--hosts', 'a,b,typo');
  expect(code).toBe(1);
  expect(stderr).toContain('no agent has registered as typo (known hosts: a, b, c, d, e, f, g');
  expect(stderr).toContain('--await-hosts');
  expect(await site.quorate.clusters()).toEqual([]);
});

test('--await-hosts accepts a host that has yet to boot', async ({ site }) => {
  const form = site.launch(['form', 'prod', '--hosts', 'late', '--await-hosts']);
  await form.printed('late has not booted yet');
  expect(await site.quorate.cluster('prod')).toMatchObject({
    health: 'forming',
    operation: { kind: 'form', waitingFor: [{ code: 'host-awaited', host: 'late' }] },
  });

  site.launchAgent('late');
  expect(await form.exited).toMatchObject({ code: 0 });
  await expectServes(site, [clientUrl(site, 'late')]);
});

test('--set reaches etcd, except for settings that Quorate owns', async ({ site }) => {
  const form = (...settings) =>
    site.cli('form', 'prod', '--hosts', 'a', ...settings.flatMap((setting) => ['--set', setting]));
  const owned = ['name', 'data-dir', 'initial-cluster-state', 'listen-peer-urls', 'config-file'];
  const refused = await form(...owned.map((flag) => `${flag}=x`));
  expect(refused.code).toBe(1);
  for (const flag of owned) expect(refused.stderr).toContain(`${flag} cannot be set`);
  expect(await site.quorate.clusters()).toEqual([]);

  expect(await form('max-request-bytes=2048', 'quota-backend-bytes=33554432')).toMatchObject({ code: 0 });
  const { endpoints, settings } = await site.quorate.cluster('prod');
  expect(settings).toEqual({ 'max-request-bytes': '2048', 'quota-backend-bytes': '33554432' });
  expect((await site.etcdctl(endpoints, 'put', 'big', 'x'.repeat(4096))).stderr).toContain('too large');
  const { clientCa: ca, admin: cert, key } = filesFor(endpoints[0]);
  const metrics = await httpsGet(`${endpoints[0]}/metrics`, { ca, cert, key });
  expect(metrics).toContain('etcd_server_quota_backend_bytes 3.3554432e+07');
});

test('the same form again changes nothing, and another is refused with the difference', async ({ site }) => {
  const { endpoints, seq } = await site.form('prod', ['a', 'b', 'c'], { set: { 'snapshot-count': 500 } });
  const pids = await site.etcdPids();

  const again = await site.cli('form', 'PROD', '--hosts', 'c,B,a', '--set', 'snapshot-count=500');
  expect(again.code, again.stderr).toBe(0);
  expect(again.stdout).toContain('Nothing to change.');
  expect(again.stdout).toContain(`Endpoints: ${endpoints.join(',')}`);

  const other = await site.cli('form', 'prod', '--hosts', 'a,b,d', '--witness', 'd');
  expect(other.code).toBe(1);
  expect(other.stderr).toContain('hosts: it has a,b,c, you asked for a,b,d');
  expect(other.stderr).toContain('witnesses: it has none, you asked for d');
  expect(other.stderr).toContain('set snapshot-count: it has "500", you asked for none');

  const later = (await site.events('prod')).filter((event) => event.seq > seq);
  expect(later.filter(({ type }) => type !== 'cluster.health-changed')).toEqual([]);
  expect(await site.etcdPids()).toEqual(pids);
});

test('destroy sets the data aside, and the name then forms a new and empty cluster', async ({ site }) => {
  const first = await site.form('prod', ['a', 'b', 'c']);
  await site.etcdctl(first.endpoints, 'put', 'old', 'value');

  const unconfirmed = await site.cli('destroy', 'prod');
  expect(unconfirmed).toMatchObject({ code: 2, stderr: expect.stringContaining('--yes') });
  const destroyed = await site.cli('destroy', 'prod', '--yes');
  expect(destroyed).toMatchObject({ code: 0, stdout: 'prod is destroyed.\n' });
  expect(await site.etcdPids()).toEqual([]);
  const folders = [...destroyed.stderr.matchAll(/is set aside in (\S+)/g)].map(([, folder]) => folder);
  expect(folders.map((folder) => existsSync(join(folder, 'member', 'wal')))).toEqual([true, true, true]);
  await expect(site.quorate.cluster('prod')).rejects.toMatchObject({ code: 'unknown-cluster' });

  const second = await site.form('prod', ['a', 'b', 'c']);
  expect(second.endpoints).toEqual(first.endpoints);
  expect(second.clusterId).not.toBe(first.clusterId);
  expect(await site.etcdctl(second.endpoints, 'get', 'old')).toMatchObject({ code: 0, stdout: '' });

  // A destroy that was meant for the first must not end its namesake.
  const late = site.quorate.send('prod', 'destroy', { confirm: first.incarnation });
  await expect(late).rejects.toMatchObject({ code: 'wrong-incarnation' });
});
