import { expect } from 'vitest';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { expectEtcdAgrees, expectServes, stagesByHost } from '../../support/agreement.ts';
import { hasIPv6Loopback } from '../../support/ipv6.ts';
import { test } from '../../support/test.ts';

test.concurrent('a member that starts long before a majority is reported as started', async ({
  site,
  skip,
}) => {
  skip(!hasIPv6Loopback, 'this machine has no IPv6 loopback');
  const [slow] = await Promise.all([site.gatedEtcd('slow'), site.startServer()]);
  await Promise.all([
    site.startAgents(['a'], { address: '::1' }),
    site.startAgents(['b', 'w'], { address: '[::1]', etcdBin: slow.path }),
  ]);
  const command = ['form', 'prod', '--hosts', 'a,b,w', '--witness', 'w'];
  const patient = site.launch(command);
  const early = { a: 'started', b: 'accepted', w: 'accepted' };
  await site.viewWhere('prod', (view) => view.members.every(({ host, stage }) => stage === early[host]));

  // This second caller's timeout also makes the others late by more than any silence that Quorate would notice.
  const hasty = await site.cli(...command, '--timeout', `${TIMING.silenceMs + 500}ms`);
  expect(hasty.code).toBe(3);
  expect(hasty.stderr).toContain('a is at started, b is at accepted, w is at accepted');
  expect(await site.stages('prod', 'a')).toEqual(['accepted', 'started']);
  const waiting = await site.quorate.cluster('prod');
  expect(waiting).toMatchObject({ health: 'forming', available: false, operation: { state: 'running' } });
  expect(stagesByHost(waiting)).toEqual(early);
  expect(waiting.operation.waitingFor).toMatchObject([
    { host: 'a', code: 'quorum-awaited' },
    { host: 'b', code: 'etcd-starting' },
    { host: 'w', code: 'etcd-starting' },
  ]);
  expect(patient.running).toBe(true);

  await slow.open();
  const { code, stdout, stderr } = await patient.exited;
  expect(code, stderr).toBe(0);
  const endpoints = ['a', 'b'].map((host) => `https://[::1]:${site.firstPort(host)}`);
  expect(stdout).toContain(`Endpoints: ${endpoints.join(',')}\n`);
  const allThatWasSaid = JSON.stringify([stdout, stderr, hasty, waiting, await site.events()]);
  expect(allThatWasSaid).not.toMatch(/unreachable|cannot reach|failed/);
  for (const host of ['a', 'b', 'w']) {
    expect(await site.stages('prod', host)).toEqual(['accepted', 'started', 'voter']);
  }
  await expectEtcdAgrees(site, await site.quorate.cluster('prod'));
  await expectServes(site, endpoints);
});

/** `a` and `b` serve while `c` is missing for this reason, and `c` joins once its agent runs. */
async function expectJoinsLate(site, form, code) {
  const view = await site.viewWhere(
    'prod',
    ({ endpoints, available, members }) =>
      endpoints.length === 2 && available && members[2].reason?.code === code,
  );
  expect(view).toMatchObject({ health: 'degraded', failureTolerance: 0, settled: false });
  expect(view.summary).toContain('c is not yet started');
  expect(view.operation.waitingFor).toContainEqual(expect.objectContaining({ host: 'c', code }));
  await expectServes(site, view.endpoints);

  site.launchAgent('c');
  expect(await form.exited).toMatchObject({ code: 0 });
  const whole = await site.viewWhere('prod', ({ health, settled }) => health === 'healthy' && settled);
  expect(whole).toMatchObject({ clusterId: view.clusterId, failureTolerance: 1 });
  await expectEtcdAgrees(site, whole);
  await expectServes(site, whole.endpoints);
}

test.concurrent('two members serve while the third host is off, and it joins when it comes', async ({
  site,
}) => {
  await site.startServer();
  await site.startAgents(['a', 'b', 'c']);
  await site.killHost('c');
  await expectJoinsLate(site, site.launch(['form', 'prod', '--hosts', 'a,b,c']), 'agent-silent');
});

test.concurrent('two members serve while the third host has never booted, and it joins', async ({ site }) => {
  await site.startServer();
  await site.startAgents(['a', 'b']);
  const form = site.launch(['form', 'prod', '--hosts', 'a,b,c', '--await-hosts']);
  await expectJoinsLate(site, form, 'host-awaited');
});
