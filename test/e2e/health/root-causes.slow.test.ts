import { once } from 'node:events';
import { chmod, cp, readdir, readFile, rename, rm, stat, truncate, writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { expect } from 'vitest';
import { waitUntilBlocked } from '../../support/causes.ts';
import { damageData, followersOf, formWhole, readRepairs, waitForRebuild } from '../../support/health.ts';
import { programs } from '../../support/site.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';

async function writeProgram(path, script) {
  await writeFile(`${path}.new`, `#!/bin/sh\n${script}\n`);
  await chmod(`${path}.new`, 0o755);
  await rename(`${path}.new`, path);
}

test.concurrent('each host check blocks a member in turn, and clears with no command', async ({ site }) => {
  const [etcdDir, etcdBin] = [join(site.dir, 'data'), join(site.dir, 'etcd')];
  await writeFile(etcdDir, 'a file where the folder belongs');
  await site.startServer();
  await site.startAgents(['a'], { etcdBin, args: ['--etcd-dir', etcdDir] });
  const port = site.firstPort('a') + 1;
  const otherServer = createServer((_, response) => response.end('[]')).listen(port, '127.0.0.1');
  site.onClose(() => otherServer.close());
  await once(otherServer, 'listening');
  const forming = await site.quorate.send('prod', 'form', { hosts: ['a'] });

  expect((await waitUntilBlocked(site, 'prod', 'a', 'folder-unwritable')).message).toContain(
    `${etcdDir} is not a folder`,
  );
  await rm(etcdDir);

  const { message } = await waitUntilBlocked(site, 'prod', 'a', 'port-busy');
  expect(message).toContain(`port ${port} on a`);
  if (process.platform === 'linux') expect(message).toContain(`(pid ${process.pid})`);
  otherServer.close();

  expect((await waitUntilBlocked(site, 'prod', 'a', 'binary-missing')).message).toContain(etcdBin);
  await writeProgram(etcdBin, 'echo etcd Version: 3.3.27');
  expect((await waitUntilBlocked(site, 'prod', 'a', 'version-mismatch')).message).toContain('3.3.27');
  await expect(stat(etcdDir)).rejects.toThrow('ENOENT');
  await writeProgram(etcdBin, `exec '${programs.etcd}' "$@"`);

  await forming.wait();
  expect(await site.stages('prod', 'a')).toEqual([
    'accepted',
    ...Array(4).fill('blocked'),
    'started',
    'voter',
  ]);
});

test.concurrent("another etcd on a member's ports is named, and its answers count for nothing", async ({
  site,
}) => {
  await site.startServer();
  await site.startAgents(['a']);
  const [client, peer] = [0, 1].map((offset) => `http://127.0.0.1:${site.firstPort('a') + offset}`);
  const foreign = site.spawn([
    programs.etcd,
    ...['--name=a', `--data-dir=${join(site.dir, 'foreign')}`, `--initial-cluster=a=${peer}`],
    ...[`--listen-client-urls=${client}`, `--advertise-client-urls=${client}`],
    ...[`--listen-peer-urls=${peer}`, `--initial-advertise-peer-urls=${peer}`],
  ]);
  await until(
    'the other etcd serves',
    async () => (await site.etcdctl([client], 'put', 'k', 'v')).code === 0,
  );

  const forming = await site.quorate.send('prod', 'form', { hosts: ['a'] });
  const { message, hint } = await waitUntilBlocked(site, 'prod', 'a', 'port-busy');
  if (process.platform === 'linux')
    expect(message).toMatch(new RegExp(`held by etcd\\S* \\(pid ${foreign.pid}\\)`));
  expect(hint).toContain('systemctl disable --now etcd');
  expect(await site.quorate.cluster('prod')).toMatchObject({ health: 'forming', available: false });
  expect(await site.stages('prod', 'a')).toEqual(['accepted', 'blocked']);

  await foreign.stop();
  await forming.wait();
  const { endpoints } = await site.quorate.cluster('prod');
  expect(await site.etcdctl(endpoints, 'get', 'k')).toMatchObject({ code: 0, stdout: '' });
});

test.concurrent("another cluster's data blocks a member, names both clusters and is left as it is", async ({
  site,
}) => {
  await site.startServer();
  await site.startAgents(['a'], { pairs: 2 });
  const prod = await site.form('prod', ['a']);
  const other = await site.form('other', ['a']);
  const [folder, own] = [await site.dataFolder('a', 'prod'), join(site.dir, 'own')];
  const contents = async () => {
    const names = (await readdir(folder, { recursive: true })).sort();
    return Promise.all(names.map(async (name) => [name, (await stat(join(folder, name))).mtimeMs]));
  };
  let before: unknown;
  await damageData(site, 'prod', 'a', async () => {
    await rename(folder, own);
    await cp(await site.dataFolder('a', 'other'), folder, { recursive: true });
    before = await contents();
  });

  const { message } = await waitUntilBlocked(site, 'prod', 'a', 'foreign-data');
  expect(message).toContain(`other (${other.clusterId})`);
  expect(message).toContain(`prod (${prod.clusterId})`);
  expect(await contents()).toEqual(before);

  await damageData(site, 'prod', 'a', async () => {
    await rm(folder, { recursive: true });
    await rename(own, folder);
  });
  const view = await site.viewWhere('prod', ({ health }) => health === 'healthy');
  expect(view.members[0].id).toBe(prod.members[0].id);
  expect(await readRepairs(site, 'prod')).toEqual([]);
});

test.concurrent("a crash loop is one failed event, with etcd's own words", async ({ site }) => {
  await site.startServer();
  await site.startAgents(['a']);
  await site.quorate.send('prod', 'form', { hosts: ['a'], set: { 'no-such-flag': 1 } });
  const { members } = await site.viewWhere('prod', ({ members }) => members[0].stage === 'failed');
  expect(members[0].reason).toMatchObject({
    code: 'setting-rejected',
    message: expect.stringContaining('flag provided but not defined: -no-such-flag'),
  });

  const log = /Its log is (.*)/.exec(members[0].reason.hint)[1];
  await until(
    'etcd has been started four times',
    async () => (await readFile(log, 'utf8')).match(/^--- quorate starts/gm).length >= 4,
  );
  expect(await site.stages('prod', 'a')).toEqual(['accepted', 'failed']);
  expect(await readRepairs(site, 'prod')).toEqual([]);
});

test.concurrent("a member whose raft log was cut short is rebuilt, on etcd's own word", async ({ site }) => {
  await site.startServer();
  await site.startAgents(['a', 'b', 'c']);
  // Only the leader that saw the lost entries acknowledged can tell, so it must not lose its post meanwhile.
  const before = await formWhole(site, 'prod', ['a', 'b', 'c'], { set: { 'election-timeout': 2000 } });
  const [host] = followersOf(before);
  for (const value of ['first-to-go', 'second', 'third'])
    await site.etcdctl(before.endpoints, 'put', 'k', value);
  await site.etcdctl([before.members.find((it) => it.host === host).clientUrl], 'get', 'k');
  await damageData(site, 'prod', host, async (folder) => {
    const wal = join(folder, 'member/wal/0000000000000000-0000000000000000.wal');
    await truncate(wal, (await readFile(wal)).indexOf('first-to-go'));
  });

  await waitForRebuild(site, before, host);
  expect(await readRepairs(site, 'prod')).toMatchObject([
    { code: 'data-lost', host, message: expect.stringMatching(/tocommit\(\d+\) is out of range/) },
  ]);
});
