import { rm } from 'node:fs/promises';
import { basename, join } from 'node:path';
import type { Site } from '../../support/site.ts';
import { type BareEtcd, type BareMember, bareMember, formBare, STAGGER_MS } from './bare.ts';
import { type Benchmark, type Figure, interleave } from './benchmark.ts';
import { type Timeline, timelineOf } from './form-timeline.ts';
import { withSite } from './sites.ts';
import { mean, median, quantile, worst } from './statistics.ts';

const HOSTS = ['a', 'b', 'c'];
const STALL_MS = 2000;
const BASELINES = { apart: `bare etcds, ${STAGGER_MS} ms apart`, atOnce: 'bare etcds, at once' };

const p95 = (samples: number[]) => quantile(samples, 0.95);
const stalls = (samples: number[]) => samples.filter((ms) => ms >= STALL_MS).length;

export async function withQuorate(site: Site, name: string): Promise<Timeline> {
  const { quorate } = site;
  const logOf = async (host: string) =>
    join(site.agentDir(host), 'logs', `${basename(await site.dataFolder(host, name))}.log`);
  const timeline = await timelineOf(
    async () => (await quorate.send(name, 'form', { hosts: HOSTS })).wait(),
    () => Promise.all(HOSTS.map(logOf)),
  );
  const { incarnation } = await quorate.cluster(name);
  await (await quorate.send(name, 'destroy', { confirm: incarnation })).wait();
  // Each member has reserved 128 MB for its raft log.
  for (const host of HOSTS) await rm(join(site.agentDir(host), 'etcd', 'set-aside'), { recursive: true });
  return timeline;
}

export async function withScript(members: BareMember[], apartMs: number): Promise<Timeline> {
  let etcds: BareEtcd[] = [];
  const timeline = await timelineOf(
    async () => {
      etcds = await formBare(members, apartMs);
    },
    async () => etcds.map(({ log }) => log),
  );
  await Promise.all(etcds.map((etcd) => etcd.discard()));
  return timeline;
}

async function measure(site: Site, runs: number): Promise<Figure[]> {
  await site.startServer();
  await site.startAgents(HOSTS);
  const members = HOSTS.map((host) => bareMember(site, host));

  // Each cluster is gone before the next run starts, so that no side is timed beside another's etcds.
  const samples = await interleave(runs, {
    apart: () => withScript(members, STAGGER_MS),
    quorate: (run) => withQuorate(site, `run-${run}`),
    atOnce: () => withScript(members, 0),
  });

  const figure = (
    name: string,
    statistic: (samples: number[]) => number,
    baseline: keyof typeof BASELINES,
    span = ({ done }: Timeline) => done,
  ): Figure => ({
    name,
    value: statistic(samples.quorate.map(span)),
    baseline: { name: BASELINES[baseline], value: statistic(samples[baseline].map(span)) },
  });
  const phase = (name: string, span: (timeline: Timeline) => number) =>
    figure(`  ${name}`, mean, 'apart', span);
  return [
    { ...figure('median', median, 'apart'), target: { ratioAtMost: 1.3 } },
    // Means, since they add up. etcd draws the time of its first election from steps of 100 ms, so medians jump.
    figure('mean', mean, 'apart'),
    phase('until the first etcd runs', (it) => it.firstStart),
    phase('from then until the last runs', (it) => it.lastStart - it.firstStart),
    phase('from then until a leader is elected', (it) => it.elected - it.lastStart),
    phase('from then until the caller knows', (it) => it.done - it.elected),
    { ...figure('95th percentile', p95, 'atOnce'), target: { ratioAtMost: 0.6 } },
    figure('slowest', worst, 'atOnce'),
    { ...figure('stalls of 2 s or more', stalls, 'atOnce'), unit: 'runs', target: { atMost: 0 } },
  ];
}

export default {
  title: 'form three members through the SDK, until all three vote',
  runs: 100,
  measure: (runs) => withSite((site) => measure(site, runs)),
} satisfies Benchmark;
