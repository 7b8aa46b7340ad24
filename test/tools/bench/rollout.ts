import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { etcd34, etcd35 } from '../../support/etcd-versions.ts';
import { renewalAwaited } from '../../support/rotation.ts';
import type { Site } from '../../support/site.ts';
import { type Benchmark, type Figure, timed } from './benchmark.ts';
import { withSite } from './sites.ts';
import { longestStall } from './stall.ts';
import { median, worst } from './statistics.ts';

const HOSTS = ['a', 'b', 'c'];
/** etcd's default, which these clusters keep: what a client would wait at least if a leader were simply stopped. */
const ELECTION_TIMEOUT_MS = 1000;

/** Runs `cert issue` as an application's cron job does, and returns what the files then hold. */
async function renew(site: Site, cluster: string) {
  const out = join(site.dir, 'apps', cluster);
  const { code, stderr } = await site.cli('cert', 'issue', cluster, 'writer', '--out', out);
  if (code !== 0) throw new Error(stderr);
  const read = (name: string) => readFileSync(join(out, name));
  return { rootCertificate: read('ca.crt'), certChain: read('writer.crt'), privateKey: read('writer.key') };
}

/** Times a rotation of the CAs. The writer renews when the rotation waits for it, and again to drop the old CA. */
async function rotateCa(site: Site, cluster: string, endpoints: string[]) {
  const credentials = await renew(site, cluster);
  let duration: number;
  const stall = await longestStall(
    endpoints,
    async (reload) => {
      duration = await timed(async () => {
        const rotation = await site.quorate.send(cluster, 'cert-rotate-ca', {});
        await renewalAwaited(site, cluster, 'writer');
        await reload(await renew(site, cluster));
        await rotation.wait();
      });
      await reload(await renew(site, cluster));
    },
    credentials,
  );
  return { stall, duration };
}

async function measure(site: Site, runs: number): Promise<Figure[]> {
  const [old, next] = await Promise.all([etcd34(), etcd35(), site.startServer()]);
  await site.startAgents(HOSTS, { etcdBin: old.etcd, args: ['--etcd-bin', next.etcd] });
  const rollouts = [
    { name: 'restart', verb: 'restart' as const, body: {} },
    { name: `upgrade ${old.version} to ${next.version}`, verb: 'upgrade' as const, body: { to: '3.5' } },
  ].map((rollout) => ({ ...rollout, stalls: [], durations: [] }));
  const rotations = { name: 'cert rotate-ca', stalls: [], durations: [] };

  for (let run = 0; run < runs; run++) {
    const cluster = `run-${run}`;
    const { endpoints, incarnation } = await site.form(cluster, HOSTS, { etcdVersion: '3.4' });
    for (const { verb, body, stalls, durations } of rollouts) {
      await site.quorate.wait(cluster, ['healthy', 'settled']);
      const roll = async () => (await site.quorate.send(cluster, verb, body)).wait();
      stalls.push(await longestStall(endpoints, async () => durations.push(await timed(roll))));
    }
    await site.quorate.wait(cluster, ['healthy', 'settled']);
    const { stall, duration } = await rotateCa(site, cluster, endpoints);
    rotations.stalls.push(stall);
    rotations.durations.push(duration);
    await (await site.quorate.send(cluster, 'destroy', { confirm: incarnation })).wait();
  }

  const baseline = { name: 'election timeout', value: ELECTION_TIMEOUT_MS };
  return [...rollouts, rotations].flatMap(({ name, stalls, durations }) => [
    { name: `${name}: longest write stall, median`, value: median(stalls), baseline },
    { name: 'the same, worst run', value: worst(stalls), baseline, target: { ratioAtMost: 1 } },
    { name: 'from command to done, median', value: median(durations) },
  ]);
}

export default {
  title: 'restart and upgrade three members, and rotate their CAs, while a client writes to whichever serves',
  runs: 5,
  measure: (runs) => withSite((site) => measure(site, runs)),
} satisfies Benchmark;
