import { createHash } from 'node:crypto';
import { createReadStream, existsSync } from 'node:fs';
import { mkdir, readdir, readFile, stat, symlink, writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { Readable } from 'node:stream';
import { Etcd3 } from 'etcd3';
import { pino } from 'pino';
import { expect } from 'vitest';
import { inspectData } from '../../../services/agent/etcd/data-folder.ts';
import { systemRestorer } from '../../../services/agent/etcd/restore/restorer.ts';
import { deriveClusterId, deriveFounderId } from '../../../shared/etcd/ids.ts';
import { processesWith } from '../../../shared/runtime/processes.ts';
import { etcd35, getNewestEtcd } from '../../support/etcd-versions.ts';
import { ForeignCluster, type ForeignMember } from '../../support/foreign.ts';
import { gatedTool } from '../../support/restoring.ts';
import { programs, type Site } from '../../support/site.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';
import { versionOf } from '../../tools/matrix/programs.ts';

const WRITES = 120;
const BUMP = 1_000_000;
const { signal } = new AbortController();

/** An agent's restorer on the folders of a foreign cluster. Its only tools are those that are put in `tools`. */
async function restorerOn({ root }: ForeignCluster, etcd: string) {
  const tools = join(root, 'tools');
  await mkdir(tools, { recursive: true });
  const binary = { path: etcd, version: await versionOf(etcd) };
  const restorer = systemRestorer({
    options: {
      host: 'a',
      dir: root,
      etcdDir: root,
      etcdBins: [],
      toolDirs: [tools],
      address: '',
      ports: undefined,
    },
    log: pino({ level: 'silent' }),
    claimVolume: async () => undefined,
    binaryFor: async () => binary,
  });
  return { restorer, tools };
}

async function assignmentOf({ name, folder }: ForeignMember) {
  const ref = { cluster: 'old', member: name, host: name, spec: { settings: {} } };
  return { ...ref, identity: await inspectData(folder, ref) };
}

/** The lone founder of a new cluster, as its agent is told of it and as it can then be launched. */
async function founderFor(site: Site, { root }: ForeignCluster, file: string, bump: number) {
  const [clientUrl, peerUrl] = [0, 1].map(() => `http://127.0.0.1:${site.ports.take()}`);
  const memberId = deriveFounderId(peerUrl, 'token');
  const assignment = {
    cluster: 'new',
    member: 'a',
    host: 'a',
    incarnation: 'token',
    identity: { memberId, clusterId: deriveClusterId([memberId]), initialCluster: [{ host: 'a', peerUrl }] },
    bootstrap: { seed: { bump, snapshot: { id: 's1', bytes: (await stat(file)).size } } },
  };
  return { assignment, name: 'a', folder: join(root, 'new.a'), clientUrl, peerUrl };
}

async function digestOf(folder: string) {
  const hash = createHash('sha256');
  for (const name of (await readdir(folder, { recursive: true })).sort()) {
    if ((await stat(join(folder, name))).isFile())
      hash.update(name).update(await readFile(join(folder, name)));
  }
  return hash.digest('hex');
}

const leftovers = async ({ root }: ForeignCluster) =>
  (await readdir(root)).filter((name) => name.startsWith('restoring-'));

test.for(['3.4', '3.5', '3.6', '3.7'])(
  'with etcd %s, a salvage holds every write that a killed follower had acknowledged',
  async (which, { site }) => {
    const trixie = await etcd35();
    const { etcd } = await getNewestEtcd(which);
    // With two voters each write needs the follower. It joins as a learner, and its log is cut by snapshots.
    const old = await ForeignCluster.start(site, ['first'], [etcd, '--snapshot-count=50']);
    const follower = await old.grow('second');
    const [first] = old.members;
    await old.ctl([first.clientUrl], 'user', 'add', 'root:secret');
    await old.ctl([first.clientUrl], 'user', 'grant-role', 'root', 'root');
    await old.ctl([first.clientUrl], 'auth', 'enable');
    const asRoot = (url: string, ...args: string[]) => old.ctl([url], '--user=root:secret', ...args);
    const [, lease] = (await asRoot(first.clientUrl, 'lease', 'grant', '600')).split(' ');
    await asRoot(first.clientUrl, 'put', 'leased', 'held', `--lease=${lease}`);

    const { restorer, tools } = await restorerOn(old, etcd);
    const survivor = await assignmentOf(follower);
    const early = restorer.salvage(survivor, signal)[Symbol.asyncIterator]().next();
    await expect(early).rejects.toMatchObject({ code: 'salvage-pending' });

    const client = new Etcd3({
      hosts: first.clientUrl,
      grpcOptions: { 'grpc.enable_http_proxy': 0 },
      auth: { username: 'root', password: 'secret' },
    });
    for (let n = 0; n < WRITES; n++) await client.put(`key/${n}`).value(n);
    await old.kill();
    client.close();

    const before = await digestOf(follower.folder);
    expect((await restorer.position(survivor)).index).toBeGreaterThan(WRITES);
    const file = join(old.root, 'salvaged.db');
    await writeFile(file, restorer.salvage(survivor, signal));
    expect(await digestOf(follower.folder)).toBe(before);

    await symlink(trixie.etcdutl, join(tools, 'etcdutl'));
    const founder = await founderFor(site, old, file, BUMP);
    await restorer.restore(founder.assignment, createReadStream(file), signal);
    expect(await leftovers(old)).toEqual([]);
    old.members.splice(0, 2, founder);
    old.launch(founder);
    const found = JSON.parse(await asRoot(founder.clientUrl, 'get', 'key/', '--prefix', '--write-out=json'));
    expect(found.count).toBe(WRITES);
    expect(found.header.revision).toBeGreaterThan(BUMP);
    expect(await asRoot(founder.clientUrl, 'lease', 'timetolive', lease, '--keys')).toMatch(
      /TTL\(600s\).*leased/,
    );
  },
);

test('the replayed copy is not recognised by an old peer that still runs', async ({ site }) => {
  const old = await ForeignCluster.start(site, ['first', 'second']);
  const [peer, stopped] = old.members;
  await old.ctl([peer.clientUrl], 'put', 'key', 'kept');
  await old.kill([stopped]);
  await peer.process.printed('peer became inactive');
  const heardBefore = peer.process.stderr.length;
  const { restorer } = await restorerOn(old, programs.etcd);
  await writeFile(join(old.root, 'salvaged.db'), restorer.salvage(await assignmentOf(stopped), signal));
  expect((await readFile(join(old.root, 'salvaged.db'))).includes('kept')).toBe(true);
  expect(peer.process.stderr.slice(heardBefore)).not.toMatch(/established TCP streaming|peer became active/);
});

test('a restore that cannot work says why, and leaves nothing', async ({ site }) => {
  const trixie = await etcd35();
  const old = await ForeignCluster.start(site, ['first'], [trixie.etcd]);
  await old.ctl(old.endpoints, 'put', 'key', 'kept');
  await old.members[0].process.printed('set initial cluster version');
  const file = await old.save();
  const bytes = await readFile(file);
  const { restorer, tools } = await restorerOn(old, programs.etcd);
  const founder = await founderFor(site, old, file, BUMP);
  const attempt = (content: Buffer, assignment = founder.assignment) =>
    restorer.restore(assignment, Readable.from([content]), signal);

  expect(await restorer.tools()).toEqual([]);
  expect(await restorer.checkRestore(founder.assignment)).toMatchObject({ code: 'restore-tool-missing' });
  await symlink(trixie.etcdutl, join(tools, 'etcdutl'));
  expect(await restorer.tools()).toEqual([{ version: trixie.version, bumps: true }]);

  const huge = await founderFor(site, old, file, 0);
  huge.assignment.bootstrap.seed.snapshot.bytes = 2 ** 50;
  expect(await restorer.checkRestore(huge.assignment)).toMatchObject({ code: 'disk-full' });

  await expect(attempt(bytes, { ...founder.assignment, host: 'unlisted' })).rejects.toThrow(
    /^etcdutl exited with status 1: Error: ./,
  );
  await expect(attempt(Buffer.from('no database'))).rejects.toThrow('it is not an etcd database');
  await expect(attempt(bytes, { ...founder.assignment, incarnation: 'other' })).rejects.toThrow('was due');
  expect([existsSync(founder.folder), await leftovers(old)]).toEqual([false, []]);
});

test('etcd starts on what any tool restores from any snapshot, unless the agent refuses the two', async ({
  site,
}) => {
  const releases = await Promise.all(['3.4', '3.5', '3.6', '3.7'].map(getNewestEtcd));
  const [oldest, , , newest] = releases;
  const refusals: string[] = [];
  async function attempt(file: string, of: string, tool: string, { etcd, version }) {
    const served = await ForeignCluster.start(site, [], [etcd, '--election-timeout=500']);
    const { restorer, tools } = await restorerOn(served, etcd);
    await symlink(tool, join(tools, basename(tool)));
    const [{ version: toolVersion, bumps }] = await restorer.tools();
    const founder = await founderFor(site, served, file, bumps ? BUMP : 0);
    const refusal = await restorer
      .restore(founder.assignment, createReadStream(file), signal)
      .catch((it) => it);
    const [data, by, on] = [of, toolVersion, version].map((it) => it.slice(0, 3));
    if (refusal) return refusals.push(`${data} by ${by} for ${on}: ${refusal.code}`);
    served.members.push(founder);
    served.launch(founder);
    expect(await served.ctl(served.endpoints, 'get', 'key')).toBe('key\nkept\n');
    expect(await site.memberList(served.endpoints)).toMatchObject([{ host: 'a' }]);
    await served.kill();
  }

  for (const source of releases) {
    const old = await ForeignCluster.start(site, ['first'], [source.etcd]);
    await old.members[0].process.printed('set initial cluster version');
    await old.ctl(old.endpoints, 'put', 'key', 'kept');
    const file = await old.save();
    await old.kill();
    const debians = (await etcd35()).etcdutl;
    const tools =
      source === oldest ? [oldest.etcdctl, debians, releases[2].etcdutl, newest.etcdutl] : [debians];
    for (const tool of tools)
      for (const target of releases) await attempt(file, source.version, tool, target);
  }
  expect(refusals).toEqual([
    '3.4 by 3.4 for 3.6: restore-tool-missing',
    '3.4 by 3.4 for 3.7: restore-tool-missing',
    '3.6 by 3.5 for 3.4: snapshot-too-new',
    '3.6 by 3.5 for 3.5: snapshot-too-new',
    '3.7 by 3.5 for 3.4: snapshot-too-new',
    '3.7 by 3.5 for 3.5: snapshot-too-new',
    '3.7 by 3.5 for 3.6: snapshot-too-new',
  ]);
});

test('a tool that hangs ends with its restore, or when the next agent starts', async ({ site }) => {
  const trixie = await etcd35();
  const old = await ForeignCluster.start(site, ['first']);
  const file = await old.save();
  const { restorer, tools } = await restorerOn(old, programs.etcd);
  await gatedTool(join(tools, 'etcdutl'), trixie.etcdutl);
  const { assignment, folder } = await founderFor(site, old, file, BUMP);
  const atWork = async () => (await processesWith(`--data-dir=${old.root}/restoring-`)).length > 0;

  const abort = new AbortController();
  const aborted = restorer.restore(assignment, createReadStream(file), abort.signal);
  await until('the tool runs', atWork);
  abort.abort(new Error('called off'));
  await expect(aborted).rejects.toThrow('called off');
  expect([await atWork(), await leftovers(old)]).toEqual([false, []]);

  const orphaned = restorer.restore(assignment, createReadStream(file), signal).catch((error) => error);
  await until('the tool runs', atWork);
  await restorerOn(old, programs.etcd);
  await orphaned;
  await until('nothing is left', async () => !(await atWork()) && (await leftovers(old)).length === 0);
  expect(existsSync(folder)).toBe(false);
});
