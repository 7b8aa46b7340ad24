import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect } from 'vitest';
import { etcd35 } from '../../support/etcd-versions.ts';
import { readAll, whenSaving, withEtcd } from '../../support/points.ts';
import { stockRestoreTool } from '../../support/restoring.ts';
import { programs, type Site } from '../../support/site.ts';
import { noise } from '../../support/snapshot-file.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';
import type { etcdClient } from '../../support/writer.ts';

const HISTORIES = Number(process.env.QUORATE_TEST_HISTORIES ?? 4);
const POINTS_EACH = 4;

const key = fc.oneof(
  { weight: 6, arbitrary: fc.nat(40).map((n) => Buffer.from(`k/${n}`)) },
  { weight: 1, arbitrary: fc.uint8Array({ minLength: 1, maxLength: 3 }).map((bytes) => Buffer.from(bytes)) },
);
const value = fc
  .tuple(
    fc.oneof({ weight: 9, arbitrary: fc.nat(60) }, { weight: 1, arbitrary: fc.nat(20_000) }),
    fc.nat(255),
  )
  .map(([length, seed]) => noise(length, seed));
const put = fc.record({ key, value, lease: fc.option(fc.nat(), { freq: 2, nil: undefined }) });

const action = fc.oneof(
  { weight: 20, arbitrary: fc.record({ do: fc.constant('put'), put }) },
  {
    weight: 5,
    arbitrary: fc.record({
      do: fc.constant('delete'),
      key,
      end: fc.option(key, { freq: 2, nil: undefined }),
    }),
  },
  {
    weight: 8,
    arbitrary: fc.record({
      do: fc.constant('transaction'),
      ifExists: key,
      steps: fc.uniqueArray(fc.record({ put, isDelete: fc.boolean() }), {
        selector: (it) => it.put.key.toString('hex'),
        maxLength: 12,
      }),
    }),
  },
  { weight: 3, arbitrary: fc.record({ do: fc.constant('grant'), ttl: fc.integer({ min: 500, max: 5000 }) }) },
  { weight: 2, arbitrary: fc.record({ do: fc.constant('revoke'), lease: fc.nat() }) },
  { weight: 2, arbitrary: fc.record({ do: fc.constant('compact'), back: fc.nat(5) }) },
  { weight: 1, arbitrary: fc.record({ do: fc.constant('snapshot') }) },
);
const history = fc.record({
  actions: fc.array(action, { minLength: 80, maxLength: 160, size: 'max' }),
  points: fc.array(fc.nat(), { minLength: POINTS_EACH, maxLength: POINTS_EACH }),
});

/** Carries out a history, and returns what etcd held after each revision, with the lease of each key that has one. */
async function play(site: Site, client: ReturnType<typeof etcdClient>, actions) {
  const leases = new Map<string, number>();
  const pick = (n: number | undefined) => (n === undefined ? undefined : [...leases.keys()][n % leases.size]);
  const withLease = (request) => ({ ...request, lease: pick(request.lease) });
  const held = new Map<number, { keys: Awaited<ReturnType<typeof readAll>>; ttls: Map<string, number> }>();
  let revision = 1;
  for (const it of actions) {
    if (it.do === 'put') await client.kv.put(withLease(it.put));
    if (it.do === 'delete') await client.kv.deleteRange({ key: it.key, range_end: it.end });
    if (it.do === 'transaction') {
      const steps = it.steps.map(({ put, isDelete }) =>
        isDelete ? { request_delete_range: { key: put.key } } : { request_put: withLease(put) },
      );
      const compare = [
        { key: it.ifExists, target: 'Version' as const, result: 'Greater' as const, version: 0 },
      ];
      await client.kv.txn({ compare, success: steps, failure: steps.slice(1).reverse() });
    }
    if (it.do === 'grant') leases.set((await client.leaseClient.leaseGrant({ TTL: it.ttl })).ID, it.ttl);
    if (it.do === 'revoke' && leases.size > 0) {
      const ID = pick(it.lease);
      leases.delete(ID);
      await client.leaseClient.leaseRevoke({ ID });
    }
    if (it.do === 'compact')
      await client.kv
        .compact({ revision: Math.max(1, revision - it.back) })
        .catch((error) => expect(error.message).toContain('compacted'));
    if (it.do === 'snapshot') await site.quorate.snapshots.save('prod');
    revision = Number((await client.kv.range({ key: Buffer.from('any') })).header.revision);
    held.set(revision, { keys: await readAll(client, revision), ttls: new Map(leases) });
  }
  return { held, leases };
}

/** Restores a file with stock tools, and hands a client of a stock etcd on it to `use`. */
async function withStockRestore(
  site: Site,
  file: string,
  urls: string[],
  use: (client: ReturnType<typeof etcdClient>) => Promise<void>,
) {
  const data = join(site.dir, 'stock');
  // This has bbolt check every page of the file.
  expect(await site.spawn([(await etcd35()).etcdutl, 'snapshot', 'status', file]).exited).toMatchObject({
    code: 0,
  });
  expect(
    await site.spawn([stockRestoreTool(), 'snapshot', 'restore', file, `--data-dir=${data}`]).exited,
  ).toMatchObject({ code: 0 });
  const flags = [
    `--listen-client-urls=${urls[0]}`,
    `--advertise-client-urls=${urls[0]}`,
    `--listen-peer-urls=${urls[1]}`,
  ];
  const etcd = site.spawn([programs.etcd, `--data-dir=${data}`, ...flags]);
  await until('the restored etcd answers', () => withEtcd(urls[0], readAll));
  await withEtcd(urls[0], use);
  await etcd.stop();
  await rm(data, { recursive: true });
}

test('any revision of a random history is restored exactly as real etcd held it', {
  timeout: HISTORIES * 60_000,
}, async ({ site }) => {
  await site.startServer();
  await site.startAgents(['a']);
  const { endpoints } = await site.form('prod', ['a'], { tls: 'off' });
  const urls = [0, 1].map(() => `http://127.0.0.1:${site.ports.take()}`);
  const file = join(site.dir, 'point.db');
  let restored = 0;

  const property = fc.asyncProperty(history, async ({ actions, points }) => {
    await whenSaving(site, 'prod');
    const { held, leases } = await withEtcd(endpoints[0], (client) => play(site, client, actions));
    const ranges = await site.quorate.snapshots.ranges('prod');
    const revisions = [...held.keys()];
    for (const toRevision of points.map((n) => revisions[n % revisions.length])) {
      const building = site.quorate.snapshots.build('prod', { toRevision });
      // On a slow machine, a compaction can overtake the watch. That must show as a gap.
      if (!ranges.some(({ from, to }) => from.revision <= toRevision && toRevision <= to.revision)) {
        await expect(building).rejects.toMatchObject({ code: 'point-not-restorable' });
        continue;
      }
      await site.quorate.snapshots.get('prod', file, { id: (await building).id, overwrite: true });
      await withStockRestore(site, file, urls, async (client) => {
        const { keys, ttls } = held.get(toRevision);
        expect(await readAll(client)).toEqual(keys);
        // Each lease that is still alive has its time, and every lease takes exactly its own keys with it.
        for (const ID of new Set(keys.map(({ lease }) => lease).filter((id) => id !== '0'))) {
          const { grantedTTL } = await client.leaseClient.leaseTimeToLive({ ID });
          expect(leases.has(ID) ? [ttls.get(ID)] : [ttls.get(ID), 60]).toContain(Number(grantedTTL));
        }
        const { header } = await client.put('after').value('the restore');
        expect(Number(header.revision)).toBe(toRevision + 1);
        await client.delete().key('after');
        for (const ID of ttls.keys()) await client.leaseClient.leaseRevoke({ ID }).catch(Boolean);
        expect(await readAll(client)).toEqual(keys.filter(({ lease }) => lease === '0'));
      });
      restored++;
    }
    await withEtcd(endpoints[0], async (client) => {
      for (const ID of leases.keys()) await client.leaseClient.leaseRevoke({ ID });
    });
  });
  await fc.assert(property, { seed: 2379, numRuns: HISTORIES, endOnFailure: true });
  expect(restored).toBeGreaterThan((HISTORIES * POINTS_EACH) / 2);
});
