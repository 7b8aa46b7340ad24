import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { formatToken, parseToken } from '../../../shared/bus/join-token.ts';
import { joinAs } from '../../support/join.ts';
import { NODES, natsOf, Replicated } from '../../support/replicated.ts';
import { writeSelfSigned } from '../../support/rights.ts';
import type { Site } from '../../support/site.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';

const newest = await natsOf('2.15');

const refusal = (text: string) => ({ code: 1, stderr: expect.stringContaining(text) });
const online = (site: Site, count: number) =>
  until(
    `${count} hosts are online`,
    async () => {
      return (await site.quorate.hosts()).filter((host) => host.online).length === count;
    },
    60_000,
  );

test.concurrent('each token that does not work says why, and grants nothing', async ({ site }) => {
  await site.startServer();
  const { access } = site.quorate;
  const [named, revoked, brief] = await Promise.all([
    access.token({ names: ['etcd-*'] }),
    access.token(),
    access.token({ ttlMs: 1000 }),
  ]);
  await access.revoke(revoked.grant.name);
  await until('the brief one has expired', () => Date.now() > Date.parse(brief.grant.expiresAt));
  const ca = readFileSync(writeSelfSigned(site.dir, 'other').cert, 'utf8');
  const cases = [
    [named.token, 'is only for etcd-*, and this host calls itself h0'],
    [revoked.token, 'has been revoked'],
    [brief.token, `expired at ${brief.grant.expiresAt}`],
    [named.token.slice(0, -3), 'cut short or altered'],
    [formatToken({ login: { ...parseToken(named.token).login, ca } }), 'does not fit the token'],
  ];
  const results = await Promise.all(cases.map(([token], index) => joinAs(site, `h${index}`, token).exited));
  expect(results).toMatchObject(cases.map(([, text]) => refusal(text)));
  expect(results.map(({ stderr }) => stderr).join()).not.toContain(named.token.slice(0, 40));
  expect((await access.list()).filter(({ role }) => role === 'host')).toEqual([]);

  for (const [role, limits] of [
    ['viewer', {}],
    ['operator', { clusters: ['a'] }],
    ['operator', { ttlMs: 1e9 }],
  ]) {
    const name = `${role}-${Object.keys(limits)}`.toLowerCase();
    await site.grant(name, role, limits);
    await expect((await site.connectAs(name)).access.token()).rejects.toMatchObject({ code: 'forbidden' });
  }
});

test.concurrent('a host that boots first waits for its server, and follows a rotation of the secret', async ({
  site,
}) => {
  const server = await site.startServer();
  const { token, grant } = await site.quorate.access.token();
  await server.stop();
  const agent = joinAs(site, 'a', token);
  await agent.printed('cannot join yet');
  await site.startServer();
  await online(site, 1);

  const rotation = await site.cli('secret', 'rotate');
  expect(rotation).toMatchObject({ code: 0, stderr: expect.stringContaining(grant.name) });
  await agent.stop();
  await joinAs(site, 'a', token).printed('connected to the bus');
  expect(await joinAs(site, 'b', token).exited).toMatchObject(refusal('secret has been rotated since'));
  expect((await site.quorate.access.list()).find(({ name }) => name === grant.name).revoked).toBe(true);
});

test.concurrent('a revoked operator leaves behind its tokens that work, and the hosts that used them', async ({
  site,
}) => {
  await site.startServer();
  await site.grant('olga', 'operator');
  const { access } = await site.connectAs('olga');
  const [used, open, brief] = await Promise.all([
    access.token(),
    access.token(),
    access.token({ ttlMs: 1000 }),
  ]);
  await joinAs(site, 'a', used.token).printed('connected to the bus');
  await access.revoke(used.grant.name);
  expect(await site.quorate.access.exposures()).toEqual([]);
  await until('the brief one has expired', () => Date.now() > Date.parse(brief.grant.expiresAt));
  await site.quorate.access.revoke('olga');
  expect((await site.quorate.access.exposures()).map(({ message }) => message)).toEqual([
    expect.stringContaining(`made the token ${open.grant.name}`),
    expect.stringContaining('the host a, or made the token that it joined with'),
  ]);
});

test('servers join the first with its token, and together let in no more hosts than a token is for', async ({
  site,
  skip,
}) => {
  skip(Boolean(newest.obstacle), newest.obstacle);
  const layout = new Replicated(site, newest.path);
  const [first, ...others] = NODES;
  const configure = (node: string, ...flags: string[]) =>
    layout.cli('access', 'config', '--dir', layout.dir(node), '--out', layout.folder(node), ...flags);
  const serverToken = async (...flags: string[]) =>
    JSON.parse(
      (await layout.cli('access', 'token', '--server', '--dir', layout.dir(first), '--json', ...flags))
        .stdout,
    );
  const launch = (node: string) =>
    layout.launchServer(node, '--replicas', '3', '--secret-file', join(layout.dir(node), 'secret'));
  await configure(first, '--nats', NODES.map(layout.url).join());
  site.secured = true;
  const [{ token }, brief] = [await serverToken(), await serverToken('--ttl', '1s')];
  const joining = Promise.all(others.map((node) => configure(node, '--join', token)));
  await layout.startNode(first);
  const servers = [launch(first)];
  expect(await joining).toMatchObject([{ code: 0 }, { code: 0 }]);
  await Promise.all(others.map((node) => layout.startNode(node)));
  servers.push(...others.map(launch));
  await Promise.all(servers.map((server) => server.printed('ready on')));
  await layout.connect();
  expect(await configure(others[0], '--join', token)).toMatchObject({ code: 0 });
  expect(
    new Set(NODES.map((node) => JSON.parse(readFileSync(join(layout.dir(node), 'operator.json'))).password))
      .size,
  ).toBe(1);

  await until('the brief one has expired', () => Date.now() > Date.parse(brief.expiresAt));
  const { login, ticket } = parseToken(brief.token);
  const prolonged = formatToken({ login, ticket: { ...ticket, expiresAt: '2099-01-01T00:00:00.000Z' } });
  const forHosts = await site.quorate.access.token({ uses: 3 });
  expect(await configure('n4', '--join', brief.token)).toMatchObject(refusal('this token expired'));
  expect(await configure('n4', '--join', prolonged)).toMatchObject(refusal('present secret'));
  expect(await configure('n4', '--join', forHosts.token)).toMatchObject(refusal('is for a host'));
  expect(existsSync(join(layout.dir('n4'), 'secret'))).toBe(false);

  const agents = ['a', 'b', 'c', 'd', 'e'].map((host) => joinAs(site, host, forHosts.token));
  const refused = [];
  for (const agent of agents) void agent.exited.then((result) => refused.push(result));
  await online(site, 3);
  await until('the others are refused', () => refused.length === 2, 60_000);
  expect(refused).toMatchObject([refusal('has let in the 3 hosts'), refusal('has let in the 3 hosts')]);
});
