import { readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { example, outputOf, shellOn } from '../../support/docs.ts';
import { etcd35 } from '../../support/etcd-versions.ts';
import { succeeds } from '../../support/membership.ts';
import { contentsOf, segmentFiles, whenSaving, withEtcd, write } from '../../support/points.ts';
import { startWithTool } from '../../support/restoring.ts';
import type { Site } from '../../support/site.ts';
import { noise, withBitFlipped } from '../../support/snapshot-file.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';
import { startWriter } from '../../support/writer.ts';

const json = async (site: Site, ...args: string[]) => JSON.parse((await site.cli(...args, '--json')).stdout);
const refusalOf = async (site: Site, ...args: string[]) => (await json(site, ...args)).error;

async function formSaving(site: Site, hosts: string[], others: string[] = [], more = {}) {
  await startWithTool(site, [...hosts, ...others]);
  await site.form('prod', hosts, more);
  return whenSaving(site, 'prod');
}

test.concurrent('a mistake is looked at in a copy, undone by time, and the restore is itself undone by revision', async ({
  site,
}) => {
  const { endpoints } = await formSaving(site, ['a', 'b', 'c'], ['d', 'e']);
  const good = await write(endpoints[0], 'config', 'good');
  // The listing waits until that write is saved, so the time after it is later than the agent saw it.
  expect((await site.quorate.snapshots.ranges('prod'))[0].to.revision).toBe(good);
  const before = new Date().toISOString();
  const bad = await write(endpoints[0], 'config', 'bad');
  const last = await write(endpoints[0], 'later', 'work');
  expect((await succeeds(site, 'snapshot', 'list', 'prod')).stdout).toMatch(new RegExp(`\n1 to ${last} `));

  const copying = ['form', 'copy', '--hosts', 'd', '--from-snapshot', 'prod', '--to-revision', `${bad}`];
  const copy = await json(site, ...copying);
  expect(await contentsOf(copy.endpoints[0])).toEqual({ config: 'bad' });
  expect(await json(site, ...copying)).toMatchObject({ ok: true, changed: false });
  expect((await site.events('prod')).at(-1)).toMatchObject({ type: 'snapshot.downloaded', by: 'operator' });

  const dry = await succeeds(site, 'restore', 'prod', '--to-time', before, '--dry-run');
  expect(dry.stderr).toContain(`since revision ${good}, of `);
  const restoring = ['restore', 'prod', '--to-time', before, '--yes', '--id', 'undo'];
  const { warnings } = await json(site, ...restoring);
  expect(warnings.map(({ code }) => code)).toEqual(['writes-discarded', 'auth-as-of-base']);
  expect(await contentsOf(endpoints[1])).toEqual({ config: 'good' });
  expect(await write(endpoints[0], 'new', 'era')).toBeGreaterThan(1_000_000_000);

  await whenSaving(site, 'prod');
  const moved = await json(site, 'restore', 'prod', '--to-revision', `${last}`, '--hosts', 'e', '--yes');
  expect(await contentsOf(moved.endpoints[0])).toEqual({ config: 'bad', later: 'work' });
});

test.concurrent('a point outside the ranges, or a damaged piece, is refused before anything is touched', async ({
  site,
}) => {
  const { endpoints, incarnation, snapshots } = await formSaving(site, ['a'], ['b']);
  const revisions = [];
  for (const value of ['one', 'two', 'three']) {
    revisions.push(await write(endpoints[0], 'key', value));
    await site.quorate.snapshots.ranges('prod');
  }
  const [pids, { length: events }] = [await site.etcdPids(), await site.events('prod')];
  const restore = (...point: string[]) => refusalOf(site, 'restore', 'prod', ...point, '--yes');
  for (const point of [
    ['--to-revision', '999'],
    ['--to-time', '1h ago'],
    ['--to-time', '2999-01-01T00:00Z'],
  ])
    expect(await restore(...point)).toMatchObject({
      code: 'point-not-restorable',
      message: expect.stringContaining('revisions 1 to 4'),
    });
  expect(
    await refusalOf(site, 'form', 'copy', '--hosts', 'b', '--from-snapshot', 'other', '--to-revision', '2'),
  ).toMatchObject({ code: 'point-not-restorable' });

  const [, second] = await segmentFiles(site, 'prod');
  const whole = await readFile(second);
  await writeFile(second, withBitFlipped(whole, 30));
  expect(await restore('--to-revision', '4')).toMatchObject({
    code: 'changes-damaged',
    hint: expect.stringContaining('revision 2 or'),
  });
  expect(await site.quorate.snapshots.build('prod', { toRevision: 2 })).toMatchObject({
    cause: 'point',
    lastRevision: 2,
  });
  await rm(second);
  expect(await restore('--to-revision', '4')).toMatchObject({ code: 'point-not-restorable' });
  expect(await restore('--to-revision', 'latest')).toMatchObject({
    code: 'changes-damaged',
    message: expect.stringContaining('3 to 3 are missing'),
  });
  expect((await succeeds(site, 'snapshot', 'list', 'prod')).stderr).toContain('3 to 3 are missing');
  await writeFile(second, whole);
  expect(
    (await json(site, 'snapshot', 'delete', 'prod', snapshots.latest.id, '--dry-run')).warnings,
  ).toMatchObject([{ code: 'range-deleted', message: expect.stringContaining('revisions 2 to 4') }]);

  const base = join(site.snapshotDir, 'prod', `${snapshots.latest.id}.db`);
  await writeFile(base, withBitFlipped(await readFile(base), 9000));
  expect(await restore('--to-revision', '4')).toMatchObject({ code: 'snapshot-damaged' });
  expect(await site.quorate.cluster('prod')).toMatchObject({ incarnation, health: 'healthy' });
  expect([await site.etcdPids(), (await site.events('prod')).length]).toEqual([pids, events]);
});

test.concurrent('an outage is caught up from etcd, unless a compaction has made it a gap, which is shown', async ({
  site,
}) => {
  const { endpoints } = await formSaving(site, ['a']);
  const duringOutage = async (work: () => Promise<number>) => {
    await site.services.get('server').stop('SIGTERM');
    const revision = await work();
    await site.startServer();
    await until(
      'the changes are saved again',
      async () => (await site.quorate.snapshots.ranges('prod'))[0].to.revision >= revision,
    );
    return revision;
  };
  let midway: string;
  const late = await duringOutage(async () => {
    await write(endpoints[0], 'early', 'x');
    midway = new Date().toISOString();
    // This is larger than a batch, a message of the bus and a message of gRPC.
    for (const n of [1, 2, 3, 4, 5]) await write(endpoints[0], 'large', noise(1_200_000, n));
    return write(endpoints[0], 'late', 'x');
  });
  expect(await site.quorate.snapshots.ranges('prod')).toMatchObject([
    { from: { revision: 1 }, to: { revision: late } },
  ]);
  const { warnings } = await json(site, 'restore', 'prod', '--to-time', midway, '--dry-run');
  expect(warnings.map(({ code }) => code)).toContain('time-uncertain');

  const after = await duringOutage(async () => {
    await write(endpoints[0], 'lost', 'x');
    const revision = await write(endpoints[0], 'lost', 'y');
    await withEtcd(endpoints[0], (client) => client.kv.compact({ revision }));
    return revision;
  });
  const last = await write(endpoints[0], 'lost', 'z');
  expect((await succeeds(site, 'snapshot', 'list', 'prod')).stdout).toMatch(
    new RegExp(`${after} to ${last} .* after a gap from revision ${late}\n1 to ${late} `),
  );
  expect(await refusalOf(site, 'restore', 'prod', '--to-revision', `${after - 1}`, '--yes')).toMatchObject({
    code: 'point-not-restorable',
  });
  await succeeds(site, 'restore', 'prod', '--to-revision', `${late}`, '--yes');
  expect(await contentsOf(endpoints[0])).toEqual({ early: 'x', large: `${noise(1_200_000, 5)}`, late: 'x' });
});

test.concurrent('saving follows a rolling restart and the loss of any host with no gap, and the policy ends it', async ({
  site,
}) => {
  const { endpoints } = await formSaving(site, ['a', 'b', 'c']);
  const writer = startWriter(endpoints);
  await succeeds(site, 'restart', 'prod');
  for (const host of ['a', 'b', 'c']) {
    await site.killHost(host);
    const survivor = endpoints[host === 'a' ? 1 : 0];
    const revision = await until('a write passes', () => write(survivor, 'without', host));
    await until(
      'that write is saved',
      async () => (await site.quorate.snapshots.ranges('prod'))[0].to.revision >= revision,
    );
    await site.startAgents([host]);
    await site.viewWhere(
      'prod',
      ({ health, members }) => health === 'healthy' && members.every((it) => it.health === 'up'),
    );
  }
  await writer.stop();
  expect(await site.quorate.snapshots.ranges('prod')).toMatchObject([{ from: { revision: 1 } }]);
  await succeeds(site, 'restore', 'prod', '--to-revision', 'latest', '--yes');
  expect(await writer.lostAt(endpoints[0])).toEqual([]);

  await whenSaving(site, 'prod');
  await succeeds(site, 'policy', 'prod', '--continuous-backup', 'off');
  await site.viewWhere('prod', ({ snapshots }) => snapshots.changes === 'off');
  const unsaved = await write(endpoints[0], 'unsaved', 'x');
  expect(await refusalOf(site, 'restore', 'prod', '--to-revision', `${unsaved}`, '--yes')).toMatchObject({
    code: 'point-not-restorable',
  });
  expect((await succeeds(site, 'status', 'prod')).stdout).toContain(
    'changes are not saved between snapshots',
  );
});

test.concurrent('a key whose lease was granted after the base expires, and a change of users brings a new base', async ({
  site,
}) => {
  const { endpoints, snapshots } = await formSaving(site, ['a']);
  const revision = await withEtcd(endpoints[0], async (client) => {
    const { ID: lease } = await client.leaseClient.leaseGrant({ TTL: 12 });
    return (await client.kv.put({ key: Buffer.from('session'), lease })).header.revision;
  });
  await succeeds(site, 'restore', 'prod', '--to-revision', revision, '--yes');
  expect(await contentsOf(endpoints[0])).toEqual({ session: '' });
  await until('the key expires', async () => !('session' in (await contentsOf(endpoints[0]))));

  const {
    snapshots: { latest },
  } = await site.viewWhere(
    'prod',
    (view) => view.snapshots.changes === 'saving' && view.snapshots.latest.id !== snapshots.latest.id,
  );
  for (const command of ['user add root:secret', 'role add root', 'user grant-role root root', 'auth enable'])
    expect(await site.etcdctl(endpoints, ...command.split(' '))).toMatchObject({ code: 0 });
  await site.viewWhere('prod', (view) => view.snapshots.latest.authRevision > latest.authRevision, 90_000);
  await write(endpoints[0], 'guarded', 'x');
  await succeeds(site, 'restore', 'prod', '--to-revision', 'latest', '--yes');
  expect(await contentsOf(endpoints[0])).toEqual({ guarded: 'x' });
  expect((await site.etcdctl(endpoints, 'user', 'list')).stdout).toBe('root\n');
  await whenSaving(site, 'prod');
  expect(await site.quorate.snapshots.verify('prod')).toMatchObject({ verification: { compared: true } });
});

test.concurrent('the manual’s example goes back to a revision', async ({ site }) => {
  await site.startServer();
  await site.startAgents(['a', 'd'], { etcdBin: (await etcd35()).etcd });
  const { endpoints } = await site.form('prod', ['a']);
  await whenSaving(site, 'prod');
  const revision = await write(endpoints[0], 'key', 'good');
  await write(endpoints[0], 'key', 'bad');
  await outputOf((await shellOn(site))(example('docs/recovery.md', 'point'), { REVISION: `${revision}` }));
  expect(await contentsOf(endpoints[0])).toEqual({ key: 'good' });
});

test.concurrent('with the schedule off, saving outlasts a restore, and "latest" never means the data from before one', async ({
  site,
}) => {
  await startWithTool(site, ['a']);
  const { endpoints } = await site.form('prod', ['a'], { snapshots: { everyMs: 0 } });
  await site.viewWhere('prod', ({ snapshots }) => snapshots.changes === 'off');
  await site.quorate.snapshots.save('prod');
  await whenSaving(site, 'prod');
  const good = await write(endpoints[0], 'key', 'good');
  await write(endpoints[0], 'key', 'a mistake');
  expect((await succeeds(site, 'restore', 'prod', '--to-revision', `${good}`, '--yes')).stdout).toContain(
    `Restored revision ${good}, of 2`,
  );
  await whenSaving(site, 'prod');

  await succeeds(site, 'policy', 'prod', '--continuous-backup', 'off');
  await succeeds(site, 'restore', 'prod', '--to-revision', 'latest', '--yes');
  expect(await contentsOf(endpoints[0])).toEqual({ key: 'good' });
  expect(await refusalOf(site, 'restore', 'prod', '--to-revision', 'latest', '--yes')).toMatchObject({
    code: 'point-not-restorable',
    message: expect.stringContaining('since it was last formed or restored'),
  });
});
