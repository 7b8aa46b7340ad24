import { setTimeout as delay } from 'node:timers/promises';
import { TIMING } from '../../../../shared/contracts/timing.ts';
import { clusterName, hostsOf, ModelledFleet } from '../../../support/fleet.ts';
import { until } from '../../../support/until.ts';
import { type Figure, timed } from '../benchmark.ts';
import { withSite } from '../sites.ts';
import { median, worst } from '../statistics.ts';
import { repeated } from './rest.ts';

const FLOOD_PER_SECOND = 1000;
const FLOODED_AT_LEAST_MS = 15_000;
const LOOK_EVERY_MS = 20;
const SLANDERS_SHOWN = 10;
const DOWN = ['degraded', 'unavailable'];

/** Does `work` while it asks for one healthy cluster after another. Counts those that a view or the log called anything else. */
async function amongHealthy(
  fleet: ModelledFleet,
  name: string,
  queryMs: number,
  work: () => Promise<Figure[]>,
): Promise<Figure[]> {
  const appended = await fleet.watchLog();
  const verdicts: { health: string; summary: string; cluster: string }[] = [];
  const waits: number[] = [];
  let done = false;
  const looking = (async () => {
    for (let index = 0; !done; index++) {
      const cluster = clusterName(1 + (index % (fleet.size - 1)));
      const look = async () => {
        const { health, summary } = await fleet.site.quorate.cluster(cluster);
        return verdicts.push({ cluster, health, summary });
      };
      waits.push(await timed(() => until('a query is answered', look)));
      await delay(LOOK_EVERY_MS);
    }
  })();
  const figures = await work().finally(() => {
    done = true;
  });
  await looking;
  for (const event of await appended())
    if (event.type === 'cluster.health-changed' && ![clusterName(0), 'spare'].includes(event.cluster))
      verdicts.push(event);
  const slanders = verdicts.filter(({ health }) => DOWN.includes(health));
  for (const { summary } of slanders.slice(0, SLANDERS_SHOWN)) console.warn(summary);
  const called = (healths: string[]) =>
    new Set(verdicts.filter(({ health }) => healths.includes(health)).map(({ cluster }) => cluster)).size;
  return [
    ...figures,
    { name: 'slowest view query', value: worst(waits), target: { atMost: queryMs } },
    { name: 'clusters that looked down', value: called(DOWN), unit: '', target: { atMost: 0 } },
    { name: 'clusters that looked unknown', value: called(['unknown']), unit: '' },
  ].map((figure) => ({ ...figure, name: `${name}: ${figure.name}` }));
}

/** Times how long standard NATS clients, with their default settings, take to come back after nats-server is killed. */
export const timeBareReturn = (size: number) =>
  withSite(async (site) => {
    const fleet = new ModelledFleet(site, size);
    await fleet.startBare();
    return (await fleet.killBus()).backMs;
  });

/** Kills nats-server. The server starts it again, and every agent dials at once. */
export const storm = (fleet: ModelledFleet, bareMs: number) =>
  amongHealthy(fleet, 'reconnect', 2 * TIMING.commandPatienceMs, async () => {
    const { backMs: back } = await fleet.killBus();
    const formMs = await timed(() =>
      until('a cluster is formed and destroyed', () => fleet.timeForm(), 180_000),
    );
    const backMs = await back;
    await delay(TIMING.silenceMs);
    await fleet.allOnline();
    const baseline = { name: 'bare clients', value: bareMs };
    return [
      { name: 'all agents are back', value: backMs, baseline, target: { ratioAtMost: 2 } },
      { name: 'a form and a destroy sent meanwhile', value: formMs },
    ];
  });

export async function flood(fleet: ModelledFleet, runs: number, calmFormMs: number) {
  // Each caller has its own limit of commands, so a flood in the name that forms clusters would lock that name out.
  const out = `${fleet.site.dir}/server/flooder.json`;
  const granted = await fleet.site.cli('access', 'grant', 'flooder', '--role', 'operator', '--out', out);
  if (granted.code !== 0) throw new Error(granted.stderr);
  return amongHealthy(fleet, 'flood', TIMING.requestTimeoutMs, async () => {
    const flooder = await fleet.launch('flood', clusterName(0), hostsOf(0)[0], FLOOD_PER_SECOND);
    const [forms] = await Promise.all([repeated(runs, () => fleet.timeForm()), delay(FLOODED_AT_LEAST_MS)]);
    if (!flooder.running) throw new Error(`the flood ended early: ${flooder.stderr}`);
    await flooder.stop();
    return [
      {
        name: 'form, median',
        value: median(forms),
        baseline: { name: 'no flood', value: calmFormMs },
        target: { ratioAtMost: 2 },
      },
    ];
  });
}
