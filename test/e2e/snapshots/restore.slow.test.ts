import { readFile, symlink, writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { expect } from 'vitest';
import { processesWith } from '../../../shared/runtime/processes.ts';
import { expectEtcdAgrees } from '../../support/agreement.ts';
import { etcd34, etcd35, etcdRelease } from '../../support/etcd-versions.ts';
import { idsByHost, isWhole } from '../../support/health.ts';
import { C, clientUrl, succeeds, waitingFor } from '../../support/membership.ts';
import { foldersOf, plainTool, put, read, startWithTool, toolFolder } from '../../support/restoring.ts';
import { programs, type Site } from '../../support/site.ts';
import { withBitFlipped } from '../../support/snapshot-file.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';

const HOSTS = ['a', 'b', 'c'];

/** A cluster whose key is `saved` in a snapshot, and has become `later` since. */
async function changedSinceSnapshot(site: Site, hosts = HOSTS) {
  const before = await site.form(C, hosts);
  await put(site, before.endpoints, 'key', 'saved');
  const snapshot = await site.quorate.snapshots.save(C);
  await put(site, before.endpoints, 'key', 'later');
  return { before, snapshot };
}

async function expectRestored(site: Site, before, allowedWarning?: string) {
  const after = await site.viewWhere(C, (view) => {
    const warnings = view.warnings.filter(({ code }) => code !== allowedWarning);
    return isWhole({ ...view, warnings }) && view.incarnation !== before.incarnation;
  });
  await expectEtcdAgrees(site, after);
  expect(after.clusterId).not.toBe(before.clusterId);
  for (const { host, clientUrl: url, id } of after.members) {
    expect(await read(site, url, 'key')).toMatchObject({ value: 'saved', clusterId: after.clusterId });
    expect(id).not.toBe(idsByHost(before)[host]);
    expect(await foldersOf(site, host)).toMatchObject({ members: { length: 1 }, others: [] });
    expect(await site.etcdPids(host)).toHaveLength(1);
  }
  return after;
}

const restoreFrom = (site: Site, { incarnation }, { id }, dryRun = false) =>
  site.quorate.send(C, 'restore', { confirm: incarnation, snapshot: id, dryRun });

test('a restore keeps endpoints and certificates, sets old data aside, and has watchers resync', async ({
  site,
}) => {
  await startWithTool(site, HOSTS);
  const { before, snapshot } = await changedSinceSnapshot(site);
  const oldFolder = basename(await site.dataFolder('a', C));
  const peerCa = async () => readFile(join(await site.dataFolder('a', C), 'tls/peer-ca.crt'), 'utf8');
  const oldPeerCa = await peerCa();
  await succeeds(site, 'cert', 'issue', C, 'app', '--out', site.dir);
  const asApp = (...args: string[]) =>
    site.spawn([programs.etcdctl, `--endpoints=${before.endpoints}`, ...args], {
      ETCDCTL_CACERT: join(site.dir, 'ca.crt'),
      ETCDCTL_CERT: join(site.dir, 'app.crt'),
      ETCDCTL_KEY: join(site.dir, 'app.key'),
    });
  const watcher = asApp('watch', 'key', '--rev=1');
  await watcher.printed('later');

  const command = ['restore', C, '--snapshot', snapshot.id];
  expect(await site.cli(...command)).toMatchObject({ code: 2, stderr: expect.stringContaining('--yes') });
  expect((await succeeds(site, ...command, '--dry-run')).stderr).toContain('is discarded');
  expect((await read(site, before.endpoints[0], 'key')).value).toBe('later');

  const { stderr } = await succeeds(site, ...command, '--yes');
  expect((await asApp('get', 'key').exited).stdout).toBe('key\nsaved\n');
  // An etcd 3.4 that stops sometimes ends a watch with an error of HTTP. A client then watches again from where it was.
  await watcher.printed('watch was canceled');
  const resumed = watcher.stderr.includes('HTTP status code') ? asApp('watch', 'key', '--rev=3') : watcher;
  await resumed.printed('required revision has been compacted');
  const after = await expectRestored(site, before);
  expect(after.endpoints.toSorted()).toEqual(before.endpoints.toSorted());
  expect(await peerCa()).not.toBe(oldPeerCa);
  expect((await foldersOf(site, 'a')).setAside).toEqual([oldFolder]);
  expect(stderr).toContain(join('set-aside', oldFolder));

  // The same snapshot again must not give the same revisions again.
  await put(site, after.endpoints, 'key', 'again');
  const { revision } = await read(site, after.endpoints[0], 'key');
  await succeeds(site, ...command, '--yes');
  await expectRestored(site, after);
  expect((await read(site, after.endpoints[0], 'key')).revision).toBeGreaterThan(revision);
});

test('without a tool that raises the revision, a restore needs --accept-rewind', async ({ site }) => {
  const { dir, setup } = await toolFolder(site);
  await site.startServer();
  await site.startAgents(['a'], setup);
  const { before, snapshot } = await changedSinceSnapshot(site, ['a']);
  const file = join(site.dir, 'saved.db');
  await site.quorate.snapshots.get(C, file);
  const command = ['restore', C, '--snapshot', file, '--yes', '--json'];
  const refusal = async () => JSON.parse((await site.cli(...command)).stdout).error.code;

  expect(await refusal()).toBe('restore-tool-missing');
  await plainTool(dir);
  await until('the new tool is noticed', async () => (await refusal()) === 'revision-would-rewind');
  await succeeds(site, ...command, '--accept-rewind', '--dry-run');
  expect((await site.quorate.snapshots.list(C)).map(({ cause }) => cause)).not.toContain('upload');

  const { warnings } = JSON.parse((await succeeds(site, ...command, '--accept-rewind')).stdout);
  expect(warnings.map(({ code }) => code)).toContain('revision-rewinds');
  await expectRestored(site, before);
  expect((await read(site, clientUrl(site, 'a'), 'key')).revision).toBe(snapshot.revision);
});

test('a restore that etcd 3.6 would not start on is refused, and Debian’s etcdutl 3.5 will do', async ({
  site,
}) => {
  const [old, debians, own, newer] = await Promise.all([
    etcd34(),
    etcd35(),
    etcdRelease('3.6'),
    etcdRelease('3.7'),
  ]);
  const { dir, setup } = await toolFolder(site, own.etcd);
  await symlink(old.etcdctl, join(dir, 'etcdctl'));
  await site.startServer();
  await Promise.all([site.startAgents(HOSTS, setup), site.startAgents(['d'], { etcdBin: newer.etcd })]);
  const { before, snapshot } = await changedSinceSnapshot(site);
  const pids = await site.etcdPids();
  const refusal = async (...command: string[]) =>
    JSON.parse((await site.cli(...command, '--json')).stdout).error;
  const restore = ['restore', C, '--yes', '--snapshot'];
  expect(await refusal(...restore, snapshot.id, '--accept-rewind')).toMatchObject({
    code: 'restore-tool-missing',
    message: expect.stringContaining(
      `a has only tools of ${old.version}, and etcd ${own.version} would not start`,
    ),
  });

  await symlink(debians.etcdutl, join(dir, 'etcdutl'));
  await until('the new tool is noticed', async () => !(await refusal(...restore, snapshot.id, '--dry-run')));
  const file = join(site.dir, 'newer.db');
  await site.form('newer', ['d']);
  await until(
    'a snapshot says that it is of 3.7',
    async () => (await site.quorate.snapshots.save('newer')).dataVersion === '3.7',
  );
  await site.quorate.snapshots.get('newer', file);
  expect(await refusal(...restore, file)).toMatchObject({ code: 'snapshot-too-new', host: 'a' });
  expect(await site.etcdPids()).toEqual(expect.arrayContaining(pids));

  await succeeds(site, ...restore, snapshot.id);
  await expectRestored(site, before);
});

test('a damaged snapshot touches no member, as a file or on the server', async ({ site }) => {
  await startWithTool(site, HOSTS);
  const { before, snapshot } = await changedSinceSnapshot(site);
  const pids = await site.etcdPids();
  const stored = join(site.dir, 'server/snapshots', C, `${snapshot.id}.db`);
  await writeFile(stored, withBitFlipped(await readFile(stored), snapshot.bytes - 100));

  expect(await site.cli('restore', C, '--snapshot', stored, '--yes')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('SHA-256'),
  });
  await waitingFor(site, await restoreFrom(site, before, snapshot), 'snapshot-damaged');
  await succeeds(site, 'cancel', C);

  expect((await site.viewWhere(C, isWhole)).incarnation).toBe(before.incarnation);
  expect((await read(site, before.endpoints[0], 'key')).value).toBe('later');
  expect(await site.etcdPids()).toEqual(pids);
  for (const host of HOSTS) {
    await until(`${host} has only its member's folder`, async () => {
      expect(await foldersOf(site, host)).toEqual({ members: [expect.anything()], setAside: [], others: [] });
      return true;
    });
  }
});

test('a host that is off during a restore boots into the one new cluster', async ({ site }) => {
  await startWithTool(site, HOSTS);
  const { before, snapshot } = await changedSinceSnapshot(site);
  await site.killHost('c');
  await until('a restore warns of it', async () =>
    (await restoreFrom(site, before, snapshot, true)).warnings.some(
      ({ code, host }) => code === 'old-members-may-run' && host === 'c',
    ),
  );
  const receipt = await restoreFrom(site, before, snapshot);
  await site.viewWhere(C, (view) => view.incarnation !== before.incarnation && view.available);
  await put(site, [clientUrl(site, 'a')], 'since', 'written');

  await site.startAgents(['c']);
  await receipt.wait();
  const after = await expectRestored(site, before);
  expect((await read(site, clientUrl(site, 'c'), 'since')).value).toBe('written');
  await until('all name one leader', async () => {
    const { stdout } = await site.etcdctl(after.endpoints, 'endpoint', 'status', '--write-out=fields');
    const leaders = stdout.match(/"Leader" : [1-9]\d*/g);
    return leaders.length === HOSTS.length && new Set(leaders).size === 1;
  });
  expect((await foldersOf(site, 'c')).setAside).toHaveLength(1);
});

test('a cluster whose hosts are all gone is restored onto others', async ({ site }) => {
  await startWithTool(site, ['a', 'd']);
  const { before, snapshot } = await changedSinceSnapshot(site, ['a']);
  await site.killHost('a');
  const command = ['restore', C, '--snapshot', snapshot.id, '--yes'];
  await until('a restore in place is refused', async () => {
    const { code, stderr } = await site.cli(...command, '--dry-run');
    return code === 1 && stderr.includes('--hosts');
  });

  const { stdout } = await succeeds(site, ...command, '--hosts', 'd');
  expect(stdout).toContain(`Restored snapshot ${snapshot.id} on d.`);
  expect(stdout).toContain(`now: ${clientUrl(site, 'd')}`);
  expect((await read(site, clientUrl(site, 'd'), 'key')).value).toBe('saved');
  await site.startAgents(['a']);
  await expectRestored(site, before);
});

test('a restore goes on after a kill -9 of the server and an agent, and leaves no tool behind', async ({
  site,
}) => {
  const gate = await startWithTool(site, HOSTS);
  const { before, snapshot } = await changedSinceSnapshot(site);
  await gate.shut();
  const receipt = await restoreFrom(site, before, snapshot);
  const toolsOnA = async () =>
    (await processesWith(`--data-dir=${site.agentDir('a')}/etcd/restoring-`)).map(({ pid }) => pid);
  const orphan = await until('the tool runs on a', async () => (await toolsOnA())[0]);

  await Promise.all(['server', 'a'].map((name) => site.services.get(name).stop('SIGKILL')));
  expect((await read(site, before.endpoints[0], 'key')).value).toBe('later');
  await site.startServer();
  await site.startAgents(['a']);
  await until('a has begun again', async () => {
    const pids = await toolsOnA();
    return pids.length > 0 && !pids.includes(orphan);
  });

  // And once more, just as the old members are told to make way.
  await gate.open();
  for await (const { type } of site.quorate.events({ cluster: C, follow: true }))
    if (type === 'cluster.restored') break;
  await Promise.all(['server', 'b'].map((name) => site.services.get(name).stop('SIGKILL')));
  await site.startServer();
  await site.startAgents(['b']);
  await receipt.wait();
  // If the server died before it had told them, the old members did serve until it was back.
  await expectRestored(site, before, 'old-member-served');
});
