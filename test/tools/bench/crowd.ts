import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { TIMING } from '../../../shared/contracts/timing.ts';
import type { ClusterView, LoggedEvent } from '../../../shared/sdk/index.ts';
import type { Site } from '../../support/site.ts';
import { type BareMember, bareMember, formBare, STAGGER_MS } from './bare.ts';
import { type Benchmark, type Figure, interleave } from './benchmark.ts';
import { withSite } from './sites.ts';
import { median, worst } from './statistics.ts';

const HOSTS = ['a', 'b', 'c'];
const CLUSTERS = 20;
/** Often enough to catch a wrong verdict, which stands until a later probe, and too seldom to add much load. */
const LOOK_MS = TIMING.probeIntervalMs / 2;
/** As an agent with this many members polls them. */
const POLL_MS = TIMING.pendingProbeMs * CLUSTERS;
/** The clusters are watched for this long after the last has formed, which any verdict that was put off needs. */
const AFTERMATH_MS = TIMING.steadyMs + TIMING.sweepMs;

interface Sample {
  /** When each cluster had formed, in milliseconds from the common start. */
  formedMs: number[];
  /** What was said of a cluster or a member that is not true of one that is only slow. */
  slanders?: string[];
  unhealthy?: number;
}

async function timeEach<T>(items: T[], form: (item: T) => Promise<unknown>): Promise<number[]> {
  const startedAt = performance.now();
  return Promise.all(items.map((item) => form(item).then(() => performance.now() - startedAt)));
}

/** Nothing is struck here. A member is rightly `down` only until it has first voted, and a cluster never `unavailable`. */
function slandersIn({ name, health, summary, members }: ClusterView): string[] {
  const voters = members.filter(({ stage }) => stage === 'voter');
  const fine = ['healthy', ...(voters.length < members.length ? ['forming', 'degraded'] : [])];
  return [
    ...(fine.includes(health) ? [] : [`view: ${summary}`]),
    ...voters.filter((it) => it.health !== 'up').map((it) => `view: ${it.host} of ${name} is ${it.health}`),
  ];
}

function slanderOf(event: LoggedEvent, index: number, events: LoggedEvent[]): string[] {
  const formed = events
    .slice(0, index)
    .some((it) => it.type === 'operation.done' && it.cluster === event.cluster);
  const fine = formed ? ['healthy'] : ['healthy', 'degraded'];
  const isBad =
    ['member.failed', 'member.blocked', 'operation.failed'].includes(event.type) ||
    (event.type === 'cluster.health-changed' && !fine.includes(event.health));
  return isBad ? [`log: ${JSON.stringify(event)}`] : [];
}

async function withQuorate(site: Site, run: number): Promise<Sample> {
  const { quorate } = site;
  const names = Array.from({ length: CLUSTERS }, (_, index) => `run-${run}-${index}`);
  const slanders = new Set<string>();
  let views: ClusterView[] = [];
  let watchUntil = Infinity;
  const watch = async () => {
    while (performance.now() < watchUntil) {
      await delay(LOOK_MS);
      views = await quorate.clusters();
      for (const slander of views.flatMap(slandersIn)) slanders.add(slander);
    }
  };
  const [formedMs] = await Promise.all([
    timeEach(names, async (name) => (await quorate.send(name, 'form', { hosts: HOSTS })).wait()).finally(
      () => {
        watchUntil = performance.now() + AFTERMATH_MS;
      },
    ),
    watch(),
  ]);
  const events = (await site.events()).filter((event) => 'cluster' in event && names.includes(event.cluster));

  await Promise.all(
    views.map(async ({ name, incarnation }) =>
      (await quorate.send(name, 'destroy', { confirm: incarnation })).wait(),
    ),
  );
  for (const host of HOSTS) await rm(join(site.agentDir(host), 'etcd', 'set-aside'), { recursive: true });
  return {
    formedMs,
    slanders: [...slanders, ...events.flatMap(slanderOf)],
    unhealthy: CLUSTERS - views.filter(({ health }) => health === 'healthy').length,
  };
}

async function withScript(clusters: BareMember[][]): Promise<Sample> {
  const etcds = [];
  const formedMs = await timeEach(clusters, async (members) =>
    etcds.push(...(await formBare(members, STAGGER_MS, POLL_MS))),
  );
  await Promise.all(etcds.map((etcd) => etcd.discard()));
  return { formedMs };
}

async function measure(site: Site, bareSite: Site, runs: number): Promise<Figure[]> {
  await site.startServer();
  await site.startAgents(HOSTS, { pairs: CLUSTERS });
  const clusters = Array.from({ length: CLUSTERS }, () => HOSTS.map((host) => bareMember(bareSite, host)));
  const samples = await interleave<'quorate' | 'script', Sample>(runs, {
    quorate: (run) => withQuorate(site, run),
    script: () => withScript(clusters),
  });

  const slanders = samples.quorate.flatMap((sample) => sample.slanders);
  for (const slander of slanders) console.warn(slander);
  const figure = (name: string, statistic: (samples: number[]) => number): Figure => {
    const of = (side: Sample[]) => median(side.map(({ formedMs }) => statistic(formedMs)));
    const baseline = {
      name: `bare etcds, ${STAGGER_MS} ms apart in each cluster`,
      value: of(samples.script),
    };
    return { name, value: of(samples.quorate), baseline };
  };
  return [
    figure('until half have formed, median', median),
    { ...figure('until all have formed, median', worst), target: { ratioAtMost: 1.5 } },
    {
      name: 'not healthy afterwards, in all runs',
      value: samples.quorate.reduce((sum, { unhealthy }) => sum + unhealthy, 0),
      unit: 'clusters',
      target: { atMost: 0 },
    },
    {
      name: 'called failed or down, in all runs',
      value: slanders.length,
      unit: 'times',
      target: { atMost: 0 },
    },
  ];
}

export default {
  title: `form ${CLUSTERS} clusters of three at once through the SDK, on three hosts`,
  runs: 3,
  // One site has too few ports for both sides.
  measure: (runs) => withSite((site) => withSite((bareSite) => measure(site, bareSite, runs))),
} satisfies Benchmark;
