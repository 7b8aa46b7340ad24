import { copyFileSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { connect } from '../../../shared/sdk/index.ts';
import {
  cliJson,
  expectAccepted,
  expectRefused,
  issue,
  opensslCertificate,
  steal,
  stealFromHost,
} from '../../support/certificates.ts';
import { NODES, natsOf, Replicated } from '../../support/replicated.ts';
import { programs, type Site } from '../../support/site.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';

const HOSTS = ['a', 'b', 'c'];
const newest = await natsOf('2.15');

const readLogin = (site: Site, name: string) => JSON.parse(readFileSync(site.credentials(name), 'utf8'));

/** Whether the bus lets these credentials in. They trust the bus as it is now, so only their password can fail. */
async function isLetIn(site: Site, credentials: object) {
  const file = join(site.dir, 'tried.json');
  writeFileSync(file, JSON.stringify({ ...credentials, ca: readLogin(site, 'operator').ca }));
  return connect({ credentials: file }).then(
    (quorate) => quorate.close().then(() => true),
    (error) => (error.code === 'credentials-refused' ? false : Promise.reject(error)),
  );
}

const statusWhere = (site: Site, holds: (status) => unknown) =>
  until(
    `the rotation has ${holds}`,
    async () => {
      const status = await cliJson(site, 'secret', 'status');
      if (holds(status)) return status;
      throw new Error(JSON.stringify(status));
    },
    120_000,
  );

const allOnline = (site: Site) =>
  until('every host is online', async () => (await cliJson(site, 'hosts')).every(({ online }) => online));

async function restartServer(site: Site) {
  await site.services.get('server').stop();
  await site.startServer();
}

test('a leaked secret is useless after a rotation, for which no host is visited', async ({ site }) => {
  await site.startServer();
  await site.startAgents(HOSTS);
  const { endpoints } = await site.form('prod', HOSTS);
  await site.grant('vera', 'viewer');
  const asApp = ['--credentials', await site.grant('billing', 'app', { clusters: ['prod'] })];
  const leaked = {
    secret: readFileSync(site.secretFile, 'utf8').trim(),
    logins: ['control-plane', 'operator', 'vera', 'billing', ...HOSTS].map((name) => readLogin(site, name)),
    app: steal(site, (await issue(site, 'prod', 'billing', ...asApp)).files),
    admin: stealFromHost(site, 'a', 'prod').admin,
  };
  expect(await isLetIn(site, leaked.logins[0])).toBe(true);
  const backup = join(site.dir, 'backup');
  await cliJson(site, 'backup', 'save', backup);
  await site.services.get('c').stop();

  const rotation = site.launch(['secret', 'rotate', '--json']);
  // The operator's own file is awaited too, and may be fetched after those of a and b.
  await statusWhere(
    site,
    ({ waitingFor: [hosts, others] }) =>
      /no agent on c has/.test(hosts?.message) && /^billing has not fetched/.test(others?.message),
  );
  expect(JSON.parse((await site.cli('secret', 'cancel', '--json')).stdout).error.code).toBe('cannot-cancel');
  site.launchAgent('c');
  // The application renews from cron, and nothing else is done for it.
  let isDone = false;
  void rotation.exited.then(() => {
    isDone = true;
  });
  await until(
    'the rotation is done',
    () => issue(site, 'prod', 'billing', ...asApp).then(() => isDone),
    180_000,
  );
  const { code, stdout } = await rotation.exited;
  expect([code, JSON.parse(stdout)]).toMatchObject([
    0,
    {
      phase: 'done',
      warnings: [{ code: 'credentials-replaced', message: expect.stringContaining('of vera do') }],
    },
  ]);

  for (const login of leaked.logins) expect(await isLetIn(site, login), login.user).toBe(false);
  for (const files of [leaked.app, leaked.admin]) await expectRefused(endpoints, files);
  await expectAccepted(endpoints, (await issue(site, 'prod', 'billing', ...asApp)).files);
  const text = readFileSync(site.secretFile, 'utf8');
  for (const form of ['utf8', 'base64url'] as const)
    expect(text).not.toContain(Buffer.from(leaked.secret).toString(form));

  await cliJson(
    site,
    'access',
    'grant',
    'vera',
    '--role',
    'viewer',
    '--rotate',
    '--out',
    site.credentials('vera'),
  );
  const { user, password } = readLogin(site, 'vera');
  const headers = { authorization: `Basic ${btoa(`${user}:${password}`)}` };
  expect((await fetch(`${site.httpUrl}/v1/clusters/prod`, { headers })).status).toBe(200);
  await site.services.get('a').stop();
  await restartServer(site);
  site.launchAgent('a');
  await allOnline(site);
  await cliJson(site, 'restart', 'prod');

  // The backup from before opens with its own secret, and with the one that has replaced it.
  await site.services.get('server').stop('SIGTERM');
  const restore = (...flags: string[]) =>
    cliJson(site, 'backup', 'restore', backup, '--nats-bin', programs.natsServer, ...flags);
  await restore('--dir', join(site.dir, 'elsewhere'));
  rmSync(join(site.dir, 'server'), { recursive: true });
  await restore('--dir', join(site.dir, 'server'), '--secret-file', site.secretFile);
  await site.startServer();
  await cliJson(site, 'access', 'readmit', '--all');
  await allOnline(site);
  await until('prod is adopted', () => cliJson(site, 'adopt', 'prod'));
  await expectAccepted(endpoints, (await issue(site, 'prod', 'search')).files);
}, 400_000);

// On 2.9 the server checks each reload and repeats it, which would hide a reload that was left out.
test('after a rotation, the newest nats-server shows a certificate of the new secret', async ({
  site,
  skip,
}) => {
  if (!newest.path) skip(newest.obstacle);
  site.natsServer = newest.path;
  await site.startServer();
  await site.startAgents(['a']);
  const before = readLogin(site, 'operator');
  await cliJson(site, 'secret', 'rotate');
  expect(readLogin(site, 'operator').ca).not.toContain(before.ca);
  expect(await site.cli('hosts')).toMatchObject({ code: 0 });
  await allOnline(site);
});

test('a rotation survives kill -9 as each phase is reached, and keeps a supplied CA and a login', async ({
  site,
}) => {
  await site.startServer();
  await site.startAgents(HOSTS);
  const ca = opensslCertificate(site.dir, 'company');
  await cliJson(site, 'form', 'prod', '--hosts', 'a,b,c', '--ca-cert', ca.cert, '--ca-key', ca.key);
  const { endpoints, members } = await site.quorate.cluster('prod');
  const passwordFile = join(site.dir, 'password');
  writeFileSync(passwordFile, 'correct-horse');
  await site.etcdctl(endpoints, 'user', 'add', 'root:correct-horse');
  await cliJson(site, 'login', 'set', 'prod', '--password-file', passwordFile);
  const { peer } = stealFromHost(site, 'a', 'prod');
  const { files } = await issue(site, 'prod', 'billing');

  const record = () => JSON.parse(readFileSync(join(site.dir, 'server', 'secret-rotation.json'), 'utf8'));
  const rotation = site.launch(['secret', 'rotate', '--json']);
  const order = ['share', 'logins', 'bus', 'clusters', 'done'];
  for (const [index, phase] of order.entries()) {
    await until(`the phase is ${phase}`, () => order.indexOf(record().phase) >= index, 120_000);
    const host = HOSTS[index % HOSTS.length];
    await Promise.all([site.services.get(host).stop(), restartServer(site)]);
    site.launchAgent(host);
  }
  const { secret, warnings } = JSON.parse((await rotation.exited).stdout);
  expect(warnings).toMatchObject([{ code: 'old-secret-opens' }, { code: 'old-secret-opens' }]);
  await allOnline(site);
  expect(await cliJson(site, 'status', 'prod')).toMatchObject({ ca: { secret }, login: { secret } });
  await expectRefused(
    members.map(({ peerUrl }) => peerUrl),
    peer,
  );
  await expectAccepted(endpoints, files);
  await expectAccepted(endpoints, (await issue(site, 'prod', 'search')).files);
}, 400_000);

test('a forced rotation goes on without a host that is off, which then needs a new file', async ({
  site,
}) => {
  await site.startServer();
  await site.startAgents(['a', 'b']);
  await site.services.get('b').stop();
  const { secret } = await cliJson(site, 'secret', 'status');
  expect(await cliJson(site, 'secret', 'rotate', '--dry-run')).toMatchObject({ secret, phase: null });
  const { warnings } = await cliJson(site, 'secret', 'rotate', '--force');
  expect(warnings[0].message).toContain('files of b do not work');
  expect(await isLetIn(site, readLogin(site, 'b'))).toBe(false);
  await cliJson(site, 'access', 'grant', 'b', '--role', 'host', '--rotate', '--out', site.credentials('b'));
  site.launchAgent('b');
  await allOnline(site);
}, 200_000);

test('three servers wait for one that is down or lacks the new secret, which is never on the bus', async ({
  site,
  skip,
}) => {
  if (!newest.path) skip(newest.obstacle);
  const layout = new Replicated(site, newest.path);
  await layout.start();
  await site.startAgents(['a'], { env: layout.env });
  const leaked = ['control-plane', 'a'].map((name) => readLogin(site, name));
  const before = join(site.dir, 'secret-before');
  copyFileSync(site.secretFile, before);
  const run = async (...args: string[]) => {
    const { code, stdout, stderr } = await layout.cli(...args, '--json');
    expect(code, stdout + stderr).toBe(0);
    return JSON.parse(stdout);
  };

  await layout.server('n3').stop();
  await site.quorate.secret.rotate();
  await until('it waits for the server', async () =>
    (await run('secret', 'status')).waitingFor[0].message.includes('a server has yet'),
  );
  expect(await run('secret', 'cancel')).toMatchObject({ changed: true, phase: 'cancelled' });
  await until('the old secret is back', () => readFileSync(site.secretFile).equals(readFileSync(before)));

  const thief = await layout.plain();
  site.onClose(() => thief.close());
  const overheard = [];
  thief.subscribe('>', { callback: (_, message) => overheard.push(message?.string()) });
  await thief.flush();
  const rotation = run('secret', 'rotate');
  await layout.startServers(['n3'], ['--replicas', '3', '--secret-file', before]);
  await until('it asks for a copy', async () =>
    (await run('secret', 'status')).waitingFor[0].message.includes(`${before} on`),
  );
  copyFileSync(site.secretFile, before);
  expect(await rotation).toMatchObject({ phase: 'done' });
  for (const login of leaked) expect(await isLetIn(site, login), login.user).toBe(false);
  expect(readFileSync(before)).toEqual(readFileSync(site.secretFile));
  const [, key] = readFileSync(before, 'utf8').split('.');
  expect(overheard.join()).toContain('"phase":"share"');
  expect(overheard.join()).not.toContain(key);
  for (const node of NODES) await Promise.all([layout.server(node).stop(), layout.node(node).stop()]);
  await Promise.all(NODES.map((node) => layout.startNode(node)));
  await layout.startServers();
  await layout.whole();
  await run('form', 'prod', '--hosts', 'a');
}, 400_000);
