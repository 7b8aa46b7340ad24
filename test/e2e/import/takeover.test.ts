import { expect } from 'vitest';
import { cliJson } from '../../support/certificates.ts';
import { ExistingCluster } from '../../support/existing.ts';
import { isWhole } from '../../support/health.ts';
import { findEtcdProcess } from '../../support/rollout.ts';
import { programs } from '../../support/site.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';
import { startWriter } from '../../support/writer.ts';

const HOSTS = ['a', 'b', 'c'];

test('a cluster is taken over under a writer, a watcher and a lease, the leader last, and keeps all that it had', async ({
  site,
}) => {
  const flags = () => ({ 'quota-backend-bytes': '123456789', 'election-timeout': '5000' });
  const cluster = await ExistingCluster.start(site, HOSTS, { flags });
  const identity = await cluster.identity();
  const lease = /lease (\w+)/.exec(await cluster.ctl('lease', 'grant', '600'))[1];
  await cluster.ctl('put', 'leased', 'kept', `--lease=${lease}`);
  const plan = await cliJson(site, 'import', 'prod', '--hosts', 'a,b,c', '--dry-run');
  const leader = plan.found.members.find(({ role }) => role === 'leader').host;
  expect(plan.steps.at(-1).host).toBe(leader);
  const watcher = site.spawn([
    programs.etcdctl,
    `--endpoints=${cluster.endpoints}`,
    'watch',
    '--prefix',
    'writer-',
    '--rev=1',
  ]);
  const writer = startWriter(cluster.endpoints);

  const { stderr } = await cluster.takeOver();

  expect(await writer.lostAt(cluster.endpoints[0])).toEqual([]);
  await until('the watcher has seen every write', () => {
    const seen = new Set(watcher.stdout.split('\n'));
    return writer.acknowledged.every(({ key }) => seen.has(key));
  });
  expect(await cluster.ctl('lease', 'timetolive', lease, '--keys')).toContain('leased');
  expect(await cluster.identity()).toEqual(identity);
  expect(cluster.untouched).toEqual([]);
  expect(stderr.match(/\w(?=: taken over)/g).at(-1)).toBe(leader);
  const view = await site.viewWhere('prod', isWhole);
  expect(view).toMatchObject({
    endpoints: cluster.endpoints,
    imported: { phase: 'finished' },
    snapshots: { count: 1 },
  });
  // Quorate would otherwise compact a history that etcd has kept until now.
  expect(view.settings).toEqual({ ...flags(), 'auto-compaction-retention': '0' });
  expect((await findEtcdProcess(site, 'a')).commandLine).toContain('--quota-backend-bytes=123456789');
  expect((await cluster.takeOver()).stdout).toContain('Nothing to change.');
});
