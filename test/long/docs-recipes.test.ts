import { existsSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { example, outputOf, shellOn } from '../support/docs.ts';
import { test } from '../support/test.ts';
import { until } from '../support/until.ts';
import { startWriter } from '../support/writer.ts';

const HOSTS = ['a', 'b', 'c'];

/** Stands in for ssh, and connects to nothing. The test does the rebooting. */
const SSH = `case "$*" in
  *boot_id) test -e "$HOME/$1.booted" && echo second || echo first ;;
  *reboot) touch "$HOME/$1.rebooting" ;;
esac`;

test.concurrent('the patch-and-reboot loop reboots each host while the other two serve', async ({ site }) => {
  await site.startServer();
  await site.startAgents(HOSTS);
  const { endpoints } = await site.form('prod', HOSTS);
  const writer = startWriter(endpoints);
  site.onClose(writer.stop);

  const loop = (await shellOn(site, { ssh: SSH }))(example('docs/operations.md', 'reboot'));
  for (const host of HOSTS) {
    await until(
      `${host} is told to reboot`,
      () => !loop.running || existsSync(join(site.dir, `${host}.rebooting`)),
    );
    expect(await site.etcdPids(host), loop.stderr).toEqual([]);
    await site.killHost(host);
    const { length } = writer.acknowledged;
    await until(`a write succeeds without ${host}`, () => writer.acknowledged.length > length);
    await site.startAgents([host]);
    await writeFile(join(site.dir, `${host}.booted`), '');
  }
  await outputOf(loop);
  await site.quorate.wait('prod', ['healthy'], { timeoutMs: 30_000 });
  expect(await writer.lostAt(endpoints[0])).toEqual([]);
});

test.concurrent('the hand-off gate opens only when the bootstrap host has left', async ({ site }) => {
  await site.startServer();
  const sh = await shellOn(site);
  const listMembers = 'eval "$(quorate env prod)"; etcdctl member list';
  const consumer = sh(`set -e\n${example('docs/operations.md', 'consumer')}${listMembers}`);
  await site.startAgents(['boot', 'a']);
  const installer = sh(`set -e\n${example('docs/operations.md', 'installer')}`);

  // With b yet to boot, the cluster rests where a bare count would let the consumer through.
  await site.quorate.wait('prod', ['members=2', 'voters=2', 'hosts=boot,a'], { timeoutMs: 45_000 });
  await site.startAgents(['b']);
  expect(consumer.stdout).toBe('');

  await outputOf(installer);
  const seen = [...(await outputOf(consumer)).matchAll(/, started, (\w+),/g)].map(([, host]) => host);
  expect(seen.sort()).toEqual(['a', 'b']);
});

test.concurrent('the way back from a lost quorum keeps the data and the cluster id', async ({ site }) => {
  await site.startServer();
  await site.startAgents([...HOSTS, 'd', 'e']);
  const before = await site.form('prod', HOSTS);
  const survivor = before.members[0].clientUrl;
  await until(
    'a key is written',
    async () => (await site.etcdctl([survivor], 'put', 'key', 'kept')).code === 0,
  );
  // etcd forces a cluster from the entries that its disk says are committed, which a later write brings about.
  await site.etcdctl([survivor], 'put', 'later', 'write');
  for (const host of ['b', 'c', 'a']) await site.killHost(host);
  await until('no member runs', async () => (await site.etcdPids()).length === 0);

  const sh = await shellOn(site);
  const spareUrl = () => `http://127.0.0.1:${site.ports.take()}`;
  const DATA = await site.dataFolder('a', 'prod');
  const env = { DATA, BACKUP: join(site.dir, 'backup'), CLIENT: spareUrl(), PEER: spareUrl() };
  await outputOf(sh(example('docs/troubleshooting.md', 'force'), env));
  await site.startAgents(['a']);
  await outputOf(sh(`set -e\n${example('docs/troubleshooting.md', 'regrow')}`));

  const after = await site.quorate.wait('prod', ['healthy', 'hosts=a,d,e'], { timeoutMs: 30_000 });
  expect(after.clusterId).toBe(before.clusterId);
  expect((await site.etcdctl([after.endpoints.at(-1)], 'get', 'key')).stdout).toBe('key\nkept\n');
});
