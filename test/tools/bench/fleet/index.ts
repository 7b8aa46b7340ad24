import { setTimeout as delay } from 'node:timers/promises';
import { TIMING } from '../../../../shared/contracts/timing.ts';
import { ModelledFleet } from '../../../support/fleet.ts';
import { type Benchmark, type Figure, timed } from '../benchmark.ts';
import { withSite } from '../sites.ts';
import { median } from '../statistics.ts';
import { idleUsage, repeated, timeQueries } from './rest.ts';
import { flood, storm, timeBareReturn } from './stress.ts';

const SMALL = 10;
const LARGE = Number(process.env.QUORATE_BENCH_CLUSTERS ?? 1000);
const MIDDLE = Math.ceil(LARGE / 10);
const WARM_UPS = 20;

/** Raises a fleet, and measures it at rest and then, given the baseline for that, under stress. */
const survey = (size: number, runs: number, bareReturnMs?: number) =>
  withSite(async (site) => {
    const fleet = new ModelledFleet(site, size);
    await fleet.start();
    const formAllMs = await timed(() => fleet.formAll());
    const firstSnapshotsMs = await timed(() => fleet.allSaving());
    await delay(TIMING.silenceMs);
    const idle = await idleUsage(fleet);
    await repeated(WARM_UPS, () => fleet.timeForm());
    const formMs = median(await repeated(runs, () => fleet.timeForm()));
    const listMs = median(await repeated(5, () => timed(() => site.quorate.clusters())));
    const queries = await timeQueries(fleet);
    const stress = bareReturnMs
      ? [...(await storm(fleet, bareReturnMs)), ...(await flood(fleet, runs, formMs))]
      : [];
    return { formAllMs, firstSnapshotsMs, idle, formMs, listMs, queries, stress };
  });

export default {
  title: `${LARGE} clusters of three: real server, nats-server and agent loops, over modelled etcd and disks. The agents probe half as often, and yield the processor to the servers`,
  runs: 50,
  async measure(runs) {
    const small = await survey(SMALL, runs);
    const middle = await survey(MIDDLE, runs);
    const large = await survey(LARGE, runs, await timeBareReturn(LARGE));
    const growth = (name: string, unit: string, of: (seen: typeof large) => number): Figure => ({
      name,
      unit,
      value: of(large),
      baseline: { name: `${MIDDLE} clusters`, value: of(middle) },
      target: { ratioAtMost: LARGE / MIDDLE },
    });
    return [
      {
        name: 'form one more, median',
        value: large.formMs,
        baseline: { name: `among ${SMALL}`, value: small.formMs },
        target: { ratioAtMost: 1.5 },
      },
      {
        name: 'view query, median',
        unit: 'µs',
        value: large.queries.view,
        baseline: { name: 'echo', value: large.queries.echo },
        target: { ratioAtMost: 2 },
      },
      {
        name: `view query among ${MIDDLE}, median`,
        unit: 'µs',
        value: middle.queries.view,
        baseline: { name: 'echo', value: middle.queries.echo },
      },
      {
        ...growth('form them all', 'ms', ({ formAllMs }) => formAllMs),
        target: { ratioAtMost: (11 * LARGE) / (10 * MIDDLE) },
      },
      { name: 'then, until each has its first snapshot', value: large.firstSnapshotsMs },
      growth('list them all', 'ms', ({ listMs }) => listMs),
      growth('idle: CPU of the server', '% of a core', ({ idle }) => idle.server.cpuPercent),
      growth('idle: CPU of nats-server', '% of a core', ({ idle }) => idle.bus.cpuPercent),
      ...(['server', 'bus'] as const).flatMap((part) => {
        const name = `idle: memory of ${part === 'bus' ? 'nats-server' : 'the server'}`;
        const memory = ({ idle }: typeof large) => idle[part].memoryMiB;
        // What any process needs would hide how the rest grows.
        const added = growth(
          `${name}, beyond ${SMALL} clusters`,
          'MiB',
          (seen) => memory(seen) - memory(small),
        );
        return [
          { name, unit: 'MiB', value: memory(large) },
          { ...added, target: { ratioAtMost: (LARGE - SMALL) / (MIDDLE - SMALL) } },
        ];
      }),
      { name: 'idle: CPU of the modelled hosts', unit: '% of a core', value: large.idle.agents.cpuPercent },
      { name: 'idle: events appended', unit: '', value: large.idle.appended, target: { atMost: 0 } },
      ...large.stress,
    ];
  },
} satisfies Benchmark;
