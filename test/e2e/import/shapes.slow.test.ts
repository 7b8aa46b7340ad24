import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { buildEtcdConfig } from '../../../services/cli/release/config.ts';
import { cliJson } from '../../support/certificates.ts';
import { EARLY_3_7, etcdRelease } from '../../support/etcd-versions.ts';
import { ExistingCluster } from '../../support/existing.ts';
import { heartbeats, isWhole } from '../../support/health.ts';
import { findEtcdProcess } from '../../support/rollout.ts';
import { test } from '../../support/test.ts';

const HOSTS = ['a', 'b', 'c'];

const toVariables = (flags: Record<string, string>) =>
  Object.fromEntries(
    Object.entries(flags).map(([flag, value]) => [`ETCD_${flag.toUpperCase().replaceAll('-', '_')}`, value]),
  );

test.concurrent('variables, a file, several URLs, a separate raft log, mixed releases and a learner are all kept', async ({
  site,
}) => {
  const [early, newest] = await Promise.all([etcdRelease(EARLY_3_7), etcdRelease('3.7')]);
  const other = (url: string) => url.replace('127.0.0.1', '127.0.0.2');
  const cluster = await ExistingCluster.start(site, HOSTS, {
    spares: ['d', 'e'],
    etcd: (host) => (host === 'a' ? early : newest).etcd,
    // The agents have only the tests' usual etcd, except on the host that joins later.
    agent: (host) => (host === 'e' ? { etcdBin: newest.etcd } : {}),
    flags: ({ host, folder, clientUrl, peerUrl }) => ({
      'wal-dir': host === 'b' ? `${folder}-wal` : undefined,
      'listen-client-urls': `${clientUrl},${other(clientUrl)}`,
      'advertise-client-urls': `${other(clientUrl)},${clientUrl}`,
      'listen-peer-urls': `${peerUrl},${other(peerUrl)}`,
      'max-txn-ops': host === 'c' ? '512' : '256',
      'auto-compaction-retention': '5h',
    }),
  });
  const [a, b, c] = cluster.members;
  const idOfC = /^(\w+),.*infra-c/m.exec(await cluster.ctl('member', 'list'))[1];
  const file = join(cluster.root, 'etcd.conf.yml');
  await writeFile(file, buildEtcdConfig(cluster.flags(b)).text);
  await a.process.stop('SIGTERM');
  cluster.launch(a, [], { ...toVariables(cluster.flags(a)), ETCD_ENABLE_V2: 'true', GOGC: '50' });
  await cluster.ctl('endpoint', 'health');
  await b.process.stop('SIGTERM');
  cluster.launch(b, ['--config-file', file, '--max-txn-ops=1']);
  await cluster.ctl('endpoint', 'health');
  await cluster.addLearner('d');
  await cluster.ctl('member', 'update', idOfC, `--peer-urls=${c.peerUrl},${other(c.peerUrl)}`);
  await cluster.ctlAt([a.clientUrl], 'put', 'key', 'kept');
  const identity = await cluster.identity();

  const { stderr } = await cluster.takeOver();

  for (const said of ['enable-v2', '--max-txn-ops', 'differ in', 'is a learner'])
    expect(stderr).toContain(said);
  expect(await cluster.identity()).toEqual(identity);
  expect(await cluster.ctlAt(cluster.endpoints.map(other), 'endpoint', 'health')).toBeTruthy();
  expect((await findEtcdProcess(site, 'b')).commandLine).toContain('--max-txn-ops=256');
  expect((await findEtcdProcess(site, 'c')).commandLine).toContain('--max-txn-ops=512');
  expect(await readFile(`/proc/${(await findEtcdProcess(site, 'a')).pid}/environ`, 'utf8')).toContain(
    'GOGC=50',
  );

  // An agent that starts again finds its etcd, and a new member joins one that has two peer URLs.
  const { pid } = await findEtcdProcess(site, 'b');
  await site.services.get('b').stop();
  await site.startAgents(['b']);
  await cliJson(site, 'add', 'prod', 'e');
  const view = await site.viewWhere('prod', isWhole);
  expect((await findEtcdProcess(site, 'b')).pid).toBe(pid);
  expect(view.members.map(({ version, role }) => [version, role])).toEqual(
    [early, newest, newest, newest, newest].map(({ version }) => [version, 'voter']),
  );
  expect(view.settings['auto-compaction-retention']).toBe('5h');
  expect(await cluster.ctlAt(view.endpoints.slice(-1), 'get', 'key')).toContain('kept');
});

test.concurrent("members that advertise a name, and not their agents' address, keep it", async ({ site }) => {
  const named = (url: string) => url.replace('127.0.0.1', 'localhost');
  const flags = ({ clientUrl }) => ({ 'advertise-client-urls': named(clientUrl) });
  const cluster = await ExistingCluster.start(site, HOSTS, { tls: 'one-ca', flags });
  await cluster.takeOver(...cluster.caFlags);
  const { pid } = await findEtcdProcess(site, 'a');

  await site.services.get('a').stop();
  await site.startAgents(['a']);
  await heartbeats(site, HOSTS, 2);

  expect((await site.viewWhere('prod', isWhole)).endpoints).toEqual(cluster.endpoints.map(named));
  expect((await findEtcdProcess(site, 'a')).pid).toBe(pid);
});
