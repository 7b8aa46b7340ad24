/** The value below which `share` of the samples lie, interpolated between the two nearest. */
export function quantile(samples: number[], share: number): number {
  const sorted = samples.toSorted((a, b) => a - b);
  const rank = (sorted.length - 1) * share;
  const [below, above] = [sorted[Math.floor(rank)], sorted[Math.ceil(rank)]];
  return below + (above - below) * (rank % 1);
}

export const median = (samples: number[]): number => quantile(samples, 0.5);
export const mean = (samples: number[]): number => samples.reduce((a, b) => a + b, 0) / samples.length;
export const worst = (samples: number[]): number => quantile(samples, 1);
