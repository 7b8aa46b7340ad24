import { ignore } from './ignore.ts';

/** Runs `work` on up to `width` items at a time, and yields the results in the items' order. */
export async function* mapInOrder<T, R>(
  items: readonly T[],
  width: number,
  work: (item: T) => Promise<R>,
): AsyncGenerator<R, void> {
  const started: Promise<R>[] = [];
  try {
    for (const item of items) {
      const result = work(item);
      // This avoids an unhandled rejection. A failure is thrown when its turn comes.
      result.catch(ignore);
      if (started.push(result) >= width) yield* started.splice(0, 1);
    }
    while (started.length > 0) yield* started.splice(0, 1);
  } finally {
    await Promise.allSettled(started);
  }
}

/** Works like {@link mapInOrder}, and collects the results. */
export async function mapAll<T, R>(items: readonly T[], width: number, work: (item: T) => Promise<R>) {
  const results: R[] = [];
  for await (const result of mapInOrder(items, width, work)) results.push(result);
  return results;
}
