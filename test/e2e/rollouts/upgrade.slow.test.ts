import { copyFile, rename, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { etcd34, etcd35 } from '../../support/etcd-versions.ts';
import { followersOf, formWhole, memberOn } from '../../support/health.ts';
import { C, expectSettled, succeeds, writeThroughout } from '../../support/membership.ts';
import {
  noteProcesses,
  offering,
  readVersions,
  STEADY_LEADER,
  waitForRolloutSteps,
} from '../../support/rollout.ts';
import type { Site } from '../../support/site.ts';
import { test } from '../../support/test.ts';
import { tripwire } from '../../support/tripwire.ts';

const HOSTS = ['a', 'b', 'c'];
const [old, next] = await Promise.all([etcd34(), etcd35()]);

const running = (site: Site) => readVersions(site, HOSTS);
const all = (version: string) => HOSTS.map(() => version);

/** The agent's flags for a program that claims a version, and cannot serve. */
async function impostor(site: Site, version: string) {
  const path = join(site.dir, `etcd-${version}`);
  const script = `[ "$1" = --version ] && exec echo 'etcd Version: ${version}'\necho 'panic: a bad build' >&2\nexit 2`;
  await writeFile(path, `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  return ['--etcd-bin', path];
}

test.concurrent('a replaced binary changes no member until an upgrade, which takes a snapshot first and loses no write', async ({
  site,
}) => {
  const installed = join(site.dir, 'etcd');
  const [wire] = await Promise.all([tripwire(site), copyFile(old.etcd, installed), site.startServer()]);
  await site.startAgents(HOSTS, { ...wire.setup, etcdBin: installed });
  const before = await formWhole(site, C, HOSTS, { set: STEADY_LEADER });
  const writer = writeThroughout(site, HOSTS);
  await writer.goesOn();

  // As a package manager does it.
  await copyFile(next.etcd, `${installed}.new`);
  await rename(`${installed}.new`, installed);
  const [victim] = followersOf(before);
  const { seq } = await site.quorate.cluster(C);
  await site.killHost(victim);
  await site.startAgents([victim]);
  await site.viewWhere(C, (view) => {
    const { stage, seq: at } = memberOn(view, victim).history.at(-1);
    return stage === 'voter' && at > seq && view.health === 'healthy';
  });
  expect(await running(site)).toEqual(all(old.version));
  await succeeds(site, 'restart', C);
  expect(await running(site)).toEqual(all(old.version));

  const aboutToHandOver = wire.hold('moveLeader', 'before');
  const upgrade = await site.quorate.send(C, 'upgrade', { to: '3.5' });
  await waitForRolloutSteps(site, C, 2);
  const leader = await aboutToHandOver();
  expect(await running(site)).toEqual(HOSTS.map((host) => (host === leader.host ? old : next).version));
  leader.release();
  await upgrade.wait();
  expect(await running(site)).toEqual(all(next.version));

  const events = await site.events(C);
  const since = events.slice(events.findLastIndex(({ type }) => type === 'rollout.started'));
  expect(since.find(({ type }) => type === 'snapshot.saved' || type === 'step.opened')).toMatchObject({
    snapshot: { cause: 'upgrade' },
  });
  await expectSettled(site, HOSTS, writer);
  await expect(site.quorate.send(C, 'upgrade', { to: '3.4' })).rejects.toMatchObject({ code: 'downgrade' });
  expect(await site.quorate.send(C, 'upgrade', { to: '3.5' })).toMatchObject({ changed: false });
});

test.concurrent('an unsafe upgrade is refused, and a member that fails on a new version goes back', async ({
  site,
}) => {
  const offers = await Promise.all(['3.5.2', '3.5.3', '3.6.0'].map((version) => impostor(site, version)));
  await site.startServer();
  await site.startAgents(HOSTS, { etcdBin: old.etcd, args: offers.flat() });
  await formWhole(site, C, HOSTS);
  const writer = writeThroughout(site, HOSTS);
  const restarted = await noteProcesses(site, HOSTS);

  for (const [to, code] of [
    ['3.6', 'minor-skipped'],
    ['3.5.2', 'known-bad-release'],
    ['3.4.1', 'downgrade'],
    ['3.5.9', 'version-missing'],
  ])
    await expect(site.quorate.send(C, 'upgrade', { to }), to).rejects.toMatchObject({ code });
  expect(await restarted()).toEqual([]);

  const { code, stderr } = await site.cli('upgrade', C, '--to', '3.5');
  const tried = await restarted();
  expect([code, tried.length], stderr).toEqual([1, 1]);
  expect(stderr).toContain(`${tried} failed on etcd 3.5.3 and was put back`);
  expect(stderr).toContain('panic: a bad build');
  expect(await running(site)).toEqual(all(old.version));
  await expectSettled(site, HOSTS, writer);
});

test.concurrent("with etcd's auth on, no member goes from 3.4 to 3.5", async ({ site }) => {
  await site.startServer();
  await site.startAgents(HOSTS, offering([old, next]));
  const { endpoints } = await formWhole(site, C, HOSTS);
  for (const command of ['user add root:secret', 'user grant-role root root', 'auth enable'])
    expect((await site.etcdctl(endpoints, ...command.split(' '))).code).toBe(0);
  const restarted = await noteProcesses(site, HOSTS);

  const upgrade = await site.quorate.send(C, 'upgrade', { to: '3.5' });
  await expect(upgrade.wait()).rejects.toMatchObject({ code: 'auth-blocks-upgrade' });
  expect(await restarted()).toEqual([]);
});
