import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { expect } from 'vitest';
import {
  answers,
  cliJson,
  expectAccepted,
  expectRefused,
  issue,
  steal,
  stealFromHost,
  toCredentials,
} from '../../support/certificates.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';
import { etcdClient, startWriter } from '../../support/writer.ts';

const HOSTS = ['a', 'b', 'c'];

test('a leaked certificate is refused, loses its open connections, and its application gets a new key', async ({
  site,
}) => {
  await site.startServer();
  await site.startAgents(HOSTS);
  const { endpoints } = await site.form('prod', HOSTS);
  const other = await issue(site, 'prod', 'search');
  const earlier = steal(site, (await issue(site, 'prod', 'billing')).files);
  const leaked = steal(site, (await issue(site, 'prod', 'billing', '--ttl', '30d')).files);
  const serial = new X509Certificate(readFileSync(leaked.cert)).serialNumber.toLowerCase();
  expect(await cliJson(site, 'cert', 'list', 'prod')).toContainEqual(
    expect.objectContaining({ name: 'billing', serial }),
  );
  const connected = endpoints.map((url) => etcdClient(url, 1000, toCredentials(leaked)));
  site.onClose(() => connected.map((client) => client.close()));
  await Promise.all(connected.map((client) => client.put('before').value('1')));
  const writer = startWriter(endpoints, { credentials: toCredentials(other.files) });

  expect(await cliJson(site, 'cert', 'revoke', 'prod', 'billing')).toMatchObject({ done: true, notes: [] });
  for (const files of [leaked, earlier]) await expectRefused(endpoints, files);
  for (const client of connected) await expect(client.put('after').value('1').exec()).rejects.toThrow();
  await expectAccepted(endpoints, other.files);
  expect(await writer.lostAt(endpoints[0])).toEqual([]);
  expect(await cliJson(site, 'cert', 'revoke', 'prod', 'billing')).toMatchObject({ changed: false });

  const renewed = await issue(site, 'prod', 'billing');
  expect(readFileSync(renewed.files.key, 'utf8')).not.toBe(readFileSync(leaked.key, 'utf8'));
  await expectAccepted(endpoints, renewed.files);
  await expectRefused(endpoints, { ...renewed.files, key: leaked.key });

  // A host that is off learns of a revocation before it serves again.
  await site.killHost('c');
  await site.viewWhere('prod', ({ members }) => members[2].health === 'down');
  const { notes } = await cliJson(site, 'cert', 'revoke', 'prod', 'search');
  expect(notes.map(({ code, host }) => `${code} ${host}`).sort()).toEqual([
    'restart-pending a',
    'restart-pending b',
    'revocation-pending c',
  ]);
  await expectRefused(endpoints.slice(0, 2), other.files);
  const pids = await site.etcdPids();
  site.launchAgent('c');
  const seen = [];
  await until('c serves', async () => {
    const [[refused], [accepted]] = await Promise.all([
      answers([endpoints[2]], other.files),
      answers([endpoints[2]], renewed.files),
    ]);
    seen.push(refused);
    return accepted;
  });
  expect(seen).not.toContain(true);
  await until('the others have been restarted', async () =>
    (await site.etcdPids()).every((pid) => !pids.includes(pid)),
  );
  await site.viewWhere(
    'prod',
    ({ health, settled, warnings }) => health === 'healthy' && settled && warnings.length === 0,
  );
});

test('a host that was broken into is useless once it is revoked and replaced', async ({ site }) => {
  await site.startServer();
  await site.startAgents([...HOSTS, 'd']);
  const formed = await site.form('prod', HOSTS);
  const stolen = stealFromHost(site, 'c', 'prod');
  const others = formed.members.slice(0, 2);
  const [clientUrls, peerUrls] = [others.map((it) => it.clientUrl), others.map((it) => it.peerUrl)];
  await expectAccepted(peerUrls, stolen.peer);
  const connected = etcdClient(clientUrls[0], 1000, toCredentials(stolen.admin));
  site.onClose(() => connected.close());
  await connected.put('before').value('1');

  const revoked = await cliJson(site, 'access', 'revoke', 'c');
  expect(revoked.leftBehind.map(({ code }) => code)).toEqual([
    'host-revoked',
    'restart-pending',
    'restart-pending',
  ]);
  await expectRefused(clientUrls, stolen.admin);

  await cliJson(site, 'replace', 'prod', 'c', 'd');
  await until('the open connection has ended', () =>
    connected
      .put('after')
      .value('1')
      .then(
        () => false,
        () => true,
      ),
  );
  const { endpoints, members, exposures } = await site.viewWhere(
    'prod',
    ({ health, settled, warnings }) => health === 'healthy' && settled && warnings.length === 0,
  );
  expect(exposures).toEqual([]);
  await site.quorate.wait('prod', ['healthy']);
  await expectRefused(endpoints, stolen.admin);
  await expectRefused(
    members.map(({ peerUrl }) => peerUrl),
    stolen.peer,
  );
});

test('a member that leaves loses its certificates, and nobody is restarted for that', async ({ site }) => {
  await site.startServer();
  await site.startAgents(HOSTS);
  await site.form('prod', HOSTS);
  const stolen = stealFromHost(site, 'c', 'prod');
  const pids = [await site.etcdPids('a'), await site.etcdPids('b')];
  const { cluster } = await cliJson(site, 'remove', 'prod', 'c');
  await until(
    'both members refuse it',
    async () => !(await answers(cluster.endpoints, stolen.admin)).includes(true),
  );
  await expectRefused(
    cluster.members.map(({ peerUrl }) => peerUrl),
    stolen.peer,
  );
  expect([await site.etcdPids('a'), await site.etcdPids('b')]).toEqual(pids);
});

test('a person who leaves keeps nothing that works, once doctor is content', async ({ site }) => {
  await site.startServer();
  await site.startAgents(HOSTS);
  const { endpoints } = await site.form('prod', HOSTS);
  const asMia = ['--credentials', await site.grant('mia', 'operator')];
  const own = steal(site, (await issue(site, 'prod', 'root', '--ttl', '1000d', ...asMia)).files);
  const ofApp = steal(site, (await issue(site, 'prod', 'billing', ...asMia)).files);
  await cliJson(
    site,
    'access',
    'grant',
    'second',
    '--role',
    'operator',
    '--out',
    site.credentials('second'),
    ...asMia,
  );
  const throughSecond = steal(
    site,
    (await issue(site, 'prod', 'backdoor', '--credentials', site.credentials('second'))).files,
  );
  await (await site.connectAs('mia')).send('prod', 'export', {});
  const problems = async () => {
    const { findings } = JSON.parse((await site.cli('doctor', '--json')).stdout);
    return findings.flatMap(({ problems }) => problems.map(({ code }) => code)).sort();
  };

  const { leftBehind } = await cliJson(site, 'access', 'revoke', 'mia');
  const left = ['ca-keys-exposed', 'certificate-left-behind', 'granted-by-revoked'];
  expect([...new Set(leftBehind.map(({ code }) => code))].sort()).toEqual(left);
  await expectRefused(endpoints, own);
  await expectAccepted(endpoints, ofApp);
  expect([...new Set(await problems())]).toEqual(left);

  await site.quorate.access.grant('second', 'operator', { rotate: true });
  expect((await site.cli('doctor')).stdout).toContain('second got the certificate of backdoor');
  await cliJson(site, 'cert', 'rotate-ca', 'prod', '--force');
  for (const files of [ofApp, throughSecond]) await expectRefused(endpoints, files);
  for (const name of ['mia', 'second'])
    expect((await site.cli('status', '--credentials', site.credentials(name))).stderr).toContain('revoked');
  expect(await problems()).toEqual([]);
});
