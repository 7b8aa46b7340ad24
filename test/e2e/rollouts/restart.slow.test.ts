import { expect } from 'vitest';
import { followersOf, formWhole } from '../../support/health.ts';
import { C, expectSettled, succeeds, waitingFor, writeThroughout } from '../../support/membership.ts';
import {
  findEtcdProcess,
  noteProcesses,
  readRolledHosts,
  STEADY_LEADER,
  waitForRolloutSteps,
} from '../../support/rollout.ts';
import type { Site } from '../../support/site.ts';
import { test } from '../../support/test.ts';
import { tripwire } from '../../support/tripwire.ts';
import { until } from '../../support/until.ts';

const HOSTS = ['a', 'b', 'c'];

const commandLines = (site: Site, hosts = HOSTS) =>
  Promise.all(hosts.map(async (host) => (await findEtcdProcess(site, host)).commandLine));
const each = (text: string) => HOSTS.map(() => expect.stringContaining(text));

test.concurrent('a restart takes the followers first and moves leadership, through kill -9 of agent and controller', async ({
  site,
}) => {
  const [wire, gate] = await Promise.all([tripwire(site), site.gatedEtcd('all'), site.startParts()]);
  await gate.open();
  await site.startAgents(HOSTS, { ...wire.setup, etcdBin: gate.path });
  const before = await formWhole(site, C, HOSTS, { set: STEADY_LEADER });
  const writer = writeThroughout(site, HOSTS);
  await writer.goesOn();
  const restarted = await noteProcesses(site, HOSTS);
  const crash = async (host: string) => {
    await Promise.all([host, 'controller'].map((name) => site.services.get(name).stop()));
    await writer.goesOn();
    await Promise.all([site.startPart('controller'), site.startAgents([host])]);
  };

  await gate.shut();
  const aboutToHandOver = wire.hold('moveLeader', 'before');
  const restart = await site.quorate.send(C, 'restart', { set: { 'snapshot-count': 5000 } });
  const first = await until('a member is down', async () => (await restarted())[0]);
  await crash(first);
  await site.viewWhere(C, ({ health, operation }) => health === 'degraded' && operation.waitingFor[0]);
  expect(await restarted()).toEqual([first]);

  await gate.open();
  await waitForRolloutSteps(site, C, 2);
  expect(await aboutToHandOver()).toMatchObject({ host: before.leader });
  expect(await restarted()).toEqual(followersOf(before).sort());
  await crash(before.leader);

  await restart.wait();
  expect(wire.effective()).toContain('moveLeader');
  expect((await readRolledHosts(site, C)).at(-1)).toBe(before.leader);
  expect(await commandLines(site)).toEqual(each(' --snapshot-count=5000 '));
  for (const host of HOSTS)
    expect((await site.stages(C, host)).filter((stage) => stage === 'started')).toHaveLength(2);
  await expectSettled(site, HOSTS, writer);
});

test.concurrent('a setting that etcd rejects is tried on one member, which goes back', async ({ site }) => {
  await site.startServer();
  await site.startAgents(HOSTS);
  await formWhole(site, C, HOSTS);
  const writer = writeThroughout(site, HOSTS);

  for (const [setting, etcdSays] of [
    ['no-such-flag=1', 'flag provided but not defined: -no-such-flag'],
    ['election-timeout=10', 'should be at least as 5 times as --heartbeat-interval'],
  ]) {
    const restarted = await noteProcesses(site, HOSTS);
    const { code, stderr } = await site.cli('restart', C, '--set', setting);
    const tried = await restarted();
    expect([code, tried.length], stderr).toEqual([1, 1]);
    expect(stderr).toContain(`${tried} failed on its new settings and was put back`);
    expect(stderr).toContain(etcdSays);
    expect((await site.quorate.wait(C, ['healthy', 'settled'])).settings).toEqual({});
    expect((await commandLines(site)).join()).not.toContain(setting);
  }
  await expectSettled(site, HOSTS, writer);
});

test.concurrent('a cancelled restart goes no further, and one that would cost the quorum is refused', async ({
  site,
}) => {
  const [gate] = await Promise.all([site.gatedEtcd('all'), site.startServer()]);
  await gate.open();
  await site.startAgents(HOSTS, { etcdBin: gate.path });
  await formWhole(site, C, HOSTS);
  const writer = writeThroughout(site, HOSTS);
  const restarted = await noteProcesses(site, HOSTS);

  await gate.shut();
  const restart = await site.quorate.send(C, 'restart', { set: { 'snapshot-count': 5000 } });
  const first = await until('a member is down', async () => (await restarted())[0]);
  await waitingFor(site, restart, 'step-running');
  await expect(site.quorate.send(C, 'defrag', {})).rejects.toMatchObject({ code: 'rollout-running' });
  await succeeds(site, 'cancel', C);
  expect(await site.quorate.operation(restart.operation)).toMatchObject({ reason: { code: 'cancelled' } });

  await site.viewWhere(C, ({ failureTolerance }) => failureTolerance === 0);
  await expect(site.quorate.send(C, 'restart', {})).rejects.toMatchObject({
    code: 'quorum-at-risk',
    message: expect.stringContaining(first),
  });

  await gate.open();
  await expectSettled(site, HOSTS, writer);
  expect(await restarted()).toEqual([first]);
  expect((await site.quorate.cluster(C)).settings).toEqual({});
});

test.concurrent('a lone member restarts only with --allow-downtime, and keeps an hour of history unless told otherwise', async ({
  site,
}) => {
  await site.startServer();
  await site.startAgents(['a']);
  const { endpoints } = await formWhole(site, C, ['a']);
  const writer = writeThroughout(site, ['a']);
  await writer.goesOn();
  const hour = ' --auto-compaction-mode=periodic --auto-compaction-retention=1h ';
  expect(await commandLines(site, ['a'])).toEqual([expect.stringContaining(hour)]);
  const readOldest = () => site.etcdctl(endpoints, 'get', 'any', '--rev=1');
  expect(await readOldest()).toMatchObject({ code: 0 });

  const restarted = await noteProcesses(site, ['a']);
  const shorter = ['restart', C, '--set', 'auto-compaction-retention=1s'];
  expect(await site.cli(...shorter)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('--allow-downtime'),
  });
  expect(await restarted()).toEqual([]);
  await succeeds(site, ...shorter, '--allow-downtime');
  await until('history is compacted', async () => (await readOldest()).stderr.includes('has been compacted'));

  await succeeds(site, 'restart', C, '--unset', 'auto-compaction-retention', '--allow-downtime');
  expect(await commandLines(site, ['a'])).toEqual([expect.stringContaining(hour)]);
  await expectSettled(site, ['a'], writer);
});
