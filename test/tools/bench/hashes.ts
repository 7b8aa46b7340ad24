import { TIMING } from '../../../shared/contracts/timing.ts';
import type { Site } from '../../support/site.ts';
import { etcdClient } from '../../support/writer.ts';
import { type Benchmark, type Figure, timed } from './benchmark.ts';
import { fill } from './fill.ts';
import { withSite } from './sites.ts';
import { longestStall } from './stall.ts';
import { median } from './statistics.ts';

const MIB = 1024 ** 2;
const SIZES_MIB = [10, 100, 1024];

async function measure(site: Site, runs: number): Promise<Figure[]> {
  await site.startServer();
  await site.startAgents(['a']);
  const set = { 'quota-backend-bytes': `${2048 * MIB}` };
  const { endpoints } = await site.form('bench', ['a'], { set, snapshots: { everyMs: 0 } });
  const client = etcdClient(endpoints[0], 60_000);
  site.onClose(() => client.close());
  const hash = () => client.maintenance.client.exec('Maintenance', 'HashKV', {});
  const { leastMs, mostMs, timesCost } = TIMING.hashChecks;

  const figures: Figure[] = [];
  for (const size of SIZES_MIB) {
    await fill(endpoints[0], size * MIB);
    const [costs, stalls, quiet] = [[], [], []];
    for (let run = 0; run < runs; run++) {
      stalls.push(await longestStall(endpoints, async () => costs.push(await timed(hash))));
      quiet.push(await longestStall(endpoints, async () => undefined));
    }
    const intervalMs = Math.min(mostMs, Math.max(leastMs, median(costs) * timesCost));
    figures.push(
      { name: `${size} MiB: one hash, median`, value: median(costs) },
      {
        name: `${size} MiB: longest write stall on that member, median`,
        value: median(stalls),
        baseline: { name: 'with no hash', value: median(quiet) },
      },
      { name: `${size} MiB: time between comparisons`, value: intervalMs / 60_000, unit: 'min' },
    );
  }
  return figures;
}

export default {
  title: "hash a member's data, as each comparison does, while a client writes to that member",
  runs: 5,
  measure: (runs) => withSite((site) => measure(site, runs)),
} satisfies Benchmark;
