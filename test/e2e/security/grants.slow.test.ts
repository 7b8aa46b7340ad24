import { existsSync } from 'node:fs';
import { copyFile, cp, readdir, readFile, rename, rm, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { connect as connectPlain } from 'nats';
import { expect } from 'vitest';
import { Issuer } from '../../../shared/pki/issuer.ts';
import { processesWith } from '../../../shared/runtime/processes.ts';
import { connect } from '../../../shared/sdk/index.ts';
import { plainLogin } from '../../support/plain-nats.ts';
import { programs, type Site } from '../../support/site.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';

const read = async (path: string) => JSON.parse(await readFile(path, 'utf8'));

/** `works`, or the code with which these credentials are turned away. */
async function outcomeOf(credentials: string) {
  try {
    const quorate = await connect({ credentials });
    await quorate.hosts().finally(() => quorate.close());
    return 'works';
  } catch (error) {
    return error.code;
  }
}

async function copyOf(site: Site, name: string, changes = {}) {
  const path = join(site.dir, `${name}-${Math.random()}.json`);
  await writeFile(path, JSON.stringify({ ...(await read(site.credentials(name))), ...changes }));
  return path;
}

async function restart(site: Site, meanwhile: (folder: string) => Promise<unknown> = async () => undefined) {
  await site.services.get('server').stop('SIGTERM');
  await meanwhile(join(site.dir, 'server'));
  await site.startServer();
}

/** Whether a host's agent reports to the server that runs now. */
const online = (site: Site, host: string) =>
  until(`${host} is online`, async () =>
    (await site.quorate.hosts()).some((it) => it.name === host && it.online),
  );

test.concurrent('a file is all that a host or a person needs, and no secret shows elsewhere', async ({
  site,
}) => {
  const server = await site.startServer();
  const local = (...args: string[]) =>
    site.launch(args, { QUORATE_NATS: undefined, QUORATE_CREDENTIALS: undefined }).exited;
  const elsewhere = {
    HOME: join(site.dir, 'elsewhere'),
    QUORATE_NATS: undefined,
    QUORATE_CREDENTIALS: undefined,
  };
  const out = site.credentials('a');
  expect(await local('access', 'grant', 'A', '--role', 'host', '--out', out)).toMatchObject({ code: 0 });
  const first = await readFile(out, 'utf8');
  const again = await local(
    '--json',
    'access',
    'grant',
    'a',
    '--role',
    'host',
    '--out',
    out,
    '--nats',
    site.natsUrl,
  );
  expect(JSON.parse(again.stdout)).toMatchObject({ changed: false, grant: { name: 'a', by: 'operator' } });
  expect(await readFile(out, 'utf8')).toBe(first);

  const place = ['--dir', site.agentDir('a'), '--address', '127.0.0.1', '--etcd-bin', programs.etcd];
  const agent = site.launch(['agent', '--credentials', out, ...place], elsewhere);
  await online(site, 'a');
  const [otherHost, person, nothing, stranger, list] = await Promise.all([
    site.launch(['agent', '--host', 'b', '--credentials', out, ...place], elsewhere).exited,
    site.cli('agent', '--host', 'b', ...place),
    local('agent', '--host', 'b', ...place),
    site.launch(['hosts', '--nats', site.natsUrl], elsewhere).exited,
    local('access', 'list'),
  ]);
  expect(otherHost).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('is for the host a, not for the host b'),
  });
  expect(person).toMatchObject({ code: 1, stderr: expect.stringContaining('is for the operator operator') });
  expect(nothing).toMatchObject({ code: 1, stderr: expect.stringContaining('--role host') });
  expect(stranger).toMatchObject({ code: 1, stderr: expect.stringContaining('Pass --credentials') });
  expect(list.stdout).toMatch(/^a +host +granted .* operator\noperator +operator +granted .* quorate\n/m);

  const files = [out, site.credentials('operator'), site.credentials('control-plane')];
  const folder = join(site.dir, 'server');
  for (const path of [
    ...files,
    site.secretFile,
    join(folder, 'nats/nats.conf'),
    join(folder, 'nats/identity.pem'),
  ])
    expect((await stat(path)).mode & 0o777, path).toBe(0o600);
  const shown = JSON.stringify([
    [server.stderr, agent.stderr, again, otherHost, person, list],
    await readFile(join(folder, 'nats/nats.log'), 'utf8'),
    await readFile(join(folder, 'grants.json'), 'utf8'),
    await site.events(),
    await processesWith(site.dir),
  ]);
  for (const path of files) expect(shown).not.toContain((await read(path)).password);
  expect(shown).not.toContain((await readFile(site.secretFile, 'utf8')).trim());
});

test.concurrent('wrong credentials, a wrong CA and no TLS are told apart', async ({ site }) => {
  await site.startServer('--advertise', 'localhost');
  const { certificate: ca } = await Issuer.derive(Buffer.alloc(32, 1), 'Quorate bus');
  expect(await read(site.credentials('operator'))).toMatchObject({
    urls: [site.natsUrl.replace('nats://127.0.0.1', 'tls://localhost')],
  });
  expect(await outcomeOf(site.credentials('operator'))).toBe('works');
  expect(await outcomeOf(await copyOf(site, 'operator', { password: 'wrong' }))).toBe('credentials-refused');
  expect(await outcomeOf(await copyOf(site, 'operator', { ca }))).toBe('bus-untrusted');
  const { tls, servers } = plainLogin(site, 'operator');
  await expect(connectPlain({ servers, tls })).rejects.toMatchObject({ code: 'AUTHORIZATION_VIOLATION' });

  const port = site.ports.take();
  await site.spawn([programs.natsServer, '-a', '127.0.0.1', '-p', `${port}`]).printed('Server is ready');
  const credentials = await copyOf(site, 'operator', { urls: [`nats://127.0.0.1:${port}`] });
  await expect(connect({ credentials })).rejects.toMatchObject({
    code: 'bus-untrusted',
    message: expect.stringContaining('offers no TLS'),
  });
});

test.concurrent('revoking and rotating cut connections at once, and disturb nobody else', async ({
  site,
}) => {
  await site.startServer();
  await site.startAgents(['a', 'b']);
  const { access } = site.quorate;
  await site.grant('vera', 'viewer');
  const open = await connectPlain({ ...plainLogin(site, 'vera'), reconnect: false });
  site.onClose(() => open.close());
  const follower = site.launch(['events', '--follow', '--credentials', site.credentials('vera')]);
  await follower.printed('access.granted');

  expect(await access.revoke('vera')).toMatchObject({ changed: true });
  await expect(open.request('quorate.query.hosts')).rejects.toThrow();
  expect(await outcomeOf(site.credentials('vera'))).toBe('credentials-refused');
  expect(await follower.exited).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('rotated or revoked'),
  });
  expect(await access.revoke('vera')).toMatchObject({ changed: false });
  await expect(access.revoke('nobody')).rejects.toMatchObject({ code: 'unknown-grant' });

  const revoked = await copyOf(site, 'vera');
  expect(await outcomeOf(await site.grant('vera', 'viewer'))).toBe('works');
  expect(await outcomeOf(revoked)).toBe('credentials-refused');
  await expect(access.grant('vera', 'operator')).rejects.toMatchObject({ code: 'name-taken' });

  const agent = site.services.get('a');
  await access.grant('a', 'host', { rotate: true });
  await agent.printed('"code":"credentials-refused"');
  await site.grant('a', 'host');
  expect(await site.form('prod', ['a'])).toMatchObject({ settled: true });
  expect(agent.running).toBe(true);
  expect(site.services.get('b').stderr).not.toContain('trying on');
});

test.concurrent('each of many grants at once works as soon as it is answered', async ({ site }) => {
  await site.startServer();
  const names = Array.from({ length: 12 }, (_, index) => `v${index}`);
  const usable = async (name: string) => {
    await site.grant(name, 'viewer');
    const nats = await connectPlain(plainLogin(site, name));
    return (
      await nats.request('quorate.query.hosts', '', { timeout: 30_000 }).finally(() => nats.close())
    ).json().ok;
  };
  expect(await Promise.all(names.map(usable))).toEqual(names.map(() => true));
});

test.concurrent('those who connect while others are granted access are not turned away', async ({ site }) => {
  await site.startServer();
  let granting = true;
  const grants = (async () => {
    for (let n = 0; n < 10; n++) await site.quorate.access.grant(`viewer-${n}`, 'viewer');
  })().finally(() => {
    granting = false;
  });
  const outcomes = new Set();
  while (granting) outcomes.add(await outcomeOf(site.credentials('operator')));
  await grants;
  // Not that all work: reloads that follow each other closely can each drop the answer to one query.
  expect([outcomes.has('works'), outcomes.has('credentials-refused')]).toEqual([true, false]);
});

test.concurrent("a grant takes neither another operator's credentials nor another file's place", async ({
  site,
}) => {
  await site.startServer();
  await site.grant('olga', 'operator');
  const olga = await site.connectAs('olga');
  await expect(olga.access.grant('operator', 'operator')).rejects.toMatchObject({ code: 'forbidden' });
  for (const asker of [olga, site.quorate])
    expect(await asker.access.grant('olga', 'operator')).toMatchObject({ changed: false });

  await olga.access.grant('omar', 'operator');
  expect((await site.cli('access', 'revoke', 'olga')).stderr).toMatch(
    /olga, whose access was revoked, granted .* omar/,
  );

  for (const out of [site.secretFile, site.credentials('olga')]) {
    const before = await readFile(out, 'utf8');
    const { stdout } = await site.cli('access', 'grant', 'a', '--role', 'host', '--out', out, '--json');
    expect([JSON.parse(stdout).error.code, await readFile(out, 'utf8')]).toEqual(['file-in-the-way', before]);
  }
});

test.concurrent('there is always a way in', async ({ site }) => {
  await site.startServer();
  const operator = site.credentials('operator');
  await expect(site.quorate.access.revoke('operator')).rejects.toMatchObject({ code: 'last-operator' });

  const old = await copyOf(site, 'operator');
  const rotate = ['access', 'grant', 'operator', '--role', 'operator', '--rotate', '--credentials', old];
  expect(await site.cli(...rotate, '--out', join(site.dir, 'no/such.json'))).toMatchObject({ code: 2 });
  const rotated = await site.cli(...rotate, '--out', '-');
  expect(JSON.parse(rotated.stdout)).toEqual(await read(operator));
  expect([await outcomeOf(old), await outcomeOf(operator)]).toEqual(['credentials-refused', 'works']);

  await restart(site, () => rm(operator));
  expect(await read(operator)).toEqual(JSON.parse(rotated.stdout));

  await site.grant('olga', 'operator');
  await (await site.connectAs('olga')).access.revoke('operator');
  await restart(site);
  expect(existsSync(operator)).toBe(false);
  const credentials = site.credentials('control-plane');
  const back = [
    'access',
    'grant',
    'operator',
    '--role',
    'operator',
    '--out',
    operator,
    '--credentials',
    credentials,
  ];
  expect(await site.cli(...back)).toMatchObject({ code: 0 });
  expect(await outcomeOf(operator)).toBe('works');
});

test.concurrent('the log and the list each make up for the loss of the other', async ({ site }) => {
  await site.startServer();
  const vera = await site.grant('vera', 'viewer');
  const older = join(site.dir, 'older');
  await restart(site, (folder) => cp(folder, older, { recursive: true }));
  await site.startAgents(['a']);
  const file = await readFile(site.credentials('a'), 'utf8');
  await site.quorate.access.revoke('vera');

  const losses = {
    'an older log': async (folder: string) => {
      await rm(join(folder, 'nats'), { recursive: true });
      await rename(join(older, 'nats'), join(folder, 'nats'));
    },
    'an older list': (folder: string) => copyFile(join(older, 'grants.json'), join(folder, 'grants.json')),
    'no log': (folder: string) => rm(join(folder, 'nats'), { recursive: true }),
    'no list': (folder: string) => rm(join(folder, 'grants.json')),
  };
  for (const [loss, lose] of Object.entries(losses)) {
    await restart(site, lose);
    expect(await outcomeOf(vera), loss).toBe('credentials-refused');
    await online(site, 'a');
    await until(`the log has the revocation after ${loss}`, async () =>
      (await site.events()).some(({ type }) => type === 'access.revoked'),
    );
  }
  expect(await readFile(await site.grant('a', 'host'), 'utf8')).toBe(file);
});

test.concurrent('a server starts only with its own secret, and leaves no other behind', async ({ site }) => {
  await site.startServer();
  const joining = [
    'server',
    '--dir',
    join(site.dir, 'second'),
    '--credentials',
    site.credentials('control-plane'),
  ];
  const [typo, other] = [join(site.dir, 'typo'), join(site.dir, 'other')];
  await writeFile(other, 'x'.repeat(64));
  const expectRefused = async (...args: string[]) => {
    for (const file of [typo, other]) {
      const { code, stdout } = await site.cli(...args, '--secret-file', file, '--json');
      expect([code, JSON.parse(stdout).error.code]).toEqual([1, 'wrong-secret']);
    }
  };
  await expectRefused(...joining);
  await restart(site, (folder) =>
    expectRefused('server', '--dir', folder, '--listen', new URL(site.natsUrl).host),
  );
  expect((await readdir(site.dir)).filter((name) => /typo|second/.test(name))).toEqual([]);
  expect(await outcomeOf(site.credentials('operator'))).toBe('works');
});
