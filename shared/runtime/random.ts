import { randomBytes } from 'node:crypto';

export interface Random {
  /** Returns 16 hex digits that nobody can guess. */
  id(): string;
  /** Returns a number that is at least 0 and less than 1. */
  fraction(): number;
}

export const systemRandom: Random = {
  id: () => randomBytes(8).toString('hex'),
  fraction: Math.random,
};

/** Returns the pause after `failures` failures in a row. It doubles up to a cap, and jitter takes off up to half. */
export function backoffMs(
  policy: { firstMs: number; maxMs: number },
  failures: number,
  random: Random,
): number {
  const ceiling = Math.min(policy.maxMs, policy.firstMs * 2 ** Math.max(0, failures - 1));
  return ceiling * (0.5 + random.fraction() / 2);
}
