import { setTimeout as delay } from 'node:timers/promises';
import { connect } from 'nats';
import { Report } from '../../../shared/contracts/report.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import type { ClusterView } from '../../../shared/sdk/index.ts';
import { followersOf, formWhole, memberOn } from '../../support/health.ts';
import { plainLogin } from '../../support/plain-nats.ts';
import type { Site } from '../../support/site.ts';
import { until } from '../../support/until.ts';
import { type Benchmark, type Figure, interleave, timed } from './benchmark.ts';
import { withSite } from './sites.ts';
import { median, worst } from './statistics.ts';

const HOSTS = ['a', 'b', 'c'];
const SPARE = 'd';
const WAIT_MS = 10_000;
/** etcd changes no membership until its voters have been connected for 5 s. */
const SETTLE_MS = 5500;

interface Sample {
  ms: number;
  /** How much of that passed before the autopilot's first act. */
  lateMs?: number;
}

/**
 * Returns the moment from which both other members have failed to reach one, which is when the policy's wait begins.
 * It is read from their agents' reports, since the view gives the end of the wait only in whole seconds.
 */
async function findStartOfWait(site: Site, view: ClusterView, dead: string): Promise<number> {
  const nats = await connect(plainLogin(site, 'control-plane'));
  const failingSince = async (host: string) => {
    for await (const message of nats.subscribe(subjects.from('host', host, subjects.report(host)))) {
      const arrivedAt = performance.now();
      const probe = Report.parse(message.json())
        .members.flatMap(({ sightings }) => sightings)
        .find(({ id, failures }) => id === memberOn(view, dead).id && failures > 0);
      if (probe) return arrivedAt - probe.ageMs;
    }
  };
  const peers = HOSTS.filter((host) => host !== dead);
  return Math.max(...(await Promise.all(peers.map(failingSince)).finally(() => nats.close())));
}

/** Forms a cluster, kills a follower's host, and leaves its replacement to `heal`. */
async function afterDeath(
  site: Site,
  name: string,
  replaceAfterMs: number,
  heal: (view: ClusterView, dead: string, healed: () => Promise<unknown>) => Promise<Sample>,
): Promise<Sample> {
  const { quorate } = site;
  await formWhole(site, name, HOSTS, { policy: { replaceAfterMs } });
  // The random part lets the wait end at any point between two of the controller's sweeps.
  await delay(SETTLE_MS + 2000 * Math.random());
  const view = await quorate.cluster(name);
  const [dead] = followersOf(view);
  const hosts = [...HOSTS.filter((host) => host !== dead), SPARE];
  await site.killHost(dead);
  const sample = await heal(view, dead, () => quorate.wait(name, ['healthy', `hosts=${hosts}`]));
  await site.startAgents([dead]);
  await (await quorate.send(name, 'destroy', { confirm: view.incarnation })).wait();
  await until('every etcd has stopped', async () => (await site.etcdPids()).length === 0);
  return sample;
}

async function measure(site: Site, runs: number): Promise<Figure[]> {
  await site.startServer();
  await Promise.all([site.startAgents(HOSTS), site.startAgents([SPARE], { args: ['--spare'] })]);
  const { automatic, manual } = await interleave(runs, {
    automatic: (run) =>
      afterDeath(site, `automatic-${run}`, WAIT_MS, async (view, dead, healed) => {
        const endOfWait = (await findStartOfWait(site, view, dead)) + WAIT_MS;
        await healed();
        const ms = performance.now() - endOfWait;
        const [first] = (await site.quorate.cluster(view.name)).autopilot.recent;
        return { ms, lateMs: Date.parse(first.at) - (performance.timeOrigin + endOfWait) };
      }),
    manual: (run) =>
      afterDeath(site, `manual-${run}`, 0, async ({ name }, dead, healed) => {
        await site.viewWhere(name, (view) => memberOn(view, dead).health === 'down');
        const replace = () => site.quorate.send(name, 'replace', { old: dead, new: SPARE });
        return { ms: await timed(() => replace().then(healed)) };
      }),
  });

  const figure = (name: string, statistic: typeof median): Figure => ({
    name,
    value: statistic(automatic.map(({ ms }) => ms)),
    baseline: { name: 'manual replace', value: statistic(manual.map(({ ms }) => ms)) },
  });
  return [
    { ...figure('from the end of the wait to full tolerance, median', median), target: { ratioAtMost: 2 } },
    figure('the same, worst run', worst),
    {
      name: 'from the end of the wait to the first act, median',
      value: median(automatic.map(({ lateMs }) => lateMs)),
    },
  ];
}

export default {
  title: 'let a spare replace a dead member of three, beside a replace through the SDK',
  runs: 6,
  measure: (runs) => withSite((site) => measure(site, runs)),
} satisfies Benchmark;
