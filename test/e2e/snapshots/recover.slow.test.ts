import { expect } from 'vitest';
import { expectEtcdAgrees } from '../../support/agreement.ts';
import { example, outputOf, shellOn } from '../../support/docs.ts';
import { followersOf, formWhole, isWhole } from '../../support/health.ts';
import { C, clientUrl, succeeds, waitingFor } from '../../support/membership.ts';
import { foldersOf, put, read, startWithTool } from '../../support/restoring.ts';
import type { Site } from '../../support/site.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';
import { startWriter } from '../../support/writer.ts';

const HOSTS = ['a', 'b', 'c'];

/** What `recover` says without `--yes`, once it has stopped taking the outage for an election. */
const forecast = (site: Site, ...args: string[]) =>
  until('recover sees no quorum', async () => {
    const result = await site.cli('recover', C, ...args);
    if (result.code !== 2) throw new Error(result.stderr);
    return result.stderr;
  });

test('with two of three hosts gone for good, no acknowledged write is lost, and the cluster grows back', async ({
  site,
}) => {
  await startWithTool(site, [...HOSTS, 'd', 'e']);
  const before = await formWhole(site, C, HOSTS);
  const refused = await site.cli('recover', C, '--yes', '--json');
  expect([refused.code, JSON.parse(refused.stdout).error.code]).toEqual([1, 'has-quorum']);

  // With one follower gone, each write needs the other, which is the last to hear that it was committed.
  const [survivor, first] = followersOf(before);
  const writers = [1, 2, 3, 4].map(() => startWriter([clientUrl(site, before.leader)], { pauseMs: 0 }));
  for (const writer of writers) site.onClose(writer.stop);
  await site.killHost(first);
  const counts = writers.map(({ acknowledged }) => acknowledged.length);
  await until('writes go on', () =>
    writers.every(({ acknowledged }, n) => acknowledged.length > counts[n] + 20),
  );
  await Promise.all([site.killHost(before.leader), site.signalEtcd(survivor, 'SIGKILL')]);
  await Promise.all(writers.map((writer) => writer.stop()));

  const said = await forecast(site);
  // An operator's first thought, which has to wait for a quorum and must not hold the recovery up.
  const saving = await site.quorate.send(C, 'snapshot-save', {});
  expect(said).toContain(`is rebuilt from ${survivor} (term`);
  expect(said).toContain(`${[before.leader, first].sort().join(' and ')} are silent`);
  expect(said).toContain('goes on serving');
  expect((await site.quorate.cluster(C)).incarnation).toBe(before.incarnation);

  await outputOf((await shellOn(site))(`set -e\n${example('docs/recovery.md', 'recover')}`));
  const after = await site.quorate.wait(C, ['healthy', `hosts=${survivor},d,e`], { timeoutMs: 45_000 });
  expect(after.clusterId).not.toBe(before.clusterId);
  expect((await site.quorate.operation(saving.operation)).state).toBe('superseded');
  for (const writer of writers) expect(await writer.lostAt(clientUrl(site, 'e'))).toEqual([]);
  expect(await foldersOf(site, survivor)).toMatchObject({ setAside: { length: 1 }, others: [] });

  await site.startAgents([before.leader]);
  await until(
    'the old member has stood down',
    async () => (await foldersOf(site, before.leader)).setAside.length,
  );
  expect(await site.etcdPids(before.leader)).toEqual([]);
  await expectEtcdAgrees(site, after);
});

test('of two survivors the more advanced is chosen, and both are in the new cluster', async ({ site }) => {
  const hosts = [...HOSTS, 'd'];
  await startWithTool(site, hosts);
  const before = await formWhole(site, C, hosts, { tls: 'off' });
  await put(site, before.endpoints, 'key', 'early');
  await site.killHost('a');
  await put(site, [before.members.find(({ host }) => host === 'b').clientUrl], 'key', 'late');
  for (const host of ['b', 'c', 'd']) await site.killHost(host);
  await site.startAgents(['a']);
  expect(await forecast(site)).toContain('is rebuilt from a (term');
  await site.startAgents(['b']);
  await until('b is preferred', async () => (await forecast(site)).includes('is rebuilt from b (term'));
  expect(await forecast(site, '--from', 'a')).toMatch(/is rebuilt from a .* only b \(term/);
  expect(await site.cli('recover', C, '--from', 'c', '--yes')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('c does not answer'),
  });

  const { stdout, stderr } = await succeeds(site, 'recover', C, '--yes');
  expect(stdout).toContain('Rebuilt prod on a and b.');
  expect(stderr.match(/is rebuilt from/g)).toHaveLength(1);
  const after = await site.viewWhere(C, (view) => view.health === 'healthy' && view.settled);
  expect(after.members.map(({ host }) => host).sort()).toEqual(['a', 'b']);
  for (const endpoint of after.endpoints) expect((await read(site, endpoint, 'key')).value).toBe('late');
});

test('a recovery is called off when a quorum returns, and otherwise outlasts a kill -9', async ({ site }) => {
  const gate = await startWithTool(site, HOSTS);
  const before = await formWhole(site, C, HOSTS, { tls: 'off' });
  await put(site, before.endpoints, 'key', 'kept');
  const recoverAlone = async () => {
    await Promise.all(['b', 'c'].map((host) => site.killHost(host)));
    return until('it is accepted', () => site.quorate.send(C, 'recover', { confirm: before.incarnation }));
  };

  await gate.shut();
  const hasty = await recoverAlone();
  await waitingFor(site, hasty, 'restoring');
  await site.startAgents(['b', 'c']);
  await expect(hasty.wait()).rejects.toMatchObject({ code: 'has-quorum' });
  expect((await site.viewWhere(C, isWhole)).incarnation).toBe(before.incarnation);

  const [pid] = await site.etcdPids('a');
  const receipt = await recoverAlone();
  await until('the survivor has stopped', async () => !(await site.etcdPids('a')).includes(pid));
  await Promise.all(['server', 'a'].map((name) => site.services.get(name).stop('SIGKILL')));
  await gate.open();
  await site.startServer();
  await site.startAgents(['a']);
  await receipt.wait();
  const after = await site.viewWhere(C, ({ health, settled }) => health === 'healthy' && settled);
  expect(after.warnings).toMatchObject([{ code: 'old-majority-unaccounted' }]);
  expect(await read(site, after.endpoints[0], 'key')).toMatchObject({
    value: 'kept',
    clusterId: after.clusterId,
  });
  expect(after.clusterId).not.toBe(before.clusterId);
  expect(await foldersOf(site, 'a')).toMatchObject({ setAside: { length: 1 }, others: [] });
});
