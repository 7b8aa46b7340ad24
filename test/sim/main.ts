import { parseArgs } from 'node:util';
import { report, simulate } from './simulate.ts';

const USAGE = 'usage: npm run sim -- --seed N | --runs N [--from SEED] [--keep-going]';

const { values } = parseArgs({
  options: {
    seed: { type: 'string' },
    runs: { type: 'string' },
    from: { type: 'string', default: '1' },
    'keep-going': { type: 'boolean' },
  },
});
const [first, runs] =
  values.seed === undefined ? [Number(values.from), Number(values.runs)] : [Number(values.seed), 1];
if (!Number.isSafeInteger(first) || !Number.isSafeInteger(runs) || runs < 1) {
  console.error(USAGE);
  process.exit(2);
}

const totals = { runs: 0, failed: 0, stuck: 0, virtualMs: 0 };
for (let seed = first; seed < first + runs && (totals.failed === 0 || values['keep-going']); seed++) {
  const run = await simulate(seed);
  const failed = run.violations.length > 0;
  totals.runs++;
  totals.failed += Number(failed);
  totals.stuck += Number(run.stuck);
  totals.virtualMs += run.virtualMs;
  if (failed && values['keep-going']) console.log(`seed ${seed}: ${run.violations[0].slice(0, 400)}`);
  else if (failed || values.seed !== undefined) console.log(report(run));
  if (totals.runs % 1000 === 0) console.error(`${totals.runs} runs, ${totals.failed} failed`);
  // Lets Ctrl-C through.
  await new Promise(setImmediate);
}
console.log(
  `${totals.runs} runs from seed ${first}, ${totals.failed} failed. ${totals.stuck} ended with a cluster that truly needs a person. ` +
    `${(totals.virtualMs / 3_600_000).toFixed(1)} virtual hours in ${process.uptime().toFixed(0)} s.`,
);
process.exitCode = totals.failed > 0 ? 1 : 0;
