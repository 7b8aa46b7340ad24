import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { PYTHON_ENV, runTool, tools } from '../support/client-tools.ts';
import { example, outputOf } from '../support/docs.ts';
import { natsCliExamples } from '../support/nats-cli.ts';
import { testOnSharedSite } from '../support/shared-site.ts';
import type { Site } from '../support/site.ts';

const HOSTS = ['a', 'b', 'c'];
const block = (name: string) => example('docs/go-and-python.md', name);

const test = testOnSharedSite(async (site) => {
  await site.startServer();
  await site.startAgents(HOSTS, { pairs: 3 });
});

async function saveInNewFolder(site: Site, folder: string, file: string, text: string) {
  await mkdir(join(site.dir, folder));
  await writeFile(join(site.dir, folder, file), text);
  return join(site.dir, folder);
}

/** Go and pip need the developer's own caches and registries, so these run with the developer's variables. */
function installAndRun(site: Site, folder: string, name: string) {
  const env = {
    ...process.env,
    ...site.env,
    HOME: process.env.HOME,
    CHECKOUT: process.cwd(),
    CGO_ENABLED: '0',
  };
  return outputOf(site.spawn(['sh', '-ec', `cd "$0"\n${block(name)}`, folder], env));
}

async function expectVoters(site: Site, cluster: string, output: string) {
  const listed = await site.memberList((await site.quorate.cluster(cluster)).endpoints);
  expect(listed.map(({ host }) => host)).toEqual(HOSTS);
  for (const { host, id } of listed) expect(output).toContain(`${host} votes as ${id}`);
}

test('the Go example runs in a module of its own', async ({ site }) => {
  const output = await installAndRun(
    site,
    await saveInNewFolder(site, 'go', 'main.go', block('go')),
    'go-install',
  );
  await expectVoters(site, 'orders', output);
  expect(output).toContain('refused: unknown-host');
});

test('the Python example runs in an environment of its own', async ({ site }) => {
  const folder = await saveInNewFolder(site, 'python', 'example.py', block('python'));
  const output = await installAndRun(site, folder, 'python-install');
  await expectVoters(site, 'jobs', output);
  expect(output).toContain('refused: unknown-host');
});

test('the Python example fits the installed package’s types, which do catch a mistake', async ({ site }) => {
  const folder = await saveInNewFolder(site, 'types', 'example.py', block('python'));
  await writeFile(join(folder, 'wrong.py'), block('python').replace('view.endpoints', 'view.endpoint'));
  // Another test file may be running mypy on the usual cache.
  const cache = ['--cache-dir', `${PYTHON_ENV.MYPY_CACHE_DIR}-docs`];
  const report = await runTool([tools.python, '-m', 'mypy', '--strict', ...cache, '.'], folder).catch(String);
  expect(report.match(/.*: error: .*/g)).toEqual([expect.stringMatching(/^wrong\.py.*"endpoint"/)]);
});

test('the nats CLI forms a cluster, hears its members and queries it', async ({ site }) => {
  await site.grant('vera', 'viewer');
  const cli = await natsCliExamples(site);
  const subscriber = cli('vera', 'subscribe');
  await subscriber.printed('Subscribing on');

  const refused = await cli('vera', 'form').exited;
  expect(refused.code).not.toBe(0);
  expect(refused.stderr).toContain('"code":"forbidden"');
  expect(await outputOf(cli('operator', 'form'))).toContain('cache is healthy');
  await expectVoters(site, 'cache', await outputOf(subscriber));

  const { endpoints } = await site.quorate.cluster('cache');
  const lines = [endpoints.join(), ...HOSTS.map((host) => `${host} online=true`)];
  expect(await outputOf(cli('vera', 'query'))).toBe(`${lines.join('\n')}\n`);
});
