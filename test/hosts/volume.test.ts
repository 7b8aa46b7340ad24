import { mkdir, readdir, rm, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { waitUntilBlocked } from '../support/causes.ts';
import {
  findWarning,
  formWhole,
  heartbeats,
  idsByHost,
  isWhole,
  readRepairs,
  waitForRebuild,
} from '../support/health.ts';
import { test } from '../support/mount-namespace.ts';
import { CLI } from '../support/site.ts';
import { until } from '../support/until.ts';

async function mountPoint(site, name = 'data') {
  await mkdir(join(site.dir, name), { recursive: true });
  return join(site.dir, name);
}

/** As after a power cut, from which the host comes back without its volume. */
async function rebootWithout(site, mounts, host, point) {
  const { stdout } = await site.spawn([...mounts.wrapper, process.execPath, ...readAgentStatus(site, host)])
    .exited;
  await site.services.get(host).stop();
  process.kill(JSON.parse(stdout).members.find(({ etcdPid }) => etcdPid).etcdPid, 'SIGKILL');
  await mounts.unmount(point);
  site.launchAgent(host);
}

const readAgentStatus = (site, host) => [CLI, 'agent', 'status', '--json', '--dir', site.agentDir(host)];

// Outside the namespace nothing is ever mounted, so `readdir(point)` shows what lies beneath the mount.

test.concurrent('a disk under another name blocks its member, is pointed out, and resumes it once mounted', async ({
  site,
  mounts,
}) => {
  const point = await mountPoint(site, 'etcd data');
  await mounts.setFstab(`/dev/xvdf ${point.replace(' ', '\\040')} ext4 defaults,nofail 0 2\n`);
  await mounts.plugIn('nvme1n1', 100, 'vol0abc');
  // The link dangles until the volume is there.
  await symlink(join(point, 'etcd'), join(site.dir, 'link'));
  await site.startAgents(['a'], { wrapper: mounts.wrapper, args: ['--etcd-dir', join(site.dir, 'link')] });
  expect((await site.cli('doctor')).stdout).toContain('[volume-missing]');

  const forming = await site.quorate.send('prod', 'form', { hosts: ['a'] });
  expect((await waitUntilBlocked(site, 'prod', 'a', 'volume-missing')).message).toBe(
    `${point} is not mounted on a: /etc/fstab expects /dev/xvdf, which does not exist. ` +
      'Unmounted disks: /dev/nvme1n1 (100 GiB, serial vol0abc, /dev/disk/by-id/nvme-Block_Store_vol0abc)',
  );
  await mounts.run('touch system/dev/disk/by-uuid/0a-1b');
  await mounts.setFstab(`UUID=0a-1b ${point.replace(' ', '\\040')} ext4 noauto 0 2\n`);
  await site.viewWhere(
    'prod',
    ({ members: [{ reason }] }) =>
      reason.message.includes('UUID=0a-1b, which exists') && reason.hint.includes('noauto'),
  );

  await mounts.mount('disk', point);
  await mounts.run('mkdir volumes/disk/etcd');
  await forming.wait();
  expect(await readdir(point)).toEqual([]);
  expect(await mounts.run('ls volumes/disk/etcd')).toMatch(/^prod\./);
});

test.concurrent('a volume that is absent after a reboot is not taken for lost data, even with no flag and no fstab', async ({
  site,
  mounts,
}) => {
  const point = await mountPoint(site);
  await mounts.mount('disk', point);
  await Promise.all([
    site.startAgents(['a', 'b']),
    site.startAgents(['c'], { wrapper: mounts.wrapper, args: ['--etcd-dir', join(point, 'etcd')] }),
  ]);
  const before = await formWhole(site, 'prod', ['a', 'b', 'c']);

  await rebootWithout(site, mounts, 'c', point);
  const { message, hint } = await waitUntilBlocked(site, 'prod', 'c', 'volume-missing');
  expect(message).toContain(`${point} is not mounted on c`);
  await heartbeats(site, ['c'], 2);
  expect(await site.quorate.cluster('prod')).toMatchObject({ health: 'degraded', available: true });
  await mounts.mount('disk', point);
  expect(idsByHost(await site.viewWhere('prod', isWhole))).toEqual(idsByHost(before));
  expect(await readRepairs(site, 'prod')).toEqual([]);
  expect(await readdir(point)).toEqual([]);

  // This time it is gone for good, and the operator does as the hint says.
  await rebootWithout(site, mounts, 'c', point);
  await waitUntilBlocked(site, 'prod', 'c', 'volume-missing');
  await rm(/delete (\S+),/.exec(hint)[1]);
  await waitForRebuild(site, before, 'c');
});

test.concurrent('an agent whose own folder lies beneath a missing mount waits, says why, and keeps its identity', async ({
  site,
  mounts,
}) => {
  const point = await mountPoint(site, 'hosts');
  site.launchAgent('a', { wrapper: mounts.wrapper, args: ['--require-mount', point] });
  await site.services.get('a').printed(`${point} is not mounted on a: --require-mount`);
  await until('the host is listed with its reason', async () =>
    (await site.quorate.hosts())[0].warnings.some(({ code }) => code === 'volume-missing'),
  );
  await mounts.mount('disk', point);
  await until('the host is online', async () => (await site.quorate.hosts())[0].online);
  const before = await formWhole(site, 'prod', ['a']);

  await rebootWithout(site, mounts, 'a', point);
  await waitUntilBlocked(site, 'prod', 'a', 'volume-missing');
  const { code, stdout } = await site.cli('doctor');
  expect([code, stdout.match(/^- \[.*?\]/gm)]).toEqual([1, ['- [volume-missing]']]);
  expect(await site.services.get('a').stop('SIGTERM')).toMatchObject({ code: 0 });

  await site.launchAgent('a').printed('is not mounted');
  await mounts.mount('disk', point);
  expect(idsByHost(await site.viewWhere('prod', isWhole))).toEqual(idsByHost(before));
  expect(await readdir(point)).toEqual([]);
});

test.concurrent('a mount unit counts as fstab does, and a member can leave while its volume is away', async ({
  site,
  mounts,
}) => {
  const point = await mountPoint(site);
  const unit = `${point.slice(1).replaceAll('-', '\\x2d').replaceAll('/', '-')}.mount`;
  await writeFile(
    join(site.dir, 'system/run/systemd/system', unit),
    `[Mount]\nWhat=LABEL=etcd\nWhere=${point}\n`,
  );
  await mounts.mount('disk', point);
  await site.startAgents(['a'], { wrapper: mounts.wrapper, args: ['--etcd-dir', point] });
  const { incarnation } = await site.form('prod', ['a']);

  await rebootWithout(site, mounts, 'a', point);
  // What systemd does to a folder in ReadWritePaths=.
  await mounts.run(`mount -n --bind '${point}' '${point}'`);
  const { message } = await waitUntilBlocked(site, 'prod', 'a', 'volume-missing');
  expect(message).toContain(`${unit} expects LABEL=etcd, which does not exist`);
  expect((await site.cli('doctor')).stdout).toMatch(/FAIL +a /);

  const { notes } = await (await site.quorate.send('prod', 'destroy', { confirm: incarnation })).wait();
  const kept = (await mounts.run('ls volumes/disk')).trim();
  expect(notes.map(({ message }) => message).join()).toContain(join(point, kept));
  expect(await readdir(point)).toEqual([]);
});

test.concurrent('a read-only, a full and a nearly full volume are each named, and clear by themselves', async ({
  site,
  mounts,
}) => {
  const point = await mountPoint(site);
  const remount = (options) => mounts.run(`mount -n -o remount,${options} small '${point}'`);
  await mounts.run(`mount -n -t tmpfs -o ro,size=100m small '${point}'`);
  await site.startAgents(['a'], { wrapper: mounts.wrapper, args: ['--etcd-dir', join(point, 'etcd')] });
  const forming = await site.quorate.send('prod', 'form', { hosts: ['a'] });
  expect((await waitUntilBlocked(site, 'prod', 'a', 'folder-unwritable')).message).toContain(
    'read-only file system',
  );

  await remount('rw,size=100m');
  expect((await waitUntilBlocked(site, 'prod', 'a', 'disk-full')).message).toContain('only 100 MiB free');
  expect(await mounts.run(`ls -A '${point}'`)).toBe('');

  await remount('rw,size=200m');
  await forming.wait();
  const low = await site.viewWhere('prod', (view) => findWarning(view, 'disk-low'));
  expect(findWarning(low, 'disk-low').host).toBe('a');
  await remount('rw,size=1g');
  await site.viewWhere('prod', isWhole);
});

test.concurrent('a bind mount from beneath an empty mount point is no volume', async ({ site, mounts }) => {
  const [source, point] = [await mountPoint(site, 'mnt/etcd'), await mountPoint(site)];
  const outer = join(site.dir, 'mnt');
  await mounts.setFstab(`/dev/xvdf ${outer} ext4 nofail\n${source} ${point} none bind\n`);
  await mounts.run(`mount -n --bind '${source}' '${point}'`);
  await site.startAgents(['a'], { wrapper: mounts.wrapper, args: ['--etcd-dir', point] });
  await site.quorate.send('prod', 'form', { hosts: ['a'] });
  expect((await waitUntilBlocked(site, 'prod', 'a', 'volume-missing')).message).toContain(
    `${outer} is not mounted`,
  );
  expect(await readdir(source)).toEqual([]);
});

/** Kills the site's only etcd, and gives its pid. */
async function killEtcd(site) {
  const [pid] = await site.etcdPids();
  process.kill(pid, 'SIGKILL');
  return pid;
}

test.concurrent("a full disk under the agent's own folder is named, and does not keep etcd down", async ({
  site,
  mounts,
}) => {
  const point = await mountPoint(site, 'hosts');
  // Room enough for the agent's copy of etcd.
  await mounts.run(`mount -n -t tmpfs -o size=256m small '${point}'`);
  await site.startAgents(['a'], { wrapper: mounts.wrapper, args: ['--etcd-dir', join(site.dir, 'data')] });
  const before = await formWhole(site, 'prod', ['a']);

  // With the log gone, not even the rest of its last page is free.
  site.services.get('a').signal('SIGSTOP');
  const old = await killEtcd(site);
  await until('etcd is gone', async () => (await site.etcdPids()).length === 0);
  await mounts.run('rm hosts/a/logs/*', '! cat /dev/urandom > hosts/ballast');
  site.services.get('a').signal('SIGCONT');

  const view = await site.viewWhere('prod', (view) => view.available && findWarning(view, 'agent-error'));
  expect(findWarning(view, 'agent-error').message).toContain('no space left on device');
  await site.quorate.wait('prod', ['available'], { timeoutMs: 45_000 });
  expect(await site.etcdPids()).not.toContain(old);
  expect(idsByHost(view)).toEqual(idsByHost(before));

  await heartbeats(site, ['a'], 1);
  await mounts.run('rm hosts/ballast');
  await site.viewWhere('prod', isWhole);
});

test.concurrent("a volume that goes from under the agent's own folder is named, and nothing is made in its place", async ({
  site,
  mounts,
}) => {
  const point = await mountPoint(site, 'hosts');
  await mounts.mount('disk', point);
  await site.startAgents(['a'], { wrapper: mounts.wrapper });
  const before = await formWhole(site, 'prod', ['a']);

  await mounts.unmount(point);
  await killEtcd(site);
  const { message } = await waitUntilBlocked(site, 'prod', 'a', 'volume-missing');
  expect(message).toContain(`the volume that held ${site.agentDir('a')} on a is no longer mounted`);
  await heartbeats(site, ['a'], 2);
  expect(await readdir(point)).toEqual([]);

  await mounts.mount('disk', point);
  expect(idsByHost(await site.viewWhere('prod', isWhole))).toEqual(idsByHost(before));
});
