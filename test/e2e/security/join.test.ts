import { readFileSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { connect } from 'nats';
import { expect } from 'vitest';
import { parseToken } from '../../../shared/bus/join-token.ts';
import { joinAs } from '../../support/join.ts';
import { testOnSharedSite } from '../../support/shared-site.ts';
import { until } from '../../support/until.ts';

const test = testOnSharedSite((site) => site.startServer());

test('one token joins a group of hosts, which form a cluster and restart without it', async ({ site }) => {
  const made = await site.cli('access', 'token', '--uses', '3', '--zone', 'rack-1', '--spare-for', 'other');
  const token = made.stdout.trim();
  expect(token).toMatch(/^\w[\w-]+$/);
  const agents = [
    joinAs(site, 'a', token),
    joinAs(site, 'b', token),
    joinAs(site, 'c', token, '--zone', 'own'),
  ];
  await site.form('prod', ['a', 'b', 'c'], { awaitHosts: true });
  expect((await site.quorate.hosts()).map(({ zone, spareFor }) => [zone, spareFor])).toEqual([
    ['rack-1', ['other']],
    ['rack-1', ['other']],
    ['own', ['other']],
  ]);
  expect(statSync(join(site.agentDir('a'), 'host.json')).mode & 0o777).toBe(0o600);
  expect((await site.cli('access', 'list')).stdout).toMatch(/token +used up .*used 3 of 3; zone rack-1/);
  expect(await joinAs(site, 'd', token).exited).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('has let in the 3 hosts that it was for'),
  });

  const { leftBehind } = JSON.parse(
    (await site.cli('access', 'revoke', parseToken(token).login.name, '--json')).stdout,
  );
  expect([leftBehind, await site.quorate.access.exposures()]).toEqual([[], []]);
  await agents[0].stop();
  await joinAs(site, 'a', token).printed('connected to the bus');
  await site.quorate.wait('prod', ['healthy']);
  expect((await site.quorate.hosts())[0]).toMatchObject({ name: 'a', zone: 'rack-1' });
});

test("a token never takes a name over, and only the host's own key gets its file again", async ({ site }) => {
  const { token } = await site.quorate.access.token();
  const agent = joinAs(site, 'first', token);
  await until('it has registered', async () =>
    (await site.quorate.hosts()).some(({ name }) => name === 'first'),
  );
  await agent.stop();
  const file = join(site.agentDir('first'), 'host.json');
  const { password } = JSON.parse(readFileSync(file, 'utf8'));
  rmSync(file);
  const again = joinAs(site, 'first', token);
  await again.printed('connected to the bus');
  expect(JSON.parse(readFileSync(file, 'utf8')).password).toBe(password);
  await again.stop();

  const { urls, user, password: pass, ca } = parseToken(token).login;
  const nats = await connect({ servers: urls, user, pass, tls: { ca } });
  site.onClose(() => nats.close());
  const ask = async (subject: string, body = {}) =>
    (await nats.request(subject, JSON.stringify(body), { timeout: 45_000 })).json();
  const take = (name: string) => ask(`quorate.access.${name}.join`, { key: 'the key of a stranger' });
  for (const name of ['first', 'FIRST', 'operator']) expect((await take(name)).error.code).toBe('name-taken');
  for (const subject of ['list', 'token', 'x.grant', 'first.revoke'])
    expect((await ask(`quorate.access.${subject}`, { role: 'operator' })).error.code).toBe('forbidden');
  expect((await ask('$JS.API.STREAM.MSG.GET.QUORATE', { seq: 1 })).error.code).toBe(403);
  await expect(ask('quorate.query.hosts')).rejects.toMatchObject({ code: '503' });

  await site.quorate.access.revoke('first');
  expect((await take('first')).error.code).toBe('name-taken');
  await until('it is forgotten', async () => (await site.cli('hosts', 'forget', 'first')).code === 0);
  expect((await take('first')).credentials.password).not.toBe(password);
});
