import { join } from 'node:path';
import { expect } from 'vitest';
import { cliJson } from '../../support/certificates.ts';
import { ExistingCluster } from '../../support/existing.ts';
import { heartbeats, isWhole, memberOn } from '../../support/health.ts';
import { test } from '../../support/test.ts';

const HOSTS = ['a', 'b', 'c'];

test('an observed cluster is watched and saved, and nothing on its hosts is changed', async ({ site }) => {
  const cluster = await ExistingCluster.start(site, HOSTS, { tls: 'two-cas', spares: ['d'] });
  await cliJson(site, 'import', 'prod', '--hosts', 'a,b,c', '--observe');

  expect((await site.cli('check', 'prod')).code).toBe(0);
  expect((await site.cli('doctor')).code).toBe(0);
  await cliJson(site, 'snapshot', 'schedule', 'prod', '--every', '10s');
  await site.viewWhere('prod', ({ snapshots }) => snapshots.latest?.cause === 'schedule');
  const changes = [
    ['add', 'prod', 'd'],
    ['remove', 'prod', 'a'],
    ['restart', 'prod'],
    ['defrag', 'prod'],
    ['move-leader', 'prod', 'a'],
    ['drain', 'a'],
    ['destroy', 'prod', '--yes'],
    ['release', 'prod', '--out', join(site.dir, 'out')],
  ];
  for (const args of changes)
    expect(JSON.parse((await site.cli(...args, '--json')).stdout).error.code, `${args}`).toBe(
      'cluster-observed',
    );

  // A member that dies stays down, also across a restart of its agent, until its own supervisor starts it.
  const member = cluster.on('b');
  await member.process.stop();
  await site.viewWhere('prod', (view) => memberOn(view, 'b').reason?.code === 'old-etcd-down');
  await site.services.get('b').stop();
  await site.startAgents(['b']);
  await heartbeats(site, HOSTS, 2);
  expect((await site.cli('check', 'prod')).code).toBe(1);
  expect(await site.etcdPids('b')).toEqual([]);
  cluster.launch(member);
  await site.viewWhere('prod', isWhole);

  // The operator's own tools add a learner, which shows as drift until the import is run again.
  await cluster.addLearner('d');
  await site.viewWhere('prod', ({ warnings }) => warnings.some(({ code }) => code.startsWith('drift')));
  expect((await cluster.import('--observe')).code).toBe(0);
  await site.viewWhere('prod', (view) => memberOn(view, 'd')?.stage === 'learner');
  await heartbeats(site, HOSTS, 2);
  expect(memberOn(await site.quorate.cluster('prod'), 'd').role).toBe('learner');

  await cliJson(site, 'release', 'prod');
  expect(await site.quorate.clusters()).toEqual([]);
  expect(cluster.untouched).toEqual([...HOSTS, 'd']);
});
