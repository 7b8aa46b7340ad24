/** One measurement, in milliseconds unless it says otherwise. */
export interface Figure {
  name: string;
  value: number;
  unit?: string;
  /** The same thing without Quorate, measured in the same run. */
  baseline?: { name: string; value: number };
  /** Each bound that is given must hold. A figure without a target is only shown. */
  target?: { atMost?: number; ratioAtMost?: number; ratioAtLeast?: number };
}

export interface Benchmark {
  title: string;
  /** How often it measures when `--runs` is not given. */
  runs: number;
  measure(runs: number): Promise<Figure[]>;
}

/** Runs each contender `runs` times, taking turns at going first, so that a busy spell hits all alike. */
export async function interleave<K extends string, T>(
  runs: number,
  contenders: Record<K, (run: number) => Promise<T>>,
): Promise<Record<K, T[]>> {
  const names = Object.keys(contenders) as K[];
  const samples = Object.fromEntries(names.map((name) => [name, []])) as Record<K, T[]>;
  for (let run = 0; run < runs; run++) {
    for (const name of run % 2 === 0 ? names : names.toReversed()) {
      samples[name].push(await contenders[name](run));
    }
    if (process.stderr.isTTY) process.stderr.write(run + 1 < runs ? `\r${run + 1} of ${runs}` : '\r\x1b[K');
  }
  return samples;
}

/** How many milliseconds `work` takes. */
export async function timed(work: () => Promise<unknown>): Promise<number> {
  const startedAt = performance.now();
  await work();
  return performance.now() - startedAt;
}
