import { planAll, type Session } from '../../../shared/apply/plan.ts';
import type { Problem } from '../../../shared/apply/problem.ts';
import { readClusters } from '../../../shared/apply/read.ts';
import { DetailedError, QuorateError } from '../../../shared/contracts/errors.ts';
import { list } from '../../../shared/runtime/words.ts';
import {
  colorsFor,
  print,
  printJson,
  printToStderr,
  printWarnings,
  reasonLines,
} from '../../../shared/terminal/print.ts';
import type { ChangeFlags } from '../flags.ts';
import { whoAmI, withClient } from '../session.ts';
import { finish, type Run, runOf, start } from './carry-out.ts';
import { actionOf, outcomeLines, planLines, resultOf, unsentText } from './report.ts';
import { sourcesOf } from './sources.ts';

export interface ApplyFlags extends ChangeFlags {
  file: string[];
  awaitHosts?: boolean;
  allowDowntime?: boolean;
}

/** A hint with no full stop ends in a command, which nothing may follow. */
function withAssurance(hint: string): string {
  if (/nothing was changed/i.test(hint)) return hint;
  return hint.endsWith('.') ? `${hint} Nothing was changed.` : `Nothing was changed. ${hint}`;
}

/** Shows every problem. A terminal gets them in order, so it is the last that is thrown; JSON leads with the first. */
function refuseOn(problems: Problem[], { json }: ApplyFlags): void {
  const thrown = problems.at(json ? 0 : -1);
  if (!thrown) return;
  const colors = colorsFor(process.stderr);
  for (const other of problems.filter((it) => it !== thrown))
    printToStderr(...reasonLines(`${colors.red('error:')} `, other, colors));
  const hint = withAssurance(thrown.hint);
  throw new DetailedError({ ...thrown, hint }, { changed: false, problems });
}

/** Whatever ends an apply early, it says what is left undone. */
function cutShort(error: unknown, runs: Run[]): unknown {
  if (!(error instanceof QuorateError)) return error;
  const unsent = unsentText(runs);
  const message = unsent ? `${error.message}. Not started, until you apply again: ${unsent}` : error.message;
  const details = { ...(error instanceof DetailedError && error.details), ...resultOf(runs), done: false };
  return new DetailedError({ ...error.toJSON(), message }, details);
}

async function carryOut(session: Session, runs: Run[], flags: ApplyFlags, say: typeof print): Promise<void> {
  const startedAt = performance.now();
  await start(session, runs, !flags.wait);
  if (flags.wait) {
    // One cluster at a time, so that a version or a setting that fails in one never reaches the next.
    for (const run of runs) {
      await finish(session, run, flags.timeout, () => performance.now() - startedAt);
      say(...outcomeLines(run, colorsFor(process.stdout)));
    }
    return;
  }
  for (const { plan, awaited } of runs) {
    const ids = awaited.map(({ id }) => id);
    say(`${plan.wanted.name}: ${ids.length > 0 ? `operation ${list(ids)} goes on by itself` : 'done'}.`);
  }
  if (runs.some(({ unsent }) => unsent.length > 0)) {
    throw new QuorateError({
      code: 'timeout',
      message: 'still in progress, and a rolling change has to wait its turn',
      hint: 'Apply again later, or without --no-wait.',
    });
  }
}

export async function runApply(flags: ApplyFlags): Promise<void> {
  const read = readClusters(await sourcesOf(flags.file));
  refuseOn(read.problems, flags);
  const clusters = read.clusters.map(({ wanted, ...places }) => ({
    ...places,
    wanted: { ...wanted, awaitHosts: flags.awaitHosts ?? wanted.awaitHosts },
  }));
  const say = (...lines: string[]) => (flags.json ? undefined : print(...lines));

  await withClient(flags, async (quorate, signal) => {
    const session = { quorate, signal, by: whoAmI(), allowDowntime: flags.allowDowntime ?? false };
    const { plans, problems } = await planAll(session, clusters);
    refuseOn(problems, flags);
    say(...planLines(plans, colorsFor(process.stdout)));
    printWarnings(plans.flatMap(({ warnings }) => warnings));

    const runs = plans.map(runOf);
    const busy = runs.filter(({ plan }) => actionOf(plan) !== 'none');
    if (busy.length === 0) say('Nothing to change.');
    else if (flags.dryRun) say('This was a dry run: nothing was changed.');
    else await carryOut(session, busy, flags, say).catch((error) => Promise.reject(cutShort(error, runs)));
    if (flags.json) printJson({ ok: true, ...resultOf(runs) });
  });
}
