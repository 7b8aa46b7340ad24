import { randomUUID } from 'node:crypto';
import { rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { stockRestoreTool } from '../../support/restoring.ts';
import { bareMember, readThrough, startBare } from './bare.ts';
import { type Benchmark, type Figure, interleave, timed } from './benchmark.ts';
import { fill } from './fill.ts';
import { withSite } from './sites.ts';
import { median, worst } from './statistics.ts';
import { mebibytesOf, type Sample, succeeds, watched } from './watched.ts';

const MIB = 1024 ** 2;
const SIZE_MIB = Number(process.env.QUORATE_BENCH_SNAPSHOT_MIB ?? 1024);
/** Flat: whatever the size, no more than the garbage that Node lets pile up between collections. */
const GROWTH_MIB = 128;

export default {
  title: `save and restore ${SIZE_MIB} MiB through the CLI, with one member, over TLS`,
  runs: 3,
  measure: (runs) =>
    withSite(async (site) => {
      await site.startServer();
      await site.startAgents(['a']);
      const set = { 'quota-backend-bytes': `${(2 * SIZE_MIB + 100) * MIB}` };
      const { endpoints } = await site.form('bench', ['a'], { set, snapshots: { everyMs: 0 } });
      await fill(endpoints[0], SIZE_MIB * MIB);
      const restingOf = (name: string) => mebibytesOf(site.services.get(name).pid, 'VmRSS');
      const resting = { agent: restingOf('a'), server: restingOf('server') };
      const file = join(site.dir, 'stock.db');
      const stockSave = () => timed(() => succeeds(site.etcdctl(endpoints, 'snapshot', 'save', file)));

      const saves = await interleave<'quorate' | 'stock', Sample>(runs, {
        quorate: () => watched(site, 'snapshot', 'save', 'bench'),
        stock: async () => ({ ms: await stockSave() }),
      });

      const { id } = await site.quorate.snapshots.find('bench');
      const member = bareMember(site, 'a');
      const restores = await interleave<'quorate' | 'stock', Sample>(runs, {
        quorate: () => watched(site, 'restore', 'bench', '--snapshot', id, '--yes', '--accept-rewind'),
        async stock() {
          // Stock tools too must get the file to the host over TLS, and this is the one that does so.
          const transferMs = await stockSave();
          const [token, data] = [randomUUID(), join(site.dir, 'stock-data')];
          const tool = stockRestoreTool();
          const flags = [
            `--data-dir=${data}`,
            '--name=a',
            `--initial-cluster=a=${member.peerUrl}`,
            `--initial-advertise-peer-urls=${member.peerUrl}`,
            `--initial-cluster-token=${token}`,
          ];
          let etcd: ReturnType<typeof startBare>;
          const localMs = await timed(async () => {
            await succeeds(site.spawn([tool, 'snapshot', 'restore', file, ...flags]).exited);
            await rename(join(data, 'member'), join(member.folder, 'member'));
            etcd = startBare(member, [member], { token });
            await readThrough(member.clientUrl);
          });
          await etcd.discard();
          await rm(data, { recursive: true });
          return { ms: transferMs + localMs, transferMs };
        },
      });

      const figures = (what: string, stock: string, samples: typeof saves, ratioAtMost: number): Figure[] => [
        {
          name: `${what}, median`,
          value: median(samples.quorate.map(({ ms }) => ms)),
          baseline: { name: stock, value: median(samples.stock.map(({ ms }) => ms)) },
          target: { ratioAtMost },
        },
        ...(['agent', 'server'] as const).map((who) => ({
          name: `${what}, peak memory of the ${who}`,
          value: worst(samples.quorate.map((sample) => sample[who])),
          unit: 'MiB',
          baseline: { name: 'at rest', value: resting[who] },
          target: { atMost: resting[who] + GROWTH_MIB },
        })),
        {
          name: `${what}, fewest lines of progress to a pipe`,
          value: Math.min(...samples.quorate.map(({ progressLines }) => progressLines)),
          unit: 'lines',
        },
      ];
      return [
        ...figures('save', 'etcdctl snapshot save', saves, 1.5),
        ...figures('restore', 'stock transfer, restore and start', restores, 2),
        {
          name: 'restore, median, beside a file that is on the host',
          value: median(restores.quorate.map(({ ms }) => ms)),
          baseline: {
            name: 'stock restore and start',
            value: median(restores.stock.map(({ ms, transferMs }) => ms - transferMs)),
          },
        },
      ];
    }),
} satisfies Benchmark;
