import { randomBytes } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import { whenSaving, withEtcd } from '../../support/points.ts';
import type { Site } from '../../support/site.ts';
import { type Benchmark, type Figure, interleave, timed } from './benchmark.ts';
import { withSite } from './sites.ts';
import { median } from './statistics.ts';

const WRITERS = 32;
const WRITING_MS = 8000;
const REPLAYED = 10_000;
const VALUE = randomBytes(256);

/** Returns how many writes a second the writers get through. Each run begins with a short history. */
const measureThroughput = (endpoint: string) =>
  withEtcd(endpoint, async (client) => {
    const { header } = await client.maintenance.status();
    await client.kv.compact({ revision: header.revision, physical: true }).catch(Boolean);
    let writes = 0;
    const deadline = performance.now() + WRITING_MS;
    const write = async () => {
      while (performance.now() < deadline) await client.put(`key-${writes++ % 1000}`).value(VALUE);
    };
    return (1000 / (await timed(() => Promise.all(Array.from({ length: WRITERS }, write))))) * writes;
  });

async function measure(site: Site, runs: number): Promise<Figure[]> {
  await site.startServer();
  await site.startAgents(['a', 'b', 'c']);
  const [endpoint] = (await site.form('bench', ['a', 'b', 'c'])).endpoints;
  const withSaving = (continuousBackup: boolean) => async () => {
    await site.quorate.send('bench', 'policy', { continuousBackup });
    // A new base lets the saving begin at the present, with nothing to catch up on.
    await site.quorate.snapshots.save('bench');
    await site.viewWhere(
      'bench',
      ({ snapshots }) => snapshots.changes === (continuousBackup ? 'saving' : 'off'),
    );
    await delay(1000);
    const rate = await measureThroughput(endpoint);
    await site.quorate.snapshots.ranges('bench');
    await site.quorate.send('bench', 'policy', { continuousBackup: false });
    await site.viewWhere('bench', ({ snapshots }) => snapshots.changes === 'off');
    await site.quorate.snapshots.save('bench');
    return rate;
  };
  await measureThroughput(endpoint);
  await site.quorate.snapshots.save('bench');
  const rates = await interleave(runs, { on: withSaving(true), off: withSaving(false) });

  await site.quorate.send('bench', 'policy', { continuousBackup: true });
  const { snapshots } = await whenSaving(site, 'bench');
  const writingMs = await withEtcd(endpoint, (client) =>
    timed(async () => {
      for (let n = 0; n < REPLAYED; n++) await client.put(`new-${n}`).value(VALUE);
    }),
  );
  const [{ to }] = await site.quorate.snapshots.ranges('bench');
  const point = { toRevision: to.revision, base: snapshots.latest.id };
  const { replays } = await interleave(runs, {
    replays: () => timed(() => site.quorate.snapshots.build('bench', point)),
  });
  const { incarnation: confirm } = await site.quorate.cluster('bench');
  const restoring = { confirm, toRevision: to.revision, acceptRewind: true };
  const restoreMs = await timed(async () => (await site.quorate.send('bench', 'restore', restoring)).wait());
  const written = { name: 'one client writing them', value: (1000 * REPLAYED) / writingMs };
  return [
    {
      name: `throughput of ${WRITERS} writers, with saving on`,
      unit: 'writes/s',
      value: median(rates.on),
      baseline: { name: 'off', value: median(rates.off) },
      target: { ratioAtLeast: 0.9 },
    },
    {
      name: `replay of ${REPLAYED} changes into a stored snapshot`,
      unit: 'changes/s',
      value: (1000 * REPLAYED) / median(replays),
      baseline: written,
      target: { ratioAtLeast: 5 },
    },
    {
      name: 'the whole restore to that point, once',
      unit: 'changes/s',
      value: (1000 * REPLAYED) / restoreMs,
      baseline: written,
    },
  ];
}

export default {
  title: 'save the changes of three members continuously, over TLS, and replay them',
  runs: 7,
  measure: (runs) => withSite((site) => measure(site, runs)),
} satisfies Benchmark;
