import { existsSync } from 'node:fs';
import { readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { answers, cliJson, expectAccepted, expectRefused, issue, steal } from '../../support/certificates.ts';
import { example, shellOn } from '../../support/docs.ts';
import { etcdRelease } from '../../support/etcd-versions.ts';
import { ExistingCluster } from '../../support/existing.ts';
import { damageData, formWhole, idsByHost, isWhole, memberOn } from '../../support/health.ts';
import { recoverOnceLost } from '../../support/restoring.ts';
import { programs } from '../../support/site.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';

const HOSTS = ['a', 'b', 'c'];

test.concurrent.for(['with', 'without'])(
  'every operation works on a cluster that was imported %s the key of its CA',
  { timeout: 400_000 },
  async (key, { site }) => {
    const [old, next] = await Promise.all([etcdRelease('3.5'), etcdRelease('3.6')]);
    const second = (url: string) => url.replace('127.0.0.1', '127.0.0.2');
    const cluster = await ExistingCluster.start(site, HOSTS, {
      tls: 'two-cas',
      etcd: () => old.etcd,
      agent: () => ({ etcdBin: next.etcd }),
      flags: ({ clientUrl, folder }) => ({
        'listen-client-urls': `${clientUrl},${second(clientUrl)}`,
        'wal-dir': `${folder}-wal`,
      }),
    });
    await cluster.takeOver(...(key === 'with' ? cluster.caFlags : []));
    await cluster.ctl('put', 'key', 'saved');
    const run = (...args: string[]) => cliJson(site, ...args);
    async function expectAsBefore(value: string) {
      const view = await site.viewWhere('prod', isWhole);
      expect(view.endpoints.toSorted()).toEqual(cluster.endpoints.toSorted());
      expect(await cluster.ctl('get', 'key')).toContain(value);
      expect(await answers(cluster.endpoints.map(second), cluster.client, { verify: false })).toEqual([
        true,
        true,
        true,
      ]);
      return view;
    }

    await writeFile(join(site.dir, 'prod.yaml'), (await site.cli('status', 'prod', '--spec')).stdout);
    expect((await run('apply', '-f', join(site.dir, 'prod.yaml'))).changed).toBe(false);
    await run('drain', 'a');
    await run('undrain', 'a');
    await run('defrag', 'prod');
    await run('upgrade', 'prod', '--to', '3.6');
    const { snapshot } = await run('snapshot', 'save', 'prod');
    const before = await expectAsBefore('saved');

    // The data that stayed in place is lost, so the member is rebuilt under the agent's folder.
    await damageData(site, 'prod', 'c', () => rm(`${cluster.on('c').folder}-wal`, { recursive: true }));
    await site.viewWhere(
      'prod',
      (view) => isWhole(view) && memberOn(view, 'c').id !== memberOn(before, 'c').id,
    );
    await cluster.ctl('put', 'key', 'later');
    await expectAsBefore('later');

    const { notes } = await run('restore', 'prod', '--snapshot', snapshot.id, '--yes');
    expect(notes.find(({ host }) => host === 'a').message).toContain(join(cluster.on('a').folder, 'member'));
    await expectAsBefore('saved');
    await run('destroy', 'prod', '--yes');
    expect(await site.etcdPids()).toEqual([]);
    expect(existsSync(join(cluster.on('a').folder, 'member/snap/db'))).toBe(true);
  },
);

test.concurrent('an imported cluster without TLS can turn it on, and be adopted after its log is lost', async ({
  site,
}) => {
  await ExistingCluster.start(site, HOSTS);
  const shell = await shellOn(site);
  expect(await shell(`set -e\n${example('docs/import.md', 'import')}`).exited).toMatchObject({ code: 0 });
  await cliJson(site, 'restart', 'prod', '--tls', 'on');
  const before = await site.viewWhere('prod', isWhole);
  await expectAccepted(before.endpoints, (await issue(site, 'prod', 'api')).files);

  await site.services.get('server').stop('SIGTERM');
  await rm(join(site.dir, 'server', 'nats', 'jetstream'), { recursive: true });
  await site.startServer();
  await until('it is adopted', async () => (await site.cli('adopt', 'prod')).code === 0);
  await cliJson(site, 'restart', 'prod');
  expect(idsByHost(await site.viewWhere('prod', ({ health }) => health === 'healthy'))).toEqual(
    idsByHost(before),
  );
});

test.concurrent('a released cluster is imported again, as the agents left it or from its own files', async ({
  site,
}) => {
  await site.startServer();
  await site.startAgents(HOSTS);
  const formed = await formWhole(site, 'prod', HOSTS, { set: { 'max-txn-ops': '256' } });
  const { files } = await issue(site, 'prod', 'api');
  const app = steal(site, files);
  const revoked = [];
  async function issueAndRevoke(name: string) {
    revoked.push(steal(site, (await issue(site, 'prod', name)).files));
    await cliJson(site, 'cert', 'revoke', 'prod', name);
    for (const it of revoked) await expectRefused(formed.endpoints, it);
  }
  await issueAndRevoke('before');

  async function releaseAndImport(name: string, between: (out: string) => Promise<unknown>) {
    const out = join(site.dir, name);
    await cliJson(site, 'release', 'prod', '--out', out);
    await between(out);
    const ca = ['--ca-cert', join(out, 'ca/client-ca.crt'), '--ca-key', join(out, 'ca/client-ca.key')];
    await until('the members serve', () =>
      cliJson(site, 'import', 'prod', '--hosts', 'a,b,c', '--dry-run', ...ca),
    );
    await cliJson(site, 'import', 'prod', '--hosts', 'a,b,c', '--yes', ...ca);
    const view = await site.viewWhere('prod', isWhole);
    expect([view.clusterId, idsByHost(view), view.endpoints]).toEqual([
      formed.clusterId,
      idsByHost(formed),
      formed.endpoints,
    ]);
    expect(view.settings['max-txn-ops']).toBe('256');
    await expectAccepted(view.endpoints, app);
    for (const it of revoked) await expectRefused(view.endpoints, it);
  }

  await releaseAndImport('first', async () => undefined);
  await issueAndRevoke('between');
  await releaseAndImport('second', async (out) => {
    for (const host of HOSTS) {
      await site.signalEtcd(host, 'SIGKILL');
      await until('etcd is gone', async () => (await site.etcdPids(host)).length === 0);
      const folder = join(out, 'members', host);
      site.spawn(['sh', '-c', 'cd "$1" && exec "$0" --config-file "$1/etcd.yaml"', programs.etcd, folder]);
    }
  });
});

test.concurrent('an imported member is recovered from the data that stayed in place, and released with it', async ({
  site,
}) => {
  const { etcd } = await etcdRelease('3.6');
  const flags = ({ folder }) => ({ 'wal-dir': `${folder}-wal` });
  const cluster = await ExistingCluster.start(site, HOSTS, {
    tls: 'two-cas',
    etcd: () => etcd,
    agent: () => ({ etcdBin: etcd }),
    flags,
  });
  await cluster.takeOver();
  await cluster.ctl('put', 'key', 'kept');
  const { handover } = await site.quorate.send('prod', 'export', {});
  expect(handover.members[0].linkedFolders).toContain(`${cluster.on('a').folder}-wal`);

  await Promise.all(['b', 'c'].map((host) => site.killHost(host)));
  expect((await recoverOnceLost(site, 'prod')).ok).toBe(true);
  await site.startAgents(['b', 'c']);
  await cliJson(site, 'add', 'prod', 'b', 'c');
  expect(await cluster.ctlAt([cluster.on('c').clientUrl], 'get', 'key')).toContain('kept');

  await cliJson(site, 'release', 'prod', '--out', join(site.dir, 'out'));
  const readme = await readFile(join(site.dir, 'out', 'README.md'), 'utf8');
  expect(readme).toContain(join(site.agentDir('a'), 'tls', 'prod.inherited-'));
  expect(readme).not.toContain('admin/');
});
