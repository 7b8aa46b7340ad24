import { execFileSync } from 'node:child_process';
import { availableParallelism, cpus, loadavg } from 'node:os';
import { Argument, Command } from 'commander';
import { wholeNumber } from '../../../services/cli/flags.ts';
import { print } from '../../../shared/terminal/print.ts';
import provideServers from '../../support/global-setup.ts';
import { programs } from '../../support/site.ts';
import type { Benchmark } from './benchmark.ts';
import { figureLines, meetsTarget } from './report.ts';
import { closeSites } from './sites.ts';

const BENCHMARKS: Record<string, () => Promise<{ default: Benchmark }>> = {
  form: () => import('./form.ts'),
  crowd: () => import('./crowd.ts'),
  membership: () => import('./membership.ts'),
  autopilot: () => import('./autopilot.ts'),
  detection: () => import('./detection.ts'),
  takeover: () => import('./takeover.ts'),
  hashes: () => import('./hashes.ts'),
  snapshots: () => import('./snapshots.ts'),
  changes: () => import('./changes.ts'),
  bucket: () => import('./bucket.ts'),
  rollout: () => import('./rollout.ts'),
  import: () => import('./import.ts'),
  proxy: () => import('./proxy.ts'),
  handover: () => import('./handover.ts'),
  cli: () => import('./cli.ts'),
  idle: () => import('./idle.ts'),
  fleet: () => import('./fleet/index.ts'),
  access: () => import('./access.ts'),
  replay: () => import('./replay.ts'),
};

const versionOf = (program: string) =>
  /\d+\.\d+\.\d+/.exec(execFileSync(program, ['--version'], { encoding: 'utf8' }))?.[0];

async function runBenchmarks(names: string[], flags: { runs?: number }): Promise<void> {
  await provideServers();
  print(
    `etcd ${versionOf(programs.etcd)}, nats-server ${versionOf(programs.natsServer)}, Node ${process.versions.node}`,
    `${availableParallelism()} cores (${cpus()[0]?.model}), load ${loadavg()[0].toFixed(1)}`,
  );
  for (const name of names.length > 0 ? names : Object.keys(BENCHMARKS)) {
    const benchmark = (await BENCHMARKS[name]()).default;
    const runs = flags.runs ?? benchmark.runs;
    print('', `${name}: ${benchmark.title} (${runs} runs)`);
    const figures = await benchmark.measure(runs);
    print(...figureLines(figures));
    if (!figures.every(meetsTarget)) process.exitCode = 1;
  }
}

const interrupted = new Promise((resolve) => process.on('SIGINT', resolve).on('SIGTERM', resolve));
const finished = new Command('npm run bench --')
  .description('Times Quorate beside a baseline from the same run. Exits 1 if a target is missed.')
  .addArgument(
    new Argument('[name...]', 'the benchmarks to run (default: all)').choices(Object.keys(BENCHMARKS)),
  )
  .option('--runs <n>', 'how often to measure (default: each benchmark’s own number)', wholeNumber(1, 10_000))
  .action(runBenchmarks)
  .parseAsync();

if (await Promise.race([interrupted, finished.then(() => false)])) {
  await closeSites();
  process.exit(130);
}
