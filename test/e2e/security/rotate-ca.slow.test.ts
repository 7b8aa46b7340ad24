import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import {
  answers,
  CLIENT_EXTENSIONS,
  cliJson,
  expectAccepted,
  expectRefused,
  issue,
  opensslCertificate,
  steal,
  stealFromHost,
  toCredentials,
} from '../../support/certificates.ts';
import { httpsGet } from '../../support/etcd-credentials.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';
import { startWriter } from '../../support/writer.ts';

const HOSTS = ['a', 'b', 'c'];
const inPhase = (phase: string) => (view) => view.ca.rotation === phase;

/** Makes new connections until it is stopped, and returns the errors other than those of a member that is restarting. */
function startHandshakes(endpoints: string[], files) {
  const failures: string[] = [];
  let running = true;
  const loops = endpoints.map(async (url) => {
    while (running)
      await httpsGet(`${url}/version`, files).catch(
        (error) =>
          /^(ECONNREFUSED|ECONNRESET|EPIPE)$/.test(error.code) || failures.push(`${url}: ${error.message}`),
      );
  });
  return async () => {
    running = false;
    await Promise.all(loops);
    return failures;
  };
}

test('a rotation waits for the application, outlives kill -9 in each phase, and ends all old material', async ({
  site,
}) => {
  await site.startServer();
  await site.startAgents(HOSTS);
  const { endpoints, members } = await site.form('prod', HOSTS);
  const { files } = await issue(site, 'prod', 'billing');
  const old = { application: steal(site, files), ...stealFromHost(site, 'a', 'prod') };
  const crash = async (host: string) => {
    await Promise.all([site.services.get('server').stop(), site.services.get(host).stop()]);
    await site.startServer();
    site.launchAgent(host);
  };

  await cliJson(site, 'cert', 'rotate-ca', 'prod', '--no-wait');
  await site.viewWhere('prod', inPhase('trust'));
  await crash('a');
  const waiting = await site.viewWhere(
    'prod',
    ({ operation }) => operation.waitingFor[0].code === 'application-pending',
  );
  expect(waiting.operation.waitingFor[0].message).toContain('billing');
  await expectAccepted(endpoints, files);
  await crash('b');

  expect((await issue(site, 'prod', 'billing')).changed).toBe(true);
  const stopHandshakes = startHandshakes(endpoints, files);
  const writer = startWriter(endpoints, { credentials: toCredentials(files) });
  expect((await site.cli('cancel', 'prod')).stderr).toContain('billing has a certificate from the new CA');
  await site.viewWhere('prod', inPhase('drop'));
  await crash('c');
  await site.viewWhere('prod', ({ ca, settled, health }) => !ca.rotation && settled && health === 'healthy');

  expect(await stopHandshakes()).toEqual([]);
  expect(await writer.lostAt(endpoints[0])).toEqual([]);
  await expectRefused(endpoints, old.application);
  await expectRefused(endpoints, old.admin);
  await expectRefused(
    members.map(({ peerUrl }) => peerUrl),
    old.peer,
  );
  expect(readFileSync(stealFromHost(site, 'a', 'prod').admin.key, 'utf8')).not.toBe(
    readFileSync(old.admin.key, 'utf8'),
  );
  // The next renewal takes the old CA out of the application's file.
  await issue(site, 'prod', 'billing');
  expect(readFileSync(files.ca, 'utf8').match(/BEGIN/g)).toHaveLength(1);
  await expectAccepted(endpoints, files);
  expect((await issue(site, 'prod', 'billing')).changed).toBe(false);
});

test('a company’s intermediate CA signs for the client port, and a root takes its place', async ({
  site,
}) => {
  await site.startServer();
  await site.startAgents(HOSTS);
  const make = (name: string, options = {}) => opensslCertificate(join(site.dir, 'pki'), name, options);
  const root = make('root', { kind: 'rsa' });
  const ca = make('etcd', { kind: 'ec', issuer: root });
  const partner = make('partner');
  const clientOf = (issuer, name: string) => ({
    ca: root.cert,
    ...make(name, { issuer, extensions: CLIENT_EXTENSIONS }),
  });
  const chain = join(site.dir, 'chain.pem');
  writeFileSync(
    chain,
    [root.cert, ca.cert].map((file) => readFileSync(file, 'utf8').replaceAll('\n', '\r\n')).join(''),
  );

  const flags = ['--ca-cert', chain, '--ca-key', ca.key, '--trust-ca', partner.cert];
  const { cluster, warnings } = await cliJson(site, 'form', 'prod', '--hosts', 'a,b,c', ...flags);
  const { endpoints } = cluster;
  expect(warnings.map(({ code }) => code)).not.toContain('root-ca-missing');
  expect(await cliJson(site, 'form', 'prod', '--hosts', 'a,b,c', ...flags)).toMatchObject({ changed: false });
  const [elsewhere, partners] = [clientOf(ca, 'elsewhere'), clientOf(partner, 'guest')];
  const { files } = await issue(site, 'prod', 'billing');
  for (const accepted of [elsewhere, partners, files]) await expectAccepted(endpoints, accepted);
  expect((await issue(site, 'prod', 'billing')).changed).toBe(false);
  // Neither the root's other certificates nor this CA's open more than they should.
  await expectRefused(endpoints, clientOf(root, 'sibling'));
  await expectRefused(
    cluster.members.map(({ peerUrl }) => peerUrl),
    elsewhere,
  );
  const keyLine = readFileSync(ca.key, 'utf8').split('BEGIN EC PRIVATE KEY-----\n')[1].slice(12, 60);
  expect(JSON.stringify(await site.events())).not.toMatch(/PRIVATE KEY/);
  expect(JSON.stringify(await site.events())).not.toContain(keyLine);

  expect((await site.cli('cert', 'rotate-ca', 'prod')).stderr).toContain('--generate-ca');
  const next = make('next', { kind: 'rsa' });
  await cliJson(site, 'cert', 'rotate-ca', 'prod', '--ca-cert', next.cert, '--ca-key', next.key, '--force');
  await expectRefused(endpoints, elsewhere);
  await expectAccepted(endpoints, { ...partners, ca: next.cert });
  await expectAccepted(endpoints, (await issue(site, 'prod', 'billing')).files);
});

test('TLS is turned on in a running cluster, which then gets another name', async ({ site }) => {
  await site.startServer();
  await site.startAgents(HOSTS);
  const plain = await site.form('prod', HOSTS, { tls: 'off' });
  const before = startWriter(plain.endpoints);
  await until('some writes are acknowledged', () => before.acknowledged.length > 3);

  const { cluster, warnings } = await cliJson(site, 'restart', 'prod', '--tls', 'on');
  await before.stop();
  expect(warnings).toMatchObject([{ code: 'clients-need-certificates' }]);
  expect(cluster).toMatchObject({
    tls: 'on',
    clusterId: plain.clusterId,
    endpoints: plain.endpoints.map((url) => url.replace('http', 'https')),
  });
  expect((await site.memberList(cluster.endpoints)).map(({ id }) => id)).toEqual(
    plain.members.map(({ id }) => id),
  );
  expect((await site.etcdctl(cluster.endpoints, 'get', before.acknowledged.at(-1).key)).stdout).not.toBe('');
  expect((await site.events('prod')).filter(({ health }) => health === 'unavailable')).toEqual([]);
  await site.quorate.wait('prod', ['healthy']);

  const { files } = await issue(site, 'prod', 'billing');
  const verifies = () =>
    Promise.all(
      cluster.endpoints.map((url) =>
        httpsGet(`${url}/version`, files, { servername: 'etcd.example.com' }).then(Boolean, () => false),
      ),
    );
  expect(await verifies()).toEqual([false, false, false]);
  const pids = await site.etcdPids();
  await cliJson(site, 'restart', 'prod', '--san', 'etcd.example.com');
  expect(await verifies()).toEqual([true, true, true]);
  await cliJson(site, 'restart', 'prod', '--remove-san', 'etcd.example.com');
  expect(await verifies()).toEqual([false, false, false]);
  expect(await answers(cluster.endpoints, files)).toEqual([true, true, true]);
  expect(await site.etcdPids()).toEqual(pids);
});
