import { type BareEtcd, bareMember, formBare } from './bare.ts';
import { type Benchmark, interleave, timed } from './benchmark.ts';
import { withSite } from './sites.ts';
import { median, quantile, worst } from './statistics.ts';

const HOSTS = ['a', 'b', 'c'];
const STALL_MS = 2000;

const stalls = (samples: number[]) => samples.filter((ms) => ms >= STALL_MS).length;

export default {
  title: 'form three members through the SDK, until all three vote',
  runs: 50,
  measure: (runs) =>
    withSite(async (site) => {
      await site.startServer();
      await site.startAgents(HOSTS);
      const members = HOSTS.map((host) => bareMember(site, host));

      // Each cluster is gone before the next run starts, so that neither side is timed beside the other's etcds.
      const { quorate, script } = await interleave(runs, {
        async quorate(run) {
          const name = `run-${run}`;
          const ms = await timed(async () =>
            (await site.quorate.send(name, 'form', { hosts: HOSTS })).wait(),
          );
          const { incarnation } = await site.quorate.cluster(name);
          await (await site.quorate.send(name, 'destroy', { confirm: incarnation })).wait();
          return ms;
        },
        async script() {
          let etcds: BareEtcd[] = [];
          const ms = await timed(async () => {
            etcds = await formBare(members);
          });
          await Promise.all(etcds.map((etcd) => etcd.discard()));
          return ms;
        },
      });

      const figure = (name: string, statistic: (samples: number[]) => number) => ({
        name,
        value: statistic(quorate),
        baseline: { name: 'bare etcds, 100 ms apart', value: statistic(script) },
      });
      return [
        { ...figure('median', median), target: { ratioAtMost: 1.5 } },
        figure('90th percentile', (samples) => quantile(samples, 0.9)),
        figure('slowest', worst),
        { ...figure('stalls of 2 s or more', stalls), unit: 'runs', target: { atMost: 0 } },
      ];
    }),
} satisfies Benchmark;
