import { simulateAutopilot } from '../../sim/autopilot-storm.ts';
import 'zod/compile';
import { parseArgs } from 'node:util';
import { z } from 'zod';
import { Coverage } from '../../sim/coverage.ts';
import { simulateImport } from '../../sim/import-storm.ts';
import { formatRun, simulate } from '../../sim/simulate.ts';
import { sweep } from '../../sim/sweep.ts';

// The schemas that exist by now are compiled, for speed. Compiling a later one, made for a single use, would not pay
// off.
z.config({ postProcessor: undefined });

const USAGE =
  'usage: npm run sim -- [--import | --autopilot] (--seed N[,N…] | --runs N [--from SEED] [--every N] [--keep-going] | --sweep [--every N])';

const { values } = parseArgs({
  options: {
    seed: { type: 'string' },
    runs: { type: 'string' },
    from: { type: 'string', default: '1' },
    every: { type: 'string', default: '1' },
    'keep-going': { type: 'boolean' },
    import: { type: 'boolean' },
    autopilot: { type: 'boolean' },
    sweep: { type: 'boolean' },
  },
});
const every = Number(values.every);
if (values.sweep && Number.isSafeInteger(every) && every > 0) {
  Error.stackTraceLimit = 0;
  process.exitCode = (await sweep(every, console.log, values.import)) ? 0 : 1;
  await new Promise(() => process.stdout.write('', () => process.exit()));
}
const seeds =
  values.seed?.split(',').map(Number) ??
  Array.from({ length: Number(values.runs) }, (_, index) => Number(values.from) + index * every);
if (seeds.length === 0 || !seeds.every(Number.isSafeInteger)) {
  console.error(USAGE);
  process.exit(2);
}
// The fakes throw hundreds of errors a run, so stacks are kept only when a seed is run by itself.
if (seeds.length > 1) Error.stackTraceLimit = 0;

const [simulateSeed, flag] = values.import
  ? [simulateImport, '--import ']
  : values.autopilot
    ? [simulateAutopilot, '--autopilot ']
    : [simulate, ''];
const totals = { runs: 0, failed: 0, stuck: 0, virtualMs: 0, faults: 0, commands: 0 };
const coverage = new Coverage();
for (const seed of seeds) {
  const run = await simulateSeed(seed);
  const failed = run.violations.length > 0;
  coverage.add(run.feats);
  totals.runs++;
  totals.failed += Number(failed);
  for (const key of ['stuck', 'virtualMs', 'faults', 'commands']) totals[key] += Number(run[key]);
  if (failed && values['keep-going']) console.log(`seed ${seed}: ${run.violations[0].slice(0, 400)}`);
  else if (failed || seeds.length === 1) console.log(formatRun(run, flag));
  if (failed && !values['keep-going']) break;
  if (totals.runs % 1000 === 0) console.error(`${totals.runs} runs, ${totals.failed} failed`);
  // Yielding to the event loop lets Ctrl-C through.
  await new Promise(setImmediate);
}
if (totals.runs > 1) console.log(coverage.table());
console.log(
  `${totals.runs} runs from seed ${seeds[0]}, ${totals.failed} failed. ${totals.stuck} ended with a cluster that truly needs a person. ` +
    `${totals.commands} commands and ${totals.faults} faults in ${(totals.virtualMs / 3_600_000).toFixed(1)} virtual hours, which took ${process.uptime().toFixed(0)} s.`,
);
process.exitCode = totals.failed > 0 ? 1 : 0;
