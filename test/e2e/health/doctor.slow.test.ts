import { once } from 'node:events';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect } from 'vitest';
import { findWarning, formWhole } from '../../support/health.ts';
import { programs } from '../../support/site.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';
import { etcdClient } from '../../support/writer.ts';

async function doctor(site) {
  const { code, stdout } = await site.cli('doctor', '--json');
  const { ok, error, findings } = JSON.parse(stdout);
  const problems = findings.flatMap(({ name, problems }) => problems.map((it) => `${name}: ${it.code}`));
  return { code, ok, error, findings, problems };
}

test.concurrent('doctor checks hosts with and without members, and ends with what to do', async ({
  site,
}) => {
  await site.startServer();
  await site.startAgents(['a', 'spare']);
  await formWhole(site, 'prod', ['a']);
  const logged = (await site.events()).length;
  const well = await doctor(site);
  expect(well).toMatchObject({ code: 0, ok: true, problems: [] });
  expect(well.findings.map(({ name }) => name)).toEqual([
    'bus',
    'log',
    'controller',
    'projector',
    'runtime',
    'a',
    'spare',
    'prod',
  ]);
  expect(well.findings[0].summary).toMatch(/^nats-server \d/);
  const codesOf = (part) => well.findings.find(({ name }) => name === part).notes.map(({ code }) => code);
  const isOld = / 2\.(9|1[0-2])\./.test(well.findings[0].summary);
  expect(codesOf('bus')).toEqual(isOld ? ['nats-end-of-life'] : []);
  if (process.version.startsWith('v20.')) expect(codesOf('runtime')).toEqual(['node-end-of-life']);
  expect(await site.events()).toHaveLength(logged);

  const otherServer = createServer().listen(site.firstPort('spare'), '127.0.0.1');
  site.onClose(() => otherServer.close());
  await once(otherServer, 'listening');
  const { code, stdout } = await site.cli('doctor');
  expect(code).toBe(1);
  expect(stdout).toMatch(/ok +a +online.*\n +FAIL +spare +online/);
  expect(stdout).toMatch(/What to do \(1 problem\)\n- \[port-busy\] port \d+ on spare .*\n {2}\S.*\n$/);
  otherServer.close();

  // The second agent has no etcd. Its answer must not pass for that of the host.
  site.launchAgent('a', { folder: 'rival', etcdBin: join(site.dir, 'no-etcd') });
  await site.viewWhere('prod', (view) => findWarning(view, 'name-taken'));
  expect((await doctor(site)).problems).toEqual(['a: name-taken', 'prod: name-taken']);
});

test.concurrent('doctor names the part of the control plane that is missing', async ({ site }) => {
  const { port } = new URL(site.natsUrl);
  expect(await site.cli('doctor')).toMatchObject({ code: 4, stderr: expect.stringContaining(site.natsUrl) });

  await site.spawn([programs.natsServer, '-a', '127.0.0.1', '-p', port]).printed('Server is ready');
  expect(await doctor(site)).toMatchObject({
    code: 1,
    ok: false,
    error: { code: 'jetstream-off' },
    problems: ['log: jetstream-off', 'controller: controller-silent', 'projector: projector-silent'],
  });
});

test.concurrent('doctor tells a bus that no controller has used from one without JetStream', async ({
  site,
}) => {
  await site.startNats();
  expect((await doctor(site)).problems).toContain('log: log-missing');
});

test.concurrent('check exits 0, 1 and 2 with the verdict, and doctor gives its causes', async ({ site }) => {
  await site.startServer();
  await site.startAgents(['a', 'b']);
  const check = async (...args) => {
    const { code, stdout } = await site.cli('check', ...args);
    return [code, stdout];
  };
  const quota = 2 * 2 ** 20;
  const { endpoints } = await formWhole(site, 'prod', ['a'], { set: { 'quota-backend-bytes': quota } });
  expect(await check('prod')).toEqual([0, expect.stringMatching(/^OK: prod is healthy.*\n$/)]);

  await site.quorate.send('new', 'form', { hosts: ['b', 'x', 'y'], awaitHosts: true });
  expect(await check('new')).toEqual([2, expect.stringMatching(/^CRITICAL: new is forming.*\n$/)]);

  await site.quorate.send('prod', 'add', { hosts: ['late'], awaitHosts: true });
  const [code, json] = await check('prod', '--json');
  expect([code, JSON.parse(json)]).toMatchObject([
    1,
    { state: 'WARNING', health: 'degraded', available: true },
  ]);

  const writer = etcdClient(endpoints[0]);
  site.onClose(() => writer.close());
  // etcd holds a write against the size at its last commit, so these overshoot the quota before one is refused.
  await until('etcd refuses a write', () =>
    writer
      .put('k')
      .value(Buffer.alloc(quota / 32))
      .then(
        () => false,
        ({ message }) => message.includes('space exceeded'),
      ),
  );
  const full = await site.viewWhere(
    'prod',
    (view) => findWarning(view, 'alarm') && findWarning(view, 'quota-near-full'),
  );
  expect(findWarning(full, 'alarm')).toMatchObject({
    host: 'a',
    message: expect.stringContaining('NOSPACE'),
  });
  expect(await check('prod')).toEqual([
    2,
    expect.stringMatching(/^CRITICAL: prod is unavailable.*a: alarm.*\n$/),
  ]);
  expect((await doctor(site)).problems).toEqual(
    expect.arrayContaining(['prod: alarm', 'prod: quota-near-full', 'prod: host-awaited']),
  );
});

test.concurrent('check exits 3 for an unknown state and for every error', async ({ site }) => {
  const unknown = (says) => ({
    code: 3,
    stdout: expect.stringMatching(new RegExp(`^UNKNOWN: .*${says}.*\\n$`)),
  });
  expect(await site.cli('check', 'prod')).toMatchObject(unknown('cannot connect'));
  expect(await site.cli('check')).toMatchObject(unknown('missing required argument'));
  expect(await site.cli('--bogus', 'check', 'prod')).toMatchObject(unknown('--bogus'));

  await site.startServer();
  await site.startAgents(['a']);
  await site.form('prod', ['a']);
  await site.services.get('a').stop();
  const { code, stdout } = await site.cli('check', 'nowhere', '--json');
  expect([code, JSON.parse(stdout)]).toMatchObject([3, { ok: false, error: { code: 'unknown-cluster' } }]);
  await site.viewWhere('prod', ({ health }) => health === 'unknown');
  expect(await site.cli('check', 'prod')).toMatchObject(unknown('unknown state'));
  expect((await doctor(site)).problems).toContain('a: agent-silent');
});

test.concurrent("agent status tells a host's members and their reasons with no bus", async ({ site }) => {
  const status = async () =>
    JSON.parse((await site.cli('agent', 'status', '--dir', site.agentDir('a'), '--json')).stdout);
  expect(await status()).toMatchObject({ ok: false, error: { code: 'no-agent-folder' } });

  const nats = await site.startNats();
  await Promise.all([site.startPart('controller'), site.startPart('projector')]);
  await site.startAgents(['a']);
  const { members } = await site.form('prod', ['a']);
  await nats.stop();
  const agent = site.services.get('a');
  const dataFolder = await site.dataFolder('a', 'prod');
  const [etcdPid] = await site.etcdPids('a');
  expect(await status()).toMatchObject({
    host: 'a',
    running: true,
    pid: agent.pid,
    members: [{ cluster: 'prod', id: members[0].id, stage: 'voter', etcdPid, dataFolder }],
  });

  await site.signalEtcd('a', 'SIGKILL');
  await agent.printed(/failed: etcd on a was killed.*"msg":"voter"/s);
  await site.killHost('a');
  await until('etcd is gone', async () => (await site.etcdPids('a')).length === 0);
  const { code, stdout } = await site.cli('agent', 'status', '--dir', site.agentDir('a'));
  expect(code).toBe(0);
  expect(stdout).toContain('The agent of a is not running');
  expect(stdout).toContain('prod: voter, etcd is not running');
  expect(stdout).toMatch(/reason +etcd on a stopped running \[etcd-exited\]\n +hint +Start the agent/);
  expect(stdout).toMatch(/undelivered +\d events \(.*failed, started, voter\)/);
});
