import { once } from 'node:events';
import { chmod, mkdir, mkdtemp, readdir, realpath, rm, symlink, writeFile } from 'node:fs/promises';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test as base, expect, onTestFinished } from 'vitest';
import { checkFolder } from '../../../services/agent/host/checks/folder.ts';
import { checkStorage } from '../../../services/agent/host/checks/index.ts';
import { checkMetricsPort, checkPorts } from '../../../services/agent/host/checks/ports.ts';
import { findListeners } from '../../../services/agent/host/port-holder.ts';
import { monitoringState } from '../../../services/cli/commands/check.ts';
import { bindError } from '../../../shared/runtime/network.ts';
import { reservePorts } from '../../support/ports.ts';

const test = base.extend<{ dir: string }>({
  dir: async ({ task: _ }, use) => {
    const dir = await realpath(await mkdtemp(join(tmpdir(), 'quorate-')));
    await use(dir);
    await rm(dir, { recursive: true });
  },
});

const MEMBER = { cluster: 'prod', member: 'm1', spec: {} };
const siteIn = (dir: string, more = {}) => ({
  options: { host: 'a', address: '127.0.0.1', dir, etcdDir: join(dir, 'var/etcd'), ...more },
});
const onLinux = process.platform === 'linux';

test('a folder that does not exist yet passes, and checking creates nothing', async ({ dir }) => {
  expect(await checkStorage(siteIn(dir), MEMBER)).toBeUndefined();
  expect(await checkStorage(siteIn(dir))).toBeUndefined();
  expect(await readdir(dir)).toEqual([]);
});

test('a file or a dangling link on the way to the folder is named', async ({ dir }) => {
  const path = join(dir, 'var');
  await writeFile(path, '');
  expect((await checkFolder(siteIn(dir), MEMBER)).message).toContain(`${path} is not a folder`);
  await rm(path);
  await symlink('nowhere', path);
  expect((await checkFolder(siteIn(dir), MEMBER)).message).toContain(`${path} is a link to something that`);
});

test.skipIf(process.getuid() === 0)(
  "a file of etcd's that is closed to this user is named",
  async ({ dir }) => {
    const snap = join(dir, 'var/etcd/prod.m1/member/snap');
    await mkdir(snap, { recursive: true });
    await writeFile(join(snap, 'db'), '');
    expect(await checkFolder(siteIn(dir), MEMBER)).toBeUndefined();
    await chmod(join(snap, 'db'), 0o400);
    expect((await checkFolder(siteIn(dir), MEMBER)).message).toContain(
      `${snap}/db is closed to the agent's user`,
    );
  },
);

test('a required mount comes before what its absence causes, where the system lists its mounts', async ({
  dir,
}) => {
  await writeFile(join(dir, 'var'), '');
  const codeWith = async (requireMount) => (await checkStorage(siteIn(dir, { requireMount }), MEMBER)).code;
  expect(await codeWith(join(dir, 'var'))).toBe(onLinux ? 'volume-missing' : 'folder-unwritable');
  expect(await codeWith('/proc')).toBe('folder-unwritable');
});

test.runIf(onLinux)('a remembered volume counts only while the data lies beneath it', async ({ dir }) => {
  await writeFile(
    join(dir, 'volume.json'),
    JSON.stringify({ v: 1, point: join(dir, 'var'), source: 'tmpfs' }),
  );
  expect(await checkStorage(siteIn(dir), MEMBER)).toMatchObject({
    code: 'volume-missing',
    hint: expect.stringContaining(`delete ${dir}/volume.json`),
  });
  expect(await checkStorage(siteIn(dir, { etcdDir: join(dir, 'other') }), MEMBER)).toBeUndefined();
});

test('a host with no member needs one whole pair of ports, and trials do not trip each other', async ({
  dir,
}) => {
  const block = await reservePorts();
  const first = block.take(4);
  const otherServer = createServer().listen(first + 1, '127.0.0.1');
  onTestFinished(() => void [otherServer.close(), block.release()]);
  await once(otherServer, 'listening');
  const upTo = (last) => checkPorts(siteIn(dir, { ports: { first, last } }));
  expect(await upTo(first + 3)).toBeUndefined();
  expect((await upTo(first + 2)).message).toContain(`port ${first + 1} on a`);
  expect(await Promise.all([1, 2, 3].map(() => bindError('127.0.0.1', first)))).toEqual(
    Array(3).fill(undefined),
  );
});

test("only listeners on the same address, or on all, stand in a port's way", () => {
  const line = (local, state, inode) =>
    `   0: ${local} 00000000:0000 ${state} 00000000:00000000 00:00000000 00000000   106        0 ${inode} 1 0 100`;
  const table = [
    line('0100007F:094B', '0A', 1),
    line('0200007F:094B', '0A', 2),
    line('0100007F:094B', '01', 3),
    line('00000000:094C', '0A', 4),
    line('00000000000000000000000001000000:094B', '0A', 5),
  ].join('\n');
  expect(findListeners(table, '127.0.0.1', 2379)).toEqual(['1']);
  expect(findListeners(table, '::1', 2379)).toEqual(['5']);
  expect(findListeners(table, '10.0.0.1', 2380)).toEqual(['4']);
  expect(findListeners(table, '0.0.0.0', 2379)).toContain('2');
});

test('to a monitor, a forming cluster is critical, since it takes no writes', () => {
  expect(monitoringState({ health: 'forming' })).toBe('CRITICAL');
});

test("a metrics port that is one of the member's own is named before etcd is started", async ({ dir }) => {
  const placement = { clientPort: 2379, peerPort: 2380 };
  const reason = await checkMetricsPort(siteIn(dir), { ...MEMBER, placement, spec: { metricsPort: 2380 } });
  expect(reason.message).toBe('the metrics port 2380 is also the peer port of the member on a');
});
