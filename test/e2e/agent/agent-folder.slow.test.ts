import { readdir, readFile, rm, symlink, writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { expect } from 'vitest';
import { waitUntilBlocked } from '../../support/causes.ts';
import { findWarning, formWhole, idsByHost, isWhole, readRepairs } from '../../support/health.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';

const statusOf = async (site, folder) =>
  JSON.parse((await site.cli('agent', 'status', '--json', '--dir', site.agentDir(folder))).stdout);

const registrations = async (site) => (await site.events()).filter(({ type }) => type === 'host.registered');

/** Puts a host's data outside its `--dir`, where `site.etcdPids('data')` finds its etcd. */
const dataApart = (site) => ['--etcd-dir', site.agentDir('data')];

/** Kills the one etcd whose data lies in `folder`, and waits until its agent has started another. */
async function crash(site, folder) {
  const [old] = await site.etcdPids(folder);
  await site.signalEtcd(folder, 'SIGKILL');
  await until('etcd runs again', async () => (await site.etcdPids(folder)).some((pid) => pid !== old));
}

test.concurrent('an agent that is given a link to its folder finds the etcd that it left running', async ({
  site,
}) => {
  await site.startServer();
  await site.startAgents(['a']);
  await formWhole(site, 'prod', ['a']);
  const [pid] = await site.etcdPids();
  await site.services.get('a').stop();

  await symlink(site.agentDir('a'), site.agentDir('link'));
  // The last --dir counts.
  await site.startAgents(['a'], { args: ['--dir', site.agentDir('link')] });
  await site.quorate.wait('prod', ['healthy'], { timeoutMs: 45_000 });
  expect((await statusOf(site, 'link')).members).toMatchObject([{ stage: 'voter', etcdPid: pid }]);
  expect(await site.stages('prod', 'a')).toEqual(['accepted', 'started', 'voter']);
});

test.concurrent('a folder that is emptied under its agent is made anew, with the same id, lock and member', async ({
  site,
}) => {
  await site.startServer();
  await site.startAgents(['a'], { args: dataApart(site) });
  const before = await formWhole(site, 'prod', ['a']);
  const dir = site.agentDir('a');
  const identity = await readFile(join(dir, 'agent.json'), 'utf8');

  for (const name of await readdir(dir)) await rm(join(dir, name), { recursive: true });
  await crash(site, 'data');
  await until('it has voted again', async () => (await statusOf(site, 'a')).members[0].stage === 'voter');
  expect(await readFile(join(dir, 'agent.json'), 'utf8')).toBe(identity);
  expect(await statusOf(site, 'a')).toMatchObject({ running: true, pid: site.services.get('a').pid });
  expect(idsByHost(await site.viewWhere('prod', isWhole))).toEqual(idsByHost(before));
});

test.concurrent('an agent that has lost its folder but not its data takes its running member back', async ({
  site,
}) => {
  await site.startServer();
  await Promise.all([site.startAgents(['a', 'b']), site.startAgents(['c'], { args: dataApart(site) })]);
  const before = await formWhole(site, 'prod', ['a', 'b', 'c']);
  const [pid] = await site.etcdPids('data');

  await site.services.get('c').stop();
  await rm(site.agentDir('c'), { recursive: true });
  site.launchAgent('c');
  await until('the new agent has the name', async () => (await registrations(site)).length === 4);
  await until('it has a voter', async () => (await statusOf(site, 'c')).members[0].stage === 'voter');
  expect(await site.etcdPids('data')).toEqual([pid]);

  await crash(site, 'data');
  await site.quorate.wait('prod', ['healthy'], { timeoutMs: 45_000 });
  expect(idsByHost(await site.viewWhere('prod', isWhole))).toEqual(idsByHost(before));
  expect(await readRepairs(site, 'prod')).toEqual([]);
});

test.concurrent('with no bus, agent status tells a frozen member from one that has lost its quorum', async ({
  site,
}) => {
  await site.startServer();
  await site.startAgents(['a', 'b']);
  await formWhole(site, 'prod', ['a', 'b']);
  await site.services.get('server').stop('SIGTERM');
  const codes = () =>
    Promise.all(['a', 'b'].map(async (host) => (await statusOf(site, host)).members[0].reason?.code));
  const allWell = () => until('neither has a reason', async () => (await codes()).every((code) => !code));
  await allWell();

  await site.signalEtcd('b', 'SIGSTOP');
  expect(await codes()).toEqual(['member-cut-off', 'etcd-unresponsive']);
  await site.signalEtcd('b', 'SIGCONT');
  await allWell();

  await site.services.get('b').stop();
  await rm(join(site.agentDir('b'), 'tls'), { recursive: true });
  expect((await statusOf(site, 'b')).members[0].reason).toBeUndefined();
});

test.concurrent('a record that cannot be read is left as it is, is named, and costs only its own member', async ({
  site,
}) => {
  await site.startServer();
  await site.startAgents(['a'], { pairs: 2 });
  const before = await formWhole(site, 'prod', ['a']);
  await formWhole(site, 'other', ['a']);
  const pidIn = async (name) =>
    (await statusOf(site, 'a')).members.find(({ cluster }) => cluster === name).etcdPid;
  const [pid, otherPid] = [await pidIn('prod'), await pidIn('other')];
  await site.services.get('a').stop();

  const members = join(site.agentDir('a'), 'members');
  const file = join(members, `${basename(await site.dataFolder('a', 'prod'))}.json`);
  const newer = '{ "v": 2 }';
  await writeFile(file, newer);
  expect((await statusOf(site, 'a')).members).toMatchObject([
    { cluster: 'other', stage: 'voter' },
    { cluster: 'prod', etcdPid: pid, reason: { code: 'file-unreadable' } },
  ]);

  process.kill(otherPid, 'SIGKILL');
  await site.launchAgent('a').printed('file-unreadable');
  await until('the other member runs again', async () => ![null, otherPid].includes(await pidIn('other')));
  await site.quorate.wait('other', ['healthy'], { timeoutMs: 45_000 });
  const warned = await site.viewWhere(
    'prod',
    (view) => view.available && findWarning(view, 'file-unreadable'),
  );
  expect(findWarning(warned, 'file-unreadable').message).toContain(file);
  expect(await pidIn('prod')).toBe(pid);
  expect((await site.cli('doctor')).stdout).toContain('[file-unreadable]');

  process.kill(pid, 'SIGKILL');
  await waitUntilBlocked(site, 'prod', 'a', 'file-unreadable');
  expect(await readFile(file, 'utf8')).toBe(newer);

  await rm(file);
  expect(idsByHost(await site.viewWhere('prod', isWhole))).toEqual(idsByHost(before));
  expect((await readdir(members)).filter((name) => name.endsWith('.interim'))).toEqual([]);
});
