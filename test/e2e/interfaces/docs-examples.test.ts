import { spawnSync } from 'node:child_process';
import { writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { expect } from 'vitest';
import { connect } from '../../../shared/sdk/index.ts';
import { example, inProject, outputOf, shellOn } from '../../support/docs.ts';
import { testOnSharedSite } from '../../support/shared-site.ts';
import { programs, type Site } from '../../support/site.ts';

const HOSTS = ['a', 'b', 'c'];
let sh: Awaited<ReturnType<typeof shellOn>>;

// The hosts of `npm start`, on a bus that is set up as compose/nats.conf says.
const test = testOnSharedSite(async (site) => {
  const nats = site.spawn([programs.natsServer, '--config', 'compose/nats.conf'], {
    QUORATE_NATS_LISTEN: new URL(site.natsUrl).host,
    QUORATE_NATS_STORE: JSON.stringify(join(site.dir, 'nats')),
  });
  await nats.printed('Server is ready');
  await site
    .launch(['server', '--dir', join(site.dir, 'server'), '--nats', site.natsUrl])
    .printed('ready on');
  site.quorate = await connect({ nats: site.natsUrl });
  await site.startAgents(HOSTS, { pairs: 5 });
  sh = await shellOn(site, { npx: 'exec "$@"' });
});

async function expectVoters(site: Site, cluster: string, output: string, lineOf: (member) => string) {
  const listed = await site.memberList((await site.quorate.cluster(cluster)).endpoints);
  expect(listed.map(({ host }) => host)).toEqual(HOSTS);
  for (const member of listed) expect(output).toContain(lineOf(member));
}

test('the tour in the README does what its comments say', async ({ site }) => {
  await site.form('demo', HOSTS);
  const { stdout, stderr } = await sh(example('README.md', 'tour')).exited;
  expect(stdout).toMatch(/demo is healthy.*a is drained.*a is in service.*membership\.undrained/s);
  expect(stderr.match(/^error: .*/gm)).toEqual([
    expect.stringContaining('a is drained: removing b leaves 1 of 2'),
  ]);
});

test('the CLI example forms, uses and destroys a cluster', async ({ site }) => {
  const output = await outputOf(sh(`set -e\n${example('docs/cli.md', 'session')}`));
  expect(output).toMatch(/greeting\nhello\n.*remove b.*promote b.*OK: prod is healthy.*prod is destroyed/s);
  expect(output.match(/"type":"member.voter"/g)).toHaveLength(3);
  expect(await site.etcdPids()).toEqual([]);
});

test('the SDK example runs on the built package', async ({ site }) => {
  const path = await inProject(site, 'sdk', example('docs/sdk.md', 'sdk'));
  const output = await outputOf(site.spawn([process.execPath, path]));
  const listed = await site.memberList((await site.quorate.cluster('orders')).endpoints);
  expect(listed.map(({ host }) => host)).toEqual(['a', 'b']);
  for (const { host, id } of listed) expect(output).toContain(`${host} votes as ${id}`);
  expect(output).toContain('refused (unknown-host)');
});

test("the SDK example fits the package's types, which do catch a mistake", async ({ site }) => {
  const text = example('docs/sdk.md', 'sdk');
  const path = await inProject(site, 'types', text);
  const wrong = join(dirname(path), 'wrong.mjs');
  await writeFile(wrong, text.replace("{ hosts: ['c'] }", "{ host: 'c' }"));
  const flags =
    '--ignoreConfig --noEmit --strict --allowJs --checkJs --skipLibCheck --module nodenext --types node';
  const tsc = [process.execPath, 'node_modules/typescript/bin/tsc', ...flags.split(' '), path, wrong];
  const { stdout } = await site.spawn(tsc).exited;
  expect(stdout.match(/.*error TS.*/g)).toEqual([expect.stringMatching(/wrong\.mjs.*'host'/)]);
});

test('the example for the stock NATS client forms, follows, queries and replays', async ({ site }) => {
  const path = await inProject(site, 'plain', example('docs/nats.md', 'node'));
  const output = await outputOf(site.spawn([process.execPath, path]));
  await expectVoters(site, 'cache', output, ({ host }) => `live: ${host} member.voter`);
  await expectVoters(
    site,
    'cache',
    output,
    ({ host }) => `replayed: quorate.evt.member.cache.${host}.accepted`,
  );
  expect(output).toContain(`view: cache ${(await site.quorate.cluster('cache')).clusterId}`);
});

test('the Python example forms a cluster with no library', async ({ site, skip }) => {
  skip(spawnSync('python3', ['--version']).status !== 0, 'python3 is not installed');
  const output = await outputOf(site.spawn(['python3', '-c', example('docs/nats.md', 'python')]));
  await expectVoters(site, 'jobs', output, ({ host }) => `${host} member.voter`);
  expect(output).toContain('jobs is healthy');
});
