import type { readCredentials } from '../../support/etcd-credentials.ts';
import { until } from '../../support/until.ts';
import { etcdClient, startWriter } from '../../support/writer.ts';
import { worst } from './statistics.ts';

/** A write that reaches a leader on its way out is dropped without an answer, so a stall lasts this long at least. */
const WRITE_TIMEOUT_MS = 100;

type Credentials = ReturnType<typeof readCredentials>;

/**
 * Returns the longest gap between two acknowledged writes, from before `work` until after it, and the acknowledged keys
 * that the last of `endpoints` lacks. The client writes to the first of them and moves on after a failure.
 *
 * `work` can call `reload` to have the client close its connections and go on with other TLS files. The time that this
 * takes counts as a stall.
 */
export async function writeDuring(
  endpoints: string[],
  work: (reload: (renewed: Credentials) => Promise<void>) => Promise<unknown>,
  credentials?: Credentials,
  serverName?: string,
): Promise<{ stall: number; writes: number; lost: string[] }> {
  const start = () =>
    startWriter(endpoints, { pauseMs: 2, timeoutMs: WRITE_TIMEOUT_MS, credentials, serverName });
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
    const reader = etcdClient(endpoints.at(-1), 10_000, credentials, undefined, serverName);
    const found = new Set(
      await reader
        .getAll()
        .prefix('writer-')
        .keys()
        .finally(() => reader.close()),
    );
    const lost = acknowledged().flatMap(({ key }) => (found.has(key) ? [] : key));
    const times = acknowledged()
      .slice(from)
      .map(({ at }) => at);
    return { stall: worst(times.slice(1).map((at, index) => at - times[index])), writes: count(), lost };
  } finally {
    await stop();
  }
}

/** Returns the stall from {@link writeDuring}. A lost write is an error. */
export async function longestStall(...args: Parameters<typeof writeDuring>): Promise<number> {
  const { stall, lost } = await writeDuring(...args);
  if (lost.length > 0) throw new Error(`acknowledged writes were lost: ${lost}`);
  return stall;
}
