import { outputOf } from '../../support/docs.ts';
import { ExistingCluster } from '../../support/existing.ts';
import { programs, type Site } from '../../support/site.ts';
import { until } from '../../support/until.ts';
import { etcdClient } from '../../support/writer.ts';
import { type Benchmark, type Figure, timed } from './benchmark.ts';
import { withSite } from './sites.ts';
import { writeDuring } from './stall.ts';
import { median, worst } from './statistics.ts';

/** This is etcd's default, which the cluster keeps. */
const ELECTION_TIMEOUT_MS = 1000;
const LEASE_SECONDS = 3;
/** Every member's first certificate has this name, so those that Quorate issues must have it too. */
const SERVER_NAME = 'etcd.example.com';

/** Starts a watcher and a lease holder. Both are etcdctl, so they reconnect as etcd's own client does. */
async function startClients(site: Site, etcd: ExistingCluster) {
  const { ca, cert, key } = etcd.client;
  const flags = [`--endpoints=${etcd.endpoints}`, `--cacert=${ca}`, `--cert=${cert}`, `--key=${key}`];
  const watcher = site.spawn([programs.etcdctl, ...flags, 'watch', '--prefix', 'writer-', '--rev=1']);
  const [, lease] = (await etcd.ctl('lease', 'grant', `${LEASE_SECONDS}`)).split(' ');
  const holder = site.spawn([programs.etcdctl, ...flags, 'lease', 'keep-alive', lease]);
  await holder.printed('keepalived');

  return {
    /** Compares the watcher's events with the stored keys, each of which was written once. */
    async countEvents() {
      const reader = etcdClient(etcd.endpoints[0], 10_000, etcd.credentials, undefined, SERVER_NAME);
      const keys = reader.getAll().prefix('writer-').sort('Create', 'Ascend').keys();
      const stored = await keys.finally(() => reader.close());
      // A watcher that never catches up shows in the count of lost events.
      await until('the watcher has caught up', () => watcher.stdout.includes(`${stored.at(-1)}\n`)).catch(
        Boolean,
      );
      const seen = watcher.stdout.match(/^writer-.*/gm) ?? [];
      const [places, distinct] = [new Map(stored.map((it, place) => [it, place])), new Set(seen)];
      return {
        events: seen.length,
        lostEvents: stored.filter((it) => !distinct.has(it)).length,
        misplacedEvents: seen.slice(1).filter((it, n) => !(places.get(it) > places.get(seen[n]))).length,
      };
    },
    /** The holder exits when its lease has expired, or has gone unrenewed for its whole time to live. */
    async countLostLeases() {
      const printed = holder.stdout;
      await until('the lease is renewed or lost', () => holder.stdout !== printed || !holder.running);
      return holder.running && !holder.stdout.includes('expired') ? 0 : 1;
    },
  };
}

async function measureOnce(site: Site) {
  const etcd = await ExistingCluster.start(site, ['a', 'b', 'c'], { tls: 'one-ca' });
  const clients = await startClients(site, etcd);
  const readTerm = async () => JSON.parse(await etcd.ctl('get', 'any', '-w=json')).header.raft_term;
  async function underWrites(work: () => Promise<unknown>) {
    const term = await readTerm();
    let duration: number;
    const timedWork = async () => {
      duration = await timed(work);
      await site.quorate.wait('prod', ['healthy', 'settled']);
    };
    const written = await writeDuring(etcd.endpoints, timedWork, etcd.credentials, SERVER_NAME);
    return { ...written, duration, terms: (await readTerm()) - term };
  }
  const taking = await underWrites(() => etcd.takeOver(...etcd.caFlags));
  const counts = { ...(await clients.countEvents()), lostLeases: await clients.countLostLeases() };
  const restart = await underWrites(() => outputOf(site.launch(['restart', 'prod'])));
  return { ...taking, ...counts, lostWrites: taking.lost.length, restart };
}

async function measure(runs: number): Promise<Figure[]> {
  const samples: Awaited<ReturnType<typeof measureOnce>>[] = [];
  for (let run = 0; run < runs; run++) samples.push(await withSite(measureOnce));
  const total = (field: string) => samples.reduce((sum, sample) => sum + sample[field], 0);
  const none = (name: string, field: string, unit: string) => ({
    name,
    value: total(field),
    unit,
    target: { atMost: 0 },
  });
  const besideRestart = (name: string, field: 'stall' | 'duration' | 'terms', summarise: typeof median) => ({
    name,
    value: summarise(samples.map((it) => it[field])),
    baseline: { name: 'restart', value: summarise(samples.map(({ restart }) => restart[field])) },
  });
  return [
    none(`lost, of ${total('writes')} acknowledged`, 'lostWrites', 'writes'),
    none(`lost, beside ${total('events')} received`, 'lostEvents', 'events'),
    none('out of order or repeated', 'misplacedEvents', 'events'),
    none(`lost, of ${runs} that last ${LEASE_SECONDS} s`, 'lostLeases', 'leases'),
    {
      name: 'longest write stall, worst run',
      value: worst(samples.map(({ stall }) => stall)),
      baseline: { name: 'election timeout', value: ELECTION_TIMEOUT_MS },
      target: { ratioAtMost: 1 },
    },
    besideRestart('the same', 'stall', worst),
    besideRestart('the same, median', 'stall', median),
    // The leader's handover takes one term. Any further one is an election.
    { ...besideRestart('changes of leader, worst run', 'terms', worst), unit: 'terms' },
    besideRestart('from command to done, median', 'duration', median),
  ];
}

export default {
  title: 'take over three members that were started by hand, under a writer, a watcher and a lease holder',
  runs: 5,
  measure,
} satisfies Benchmark;
