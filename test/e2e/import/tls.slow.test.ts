import { cp, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { answers, cliJson, expectAccepted, expectRefused, issue } from '../../support/certificates.ts';
import { httpsGet } from '../../support/etcd-credentials.ts';
import { etcdRelease } from '../../support/etcd-versions.ts';
import { ExistingCluster } from '../../support/existing.ts';
import { isWhole } from '../../support/health.ts';
import { test } from '../../support/test.ts';

const HOSTS = ['a', 'b', 'c'];

test.concurrent('with the key, old certificates go on working, new ones come from the same CA, and it can be rotated', async ({
  site,
}) => {
  const cluster = await ExistingCluster.start(site, HOSTS, { tls: 'two-cas', spares: ['d'] });
  await cluster.takeOver(...cluster.caFlags);

  const { files } = await issue(site, 'prod', 'api');
  await cliJson(site, 'add', 'prod', 'd');
  const { endpoints, san } = await site.quorate.cluster('prod');
  await expectAccepted(endpoints, cluster.client);
  await expectAccepted(endpoints, { ...files, ca: cluster.client.ca });
  // The name that all members shared stays, and a new member has it too.
  expect(san).toEqual(['etcd.example.com']);
  expect(
    await httpsGet(`${endpoints[3]}/version`, cluster.client, { servername: 'etcd.example.com' }),
  ).toContain('etcdserver');

  // The old peer certificate works until a rotation, although no member presents one any more.
  const oldPeer = {
    ca: cluster.cas.peer.cert,
    cert: join(cluster.root, 'infra-a-tls/peer.crt'),
    key: join(cluster.root, 'infra-a-tls/peer.key'),
  };
  const peerUrls = cluster.members.map(({ peerUrl }) => peerUrl);
  expect(await answers(peerUrls, oldPeer, { verify: false })).toEqual([true, true, true]);
  expect(await answers(peerUrls, oldPeer)).toEqual([false, false, false]);
  await cliJson(site, 'remove', 'prod', 'd');
  await cliJson(site, 'cert', 'rotate-ca', 'prod', '--keep-ca', '--force');
  await expectRefused(peerUrls, oldPeer);
  await expectAccepted(cluster.endpoints, cluster.client);
});

test.concurrent('without the key, the members keep their certificates, and Quorate says what it cannot do', async ({
  site,
}) => {
  const cluster = await ExistingCluster.start(site, HOSTS, {
    tls: 'one-ca',
    spares: ['d'],
    certificateDays: 10,
  });
  expect((await cluster.takeOver()).stderr).toContain('a new member would need');
  const refusal = async (...args: string[]) => JSON.parse((await site.cli(...args, '--json')).stdout).error;

  const expiring = ({ warnings }) => warnings.filter(({ code }) => code === 'certificate-expiring');
  const view = await site.viewWhere('prod', (it) => expiring(it).length === 3);
  expect(expiring(view)[0].hint).toContain(join(cluster.root, 'infra-a-tls/server.crt'));
  // Whatever renewed the files before goes on working.
  for (const { name } of cluster.members) cluster.certify(name, undefined, 365);
  await site.viewWhere('prod', (it) => expiring(it).length === 0);

  expect((await refusal('cert', 'issue', 'prod', 'api', '--out', join(site.dir, 'api'))).code).toBe(
    'ca-key-missing',
  );
  const { code, hint } = await refusal('add', 'prod', 'd');
  expect(code).toBe('ca-key-missing');
  const folder = join(site.agentDir('d'), /tls\/\S+/.exec(hint)[0]);
  cluster.certify('d', folder, 365);
  for (const name of ['client-ca.crt', 'peer-ca.crt']) await cp(cluster.client.ca, join(folder, name));
  await cliJson(site, 'replace', 'prod', 'c', 'd');

  await cliJson(site, 'import', 'prod', '--hosts', 'a,b,d', '--yes', ...cluster.caFlags);
  await cliJson(site, 'add', 'prod', 'c');
  const { endpoints } = await site.quorate.cluster('prod');
  await expectAccepted(endpoints, cluster.client);
  await expectAccepted(endpoints, (await issue(site, 'prod', 'api')).files);
});

test.concurrent.for([true, false])(
  'with TLS for clients only, they still need no certificate (with the key: %s)',
  async (hasKey, { site }) => {
    const cluster = await ExistingCluster.start(site, HOSTS, { tls: 'clients', spares: ['d'] });
    await cluster.takeOver(...(hasKey ? cluster.caFlags : []));
    await cliJson(site, ...(hasKey ? ['add', 'prod', 'd'] : ['restart', 'prod']));

    const { members } = await site.viewWhere('prod', ({ health }) => health === 'healthy');
    for (const { clientUrl, peerUrl } of members) {
      expect(await httpsGet(`${clientUrl}/version`, { ca: cluster.client.ca })).toContain('etcdserver');
      expect(peerUrl).toMatch(/^http:/);
    }
  },
);

test.concurrent("with etcd's auth on, the import takes a password, and the users stay", async ({ site }) => {
  const etcd = (await etcdRelease('3.6')).etcd;
  const cluster = await ExistingCluster.start(site, HOSTS, { etcd: () => etcd });
  await cluster.ctl('user', 'add', 'root:sesame');
  await cluster.ctl('user', 'add', 'app:secret');
  await cluster.ctl('auth', 'enable');
  const file = join(site.dir, 'password');
  const code = async (...flags: string[]) =>
    JSON.parse((await cluster.import('--yes', '--json', ...flags)).stdout).error.code;

  expect(await code()).toBe('login-needed');
  await writeFile(file, 'wrong\n');
  expect(await code('--password-file', file)).toBe('login-refused');
  await writeFile(file, 'sesame\n');
  await cluster.takeOver('--password-file', file);

  expect(await cluster.ctl('user', 'list', '--user=root:sesame')).toContain('app');
  await site.viewWhere('prod', isWhole);
  expect(JSON.stringify(await site.events('prod'))).not.toContain('sesame');
});
