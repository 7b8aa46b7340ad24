import type { readCredentials } from '../../support/etcd-credentials.ts';
import { until } from '../../support/until.ts';
import { etcdClient, startWriter } from '../../support/writer.ts';
import { worst } from './statistics.ts';

/** A write that reaches a leader on its way out is dropped without an answer, so a stall lasts this long at least. */
const WRITE_TIMEOUT_MS = 100;

type Credentials = ReturnType<typeof readCredentials>;

/**
 * The longest gap between two acknowledged writes, from before `work` until after it. The client writes to the first
 * of `endpoints` and moves on after a failure. It is an error if the last of them lacks a write.
 *
 * `work` can call `reload` to have the client close its connections and go on with other TLS files. The time that this
 * takes counts as a stall.
 */
export async function longestStall(
  endpoints: string[],
  work: (reload: (renewed: Credentials) => Promise<void>) => Promise<unknown>,
  credentials?: Credentials,
): Promise<number> {
  const start = () => startWriter(endpoints, { pauseMs: 2, timeoutMs: WRITE_TIMEOUT_MS, credentials });
  const writers = [start()];
  const stop = () => writers.at(-1).stop();
  const acknowledged = () => writers.flatMap((writer) => writer.acknowledged);
  const count = () => writers.reduce((sum, writer) => sum + writer.acknowledged.length, 0);
  const flowing = (since = count()) => until('writes flow', () => count() > since + 20);
  try {
    await flowing();
    const from = count() - 1;
    await work(async (renewed) => {
      await stop();
      credentials = renewed;
      writers.push(start());
    });
    await flowing();
    await stop();
    const reader = etcdClient(endpoints.at(-1), 10_000, credentials);
    const found = new Set(
      await reader
        .getAll()
        .prefix('writer-')
        .keys()
        .finally(() => reader.close()),
    );
    const lost = acknowledged().flatMap(({ key }) => (found.has(key) ? [] : key));
    if (lost.length > 0) throw new Error(`acknowledged writes were lost: ${lost}`);
    const times = acknowledged()
      .slice(from)
      .map(({ at }) => at);
    return worst(times.slice(1).map((at, index) => at - times[index]));
  } finally {
    await stop();
  }
}
