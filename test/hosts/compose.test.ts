import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { expect } from 'vitest';
import { composeUp } from '../support/compose.ts';
import { DEPOT, test } from '../support/machine.ts';
import { natsOf } from '../support/replicated.ts';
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

test("the demo's commands form a cluster once, and a container's restart stops its etcd cleanly", async ({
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

  await quorate('remove', 'demo', 'c');
  await demo.repeat('setup');
  expect(JSON.parse(await quorate('status', 'demo', '--json')).endpoints).toHaveLength(2);
});

test("the replicated layout's commands keep three copies of the log", async ({ site, network, skip }) => {
  const file = 'compose/replicated/compose.yaml';
  const { path, obstacle } = await natsOf('2.15');
  if (obstacle) skip(obstacle);
  const layout = await composeUp(site, network, file, { [`${DEPOT}/nats-server:ro`]: path });
  await Promise.all([1, 2, 3].map((n) => site.services.get(`server${n}`).printed('ready on')));
  const on = (server: string, line: string) =>
    layout.exec(server, 'sh', '-c', `export QUORATE_CREDENTIALS=/var/lib/quorate/operator.json; ${line}`);

  await until('doctor finds three current replicas', async () => {
    // It exits 1, since there are no hosts.
    const { findings } = JSON.parse(await on('server1', 'quorate doctor --json || true'));
    expect(findings.find(({ name }) => name === 'replicas')).toMatchObject({
      summary: expect.stringMatching(/^3 replicas: n1 \w+, n2 \w+, n3 \w+$/),
      problems: [],
    });
    return true;
  });

  // A grant has to reach each node through the folder that it shares with its server.
  await on('server2', 'quorate access grant olga --role viewer --out ~/olga.json');
  for (const node of ['n1', 'n2', 'n3'])
    await on('server2', `quorate hosts --credentials ~/olga.json --nats tls://${node}:4222`);
});
