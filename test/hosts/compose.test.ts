import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { expect } from 'vitest';
import { composeUp } from '../support/compose.ts';
import { test } from '../support/machine.ts';
import { until } from '../support/until.ts';

const COMPOSE = [['docker-compose'], ['docker', 'compose']].find(
  ([program, ...args]) => spawnSync(program, [...args, 'version']).status === 0,
);

test.for(['demo', 'replicated'])('Compose finds no fault in the %s file', (name, { skip }) => {
  if (!COMPOSE) skip('docker-compose is missing');
  const text = readFileSync(`compose/${name}/compose.yaml`, 'utf8');
  const check = (input: string) =>
    spawnSync(COMPOSE[0], [...COMPOSE.slice(1), '--file', '-', 'config', '--quiet'], {
      input,
      cwd: `compose/${name}`,
      encoding: 'utf8',
    });
  // Of a variable that it would replace with nothing, it only warns.
  expect(check(text)).toMatchObject({ status: 0, stderr: '' });
  expect(check(text.replace('restart:', 'restrat:')).stderr).toContain('restrat');
});

test("the demo's commands form a cluster, and a container's restart stops its etcd cleanly", async ({
  site,
  network,
}) => {
  const demo = await composeUp(site, network, 'compose/demo/compose.yaml');
  const quorate = (...args: string[]) => demo.exec('server', 'quorate', ...args);
  await quorate('wait', 'demo', '--for', 'healthy', '--timeout', '60s');
  expect(JSON.parse(await quorate('status', 'demo', '--json')).endpoints).toEqual(
    ['a', 'b', 'c'].map((host) => `https://${host}:2379`),
  );

  expect(await demo.restart('a')).toMatchObject({ code: 0, stderr: expect.stringContaining('has stopped') });
  await quorate('wait', 'demo', '--for', 'healthy', '--timeout', '60s');
  const events = await until('the stop is in the log', async () => {
    const text = await quorate('events', 'demo', '--json');
    return text.includes('member.stopped') && text;
  });
  expect(events).not.toContain('member.failed');
});
