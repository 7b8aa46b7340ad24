import { existsSync } from 'node:fs';
import { appendFile, readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { succeeds } from '../../support/membership.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';

test("a member's log is followed through restarts to its end, and its data is then deleted", async ({
  site,
}) => {
  await site.startServer();
  await site.startAgents(['a']);
  await site.form('prod', ['a']);
  const as = async (name: string, role: string, clusters: string[]) => [
    '--credentials',
    await site.grant(name, role, { clusters }),
  ];
  const viewer = await as('vera', 'viewer', ['prod']);
  const app = await as('billing', 'app', ['prod']);
  const stranger = await as('tina', 'operator', ['team-*']);
  const json = async (...args: string[]) => JSON.parse((await site.cli(...args, '--json')).stdout);
  const logs = join(site.agentDir('a'), 'logs');
  const log = join(logs, (await readdir(logs))[0]);

  const follower = site.launch(['logs', 'prod', 'a', '--follow', '--json', ...viewer]);
  await follower.printed('published local member');
  await site.killHost('a');
  await follower.printed('the agent on a');
  await appendFile(log, 'plain\t\u001b[2J\n');
  await site.services.get('server').stop('SIGTERM');
  await site.startServer();
  await site.startAgents(['a']);
  await until('the second run is shown', () => follower.stdout.split('--- quorate starts').length === 3);
  await site.quorate.wait('prod', ['healthy']);
  await succeeds(site, 'destroy', 'prod', '--yes');
  const followed = await follower.exited;
  const lines = followed.stdout
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));
  expect(followed.code).toBe(0);
  expect(lines.map(({ line }) => `${line}\n`).join('')).toBe(await readFile(log, 'utf8'));
  expect((await succeeds(site, 'logs', 'prod', 'a')).stdout).toContain('plain\t\\u001b[2J\n');

  const { folders } = await json('set-aside', 'list', ...viewer);
  expect(folders).toMatchObject([{ cluster: 'prod', host: 'a', member: lines[0].member, warnings: [] }]);
  const remove = ['set-aside', 'delete', 'prod', 'a', lines[0].member];
  const refused = await Promise.all([
    json(...remove, '--yes', ...viewer),
    json(...remove, '--yes', ...stranger),
    json('logs', 'prod', 'a', ...stranger),
    json('logs', 'prod', 'a', ...app),
    json('set-aside', 'list', '--host', 'a', ...app),
  ]);
  expect(refused.map(({ error }) => error.code)).toEqual(Array(5).fill('forbidden'));
  expect((await json('set-aside', 'list', ...stranger)).folders).toEqual([]);
  expect((await site.cli(...remove)).code).toBe(2);
  expect(await json(...remove, '--dry-run')).toMatchObject({ changed: false, folders });
  expect(existsSync(folders[0].path)).toBe(true);

  expect(await json('set-aside', 'delete', 'prod', 'a', '--yes')).toMatchObject({ changed: true, folders });
  expect(await readdir(join(site.agentDir('a'), 'etcd', 'set-aside'))).toEqual([]);
  expect((await site.events()).filter(({ type }) => type === 'set-aside.deletion-ordered')).toMatchObject([
    { cluster: 'prod', host: 'a', member: lines[0].member, by: 'operator' },
  ]);
});
