import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { mkdir, readdir, readFile, rename, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { deleteSetAside, listSetAside } from '../../../services/agent/host/set-aside.ts';
import { LIMITS } from '../../../shared/contracts/limits.ts';
import { newFolder } from '../../support/folder.ts';

const RUNNING = JSON.parse(
  await readFile('test/fixtures/v1/agent/members/prod.56ec522c0abf2a00.json', 'utf8'),
);

async function newHost() {
  const dir = await newFolder();
  const options = { host: 'a', dir, etcdDir: join(dir, 'etcd') };
  const root = join(options.etcdDir, 'set-aside');
  await Promise.all([root, join(dir, 'members')].map((path) => mkdir(path, { recursive: true })));
  async function fill(folder: string) {
    await mkdir(join(folder, 'member', 'wal'), { recursive: true });
    await writeFile(join(folder, 'member', 'wal', '0.wal'), 'x'.repeat(10_000));
    return folder;
  }
  return {
    ...options,
    root,
    fill,
    add: (name: string) => fill(join(root, name)),
    record: (member: string, more = {}) =>
      writeFile(
        join(dir, 'members', `prod.${member}.json`),
        JSON.stringify({ ...RUNNING, assignment: { ...RUNNING.assignment, member }, ...more }),
      ),
    list: (request = {}) => listSetAside(options, request),
    remove: (member: string, dryRun = false) => deleteSetAside(options, { cluster: 'prod', member, dryRun }),
  };
}

test('only the named folder is deleted, a dry run deletes nothing, and a repeat is harmless', async () => {
  const host = await newHost();
  const [path] = await Promise.all(['prod.m1', 'prod.m2', 'other.m1'].map(host.add));
  const at = '2026-01-01T00:00:00.000Z';
  await host.record('m1', { retired: { at, servedLate: true } });
  const { changed, folder } = await host.remove('m1', true);
  expect(folder).toMatchObject({ path, at, warnings: [{ code: 'old-member-served' }] });
  expect([changed, folder.bytes >= 10_000, existsSync(path)]).toEqual([false, true, true]);
  expect(await host.remove('m1')).toEqual({ ok: true, changed: true, folder });
  expect(await host.remove('m1')).toEqual({ ok: true, changed: false, folder: null });
  expect(await readdir(host.root)).toEqual(['other.m1', 'prod.m2']);
});

test("an imported member's links are deleted, and its data stays", async () => {
  const host = await newHost();
  const wal = join(await host.fill(join(host.dir, 'var-lib-etcd')), 'member', 'wal');
  await mkdir(join(host.root, 'prod.m1', 'member'), { recursive: true });
  await symlink(wal, join(host.root, 'prod.m1', 'member', 'wal'));
  const { folder } = await host.remove('m1');
  expect(folder.warnings).toMatchObject([{ code: 'data-elsewhere', message: expect.stringContaining(wal) }]);
  expect([await readdir(host.root), await readdir(wal)]).toEqual([[], ['0.wal']]);
});

test('neither a link in the place of a folder nor a path in the request leads outside', async () => {
  const host = await newHost();
  const outside = await host.fill(join(host.etcdDir, 'prod.live'));
  await symlink(outside, join(host.root, 'prod.m1'));
  await host.add('prod.m2.copy');
  for (const member of ['m1', 'live', 'm2', 'm2.copy', 'x/../../prod.live'])
    expect(await host.remove(member)).toMatchObject({ folder: null });
  expect((await host.list()).data).toEqual([]);
  expect(await readdir(join(outside, 'member', 'wal'))).toEqual(['0.wal']);
});

test('a folder stays if its member has not retired, may not have, or another member links to it', async () => {
  const host = await newHost();
  const [, , linked] = await Promise.all(['prod.m1', 'prod.m2', 'prod.m3'].map(host.add));
  await host.record('m1');
  await writeFile(join(host.dir, 'members', 'prod.m2.json'), 'damaged');
  await symlink(linked, join(host.etcdDir, 'prod.m1'));
  const answers = await Promise.all(['m1', 'm2', 'm3'].map((member) => host.remove(member)));
  expect(answers.map(({ error }) => error?.code)).toEqual(['data-in-use', 'file-unreadable', 'data-in-use']);
  expect(await readdir(host.root)).toHaveLength(3);
});

test('a folder stays while a process runs on it', async () => {
  const host = await newHost();
  const path = await host.add('prod.salvaged');
  const child = spawn(process.execPath, ['-e', 'process.stdin.resume()', '--', `--data-dir=${path}`]);
  onTestFinished(() => void child.kill());
  await once(child, 'spawn');
  expect((await host.remove('salvaged')).error.message).toContain(`the process ${child.pid} runs on`);
});

test('an interrupted deletion is listed as such, and can be finished', async () => {
  const host = await newHost();
  await rename(await host.add('prod.m1'), join(host.root, 'prod.m1.deleting'));
  expect((await host.list()).data).toMatchObject([
    { member: 'm1', warnings: [{ code: 'deletion-unfinished' }] },
  ]);
  await host.remove('m1');
  expect(await readdir(host.root)).toEqual([]);
});

test('a list comes in pages, none of which names a cluster outside the scope', async () => {
  const host = await newHost();
  const names = Array.from({ length: LIMITS.pageFolders + 1 }, (_, index) => `team-a.m${1000 + index}`);
  await Promise.all([...names, 'prod.m1', 'web.m1'].map((name) => mkdir(join(host.root, name))));
  const first = await host.list({ scope: ['team-*'] });
  const second = await host.list({ scope: ['team-*'], after: first.next });
  expect([...first.data, ...second.data].map((it) => `${it.cluster}.${it.member}`)).toEqual(names);
  expect(second.next).toBeUndefined();
  expect((await host.list({ cluster: 'web' })).data).toMatchObject([{ cluster: 'web' }]);
});
