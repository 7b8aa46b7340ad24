import { setTimeout as delay } from 'node:timers/promises';
import type { Site } from '../../support/site.ts';
import { type BareEtcd, type BareMember, bareMember, formBare } from './bare.ts';
import { BareCluster } from './bare-cluster.ts';
import { type Benchmark, type Figure, timed } from './benchmark.ts';
import { withSite } from './sites.ts';
import { longestStall } from './stall.ts';
import { median, worst } from './statistics.ts';

const HOSTS = ['a', 'b', 'c', 'd', 'e'];
/** etcd changes no membership until its voters have been connected for 5 s, and shows nowhere that they have. */
const SETTLE_MS = 5500;
/** What Quorate may add to the script's time for each member that it starts, in bare formations of three. */
const ALLOWANCE = 0.6;

const PHASES = ['replace', 'grow', 'stall'] as const;
/** One cluster's life, from three members on. Each phase starts settled and gives its figure in milliseconds. */
type Contender = Record<(typeof PHASES)[number], () => Promise<number>> & { end(): Promise<unknown> };

async function withQuorate(site: Site, name: string): Promise<Contender> {
  const { quorate } = site;
  const change = async (verb, body) => (await quorate.send(name, verb, body)).wait();
  const { incarnation } = await site.form(name, HOSTS.slice(0, 3));
  let dead: string;
  return {
    async replace() {
      const { leader, members } = await quorate.cluster(name);
      dead = members.find(({ host }) => host !== leader).host;
      await site.killHost(dead);
      await site.viewWhere(name, (view) => view.members.some(({ health }) => health === 'down'));
      const ms = await timed(() => change('replace', { old: dead, new: 'd' }));
      await site.startAgents([dead]);
      return ms;
    },
    grow: () => timed(() => change('add', { hosts: [dead, 'e'] })),
    async stall() {
      const { leader, members } = await quorate.cluster(name);
      const staying = members.filter(({ host }) => host !== leader).map(({ clientUrl }) => clientUrl);
      return longestStall(staying, () => change('remove', { hosts: [leader] }));
    },
    end: () => change('destroy', { confirm: incarnation }),
  };
}

function withScript(site: Site, founders: BareEtcd[], [d, e]: BareMember[]): Contender {
  let etcds = founders;
  let dead: BareEtcd;
  const phase = (work: (cluster: BareCluster) => Promise<number>) => async () => {
    const cluster = await BareCluster.of(etcds);
    const ms = await work(cluster).finally(() => cluster.close());
    etcds = cluster.etcds;
    return ms;
  };
  return {
    replace: phase(async (cluster) => {
      [dead] = cluster.followers;
      await dead.discard();
      return timed(() => cluster.remove(dead).then(() => cluster.add([d])));
    }),
    grow: phase((cluster) => timed(() => cluster.add([dead, e]))),
    stall: phase((cluster) =>
      longestStall(
        cluster.followers.map(({ clientUrl }) => clientUrl),
        () => cluster.removeLeader(site),
      ),
    ),
    end: () => Promise.all(etcds.map((etcd) => etcd.discard())),
  };
}

async function measure(site: Site, runs: number): Promise<Figure[]> {
  await site.startServer();
  await site.startAgents(HOSTS);
  const places = HOSTS.map((host) => bareMember(site, host));
  const formations: number[] = [];
  const samples = {
    quorate: { replace: [], grow: [], stall: [] },
    script: { replace: [], grow: [], stall: [] },
  };

  // Both clusters live side by side, so that they settle at once. Each is timed while the other idles.
  for (let run = 0; run < runs; run++) {
    let founders: BareEtcd[];
    formations.push(
      await timed(async () => {
        founders = await formBare(places.slice(0, 3));
      }),
    );
    const contenders = {
      script: withScript(site, founders, places.slice(3)),
      quorate: await withQuorate(site, `run-${run}`),
    };
    const order = run % 2 === 0 ? ['quorate', 'script'] : ['script', 'quorate'];
    for (const phase of PHASES) {
      await delay(SETTLE_MS);
      for (const name of order) samples[name][phase].push(await contenders[name][phase]());
    }
    await Promise.all(order.map((name) => contenders[name].end()));
  }

  const figure = (name: string, phase: string, baseline: string, statistic = median) => ({
    name,
    value: statistic(samples.quorate[phase]),
    baseline: { name: baseline, value: statistic(samples.script[phase]) },
  });
  const starting = (members: number, name: string, phase: string): Figure => ({
    ...figure(name, phase, 'script'),
    target: { atMost: median(samples.script[phase]) + members * ALLOWANCE * median(formations) },
  });
  const etcdctl = 'etcdctl member remove';
  return [
    starting(2, 'three members to five, median', 'grow'),
    starting(1, 'replace a dead member of three, median', 'replace'),
    {
      ...figure('longest write stall as the leader of five leaves, median', 'stall', etcdctl),
      target: { ratioAtMost: 0.25 },
    },
    figure('the same, worst run', 'stall', etcdctl, worst),
    { name: `bare formation of three (${ALLOWANCE} allowed a member started)`, value: median(formations) },
  ];
}

export default {
  title: 'change the members of a settled cluster through the SDK',
  runs: 6,
  measure: (runs) => withSite((site) => measure(site, runs)),
} satisfies Benchmark;
