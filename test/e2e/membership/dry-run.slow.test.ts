import { once } from 'node:events';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect } from 'vitest';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';

async function hold(port: number) {
  const server = createServer().listen(port, '127.0.0.1');
  await once(server, 'listening');
  return () => new Promise((closed) => server.close(closed));
}

test('a form takes its ports from a fresh look, and its dry run shows them', async ({ site }) => {
  await site.startServer();
  await site.startAgents(['a'], { pairs: 2 });
  const first = site.firstPort('a');

  const free = await hold(first);
  site.onClose(free);
  const { stdout, stderr } = await site.cli('form', 'prod', '--hosts', 'a', '--dry-run');
  expect(stdout).toMatch(new RegExp(`prod +a +127.0.0.1 +${first + 2} +${first + 3}`));
  expect(stderr).toContain(
    `prod gets the ports ${first + 2} and ${first + 3}, since another program has ${first}`,
  );

  await free();
  const { endpoints } = await site.form('prod', ['a']);
  expect(endpoints).toEqual([`https://127.0.0.1:${first}`]);
});

test('a dry run runs the checks of a host that would get a member', async ({ site }) => {
  await site.startServer();
  const volume = join(site.dir, 'volume');
  await site.startAgents(['a'], { args: ['--etcd-dir', volume, '--require-mount', volume] });
  // A host that is slow to answer is left out, so a loaded machine may need several tries.
  await until('the dry run names the volume', async () => {
    const { warnings } = await site.quorate.send('prod', 'form', { hosts: ['a'], dryRun: true });
    return warnings.some(({ code, host }) => code === 'volume-missing' && host === 'a');
  });
});
