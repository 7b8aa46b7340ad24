import { existsSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { expect, type TestContext } from 'vitest';
import { allReasons, followCommand, followHint, runShell } from '../support/diagnosis.ts';
import { findWarning, formWhole, isWhole, memberOn } from '../support/health.ts';
import { openMountNamespace } from '../support/mount-namespace.ts';
import type { Site } from '../support/site.ts';
import { delayFsyncs } from '../support/strace.ts';
import { test } from '../support/test.ts';
import { startWriter } from '../support/writer.ts';

const HOSTS = ['a', 'b', 'c'];

/** Forms a cluster whose leader, a, has its folder on an ext4 file system in a file, in a mount namespace of its own. */
async function formOnOwnDisk(site: Site, skip: TestContext['skip']) {
  if (process.getuid() !== 0 || !existsSync('/dev/loop-control'))
    skip('a file system in a file needs root and loop devices');
  const [{ wrapper }] = await Promise.all([openMountNamespace(site), site.startServer()]);
  const disk = site.agentDir('a');
  const run = (...lines: string[]) => runShell(site, wrapper, `cd '${disk}'`, ...lines);
  await mkdir(disk, { recursive: true });
  await run(
    'truncate -s 900M ../a.img',
    'mkfs.ext4 -q -m0 -N 500 ../a.img',
    `mount -n -o loop,errors=remount-ro ../a.img '${disk}'`,
  );
  site.onClose(() => run('fsfreeze --unfreeze . || true'));

  await Promise.all([site.startAgents(['a'], { wrapper }), site.startAgents(['b', 'c'])]);
  const formed = await formWhole(site, 'prod', HOSTS, { tls: 'off', policy: { autoMoveLeader: false } });
  await (await site.quorate.send('prod', 'move-leader', { to: 'a' })).wait();
  site.onClose(startWriter(formed.endpoints, { pauseMs: 100 }).stop);
  return { run, wrapper, endpoints: formed.endpoints };
}

const readSummaries = async (site: Site) =>
  (await site.events('prod')).flatMap((event) =>
    event.type === 'cluster.health-changed' ? event.summary : [],
  );

test.concurrent('a disk that hangs, runs out of inodes or goes read-only is named, and nothing else is', async ({
  site,
  skip,
}) => {
  const { run, wrapper } = await formOnOwnDisk(site, skip);

  await run('fsfreeze --freeze .');
  const hung = await site.viewWhere('prod', (view) =>
    memberOn(view, 'a').reason?.message.includes(' hangs: '),
  );
  expect(hung.summary).toContain('a is held up by a slow or hung disk');
  expect(new Set(allReasons(hung).map(({ code, host }) => `${code} ${host}`))).toEqual(
    new Set(['slow-disk a']),
  );
  await followHint(site, findWarning(hung, 'slow-disk'), wrapper);
  await site.viewWhere('prod', ({ health }) => health === 'healthy');

  await run(
    'mkdir ballast',
    'for n in $(seq 600); do touch ballast/$n || break; done',
    'rm ballast/? ballast/1?',
  );
  const low = await site.viewWhere('prod', (view) => findWarning(view, 'inodes-low'));
  expect(low.health).toBe('healthy');
  expect(await followHint(site, findWarning(low, 'inodes-low'), wrapper)).toContain('/ballast');
  await run('rm -r ballast');
  await site.viewWhere('prod', (view) => !findWarning(view, 'inodes-low'));

  await run('echo test > /sys/fs/ext4/$(basename $(findmnt -no SOURCE .))/trigger_fs_error');
  const readOnly = await site.viewWhere('prod', (view) => memberOn(view, 'a').stage === 'blocked');
  expect(memberOn(readOnly, 'a').reason).toMatchObject({
    code: 'folder-unwritable',
    message: expect.stringContaining('read-only file system'),
    hint: expect.stringContaining('repair the file system'),
  });
  expect(JSON.stringify(await site.events('prod'))).not.toContain("Let the agent's user write");
});

test.concurrent("a leader's full or slow disk is named, and no other member is called down", async ({
  site,
  skip,
}) => {
  const { run, wrapper, endpoints } = await formOnOwnDisk(site, skip);
  const before = (await readSummaries(site)).length;

  await run('mkdir filler', 'fallocate -l 300M filler/file');
  const low = await site.viewWhere('prod', (view) => findWarning(view, 'disk-low'));
  expect(await followHint(site, findWarning(low, 'disk-low'), wrapper)).toContain('/filler');
  await run('rm -r filler', 'fallocate -l 2G ballast || true', '! cat /dev/zero >> ballast');
  for (let n = 0; n < 3; n++) await site.etcdctl(endpoints, 'put', `large${n}`, 'x'.repeat(100_000));
  const full = await site.viewWhere(
    'prod',
    (view) => memberOn(view, 'a').health === 'down' && view.leader !== null,
  );
  expect(memberOn(full, 'a').reason.code).toBe('disk-full');
  await run('rm ballast');
  await site.viewWhere('prod', ({ health }) => health === 'healthy');

  await (await site.quorate.send('prod', 'move-leader', { to: 'a' })).wait();
  await delayFsyncs(site, 'a', '2s');
  const slow = await site.viewWhere('prod', (view) => memberOn(view, 'a').reason?.code === 'slow-disk');
  expect(findWarning(slow, 'slow-disk').message).toMatch(/on a is slow: .* fdatasync/);
  expect(JSON.stringify(allReasons(slow))).not.toMatch(/reach|network/);
  await site.viewWhere('prod', ({ leader }) => leader === 'b' || leader === 'c');
  expect((await readSummaries(site)).slice(before).filter((it) => /\b[bc] (is|and|are)\b/.test(it))).toEqual(
    [],
  );

  await site.startAgents(['d']);
  await followCommand(site, findWarning(slow, 'slow-disk'), 'replace');
  await site.viewWhere('prod', isWhole);
});
