import { createHash } from 'node:crypto';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { succeeds } from '../../support/membership.ts';
import { plainNats } from '../../support/plain-nats.ts';
import { whenSaving, write } from '../../support/points.ts';
import { foldersOf, startWithTool, toolFolder } from '../../support/restoring.ts';
import type { Site } from '../../support/site.ts';
import { noise, sha256Hex, snapshotFile, withBitFlipped } from '../../support/snapshot-file.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';

const json = async (site: Site, ...args: string[]) => JSON.parse((await site.cli(...args, '--json')).stdout);
const metrics = async (site: Site) => (await fetch(`${site.httpUrl}/metrics`)).text();

/** Changes a value in a stored snapshot and makes both of its checksums fit, as a fault before they were taken would. */
async function corruptUnnoticed(path: string, text: string) {
  const database = (await readFile(`${path}.db`)).subarray(0, -32);
  for (let at = database.indexOf(text); at >= 0; at = database.indexOf(text)) database[at] ^= 1;
  const file = Buffer.concat([database, createHash('sha256').update(database).digest()]);
  await writeFile(`${path}.db`, file);
  await writeFile(
    `${path}.json`,
    JSON.stringify({ ...JSON.parse(await readFile(`${path}.json`, 'utf8')), sha256: sha256Hex(file) }),
  );
}

test.concurrent('a test restore proves a sound snapshot, leaves nothing behind, and fails each kind of bad one', async ({
  site,
}) => {
  await startWithTool(site, ['a', 'b', 'c']);
  const { endpoints } = await site.form('prod', ['a', 'b', 'c']);
  await whenSaving(site, 'prod');
  for (const n of [1, 2, 3, 4, 5]) await write(endpoints[0], `bulk/${n}`, noise(1_000_000, n));
  const revision = await write(endpoints[0], 'key', 'a value to corrupt');
  const save = () => site.quorate.snapshots.save('prod');
  const [rotten, wrong, good] = [await save(), await save(), await save()];
  const pids = await site.etcdPids();

  const { snapshot } = await json(site, 'snapshot', 'verify', 'prod');
  expect(snapshot).toMatchObject({
    id: good.id,
    verification: { revision, hash: good.hashed.hash, compared: true },
  });
  expect([await site.etcdPids(), (await foldersOf(site, snapshot.verification.host)).others]).toEqual([
    pids,
    [],
  ]);
  await site.viewWhere('prod', ({ snapshots }) => snapshots.proven?.id === good.id);
  expect((await succeeds(site, 'status', 'prod')).stdout).toContain(
    `the newest proven to restore is ${good.id}`,
  );
  expect(await metrics(site)).toMatch(/quorate_snapshot_proven_age_seconds\{cluster="prod"\} \d/);

  const pathOf = ({ id }) => join(site.snapshotDir, 'prod', id);
  await writeFile(`${pathOf(rotten)}.db`, withBitFlipped(await readFile(`${pathOf(rotten)}.db`), 3_000_000));
  await corruptUnnoticed(pathOf(wrong), 'a value to corrupt');
  await writeFile(join(site.dir, 'noise.db'), snapshotFile());
  const noEtcd = await site.quorate.snapshots.upload('prod', join(site.dir, 'noise.db'));
  // The server has the descriptions in memory.
  await site.services.get('server').stop('SIGTERM');
  await site.startServer();
  await site.viewWhere('prod', ({ members }) => members.every(({ health }) => health === 'up'));
  const failure = async ({ id }) => (await json(site, 'snapshot', 'verify', 'prod', id)).error;
  expect(await failure(rotten)).toMatchObject({ code: 'snapshot-damaged' });
  expect(await failure(wrong)).toMatchObject({
    code: 'snapshot-unrestorable',
    message: expect.stringContaining('the hash of its keys'),
  });
  expect(await failure(noEtcd)).toMatchObject({
    code: 'snapshot-unrestorable',
    message: expect.stringContaining('etcdutl'),
  });
  expect((await succeeds(site, 'snapshot', 'list', 'prod')).stdout.match(/FAILED|proven/g)).toEqual([
    'FAILED',
    'proven',
    'FAILED',
    'FAILED',
  ]);

  // The warning is about the newest snapshot that has been tested.
  expect((await json(site, 'snapshot', 'delete', 'prod', good.id)).warnings).toMatchObject([
    { code: 'last-proven-deleted' },
  ]);
  await site.viewWhere(
    'prod',
    ({ warnings, snapshots }) => !snapshots.proven && warnings[0]?.code === 'snapshot-unrestorable',
  );
  expect((await site.events('prod')).at(-1)).toMatchObject({
    type: 'snapshot.deleted',
    snapshot: good.id,
    by: 'operator',
  });
  expect(await failure(good)).toMatchObject({ code: 'unknown-snapshot' });
});

test.concurrent('the schedule proves snapshots, retention keeps the last proven one, and an obstacle is named', async ({
  site,
}) => {
  await startWithTool(site, ['a']);
  await site.form('prod', ['a'], { snapshots: { everyMs: 1000, keep: 1, keepDaily: 0 } });
  const {
    snapshots: { proven },
  } = await site.viewWhere('prod', ({ snapshots }) => snapshots.proven);
  await site.services.get('a').stop('SIGTERM');
  await site.startAgents(['a'], {
    env: { PATH: '/nowhere' },
    etcdBin: (await toolFolder(site, undefined, 'no-tools')).setup.etcdBin,
  });
  const { warnings } = await site.viewWhere(
    'prod',
    (view) => view.warnings.some(({ code }) => code === 'snapshot-unverified'),
    90_000,
  );
  expect(JSON.stringify(warnings)).toContain('a cannot verify the snapshot: it has no etcdutl');
  await until('only the newest and the proven one are left', async () => {
    const ids = (await site.quorate.snapshots.list('prod')).map(({ id }) => id);
    return ids.length === 2 && ids[1] === proven.id;
  });
});

test.concurrent('only an operator of the cluster may verify, delete, build or copy, and a viewer may see ranges', async ({
  site,
}) => {
  await startWithTool(site, ['a', 'b']);
  await Promise.all([site.grant('vera', 'viewer'), site.grant('olga', 'operator', { clusters: ['mine'] })]);
  await site.form('prod', ['a']);
  const {
    snapshots: { latest },
  } = await whenSaving(site, 'prod');
  const [vera, olga, host] = await Promise.all(['vera', 'olga', 'b'].map((name) => plainNats(site, name)));
  const requests = { verify: {}, delete: { id: latest.id }, build: { toRevision: 1 } };
  for (const caller of [vera, olga, host])
    for (const [verb, body] of Object.entries(requests))
      expect(await caller.ask(`quorate.snapshot.prod.${verb}`, body)).toMatchObject({
        error: { code: 'forbidden' },
      });
  expect(await (await site.connectAs('vera')).snapshots.ranges('prod')).toMatchObject([
    { from: { revision: 1 } },
  ]);
  expect(await olga.ask('quorate.snapshot.prod.ranges', {})).toMatchObject({ error: { code: 'forbidden' } });
  const copy = { hosts: ['b'], fromCluster: 'prod', toRevision: 'latest' };
  expect(await olga.ask('quorate.cmd.mine.form', copy)).toMatchObject({ error: { code: 'forbidden' } });
  expect(await olga.ask('quorate.snapshot.mine.build', { toRevision: 1, cluster: 'prod' })).toMatchObject({
    error: { code: 'invalid-request' },
  });
});
