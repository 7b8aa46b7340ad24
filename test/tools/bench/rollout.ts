import { etcd34, etcd35 } from '../../support/etcd-versions.ts';
import type { Site } from '../../support/site.ts';
import { type Benchmark, type Figure, timed } from './benchmark.ts';
import { withSite } from './sites.ts';
import { longestStall } from './stall.ts';
import { median, worst } from './statistics.ts';

const HOSTS = ['a', 'b', 'c'];
/** etcd's default, which these clusters keep: what a client would wait at least if a leader were simply stopped. */
const ELECTION_TIMEOUT_MS = 1000;

async function measure(site: Site, runs: number): Promise<Figure[]> {
  const [old, next] = await Promise.all([etcd34(), etcd35(), site.startServer()]);
  await site.startAgents(HOSTS, { etcdBin: old.etcd, args: ['--etcd-bin', next.etcd] });
  const rollouts = [
    { name: 'restart', verb: 'restart' as const, body: {} },
    { name: `upgrade ${old.version} to ${next.version}`, verb: 'upgrade' as const, body: { to: '3.5' } },
  ].map((rollout) => ({ ...rollout, stalls: [], durations: [] }));

  for (let run = 0; run < runs; run++) {
    const cluster = `run-${run}`;
    const { endpoints, incarnation } = await site.form(cluster, HOSTS, { etcdVersion: '3.4' });
    for (const { verb, body, stalls, durations } of rollouts) {
      await site.quorate.wait(cluster, ['healthy', 'settled']);
      const roll = async () => (await site.quorate.send(cluster, verb, body)).wait();
      stalls.push(await longestStall(endpoints, async () => durations.push(await timed(roll))));
    }
    await (await site.quorate.send(cluster, 'destroy', { confirm: incarnation })).wait();
  }

  const baseline = { name: 'election timeout', value: ELECTION_TIMEOUT_MS };
  return rollouts.flatMap(({ name, stalls, durations }) => [
    { name: `${name}: longest write stall, median`, value: median(stalls), baseline },
    { name: 'the same, worst run', value: worst(stalls), baseline, target: { ratioAtMost: 1 } },
    { name: 'from command to done, median', value: median(durations) },
  ]);
}

export default {
  title: 'restart and upgrade three members while a client writes to whichever serves',
  runs: 5,
  measure: (runs) => withSite((site) => measure(site, runs)),
} satisfies Benchmark;
