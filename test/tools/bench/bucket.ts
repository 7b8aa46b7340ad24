import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { startObjectStore } from '../../support/object-store.ts';
import { whenSaving, withEtcd, write } from '../../support/points.ts';
import type { Site } from '../../support/site.ts';
import { until } from '../../support/until.ts';
import { type Benchmark, type Figure, timed } from './benchmark.ts';
import { fill } from './fill.ts';
import { withSite } from './sites.ts';
import { worst } from './statistics.ts';
import { succeeds, watched } from './watched.ts';

const MIB = 1024 ** 2;
const [SMALL_MIB, LARGE_MIB] = [100, Number(process.env.QUORATE_BENCH_SNAPSHOT_MIB ?? 1024)];
const WRITING_MS = 20_000;

type Store = Awaited<ReturnType<typeof startObjectStore>>;

/** Writes without a pause, and returns the longest time for which an acknowledged write was not in the bucket. */
async function measureExposure(s3: Store, endpoint: string): Promise<number> {
  const unsaved: { revision: number; at: number }[] = [];
  const deadline = performance.now() + WRITING_MS;
  const writing = withEtcd(endpoint, async (client) => {
    while (performance.now() < deadline)
      unsaved.push({
        revision: Number((await client.put('key').value('x')).header.revision),
        at: performance.now(),
      });
  });
  const waits: number[] = [];
  while (performance.now() < deadline || unsaved.length > 0) {
    const saved = worst([0, ...(await s3.keys(/changes/)).map((key) => Number(/\/(\d{16})-/.exec(key)[1]))]);
    for (const { at } of unsaved.splice(0, unsaved.findLastIndex(({ revision }) => revision <= saved) + 1))
      waits.push(performance.now() - at);
    await delay(50);
  }
  await writing;
  return worst(waits);
}

async function measure(site: Site): Promise<Figure[]> {
  const s3 = await startObjectStore(site);
  site.moreEnv.AWS_ENDPOINT_URL = s3.directEndpoint;
  await site.startServer(...s3.flags);
  await site.startAgents(['a']);
  const set = { 'quota-backend-bytes': `${(2 * LARGE_MIB + 100) * MIB}` };
  const [endpoint] = (await site.form('bench', ['a'], { set })).endpoints;
  await whenSaving(site, 'bench');
  const exposureMs = await measureExposure(s3, endpoint);

  async function atSize(mebibytes: number) {
    await fill(endpoint, mebibytes * MIB);
    await site.quorate.snapshots.ranges('bench');
    const save = await watched(site, 'snapshot', 'save', 'bench');
    const stockMs = await timed(() =>
      succeeds(site.etcdctl([endpoint], 'snapshot', 'save', join(site.dir, 'stock.db'))),
    );
    const verify = await watched(site, 'snapshot', 'verify', 'bench');
    const revision = await write(endpoint, 'key', 'y');
    await site.quorate.snapshots.ranges('bench');
    await until('the changes are sent', async () => (await s3.keys(new RegExp(`0${revision}-`))).length > 0);
    await rm(join(site.snapshotDir, 'bench'), { recursive: true });
    const restore = await watched(
      site,
      'restore',
      'bench',
      '--to-revision',
      `${revision}`,
      '--yes',
      '--accept-rewind',
    );
    await whenSaving(site, 'bench');
    await until(
      'all is sent',
      async () => !(await site.quorate.snapshots.list('bench')).some(({ pending }) => pending),
      300_000,
      1000,
    );
    return { save, verify, restore, stockMs };
  }
  const [small, large] = [await atSize(SMALL_MIB), await atSize(LARGE_MIB)];
  const steps = { save: 'save', verify: 'verify', restore: 'restore a point from the bucket' };
  return [
    { name: 'longest time from a write to the bucket', value: exposureMs, target: { atMost: 5000 } },
    ...Object.entries(steps).flatMap(([step, name]) => [
      {
        name: `${name}, ${LARGE_MIB} MiB`,
        value: large[step].ms,
        baseline: { name: 'etcdctl snapshot save', value: large.stockMs },
      },
      ...['agent', 'server'].map((who) => ({
        name: `${name}, peak memory of the ${who}`,
        unit: 'MiB',
        value: large[step][who],
        baseline: { name: `at ${SMALL_MIB} MiB`, value: small[step][who] },
        target: { ratioAtMost: 1.25 },
      })),
    ]),
  ];
}

export default {
  title: `keep ${SMALL_MIB} and ${LARGE_MIB} MiB in an S3 server on loopback, encrypted`,
  runs: 1,
  measure: () => withSite(measure),
} satisfies Benchmark;
