import { setTimeout as delay } from 'node:timers/promises';

/** Polls until `probe` returns something truthy, and returns that. A probe that throws is tried again. */
export async function until<T>(what: string, probe: () => T | Promise<T>, timeoutMs = 45_000, everyMs = 25) {
  const deadline = performance.now() + timeoutMs;
  let last: unknown;
  do {
    try {
      const value = await probe();
      if (value) return value as NonNullable<Exclude<T, false>>;
      last = undefined;
    } catch (error) {
      last = error;
    }
    await delay(everyMs);
  } while (performance.now() < deadline);
  throw new Error(`timed out waiting until ${what}${last ? `: ${last}` : ''}`, { cause: last });
}
