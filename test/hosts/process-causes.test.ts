import { readdir, readFile } from 'node:fs/promises';
import { expect } from 'vitest';
import type { ClusterView } from '../../shared/contracts/views.ts';
import { confine } from '../support/cgroup.ts';
import { allReasons, followCommand, followHint, runShell } from '../support/diagnosis.ts';
import { findWarning, formWhole, isWhole, memberOn, waitForRebuild } from '../support/health.ts';
import { test } from '../support/test.ts';
import { until } from '../support/until.ts';
import { startWriter } from '../support/writer.ts';

const HOSTS = ['a', 'b', 'c'];

test.concurrent('a frozen etcd, and one that is short of file descriptors, are cured by their hints', async ({
  site,
  skip,
}) => {
  if (process.platform !== 'linux') skip('the evidence comes from /proc');
  await site.startServer();
  await site.startAgents(HOSTS);
  await formWhole(site, 'prod', HOSTS);
  const [pid] = await site.etcdPids('c');

  await site.signalEtcd('c', 'SIGSTOP');
  const frozen = await site.viewWhere('prod', (view) =>
    memberOn(view, 'c').reason?.message.includes('stopped by a signal'),
  );
  expect(memberOn(frozen, 'c')).toMatchObject({ health: 'down', reason: { code: 'etcd-unresponsive' } });
  await followHint(site, memberOn(frozen, 'c').reason);
  await site.viewWhere('prod', isWhole);

  const open = (await readdir(`/proc/${pid}/fd`)).length;
  await runShell(site, [], `prlimit --pid ${pid} --nofile=${open + 3}:`);
  const short = await site.viewWhere('prod', (view) => findWarning(view, 'open-files-low'));
  await followHint(site, findWarning(short, 'open-files-low'));
  await site.viewWhere('prod', isWhole);
  expect(await site.etcdPids('c')).toEqual([pid]);
});

test.concurrent('a control group that freezes etcd, or keeps it short of tasks or CPU, is named and cured by the hint', async ({
  site,
  skip,
}) => {
  await site.startServer();
  await site.startAgents(HOSTS);
  const { endpoints } = await formWhole(site, 'prod', HOSTS);
  const [pid] = await site.etcdPids('c');

  const freezer = await confine(site, skip, pid, 'freezer');
  await freezer.set(['freezer.state', 'FROZEN'], ['cgroup.freeze', '1']);
  const frozen = await site.viewWhere('prod', (view) =>
    memberOn(view, 'c').reason?.message.includes(`${freezer.folder} is frozen`),
  );
  expect(findWarning(frozen, 'slow-disk')?.host).not.toBe('c');
  await followHint(site, memberOn(frozen, 'c').reason);
  await site.viewWhere('prod', isWhole);

  // Other processes use up most of the limit, so that etcd still has room for new threads.
  const tasks = await confine(site, skip, pid, 'pids');
  const crowd = site.spawn(['sh', '-c', 'for n in $(seq 80); do sleep 600 & done; echo ready; wait']);
  await crowd.printed('ready');
  for (const child of (await readFile(`/proc/${crowd.pid}/task/${crowd.pid}/children`, 'utf8'))
    .trim()
    .split(' ')) {
    site.onClose(() => process.kill(Number(child)));
    await tasks.set(['cgroup.procs', child]);
  }
  await tasks.set(['pids.max', '104']);
  const crowded = await site.viewWhere('prod', (view) => findWarning(view, 'tasks-low'));
  await followHint(site, findWarning(crowded, 'tasks-low'));
  await site.viewWhere('prod', isWhole);

  const cpu = await confine(site, skip, pid, 'cpu');
  site.onClose(startWriter(endpoints, { pauseMs: 10 }).stop);
  await cpu.set(['cpu.cfs_period_us', '1000000'], ['cpu.max', 'max 1000000']);
  await cpu.set(['cpu.cfs_quota_us', '1000'], ['cpu.max', '1000 1000000']);
  const starved = await site.viewWhere(
    'prod',
    (view) => memberOn(view, 'c').reason?.code === 'cpu-throttled',
  );
  expect(starved.summary).toContain('c is short of CPU');
  expect(allReasons(starved).filter(({ code, host }) => code === 'slow-disk' && host === 'c')).toEqual([]);
  await followHint(site, memberOn(starved, 'c').reason);
  await site.viewWhere('prod', isWhole);
  expect(await site.etcdPids('c')).toEqual([pid]);
});

test.concurrent('members that do not answer, with no evidence of why, are restarted or rebuilt by their hints', async ({
  site,
  skip,
}) => {
  if (process.platform !== 'linux' || process.getuid() !== 0) skip('tracing a process needs Linux and root');
  await site.startServer();
  await site.startAgents(HOSTS);
  const before = await formWhole(site, 'prod', HOSTS);

  // Only the threads that read a socket stop, so the process is neither frozen nor waiting for its disk.
  const delay = ['-e', 'trace=read', '-e', 'inject=read:delay_enter=20s'];
  for (const host of ['b', 'c'])
    site.spawn(['strace', '-f', '-o', '/dev/null', ...delay, '-p', String(await site.etcdPids(host))]);
  const advises = (host: string, text: string) => (view: ClusterView) =>
    memberOn(view, host).reason?.code === 'etcd-unresponsive' &&
    memberOn(view, host).reason.hint.includes(text);
  await followHint(site, memberOn(await site.viewWhere('prod', advises('b', 'kill -KILL')), 'b').reason);
  await site.viewWhere('prod', (view) => view.available && memberOn(view, 'b').stage === 'voter');
  const degraded = await site.viewWhere('prod', advises('c', 'quorate replace'));
  await followCommand(site, memberOn(degraded, 'c').reason, 'replace');
  await waitForRebuild(site, before, 'c');
});

test.concurrent('a member that keeps dying is not healthy in between, until it has stayed up', async ({
  site,
}) => {
  await site.startServer();
  await site.startAgents(HOSTS);
  await formWhole(site, 'prod', HOSTS);

  for (let starts = 2; starts <= 4; starts++) {
    // The count outlasts a crash of the whole host.
    if (starts === 3) await site.killHost('c').then(() => site.startAgents(['c']));
    else await site.signalEtcd('c', 'SIGKILL');
    const votes = async () => (await site.stages('prod', 'c')).filter((stage) => stage === 'voter').length;
    await until('c votes again', async () => (await votes()) === starts);
  }
  const view = await site.viewWhere('prod', (view) => memberOn(view, 'c').reason?.code === 'crash-loop');
  expect(view.summary).toBe(
    'prod is degraded: c is dying repeatedly. It serves writes and cannot lose a voter.',
  );
  expect(memberOn(view, 'c')).toMatchObject({
    health: 'up',
    reason: {
      message: expect.stringMatching(/keeps dying: 3 times in .*, about every .* killed by SIGKILL/),
    },
  });
  expect(await followCommand(site, memberOn(view, 'c').reason, 'logs')).toContain('--- quorate starts');
  await site.viewWhere('prod', isWhole);
});

test.concurrent('a host that is back under another name is recognised, and returns under its own', async ({
  site,
}) => {
  await site.startServer();
  await site.startAgents(HOSTS);
  await formWhole(site, 'prod', HOSTS);

  await site.killHost('c');
  expect((await site.launchAgent('renamed', { folder: 'c' }).exited).code).toBe(1);
  const view = await site.viewWhere('prod', (view) => findWarning(view, 'host-renamed'));
  expect(findWarning(view, 'host-renamed')).toMatchObject({
    host: 'c',
    message: expect.stringContaining('c seems to be back under the name renamed'),
    hint: expect.stringContaining('--host c'),
  });
  await site.startAgents(['c']);
  await site.viewWhere('prod', isWhole);
});

test.concurrent('steady growth towards the quota is a warning long before the database is near it', async ({
  site,
}) => {
  await site.startServer();
  await site.startAgents(HOSTS);
  const set = { 'quota-backend-bytes': `${128 * 2 ** 20}` };
  const { endpoints } = await formWhole(site, 'prod', HOSTS, { set });

  const write = async () => {
    await site.etcdctl(endpoints, 'put', 'key', 'x'.repeat(100_000));
    const view = await site.quorate.cluster('prod');
    return findWarning(view, 'quota-approaching') && view;
  };
  const view = await until('the growth is a warning', write, 90_000, 100);
  expect(findWarning(view, 'quota-near-full')).toBeUndefined();
  const { message, hint } = findWarning(view, 'quota-approaching');
  expect(message).toMatch(/reaches its quota of 128 MiB within \d+ minute/);
  await followCommand(site, { hint }, 'defrag');
  await site.viewWhere('prod', isWhole);
});

test.concurrent('a member whose process keeps stalling draws a warning in between', async ({ site }) => {
  await site.startServer();
  await site.startAgents(HOSTS);
  await formWhole(site, 'prod', HOSTS);

  async function stall() {
    await site.signalEtcd('c', 'SIGSTOP');
    await site.viewWhere('prod', ({ autopilot }) => autopilot.next[0]?.reason.code === 'member-gone');
    await site.signalEtcd('c', 'SIGCONT');
    return site.viewWhere('prod', ({ health }) => health === 'healthy');
  }
  // A peer does not count a stall that begins before it has heard from the member again.
  const warning = await until('c flaps', async () => findWarning(await stall(), 'member-flapping'), 90_000);
  expect(warning.message).toMatch(
    /^c keeps dropping out: a and b have lost it \d times .* its process stalls/,
  );
  expect((await site.cli('check', 'prod')).code).toBe(1);

  await site.startAgents(['d']);
  await followCommand(site, warning, 'replace');
  await site.viewWhere('prod', isWhole);
});
