import { once } from 'node:events';
import { copyFile, mkdir, readFile, readlink, rm, stat, utimes, writeFile } from 'node:fs/promises';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect } from 'vitest';
import type { OldEtcd } from '../../../services/agent/import/old-etcd.ts';
import { systemOldEtcds } from '../../../services/agent/import/system/index.ts';
import { writeSelfSigned } from '../../support/rights.ts';
import { programs, type Site } from '../../support/site.ts';
import { test as anywhere } from '../../support/test.ts';
import { until } from '../../support/until.ts';

const test = anywhere.skipIf(process.platform !== 'linux');

/** Returns an agent's view of two ports, and a way to start an etcd there as a person would from a shell. */
async function setUp(site: Site) {
  const client = site.ports.take(2);
  const peer = client + 1;
  const [dir, home] = [join(site.dir, 'agent'), join(site.dir, 'home')];
  await Promise.all([mkdir(dir), mkdir(home)]);
  const [clientUrl, peerUrl] = [client, peer].map((port) => `http://127.0.0.1:${port}`);
  const settings = {
    name: 'old',
    'listen-client-urls': clientUrl,
    'advertise-client-urls': clientUrl,
    'listen-peer-urls': peerUrl,
  };
  const flags = Object.entries(settings).map(([flag, value]) => `--${flag}=${value}`);
  const etcdctl = (...args: string[]) =>
    site.spawn([programs.etcdctl, `--endpoints=${clientUrl}`, ...args]).exited;
  const serving = () => until('etcd serves', async () => (await etcdctl('endpoint', 'health')).code === 0);
  async function launch(args: string[], env = {}, name = 'etcd') {
    await copyFile(programs.etcd, join(home, name));
    const script = 'cd "$0"; exec "$@" >>etcd.log 2>&1';
    const child = site.spawn(['sh', '-c', script, home, join(home, name), ...args], {
      ETCD_UNSUPPORTED_ARCH: 'arm64',
      ...env,
    });
    await serving();
    return child;
  }
  const create = () => systemOldEtcds({ host: 'a', dir, ports: { first: client, last: peer } });
  const find = async () => (await create().find([], 'take-over')) as OldEtcd[];
  return { client, peer, dir, home, settings, flags, etcdctl, serving, launch, create, find };
}

test('a bare etcd is read from its process, with its default folder, relative paths and variables', async ({
  site,
}) => {
  const { client, peer, home, flags, launch, create, find } = await setUp(site);
  const { cert } = writeSelfSigned(home, 'ca');
  expect(await find()).toEqual([]);
  const { pid } = await launch([...flags, '--wal-dir', 'log', '--trusted-ca-file=ca.crt'], {
    ETCD_SNAPSHOT_COUNT: '5000',
    GOGC: '50',
  });

  expect(await find()).toMatchObject([
    {
      pid,
      ports: [client, peer],
      supervisor: { kind: 'none' },
      program: join(home, 'etcd'),
      flags: { name: 'old', 'snapshot-count': '5000' },
      goVariables: { GOGC: '50' },
      isInContainer: false,
      dataDir: join(home, 'old.etcd'),
      walDir: join(home, 'log'),
      tlsFiles: { 'trusted-ca-file': { path: cert, pem: await readFile(cert, 'utf8') } },
      obstacles: [],
    },
  ]);
  expect(await create().find([client, peer], 'read')).toEqual([]);
  expect(await create().findListener(peer)).toMatchObject({ pid });

  await rm(cert);
  expect(await find()).toMatchObject([
    { code: 'etcd-unreadable', message: expect.stringContaining('ca.crt') },
  ]);
});

test('a bare etcd is stopped and started as it was, even after its program has been deleted', async ({
  site,
}) => {
  const { peer, dir, home, flags, etcdctl, serving, launch, create, find } = await setUp(site);
  const old = await launch(flags, { SECRET: 'kept' });
  await etcdctl('put', 'key', 'value');
  await rm(join(home, 'etcd'));
  const readProcess = (pid: number) =>
    Promise.all([
      ...['cmdline', 'environ'].map(async (name) =>
        (await readFile(`/proc/${pid}/${name}`, 'utf8')).split('\0').sort(),
      ),
      ...['cwd', 'fd/2'].map((name) => readlink(`/proc/${pid}/${name}`)),
    ]);
  const [before, listener] = [await readProcess(old.pid), await create().findListener(peer)];
  expect(await find()).toMatchObject([{ program: `/proc/${old.pid}/exe` }]);
  expect(await create().checkControl(peer)).toBeUndefined();

  await create().start(peer);
  expect(await create().findListener(peer)).toEqual(listener);
  // A process that is frozen does not react to SIGTERM by itself.
  old.signal('SIGSTOP');
  await create().stop(peer);
  expect(await create().findListener(peer)).toBeUndefined();
  await create().stop(peer);
  expect((await stat(join(dir, `import/${peer}/undo.json`))).mode & 0o777).toBe(0o600);

  await create().start(peer);
  await create().start(peer);
  await serving();
  const again = await create().findListener(peer);
  expect(again.id).not.toBe(listener.id);
  expect(await readProcess(again.pid)).toEqual(before);
  expect((await etcdctl('get', 'key', '--print-value-only')).stdout).toBe('value\n');
  await create().dismiss(peer, 'not-taken');
});

test('another etcd with the same command is not taken for a restart of the one that was stopped', async ({
  site,
}) => {
  const { client, peer, home, serving, launch, create } = await setUp(site);
  const variables = (name: string, port: number) => ({
    ETCD_UNSUPPORTED_ARCH: 'arm64',
    ETCD_NAME: name,
    ETCD_DATA_DIR: join(home, name),
    ETCD_LISTEN_CLIENT_URLS: `http://127.0.0.1:${port}`,
    ETCD_ADVERTISE_CLIENT_URLS: `http://127.0.0.1:${port}`,
    ETCD_LISTEN_PEER_URLS: `http://127.0.0.1:${port + 1}`,
  });
  await launch([], variables('old', client));
  const port = site.ports.take(2);
  const other = site.spawn([join(home, 'etcd')], variables('other', port));
  await until('the other etcd listens', () => create().findListener(port));

  await create().stop(peer);
  expect(await create().findListener(peer)).toBeUndefined();
  await create().start(peer);
  await serving();
  expect(other.running).toBe(true);
});

test.for([
  ['prepared', true],
  ['stopping', false],
] as const)('after a crash in the phase %s, one old etcd runs again', async ([phase, isSame], { site }) => {
  const { peer, dir, flags, serving, launch, create, find } = await setUp(site);
  await launch(flags);
  await create().stop(peer);
  const path = join(dir, `import/${peer}/undo.json`);
  const record = JSON.parse(await readFile(path, 'utf8'));
  await launch(flags);
  const [{ pid, startId }] = await find();
  await writeFile(path, JSON.stringify({ ...record, phase, pid, startId }));

  await create().start(peer);
  await serving();
  expect((await find()).map((it) => it.pid === pid)).toEqual([isSame]);
});

test('a configuration file that has changed since the start is an obstacle, and nothing is stopped', async ({
  site,
}) => {
  const { peer, home, settings, launch, create, find } = await setUp(site);
  const path = join(home, 'etcd.yml');
  await writeFile(path, JSON.stringify(settings));
  const old = await launch(['--config-file', 'etcd.yml']);
  expect(await find()).toMatchObject([{ flags: { name: 'old' }, obstacles: [] }]);

  const later = new Date(Date.now() + 5000);
  await utimes(path, later, later);
  expect(await find()).toMatchObject([
    { obstacles: [{ code: 'config-changed', message: expect.stringContaining(path) }] },
  ]);
  await expect(create().stop(peer)).rejects.toMatchObject({ code: 'config-changed' });
  expect(old.running).toBe(true);
});

test('a program that embeds etcd is refused by name', async ({ site }) => {
  const { flags, launch, find } = await setUp(site);
  await launch(flags, {}, 'k3s');
  expect(await find()).toMatchObject([{ code: 'etcd-embedded', message: expect.stringContaining('k3s') }]);
});

test('a listener that is no etcd is left out, and is not stopped', async ({ site }) => {
  const { peer, create, find } = await setUp(site);
  const server = createServer().listen(peer, '127.0.0.1');
  site.onClose(() => server.close());
  await once(server, 'listening');
  expect(await find()).toEqual([]);
  await expect(create().stop(peer)).rejects.toMatchObject({ code: 'etcd-not-found' });
});
