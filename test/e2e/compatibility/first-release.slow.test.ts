// Sites that still have parts of release 0.1.0, which is built from the history of this checkout.

import { existsSync } from 'node:fs';
import { readdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import manifest from '../../../package.json' with { type: 'json' };
import { ALL_CAPABILITIES } from '../../../shared/contracts/capabilities.ts';
import { outputOf } from '../../support/docs.ts';
import { etcd35 } from '../../support/etcd-versions.ts';
import { checkFirstRelease, firstRelease } from '../../support/first-release.ts';
import { findWarning, isWhole } from '../../support/health.ts';
import { C, expectSettled, succeeds, writeThroughout } from '../../support/membership.ts';
import { startObjectStore } from '../../support/object-store.ts';
import { contentsOf, whenSaving, write } from '../../support/points.ts';
import { startWithTool } from '../../support/restoring.ts';
import { CLI, programs, type Site } from '../../support/site.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';

const objection = await checkFirstRelease();
if (objection && process.env.CI === 'true') throw new Error(objection);
const old = objection ? undefined : await firstRelease();

const versionsOn = async (site: Site) =>
  JSON.parse((await succeeds(site, 'hosts', '--json')).stdout).map(({ agentVersion }) => agentVersion);

async function upgradeAgent(site: Site, host: string) {
  await site.services.get(host).stop('SIGTERM');
  await site.startAgents([host], { cli: CLI });
  await until(`${host} is upgraded`, async () =>
    (await site.quorate.hosts()).some(({ name, agentVersion }) => name === host && agentVersion),
  );
  await site.viewWhere(C, isWhole);
}

test.concurrent('a running site is upgraded, server first, and no etcd restarts', async ({ site, skip }) => {
  skip(!old, objection);
  const hosts = [...'abcd'];
  const oldCli = (...args: string[]) => site.spawn([process.execPath, old, ...args]).exited;
  site.serverCli = old;
  await site.startServer();
  await site.startAgents(hosts, { cli: old });
  expect(await oldCli('form', C, '--hosts', 'a,b,c')).toMatchObject({ code: 0 });
  const writer = writeThroughout(site, hosts);
  await writer.goesOn();
  const pidsOf = (names: string) => Promise.all([...names].map((host) => site.etcdPids(host)));
  const pids = await pidsOf('abc');
  expect(pids.flat()).toHaveLength(3);

  await site.services.get('server').stop('SIGTERM');
  site.serverCli = CLI;
  await site.startServer();
  await site.viewWhere(C, isWhole);
  expect(await versionsOn(site)).toEqual([null, null, null, null]);

  // These members still trust the CA certificate that the old server made, and they accept what the new one signs.
  const issued = await succeeds(site, 'cert', 'issue', C, 'app', '--out', join(site.dir, 'app'), '--json');
  const { ca, cert, key } = JSON.parse(issued.stdout);
  const { endpoints } = await site.quorate.cluster(C);
  const tls = ['--cacert', ca, '--cert', cert, '--key', key];
  const health = site.spawn([
    programs.etcdctl,
    '--endpoints',
    endpoints.join(),
    ...tls,
    'endpoint',
    'health',
  ]);
  expect(await health.exited).toMatchObject({ code: 0 });
  await upgradeAgent(site, 'a');

  expect(await versionsOn(site)).toEqual([manifest.version, null, null, null]);
  const listed = await succeeds(site, 'hosts');
  expect(listed.stdout).toMatch(/^b .* 0\.1\.0 /m);
  expect(listed.stdout).toContain(`Capabilities of ${manifest.version}: ${ALL_CAPABILITIES.join(', ')}`);
  expect(listed.stderr).toContain('upgrade the agent on b, c and d');
  const { findings } = JSON.parse((await site.cli('doctor', '--json')).stdout);
  const outdated = findings.filter(({ notes }) => notes.some(({ code }) => code === 'agent-outdated'));
  expect(outdated.map(({ name }) => name)).toEqual([...'bcd']);

  // Operations go through with agents of both releases, whichever release the CLI is of.
  await succeeds(site, 'add', C, 'd');
  await succeeds(site, 'snapshot', 'save', C);
  await succeeds(site, 'defrag', C);
  expect(await oldCli('remove', C, 'd')).toMatchObject({ code: 0 });

  for (const host of 'bcd') await upgradeAgent(site, host);
  const upgraded = { agentVersion: manifest.version, capabilities: ALL_CAPABILITIES };
  expect(await site.quorate.hosts()).toMatchObject(hosts.map(() => upgraded));
  await expectSettled(site, [...'abc'], writer);
  expect(await pidsOf('abc')).toEqual(pids);
});

test.concurrent('a snapshot that it stored is proven, moved to a bucket and restored from there', async ({
  site,
  skip,
}) => {
  skip(!old, objection);
  const s3 = await startObjectStore(site);
  site.serverCli = old;
  const { setup } = await startWithTool(site, []);
  await site.startAgents(['a'], { ...setup, cli: old });
  const oldCli = (...args: string[]) => outputOf(site.spawn([process.execPath, old, ...args, '--json']));
  const { endpoints } = JSON.parse(await oldCli('form', C, '--hosts', 'a', '--tls', 'off'));
  await write(endpoints[0], 'key', 'old');
  const { id } = JSON.parse(await oldCli('snapshot', 'save', C)).snapshot;
  await write(endpoints[0], 'key', 'new');

  await site.services.get('server').stop('SIGTERM');
  site.serverCli = CLI;
  await site.startServer(...s3.flags);
  await upgradeAgent(site, 'a');
  await whenSaving(site, C);
  await until('the folder has it no longer', () => !existsSync(join(site.snapshotDir, C, `${id}.db`)));
  await succeeds(site, 'snapshot', 'verify', C, id);
  expect(JSON.parse(await oldCli('snapshot', 'list', C)).at(-1)).toMatchObject({ id });
  await succeeds(site, 'restore', C, '--snapshot', id, '--yes');
  expect(await contentsOf(endpoints[0])).toEqual({ key: 'old' });
});

test.concurrent('its agent renews certificates in time, and restores a snapshot with a cause that it does not know', async ({
  site,
  skip,
}) => {
  skip(!old, objection);
  await site.startServer();
  // Such an agent is refused a restore for etcd 3.6 or later.
  await site.startAgents(['a'], { cli: old, etcdBin: (await etcd35()).etcd });
  await succeeds(site, 'form', C, '--hosts', 'a', '--cert-ttl', '9s');
  // An agent that found each certificate due at once would wait over a minute for the fifth, and let the fourth expire.
  await until('the agent has its fifth certificate', async () => {
    return (await site.events(C)).filter(({ type }) => type === 'certificate.installed').length >= 5;
  });

  const { id } = await site.quorate.snapshots.save(C);
  await site.services.get('server').stop('SIGTERM');
  const description = join(site.snapshotDir, C, `${id}.json`);
  const snapshot = await readFile(description, 'utf8');
  expect(snapshot).toContain('"manual"');
  await writeFile(description, snapshot.replace('"manual"', '"repair"'));
  await site.startServer();
  await succeeds(site, 'restore', C, '--snapshot', id, '--yes', '--accept-rewind', '--timeout', '1m');
});

test.concurrent('what its agent cannot do is refused, and a downgrade to it and back loses nothing', async ({
  site,
  skip,
}) => {
  skip(!old, objection);
  await site.startServer();
  await Promise.all([site.startAgents(['a']), site.startAgents(['b'], { cli: old })]);
  const { endpoints } = await site.form(C, ['a'], { tls: 'off' });
  const pids = await site.etcdPids();
  for (const args of ['user add root:s3cret', 'user grant-role root root', 'auth enable'])
    expect(await site.etcdctl(endpoints, ...args.split(' '))).toMatchObject({ code: 0 });
  await (await site.quorate.send(C, 'login-set', { password: 's3cret' })).wait();
  expect(await site.cli('add', C, 'b')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('upgrade the agent on b'),
  });

  const members = join(site.agentDir('a'), 'members');
  const record = join(
    members,
    (await readdir(members)).find((name) => name.endsWith('.json')),
  );
  const hasLogin = async () => JSON.parse(await readFile(record, 'utf8')).assignment.spec.login !== undefined;
  await until('the agent has stored the login', hasLogin);
  await site.services.get('a').stop('SIGTERM');
  await site.startAgents(['a'], { cli: old });
  await site.viewWhere(C, (view) => findWarning(view, 'agent-outdated')?.host === 'a');
  expect(await site.etcdPids()).toEqual(pids);

  // The old agent starts etcd again, and stores the member's new stages without the field that it does not know.
  await site.signalEtcd('a', 'SIGKILL');
  await until('the record has lost the login', async () => !(await hasLogin()));
  await site.services.get('a').stop('SIGTERM');
  await site.startAgents(['a'], { cli: CLI });
  await until('the agent has the login again', hasLogin);
  await site.viewWhere(C, isWhole);
});
