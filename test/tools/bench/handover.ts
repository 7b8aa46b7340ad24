import { setTimeout as delay } from 'node:timers/promises';
import { Etcd3 } from 'etcd3';
import { followersOf, memberOn } from '../../support/health.ts';
import type { Site } from '../../support/site.ts';
import { etcdClient } from '../../support/writer.ts';
import { type Benchmark, type Figure, timed } from './benchmark.ts';
import { withSite } from './sites.ts';
import { mean, worst } from './statistics.ts';

const CLUSTER = 'prod';
const HOSTS = ['a', 'b', 'c'];
/** Writes begin at this pace whether or not earlier ones have returned, so each lost one stands for this much time. */
const WRITE_EVERY_MS = 10;
/** Longer than etcd's own 7 s, so that it is etcd which ends a write that was dropped. */
const DEADLINE_MS = 15_000;

/** Writes from just before `work` until just after it, and counts what failed and what was applied twice. */
async function writingDuring(etcd: Etcd3, reader: Etcd3, work: () => Promise<unknown>) {
  const prefix = `${performance.now()}/`;
  const writes: Promise<number>[] = [];
  let failed = 0;
  const put = (key: string) =>
    etcd
      .put(key)
      .value('x')
      .catch(() => failed++);
  try {
    await etcd.get(prefix);
    const timer = setInterval(() => writes.push(timed(() => put(prefix + writes.length))), WRITE_EVERY_MS);
    await delay(300)
      .then(work)
      .then(() => delay(300))
      .finally(() => clearInterval(timer));
    const longestMs = worst(await Promise.all(writes));
    const { kvs } = await reader.getAll().prefix(prefix).exec();
    return { sent: writes.length, failed, longestMs, twice: kvs.filter((it) => it.version !== '1').length };
  } finally {
    etcd.close();
  }
}

async function measure(site: Site, runs: number): Promise<Figure[]> {
  await site.startServer();
  await site.startAgents(HOSTS);
  await site.form(CLUSTER, HOSTS);
  const { quorate } = site;
  const options = await quorate.etcdOptions(CLUSTER);
  const reader = new Etcd3(options);
  site.onClose(() => reader.close());
  const settled = () => quorate.wait(CLUSTER, ['healthy', 'settled']);
  const led = () => settled().then(() => site.viewWhere(CLUSTER, ({ leader }) => leader));
  const through = (view, host: string) => etcdClient(memberOn(view, host).clientUrl, DEADLINE_MS);
  const term = async () => {
    const etcd = etcdClient((await led()).endpoints[0]);
    return Number((await etcd.maintenance.status().finally(() => etcd.close())).raftTerm);
  };
  const samples = { drain: [], bare: [], restart: [], defaults: [] };
  const handovers: number[] = [];

  for (let run = 0; run < runs; run++) {
    let view = await led();
    const drain = async () => (await quorate.sendToHost(view.leader, 'drain', {})).wait();
    samples.drain.push(await writingDuring(through(view, followersOf(view)[0]), reader, drain));
    await (await quorate.sendToHost(view.leader, 'undrain', {})).wait();

    view = await led();
    const [writer, heir] = [0, run % 2].map((index) => followersOf(view)[index]);
    const move = () =>
      site.etcdctl([memberOn(view, view.leader).clientUrl], 'move-leader', memberOn(view, heir).id);
    samples.bare.push(await writingDuring(through(view, writer), reader, move));

    const restart = async () => (await quorate.send(CLUSTER, 'restart', {})).wait();
    const before = await term();
    samples.restart.push(await writingDuring(new Etcd3(options), reader, restart));
    handovers.push((await term()) - before);
    const { hosts, credentials, grpcOptions } = options;
    const plain = new Etcd3({ hosts, credentials, grpcOptions });
    samples.defaults.push(await writingDuring(plain, reader, restart));
  }

  const total = (key: string) => (all) => all.reduce((sum, sample) => sum + sample[key], 0);
  const lossy = (all) => all.filter(({ failed }) => failed > 0).length;
  const lostMs = (all) => mean(all.map(({ failed }) => failed * WRITE_EVERY_MS));
  const longest = (all) => worst(all.map(({ longestMs }) => longestMs));
  const beside = (own, baseline: string, other) => (name: string, statistic, unit?: string) => ({
    name,
    unit,
    value: statistic(own),
    baseline: { name: baseline, value: statistic(other) },
  });
  const ofDrain = beside(samples.drain, 'etcdctl move-leader', samples.bare);
  const ofRestart = beside(samples.restart, 'etcd3’s own policies', samples.defaults);
  return [
    ofDrain('drain of the leader: runs that lost a write through a follower', lossy, 'runs'),
    ofDrain('time in which such writes are lost, mean', lostMs),
    ofDrain('longest wait of a write', longest),
    {
      name: 'restart: changes of leader, worst run',
      value: worst(handovers),
      unit: '',
      target: { atMost: 1 },
    },
    ofRestart('writes by a client from etcdOptions', total('sent'), 'writes'),
    ofRestart('those that failed', total('failed'), 'writes'),
    { ...ofRestart('those applied twice', total('twice'), 'writes'), target: { atMost: 0 } },
  ];
}

export default {
  title: 'move leadership while a client begins 100 writes a second',
  runs: 10,
  measure: (runs) => withSite((site) => measure(site, runs)),
} satisfies Benchmark;
