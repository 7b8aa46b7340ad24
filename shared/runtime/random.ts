import { randomBytes } from 'node:crypto';

export interface Random {
  /** An id that nobody can guess: 16 hex digits. */
  id(): string;
  /** From 0 up to 1. */
  fraction(): number;
}

export const systemRandom: Random = {
  id: () => randomBytes(8).toString('hex'),
  fraction: Math.random,
};

/** The pause after `failures` failures in a row: doubling, capped, and jittered over its upper half. */
export function backoffMs(
  policy: { firstMs: number; maxMs: number },
  failures: number,
  random: Random,
): number {
  const ceiling = Math.min(policy.maxMs, policy.firstMs * 2 ** Math.max(0, failures - 1));
  return ceiling * (0.5 + random.fraction() / 2);
}
