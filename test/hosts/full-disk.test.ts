import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { formWhole, idsByHost, memberOn } from '../support/health.ts';
import { test } from '../support/mount-namespace.ts';
import { CLI, programs } from '../support/site.ts';
import { until } from '../support/until.ts';

/** Mounts a small file system on a folder of the site, which only processes inside `mounts` see. */
async function smallDisk(site, mounts, folder: string, options: string) {
  await mkdir(join(site.dir, folder), { recursive: true });
  await mounts.run(`mount -n -t tmpfs -o ${options} small ${folder}`);
}

test.concurrent.for([
  ['blocks', '! cat /dev/urandom > hosts/ballast/all'],
  ['inodes', 'for n in $(seq 200); do touch hosts/ballast/$n || break; done'],
])(
  'an agent starts its member from a folder with no free %s, where its own log lies too',
  async ([, fill], { site, mounts }) => {
    await smallDisk(site, mounts, 'hosts', 'size=8m,nr_inodes=100');
    const args = ['--etcd-dir', join(site.dir, 'data')];
    await site.startAgents(['a'], { wrapper: mounts.wrapper, args });
    const before = await formWhole(site, 'prod', ['a']);
    await site.services.get('a').stop();
    for (const pid of await site.etcdPids()) process.kill(pid, 'SIGKILL');
    await until('etcd is gone', async () => (await site.etcdPids()).length === 0);
    // The agent finds a newer assignment, which it cannot store.
    await site.quorate.send('prod', 'pause', {});
    await site.quorate.send('prod', 'resume', {});
    await mounts.run('rm hosts/a/lock hosts/a/logs/*', 'mkdir hosts/ballast', 'touch hosts/agent.log', fill);

    const logged = ['sh', '-c', 'exec "$@" 2>> "$0"', join(site.dir, 'hosts/agent.log')];
    const agent = site.launchAgent('a', { wrapper: [...mounts.wrapper, ...logged] });
    await until('etcd runs', async () => (await site.etcdPids()).length === 1);
    const view = await site.viewWhere(
      'prod',
      (it) => it.available && JSON.stringify(it).includes('no space left'),
    );
    expect(idsByHost(view)).toEqual(idsByHost(before));

    await mounts.run('rm -r hosts/ballast');
    await site.viewWhere(
      'prod',
      (it) => it.health === 'healthy' && !JSON.stringify(it).includes('no space left'),
    );
    const status = [process.execPath, CLI, 'agent', 'status', '--json', '--dir', site.agentDir('a')];
    await until('the agent holds its lock', async () => {
      const { stdout } = await site.spawn([...mounts.wrapper, ...status]).exited;
      return JSON.parse(stdout).pid === agent.pid;
    });
  },
);

test.concurrent('a member starts with no room under its own data, and the disk is named once etcd needs more', async ({
  site,
  mounts,
}) => {
  await smallDisk(site, mounts, 'hosts', 'size=200m');
  await site.startAgents(['a'], { wrapper: mounts.wrapper });
  const before = await formWhole(site, 'prod', ['a'], { tls: 'off' });
  const etcdctl = (...args: string[]) => site.etcdctl(before.endpoints, ...args);
  await etcdctl('put', 'kept', 'value');
  await site.services.get('a').stop();
  for (const pid of await site.etcdPids()) process.kill(pid, 'SIGKILL');
  await until('etcd is gone', async () => (await site.etcdPids()).length === 0);
  // With no room for a log either, etcd cannot say why it exits.
  await mounts.run('rm hosts/a/logs/*', '! cat /dev/urandom > hosts/ballast');

  site.launchAgent('a', { wrapper: mounts.wrapper });
  await until('etcd serves', async () => (await etcdctl('get', 'kept')).stdout.includes('value'));

  // The start may have freed some room, since it replaces files.
  await mounts.run('! cat /dev/urandom >> hosts/ballast');
  await etcdctl('put', 'large', 'x'.repeat(100_000));
  const failed = await site.viewWhere('prod', (view) => {
    const { health, reason } = memberOn(view, 'a');
    return health === 'down' && reason?.code === 'disk-full';
  });
  expect(memberOn(failed, 'a').reason.message).toContain('has no room');

  await mounts.run('rm hosts/ballast');
  expect(idsByHost(await site.viewWhere('prod', (it) => it.health === 'healthy'))).toEqual(idsByHost(before));
});

test.concurrent('a recovery uses the room that is kept for the event log, and is refused if even that is gone', async ({
  site,
  mounts,
}) => {
  await site.services.get('server').stop('SIGTERM');
  await smallDisk(site, mounts, 'snapshots', 'size=8m');
  const listen = new URL(site.natsUrl).host;
  const server = [
    'server',
    '--dir',
    join(site.dir, 'server'),
    '--listen',
    listen,
    '--http',
    'off',
    '--secret-file',
    site.secretFile,
  ];
  const more = ['--nats-bin', programs.natsServer, '--snapshot-dir', join(site.dir, 'snapshots')];
  await site.spawn([...mounts.wrapper, process.execPath, CLI, ...server, ...more]).printed('ready on');
  await site.startAgents(['a', 'b']);
  const { incarnation } = await site.form('prod', ['a', 'b']);
  await site.killHost('b');
  const [survivor] = await site.etcdPids('a');
  const body = { confirm: incarnation, acceptRewind: true };
  const recover = () => site.quorate.send('prod', 'recover', body);

  await until('the recovery is refused for lack of room', () =>
    recover().then(
      () => false,
      ({ code }) => code === 'snapshot-no-room',
    ),
  );
  expect(await site.etcdPids('a')).toEqual([survivor]);

  await mounts.run('mount -n -o remount,size=64m small snapshots');
  await (await recover()).wait();
  expect(await site.quorate.cluster('prod')).toMatchObject({ available: true, hosts: ['a'] });
});
