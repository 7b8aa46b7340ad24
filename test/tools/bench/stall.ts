import { until } from '../../support/until.ts';
import { startWriter } from '../../support/writer.ts';
import { worst } from './statistics.ts';

/** A write that reaches a leader on its way out is dropped without an answer, so a stall lasts this long at least. */
const WRITE_TIMEOUT_MS = 100;

/**
 * The longest gap between two acknowledged writes, from before `work` until after it. The client writes to the first
 * of `endpoints` and moves on after a failure. It is an error if the last of them lacks a write.
 */
export async function longestStall(endpoints: string[], work: () => Promise<unknown>): Promise<number> {
  const { acknowledged, lostAt, stop } = startWriter(endpoints, { pauseMs: 2, timeoutMs: WRITE_TIMEOUT_MS });
  const flowing = (count = acknowledged.length) =>
    until('writes flow', () => acknowledged.length > count + 20);
  try {
    await flowing();
    const from = acknowledged.length - 1;
    await work();
    await flowing();
    const lost = await lostAt(endpoints.at(-1));
    if (lost.length > 0) throw new Error(`acknowledged writes were lost: ${lost}`);
    const times = acknowledged.slice(from).map(({ at }) => at);
    return worst(times.slice(1).map((at, index) => at - times[index]));
  } finally {
    await stop();
  }
}
