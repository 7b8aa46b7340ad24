import { existsSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { example, inProject, outputOf, shellOn } from '../../support/docs.ts';
import { ForeignCluster } from '../../support/foreign.ts';
import { clientUrl, succeeds } from '../../support/membership.ts';
import { put, read, startWithTool } from '../../support/restoring.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';
import { startWriter } from '../../support/writer.ts';

const HOSTS = ['a', 'b', 'c'];

/** Stands in for ssh, and connects to nothing. The test does the rebooting. */
const SSH = `case "$*" in
  *boot_id) test -e "$HOME/$1.booted" && echo second || echo first ;;
  *reboot) touch "$HOME/$1.rebooting" ;;
esac`;

test('the patch-and-reboot loop reboots each host while the other two serve', async ({ site }) => {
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

test('the hand-off gate opens only when the bootstrap host has left', async ({ site }) => {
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

test('a cluster moves in with its data, and can then grow', async ({ site }) => {
  await startWithTool(site, [...HOSTS, 'd']);
  const old = await ForeignCluster.start(site, ['old']);
  await old.ctl(old.endpoints, 'put', 'key', 'moved');

  const sh = await shellOn(site);
  await outputOf(sh(`set -e; cd\n${example('docs/recovery.md', 'move')}`, { OLD: old.endpoints[0] }));
  const { endpoints } = await site.quorate.cluster('prod');
  const certs = 'ETCDCTL_CACERT=certs/ca.crt ETCDCTL_CERT=certs/app.crt ETCDCTL_KEY=certs/app.key';
  expect(await outputOf(sh(`cd; ${certs} etcdctl --endpoints ${endpoints} get key`))).toBe('key\nmoved\n');

  await succeeds(site, 'add', 'prod', 'd');
  const joined = await read(site, clientUrl(site, 'd'), 'key');
  expect(joined.value).toBe('moved');
  expect(joined.revision).toBeGreaterThan(1e9);
});

test('the SDK example changes a setting, and restores a snapshot', async ({ site }) => {
  await startWithTool(site, HOSTS);
  const before = await site.form('orders', HOSTS);
  await put(site, before.endpoints, 'key', 'kept');

  const script = `import { connect } from 'quorate';
const quorate = await connect();
${example('docs/sdk.md', 'maintenance')}await quorate.close();`;
  await outputOf(site.spawn([process.execPath, await inProject(site, 'maintenance', script)]));

  const { settings, incarnation, endpoints } = await site.quorate.cluster('orders');
  expect(settings).toEqual({ 'max-txn-ops': '256' });
  expect(incarnation).not.toBe(before.incarnation);
  const restored = await read(site, endpoints[0], 'key');
  expect(restored.value).toBe('kept');
  expect(restored.revision).toBeGreaterThan(1e9);
});

test("the SDK example follows a cluster's member events as a viewer", async ({ site }) => {
  await site.startServer();
  await site.startAgents(['a']);
  await site.form('prod', ['a']);
  await succeeds(
    site,
    'access',
    'grant',
    'watcher',
    '--role',
    'viewer',
    '--out',
    join(site.dir, 'watcher.json'),
  );

  const path = await inProject(site, 'follow', example('docs/sdk.md', 'follow'));
  const watcher = (await shellOn(site))(`cd; exec "${process.execPath}" "${path}"`);
  // The example gives no sign of when it has begun to follow.
  await until('it prints a restart', async () => {
    await succeeds(site, 'restart', 'prod', '--allow-downtime');
    return !watcher.running || watcher.stdout.includes('member.voter');
  });
  expect(watcher.stdout, watcher.stderr).toMatch(/^\d+ member\.voter a$/m);
  expect(watcher.stdout).not.toContain('member.accepted');
});
