import { setTimeout as delay } from 'node:timers/promises';
import { formWhole, isWhole } from '../../support/health.ts';
import type { Benchmark } from './benchmark.ts';
import { minimalClient } from './minimal.ts';
import { withSite } from './sites.ts';
import { median, worst } from './statistics.ts';
import { cpuMs, residentMiB } from './usage.ts';

const HOSTS = ['a', 'b', 'c'];
const SETTLE_MS = 30_000;
const SAMPLE_EVERY_MS = 1000;

/** A process's memory once a second, and its share of a core over all that time. */
async function observe(pid: number, samples: number) {
  const [startedAt, spentMs] = [performance.now(), cpuMs(pid)];
  const memory: number[] = [];
  while (memory.length < samples) {
    await delay(SAMPLE_EVERY_MS);
    memory.push(residentMiB(pid));
  }
  return { memory, cpuPercent: (100 * (cpuMs(pid) - spentMs)) / (performance.now() - startedAt) };
}

const medianOfFirst = (memory: number[]) => median(memory.slice(0, Math.ceil(memory.length / 4)));
/** A Node process goes on growing for minutes, so it is the last quarter of the samples that counts. */
const medianOfLast = (memory: number[]) => medianOfFirst(memory.toReversed());
const growth = (memory: number[]) => medianOfLast(memory) - medianOfFirst(memory);

export default {
  title: 'the worst of three idle agents with a member each, sampled once a second after 30 s',
  runs: 300,
  measure: (runs) =>
    withSite(async (site) => {
      await site.startServer();
      await site.startAgents(HOSTS);
      const client = site.spawn(await minimalClient(site));
      await client.printed('connected');
      await formWhole(site, 'bench', HOSTS);
      await delay(SETTLE_MS);

      const pids = [client.pid, ...HOSTS.map((host) => site.services.get(host).pid)];
      const [bare, ...agents] = await Promise.all(pids.map((pid) => observe(pid, runs)));
      // An agent that had lost its member would have had less to do.
      if (!isWhole(await site.quorate.cluster('bench'))) throw new Error('the cluster did not stay whole');

      const figure = (name: string, unit: string, of: (seen: typeof bare) => number) => ({
        name,
        unit,
        value: worst(agents.map(of)),
        baseline: { name: 'one NATS connection', value: of(bare) },
      });
      const memory = (name: string, statistic: (samples: number[]) => number) =>
        figure(`resident memory, ${name}`, 'MiB', (seen) => statistic(seen.memory));
      return [
        { ...memory('at the end', medianOfLast), target: { ratioAtMost: 2.5 } },
        memory('highest', worst),
        { ...memory('growth', growth), baseline: undefined },
        {
          ...figure('CPU', '% of a core', (seen) => seen.cpuPercent),
          baseline: undefined,
          target: { atMost: 2 },
        },
      ];
    }),
} satisfies Benchmark;
