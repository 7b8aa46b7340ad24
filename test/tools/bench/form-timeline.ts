import { readFile } from 'node:fs/promises';
import { timed } from './benchmark.ts';

/** When things happened in one formation, in milliseconds from its start. */
export interface Timeline {
  firstStart: number;
  lastStart: number;
  elected: number;
  done: number;
}

/** When etcd wrote each of its lines that match. */
const timesOf = (log: string, pattern: RegExp): number[] =>
  log
    .split('\n')
    .filter((line) => pattern.test(line))
    .flatMap((line) => /"ts":"([^"]+)"/.exec(line)?.[1] ?? [])
    .map(Date.parse);

/** Times `form`, and then reads the rest from the logs of its etcds, which tell of both sides alike. */
export async function timelineOf(
  form: () => Promise<unknown>,
  logPaths: () => Promise<string[]>,
): Promise<Timeline> {
  const wall = Date.now();
  const done = await timed(form);
  const logs = await Promise.all((await logPaths()).map((path) => readFile(path, 'utf8')));
  const starts = logs.map((log) => timesOf(log, /./)[0] - wall);
  const elected = Math.min(...logs.flatMap((log) => timesOf(log, / became leader at term /))) - wall;
  if (![...starts, elected].every(Number.isFinite))
    throw new Error('etcd has logged no start or no election');
  return { firstStart: Math.min(...starts), lastStart: Math.max(...starts), elected, done };
}
