import { FILE_LIMITS } from '../../../shared/apply/cluster-file.ts';
import { planAll, type Session } from '../../../shared/apply/plan.ts';
import type { Problem } from '../../../shared/apply/problem.ts';
import type { Source } from '../../../shared/apply/read.ts';
import { readClusters } from '../../../shared/apply/read.ts';
import {
  DetailedError,
  errnoCode,
  errorMessage,
  QuorateError,
  UsageError,
} from '../../../shared/contracts/errors.ts';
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
import { readInput } from '../input.ts';
import { whoAmI, withClient } from '../session.ts';
import { finish, newRun, type Run, start } from './carry-out.ts';
import { classifyPlan, describeUnsent, outcomeLines, planLines, summarizeRuns } from './report.ts';

export interface ApplyFlags extends ChangeFlags {
  file: string[];
  awaitHosts?: boolean;
  allowDowntime?: boolean;
}

/** Adds "Nothing was changed." to a hint. A hint with no full stop ends in a command, so there it goes in front. */
function addNothingChanged(hint: string): string {
  if (/nothing was changed/i.test(hint)) return hint;
  return hint.endsWith('.') ? `${hint} Nothing was changed.` : `Nothing was changed. ${hint}`;
}

/**
 * Prints all problems but one, and throws that one. It throws the last, so that a terminal shows them in order, or the
 * first for JSON.
 */
function throwIfProblems(problems: Problem[], { json }: ApplyFlags): void {
  const thrown = problems.at(json ? 0 : -1);
  if (!thrown) return;
  const colors = colorsFor(process.stderr);
  for (const other of problems.filter((it) => it !== thrown))
    printToStderr(...reasonLines(`${colors.red('error:')} `, other, colors));
  const hint = addNothingChanged(thrown.hint);
  throw new DetailedError({ ...thrown, hint }, { changed: false, problems });
}

/** Adds the commands that were not sent to an error that ends an apply early. */
function addUnsentCommands(error: unknown, runs: Run[]): unknown {
  if (!(error instanceof QuorateError)) return error;
  const unsent = describeUnsent(runs);
  const message = unsent ? `${error.message}. Not started, until you apply again: ${unsent}` : error.message;
  const details = {
    ...(error instanceof DetailedError && error.details),
    ...summarizeRuns(runs),
    done: false,
  };
  return new DetailedError({ ...error.toJSON(), message }, details);
}

async function carryOut(session: Session, runs: Run[], flags: ApplyFlags, say: typeof print): Promise<void> {
  const startedAt = performance.now();
  await start(session, runs, !flags.wait);
  if (flags.wait) {
    // Clusters change one at a time, so that a version or a setting that fails in one never reaches the next.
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
  const read = readClusters(await readSources(flags.file));
  throwIfProblems(read.problems, flags);
  const clusters = read.clusters.map(({ wanted, ...places }) => ({
    ...places,
    wanted: { ...wanted, awaitHosts: flags.awaitHosts ?? wanted.awaitHosts },
  }));
  const say = (...lines: string[]) => (flags.json ? undefined : print(...lines));

  await withClient(flags, async (quorate, signal) => {
    const session = { quorate, signal, by: whoAmI(), allowDowntime: flags.allowDowntime ?? false };
    const { plans, problems } = await planAll(session, clusters);
    throwIfProblems(problems, flags);
    say(...planLines(plans, colorsFor(process.stdout)));
    printWarnings(plans.flatMap(({ warnings }) => warnings));

    const runs = plans.map(newRun);
    const busy = runs.filter(({ plan }) => classifyPlan(plan) !== 'none');
    if (busy.length === 0) say('Nothing to change.');
    else if (flags.dryRun) say('This was a dry run: nothing was changed.');
    else
      await carryOut(session, busy, flags, say).catch((error) =>
        Promise.reject(addUnsentCommands(error, runs)),
      );
    if (flags.json) printJson({ ok: true, ...summarizeRuns(runs) });
  });
}

const CAUSES: Partial<Record<string, string>> = {
  ENOENT: 'there is no such file',
  EISDIR: 'it is a folder',
  EACCES: 'you may not read it',
};

async function readSource(path: string): Promise<Source> {
  const file = path === '-' ? 'stdin' : path;
  try {
    return { file, bytes: await readInput(path, FILE_LIMITS.bytes) };
  } catch (error) {
    throw new QuorateError({
      code: 'invalid-file',
      message: `${file}: ${CAUSES[errnoCode(error) ?? ''] ?? errorMessage(error)}`,
      hint: 'Give each file with a -f of its own, or "-f -" for stdin.',
    });
  }
}

async function readSources(paths: string[]): Promise<Source[]> {
  const twice = paths.find((path, index) => paths.indexOf(path) !== index);
  if (twice !== undefined) throw new UsageError(`-f ${twice} is given twice`);
  const sources: Source[] = [];
  for (const path of paths) sources.push(await readSource(path));
  return sources;
}
