import { setTimeout as delay } from 'node:timers/promises';
import { issue, toCredentials } from '../../support/certificates.ts';
import { formWhole } from '../../support/health.ts';
import type { Site } from '../../support/site.ts';
import { etcdClient } from '../../support/writer.ts';
import { type Benchmark, type Figure, interleave, timed } from './benchmark.ts';
import { withSite } from './sites.ts';
import { median } from './statistics.ts';

const CALLERS = 32;
const CALLS = 4000;
const VALUE = 'x'.repeat(256);

type Client = ReturnType<typeof etcdClient>;

async function measureLatency(client: Client): Promise<number> {
  const times: number[] = [];
  for (let call = 0; call < 500; call++) times.push(await timed(() => client.put('key').value(VALUE).exec()));
  return median(times);
}

/** Returns how many writes a second the callers get through one connection. */
async function measureThroughput(client: Client): Promise<number> {
  let left = CALLS;
  const call = async () => {
    while (left-- > 0) await client.put(`key-${left}`).value(VALUE);
  };
  return (CALLS * 1000) / (await timed(() => Promise.all(Array.from({ length: CALLERS }, call))));
}

/** Counts the writes that fail while `work` runs. The client never repeats one. */
async function countFailures(client: Client, pauseMs: number, work: () => Promise<unknown>) {
  const counts = { calls: 0, failed: 0 };
  let isWorking = true;
  const working = work().finally(() => {
    isWorking = false;
  });
  for (; isWorking; counts.calls++) {
    await client
      .put('key')
      .value(VALUE)
      .then(undefined, () => counts.failed++);
    await delay(pauseMs);
  }
  await working;
  return counts;
}

async function measure(site: Site, runs: number): Promise<Figure[]> {
  await site.startServer();
  await site.startAgents(['a', 'b', 'c', 'd', 'e', 'f']);
  // With one member, both clients reach the same one.
  const [direct] = (await formWhole(site, 'prod', ['a'])).endpoints;
  const credentials = toCredentials((await issue(site, 'prod', 'bench')).files);
  const address = `127.0.0.1:${site.ports.take()}`;
  await site.launch(['proxy', 'prod', '--listen', address]).printed('leads to');
  const [straight, proxied] = [direct, `https://${address}`].map((url) =>
    etcdClient(url, 10_000, credentials),
  );
  site.onClose(() => [straight, proxied].map((client) => client.close()));
  const compare = async (work: typeof measureLatency) => {
    const samples = await interleave(runs, { straight: () => work(straight), proxied: () => work(proxied) });
    return { value: median(samples.proxied), baseline: { name: 'direct', value: median(samples.straight) } };
  };
  const [throughput, latency] = [await compare(measureThroughput), await compare(measureLatency)];

  const run = async (verb: string, body: object) =>
    (await site.quorate.send('prod', verb as never, body as never)).wait();
  await run('add', { hosts: ['b', 'c'] });
  const changing = await countFailures(proxied, 10, async () => {
    for (const [old, successor] of ['ad', 'be', 'cf']) await run('replace', { old, new: successor });
    await run('restart', {});
  });
  return [
    {
      name: `throughput of ${CALLERS} writers`,
      unit: 'writes/s',
      ...throughput,
      target: { ratioAtLeast: 0.8 },
    },
    {
      name: 'median time of a write',
      unit: 'µs',
      value: latency.value * 1000,
      baseline: { name: 'direct', value: latency.baseline.value * 1000 },
    },
    {
      name: 'what the proxy adds to that',
      unit: 'µs',
      value: (latency.value - latency.baseline.value) * 1000,
      target: { atMost: 1000 },
    },
    {
      name: `failed, of ${changing.calls} through three replacements and a restart`,
      unit: 'writes',
      value: changing.failed,
      target: { atMost: 0 },
    },
  ];
}

export default {
  title: 'write through "quorate proxy", beside a direct connection',
  runs: 5,
  measure: (runs) => withSite((site) => measure(site, runs)),
} satisfies Benchmark;
