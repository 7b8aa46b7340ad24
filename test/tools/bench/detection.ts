import { setTimeout as delay } from 'node:timers/promises';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { followersOf, formWhole, isWhole, memberOn } from '../../support/health.ts';
import { Network, whyNoNetwork } from '../../support/network.ts';
import { kill } from '../../support/process.ts';
import type { Site } from '../../support/site.ts';
import { until } from '../../support/until.ts';
import { type Benchmark, type Figure, interleave } from './benchmark.ts';
import { consulVersion, startConsul } from './consul.ts';
import { withSite } from './sites.ts';
import { median, worst } from './statistics.ts';

const HOSTS = ['a', 'b', 'c'];

interface Fault {
  /** The target, as a share of the time that Consul takes. */
  share: number;
  strike(host: string, etcdPid: number): unknown;
  repair(host: string, etcdPid: number): unknown;
}

function faultsOf(site: Site, network: Network | undefined): Record<string, Fault> {
  const signalBoth = (signal: NodeJS.Signals) => (host: string, etcdPid: number) => {
    site.services.get(host).signal(signal);
    kill(etcdPid, signal);
  };
  return {
    'killed etcd': {
      share: 0.1,
      strike: (_, etcdPid) => kill(etcdPid, 'SIGKILL'),
      // Sooner than this, the next kill would count as a crash loop and be followed by a long wait.
      repair: () => delay(TIMING.stableMs),
    },
    'killed agent and etcd': {
      share: 0.1,
      strike: signalBoth('SIGKILL'),
      repair: (host) => site.startAgents([host]),
    },
    'frozen host': { share: 1, strike: signalBoth('SIGSTOP'), repair: signalBoth('SIGCONT') },
    ...(network && {
      'partitioned host': {
        share: 1,
        strike: (host) => network.cut(host, 'both'),
        repair: () => network.heal(),
      },
    }),
  };
}

/** From just before the fault until a client that watches the view is told that a follower is down. */
async function timeUntilDown(site: Site, fault: Fault, phase: number) {
  const [host] = followersOf(await site.viewWhere('bench', isWhole));
  // A probe that the last fault made fail must not count towards this one.
  await delay(TIMING.steadyMs + phase * TIMING.probeIntervalMs);
  const [etcdPid] = await site.etcdPids(host);
  let struckAt: number | undefined;
  for await (const view of site.quorate.watch('bench', { signal: AbortSignal.timeout(60_000) })) {
    const { health } = memberOn(view, host);
    if (struckAt === undefined && health === 'up') {
      struckAt = performance.now();
      await fault.strike(host, etcdPid);
    } else if (struckAt !== undefined && health === 'down') break;
  }
  const ms = performance.now() - struckAt;

  await fault.repair(host, etcdPid);
  await until(`${host} votes again`, async () => (await site.stages('bench', host)).at(-1) === 'voter');
  await site.viewWhere('bench', isWhole);
  return ms;
}

export default {
  title: 'until the view shows a follower as down, beside Consul’s autopilot health and a killed server',
  runs: 6,
  measure: (runs) =>
    withSite(async (site) => {
      const version = consulVersion();
      if (!version) {
        console.warn(
          'No baseline, so no target can be met: put consul on PATH, or name it in CONSUL. To get one:\n' +
            '  micromamba create -p DIR -c conda-forge consul=1.7.3',
        );
      }
      const obstacle = whyNoNetwork();
      if (obstacle) console.warn(`No partition is measured: ${obstacle}.`);

      await site.startServer();
      const network = obstacle ? undefined : await Network.create(site);
      await (network ?? site).startAgents(HOSTS);
      const consul = version && (await startConsul(site));
      await formWhole(site, 'bench', HOSTS);

      // Both sides look on a timer. The faults are spread over its cycle, so that neither meets only its worst moment.
      const phaseOf = (run: number) => (run + 0.5) / runs;
      const faults = Object.entries(faultsOf(site, network));
      const contenders: Record<string, (run: number) => Promise<number>> = Object.fromEntries(
        faults.map(([name, fault]) => [name, (run: number) => timeUntilDown(site, fault, phaseOf(run))]),
      );
      if (consul) contenders.consul = (run) => consul.timeUntilUnhealthy(phaseOf(run));
      const samples = await interleave(runs, contenders);

      return faults.flatMap(([name, { share }]): Figure[] => {
        const figure = (label: string, statistic: (samples: number[]) => number) => ({
          name: `${name}, ${label}`,
          value: statistic(samples[name]),
          baseline: consul && { name: `Consul ${version}`, value: statistic(samples.consul) },
        });
        return [{ ...figure('median', median), target: { ratioAtMost: share } }, figure('slowest', worst)];
      });
    }),
} satisfies Benchmark;
