import { cp, mkdir, readdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { errorMessage } from '../../../shared/contracts/errors.ts';
import { abortable } from '../../../shared/runtime/abort.ts';
import { CLUSTER, HOSTS, type Testbed } from './arena.ts';
import type { History } from './history.ts';

/** Queries need a timeout, since the control plane may be what has failed. */
const QUERY_TIMEOUT_MS = 10_000;

function tally(words: string[]) {
  const counts = [...new Set(words)].sort().map((word) => [word, words.filter((it) => it === word).length]);
  return counts as [string, number][];
}

const row = (label: string, text: string | number) => `  ${label.padEnd(22)}${text}`;

export function totals({ faults, operations, checks }: History) {
  const outcomes = (kind?: string) =>
    tally(operations.filter((it) => !kind || it.kind === kind).map(({ outcome }) => outcome))
      .map(([outcome, count]) => `${count} ${outcome}`)
      .join(', ');
  return [
    `Faults: ${faults.length}, ${faults.filter(({ during }) => during).length} of them while a step was open`,
    ...tally(faults.map(({ kind }) => kind)).map(([kind, count]) => row(kind, count)),
    `Operations: ${outcomes() || 0}`,
    ...tally(operations.map(({ kind }) => kind)).map(([kind]) => row(kind, outcomes(kind))),
    `Writes acknowledged: ${checks.reduce((sum, { fresh }) => sum + fresh, 0)}`,
    `Checks: ${checks.length}`,
  ];
}

const answerOrTimeout = <T>(question: Promise<T> | undefined) =>
  abortable(
    question ?? Promise.resolve('the bus never started'),
    AbortSignal.timeout(QUERY_TIMEOUT_MS),
  ).catch((error) => `no answer: ${errorMessage(error)}`);

/** Returns the view, and the end of each service's log. */
export async function collectEvidence({ site }: Testbed) {
  const view = await answerOrTimeout(site.quorate?.cluster(CLUSTER));
  const text = JSON.stringify(view, (key, value) => (key === 'history' ? undefined : value), 2);
  return ['--- view', text, site.transcript()];
}

/** Writes the history, the event log, and all that every service and etcd logged. */
export async function saveRecord({ site, runs }: Testbed, history: History, folder: string) {
  await mkdir(folder, { recursive: true });
  await writeFile(join(folder, 'history.json'), JSON.stringify(history));
  const events = [await answerOrTimeout(site.quorate && site.events())].flat();
  await writeFile(join(folder, 'events.jsonl'), events.map((event) => `${JSON.stringify(event)}\n`).join(''));
  for (const name of new Set(runs.map((run) => run.name))) {
    const logs = runs
      .filter((run) => run.name === name)
      .map(({ child }) => `--- pid ${child.pid}\n${child.stderr}`);
    await writeFile(join(folder, `${name}.log`), logs.join(''));
  }
  const files = await readdir(site.dir, { recursive: true });
  for (const host of HOSTS) {
    const logs = files.map((file) => join(site.dir, file)).filter((file) => file.endsWith('.log'));
    for (const log of logs.filter((file) => file.startsWith(`${site.agentDir(host)}/`))) {
      await cp(log, join(folder, `etcd-${host}-${log.split('/').at(-1)}`));
    }
  }
}
