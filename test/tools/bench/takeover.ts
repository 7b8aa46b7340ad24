import { NODES, natsOf, Replicated } from '../../support/replicated.ts';
import type { Site } from '../../support/site.ts';
import { until } from '../../support/until.ts';
import { type Benchmark, interleave, timed } from './benchmark.ts';
import { withSite } from './sites.ts';
import { median, worst } from './statistics.ts';

/** A publish that falls into the election gets no answer, so a long timeout would count as election time. */
const PUBLISH_TIMEOUT_MS = 100;

/** From the kill until a command that is sent at once is in the log. */
async function takeover(site: Site, binary: string, leaderToo: boolean) {
  const layout = new Replicated(site, binary);
  await layout.start();
  await site.startAgents(['a'], { env: layout.env });
  await site.form('bench', ['a']);
  const victims = [
    layout.server(layout.lastDecider()),
    ...(leaderToo ? [layout.node(await layout.whole())] : []),
  ];
  return timed(async () => {
    await Promise.all(victims.map((victim) => victim.stop()));
    await until('the command is taken', () => site.quorate.send('bench', 'pause', { id: 'takeover' }));
  });
}

async function election(site: Site, binary: string) {
  const layout = new Replicated(site, binary);
  await layout.startNodes();
  await layout.manage('there is a stream', ({ streams }) =>
    streams.add({ name: 'BARE', subjects: ['bare'], num_replicas: NODES.length }),
  );
  const leader = await layout.whole('BARE');
  const nats = await layout.plain();
  site.onClose(() => nats.close());
  const stream = nats.jetstream({ timeout: PUBLISH_TIMEOUT_MS });
  return timed(async () => {
    await layout.node(leader).stop();
    await until('a publish is acknowledged', () => stream.publish('bare'));
  });
}

export default {
  title: 'from a kill -9 until the next decision is in the log, beside a bare stream that loses its leader',
  runs: 10,
  async measure(runs) {
    const { path, version, obstacle } = await natsOf('2.15');
    if (obstacle) throw new Error(obstacle);
    const { server, both, bare } = await interleave(runs, {
      server: () => withSite((site) => takeover(site, path, false)),
      both: () => withSite((site) => takeover(site, path, true)),
      bare: () => withSite((site) => election(site, path)),
    });
    return Object.entries({ median, slowest: worst }).flatMap(([label, statistic]) => [
      { name: `the deciding server, ${label}`, value: statistic(server) },
      {
        name: `that server and the log's leader, ${label}`,
        value: statistic(both),
        baseline: { name: `nats-server ${version}`, value: statistic(bare) },
      },
    ]);
  },
} satisfies Benchmark;
