import { readFileSync } from 'node:fs';
import { copyFile, mkdir, readFile, rm, stat, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { connect } from 'nats';
import { CHECKPOINT_EVERY, checkpointPath } from '../../../services/server/checkpoint-file.ts';
import { STREAM } from '../../../shared/contracts/subjects.ts';
import { appendMany, longLog } from '../../support/long-log.ts';
import type { Child } from '../../support/process.ts';
import { programs, type Site } from '../../support/site.ts';
import { until } from '../../support/until.ts';
import { type Benchmark, type Figure, interleave, timed } from './benchmark.ts';
import { minimalClient } from './minimal.ts';
import { withSite } from './sites.ts';
import { median } from './statistics.ts';
import { cpuMs, residentMiB } from './usage.ts';

const EVENTS = Number(process.env.QUORATE_BENCH_EVENTS ?? 1_000_000);
const CLUSTERS = Math.ceil(EVENTS / 1000);
/** On average, a restart finds so many entries after its checkpoint. */
const TAIL = CHECKPOINT_EVERY.entries / 2;
const RESTARTS_A_RUN = 2;
const PATIENCE_MS = 600_000;

type Part = 'controller' | 'projector';
type Start = Record<'ms' | 'cpuMs' | 'peakMiB', number>;

const count = (events: number) => events.toLocaleString('en');
const checkpointOf = (site: Site, part: Part) => checkpointPath(join(site.dir, part), part);
const asServer = (site: Site) => ({ QUORATE_CREDENTIALS: site.credentials('control-plane') });

/** The bus that `quorate server` sets up, with nothing on it. Only so that it fills quickly, it syncs no writes. */
async function startBus(site: Site) {
  await (await site.startServer()).stop('SIGTERM');
  const config = join(site.dir, 'server', 'nats', 'nats.conf');
  await writeFile(config, (await readFile(config, 'utf8')).replace(/.*(sync_interval|log_file).*/g, ''));
  await site.spawn([programs.natsServer, '--config', config]).printed('Server is ready');
  const { ca, user, password } = JSON.parse(readFileSync(site.credentials('control-plane'), 'utf8'));
  const nats = await connect({ servers: site.natsUrl, user, pass: password, tls: { ca } });
  site.onClose(() => nats.close());
  return nats;
}

/** From the start of a process until it prints `text`. */
async function timeTo(text: string, launch: () => Child, then = async () => undefined): Promise<Start> {
  const startedAt = performance.now();
  const child = launch();
  await until(`it prints ${text}`, () => (child.stdout + child.stderr).includes(text), PATIENCE_MS, 5);
  const start = {
    ms: performance.now() - startedAt,
    cpuMs: cpuMs(child.pid),
    peakMiB: residentMiB(child.pid, 'VmHWM'),
  };
  await then();
  await child.stop();
  return start;
}

function launchPart(site: Site, part: Part) {
  const args = ['--dir', join(site.dir, part), '--only', part, '--secret-file', site.secretFile];
  return site.launch(['server', ...args, '--http', 'off'], asServer(site));
}

/** Starts a projector with no checkpoint, and leaves the one that it writes. */
async function rebuild(site: Site) {
  const path = checkpointOf(site, 'projector');
  await rm(path, { force: true });
  const written = async () => void (await until('there is a checkpoint', () => stat(path)));
  return timeTo('ready on', () => launchPart(site, 'projector'), written);
}

/** A bus whose log lacks only its tail, which `finish` appends. */
async function fill(site: Site, events: number) {
  const nats = await startBus(site);
  const entries = longLog(CLUSTERS, events + TAIL);
  await appendMany(nats, entries, events);
  const { state } = await (await nats.jetstreamManager()).streams.info(STREAM);
  if (state.messages < events) throw new Error(`the log took only ${state.messages} of ${events} events`);
  const finish = async () => {
    // A controller that ran for long enough to write its own would add decisions to the log. The two are the same.
    await mkdir(dirname(checkpointOf(site, 'controller')), { recursive: true });
    await copyFile(checkpointOf(site, 'projector'), checkpointOf(site, 'controller'));
    await appendMany(nats, entries, TAIL);
  };
  return { bytes: state.bytes, finish };
}

function compare(name: string, own: Start[], baseline: string, other: Start[]) {
  const figure = (key: keyof Start, what: string, unit?: string): Figure => ({
    name: `${name}, ${what}`,
    unit,
    value: median(own.map((start) => start[key])),
    baseline: { name: baseline, value: median(other.map((start) => start[key])) },
  });
  return {
    time: figure('ms', 'until ready'),
    cpu: figure('cpuMs', 'CPU time'),
    memory: figure('peakMiB', 'peak memory', 'MiB'),
  };
}

async function rebuilds(site: Site, runs: number): Promise<Figure[]> {
  const reader = await minimalClient(site, 'dropping-reader');
  const { projector, dropping } = await interleave(runs, {
    dropping: () => timeTo('dropped', () => site.spawn(reader, asServer(site))),
    projector: () => rebuild(site),
  });
  const { time, cpu, memory } = compare('projector rebuild', projector, 'reading and dropping', dropping);
  return [{ ...time, target: { ratioAtMost: 2.5 } }, cpu, { ...memory, baseline: undefined }];
}

async function restarts(part: Part, long: Site, short: Site, runs: number): Promise<Figure[]> {
  const restart = (site: Site) => () => timeTo('ready on', () => launchPart(site, part));
  const starts = await interleave(runs * RESTARTS_A_RUN, { long: restart(long), short: restart(short) });
  const { time, cpu, memory } = compare(`${part} restart`, starts.long, count(EVENTS / 10), starts.short);
  const target = { ratioAtMost: 1.5 };
  return [time, cpu, memory].map((figure) => ({ ...figure, target }));
}

/** Reading one cluster's part of the log, through the SDK. */
async function histories(site: Site): Promise<Figure[]> {
  const projector = launchPart(site, 'projector');
  await projector.printed('ready on');
  const past = (at: number) => timed(() => site.quorate.clusterAt('cluster-0', at));
  const figures = [
    { name: 'all events of one cluster', value: await timed(() => site.events('cluster-0')) },
    { name: 'a past view, the first of its cluster', value: await past(EVENTS / 2) },
    { name: 'a past view, the next', value: await past(EVENTS / 4) },
  ];
  await projector.stop();
  return figures;
}

export default {
  title:
    `${count(EVENTS)} events (QUORATE_BENCH_EVENTS) of ${count(CLUSTERS)} clusters on ${count(3 * CLUSTERS)} hosts, ` +
    'which form, crash, restart, defragment, take snapshots and change members. ' +
    `Restarts find ${count(TAIL)} more after their checkpoint. No agent answers the roll call`,
  runs: 3,
  measure: (runs) =>
    withSite((long) =>
      withSite(async (short) => {
        const logs = [await fill(long, EVENTS), await fill(short, EVENTS / 10)];
        const rebuilt = await rebuilds(long, runs);
        await rebuild(short);
        for (const { finish } of logs) await finish();
        const sizeOf = async (site: Site) => (await stat(checkpointOf(site, 'projector'))).size / 2 ** 20;
        const baseline = (value: number) => ({ name: count(EVENTS / 10), value });
        return [
          { name: 'the log', unit: 'MiB', value: logs[0].bytes / 2 ** 20 },
          {
            name: 'a checkpoint',
            unit: 'MiB',
            value: await sizeOf(long),
            baseline: baseline(await sizeOf(short)),
          },
          ...rebuilt,
          ...(await histories(long)),
          ...(await restarts('projector', long, short, runs)),
          ...(await restarts('controller', long, short, runs)),
        ];
      }),
    ),
} satisfies Benchmark;
