import { execFileSync } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { Command, InvalidArgumentError } from 'commander';
import { wholeNumber } from '../../../services/cli/flags.ts';
import { errorMessage } from '../../../shared/contracts/errors.ts';
import { newAbortController } from '../../../shared/runtime/abort.ts';
import provideServers from '../../support/global-setup.ts';
import { whyNoNetwork } from '../../support/network.ts';
import { programs, Site } from '../../support/site.ts';
import { Testbed } from './arena.ts';
import { type Bounds, campaign } from './campaign.ts';
import { hasOwnMounts, runWithOwnMounts, whyNoMounts } from './disks.ts';
import type { History } from './history.ts';
import { judgeLeftovers } from './judges.ts';
import { collectEvidence, saveRecord, totals } from './report.ts';
import { versionsToRun } from './versions.ts';

const EXIT = { passed: 0, failed: 1, cannotRun: 2, interrupted: 130 };
const LARGEST_SEED = 2 ** 32 - 1;
const MOST_MINUTES = 24 * 60;

const print = (...lines: string[]) => process.stdout.write(`${lines.join('\n')}\n`);
/** Prints a line with the time of day, so that it can be matched with the services' logs. */
const say = (topic: string, text: string) =>
  print(`${new Date().toISOString().slice(11, 23)}  ${topic.padEnd(14)}${text}`);
const versionOf = (program: string) =>
  /\d+\.\d+\.\d+/.exec(execFileSync(program, ['--version'], { encoding: 'utf8' }))?.[0];

function minutes(text: string) {
  if (Number(text) > 0 && Number(text) <= MOST_MINUTES) return Number(text);
  throw new InvalidArgumentError(`Give a number above 0 and up to ${MOST_MINUTES}, such as 0.5 or 10.`);
}

async function main(bounds: Bounds, record: string | undefined) {
  const obstacle = whyNoNetwork() ?? whyNoMounts();
  if (obstacle) {
    console.error(`The campaign cannot run here: ${obstacle}.`);
    return EXIT.cannotRun;
  }
  if (!hasOwnMounts()) return runWithOwnMounts();
  await provideServers();
  const versions = await versionsToRun();
  const command = `npm run chaos -- --faults ${bounds.faults} --minutes ${bounds.minutes} --seed ${bounds.seed}`;
  print(
    `Seed ${bounds.seed}: ${command}`,
    `etcd ${versions.first.version} and ${versions.next.version}, nats-server ${versionOf(programs.natsServer)}, Node ${process.versions.node}`,
  );

  // However the campaign ends, the clean-up below runs.
  const ending = newAbortController();
  const { signal } = ending;
  const abort = (error: unknown) => ending.abort(error);
  let interrupted = false;
  const interrupt = () => {
    interrupted = true;
    abort(new Error('interrupted'));
  };
  process
    .on('SIGINT', interrupt)
    .on('SIGTERM', interrupt)
    .on('SIGHUP', interrupt)
    .on('uncaughtException', abort);
  process.stdout.on('error', interrupt);

  const arena = new Testbed(await Site.create(), versions, signal);
  const history: History = { faults: [], operations: [], checks: [] };
  const complaints = await campaign({ arena, history, signal, abort, say }, bounds).catch((error) =>
    interrupted ? [] : [errorMessage(signal.reason ?? error)],
  );
  abort(new Error('the campaign is over'));
  try {
    if (complaints.length > 0) print(...(await collectEvidence(arena)));
    if (record) await saveRecord(arena, history, record);
  } catch (error) {
    complaints.push(`the record could not be saved: ${errorMessage(error)}`);
  }
  complaints.push(...judgeLeftovers(await arena.close()));

  print('', ...totals(history), '');
  if (complaints.length > 0) {
    print(`FAILED: ${command}`, ...complaints.map((complaint) => `  ${complaint}`));
    return EXIT.failed;
  }
  print(`${interrupted ? 'Interrupted' : 'Passed'}. No process, namespace or folder is left.`);
  return interrupted ? EXIT.interrupted : EXIT.passed;
}

const { record, ...flags } = new Command('npm run chaos --')
  .description(
    'Changes a real cluster at random under kills, freezes, partitions, clock steps and full disks while\n' +
      'clients write. It restores, upgrades, recovers and at last releases the cluster. Needs root.\n' +
      'Exits 1 if a check fails, and 2 if it cannot run here.',
  )
  .option('--faults <n>', 'stop after this many faults', wholeNumber(1, 10_000), 300)
  .option(
    '--minutes <m>',
    'inject faults for this long at most; the checks between rounds come on top',
    minutes,
    10,
  )
  .option(
    '--seed <s>',
    'seeds the choices; timing is real, so runs still differ',
    wholeNumber(0, LARGEST_SEED),
  )
  .option('--record <folder>', 'keep the history, the event log and all logs there')
  .parse()
  .opts<Bounds & { record?: string }>();

const code = await main({ ...flags, seed: flags.seed ?? randomInt(LARGEST_SEED) }, record);
// Abandoned waits would otherwise keep the process alive until their own timeouts.
process.stdout.write('', () => process.exit(code));
