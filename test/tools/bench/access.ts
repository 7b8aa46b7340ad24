import { randomUUID } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import { PAUSE_FACTOR } from '../../../services/access/access-service.ts';
import { parseToken } from '../../../shared/bus/join-token.ts';
import { Joined } from '../../../shared/contracts/join.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { redeemToken } from '../../../shared/sdk/redeem-token.ts';
import { ModelledFleet } from '../../support/fleet.ts';
import { type Benchmark, type Figure, interleave, timed } from './benchmark.ts';
import { withSite } from './sites.ts';
import { median } from './statistics.ts';
import { cpuMs } from './usage.ts';

const SMALL = 30;
const LARGE = 3 * Number(process.env.QUORATE_BENCH_CLUSTERS ?? 1000);

const survey = (hosts: number, runs: number) =>
  withSite(async (site) => {
    const fleet = new ModelledFleet(site, hosts / 3 - 1);
    await fleet.startBare();
    const { access } = site.quorate;
    const startedAt = performance.now();
    const token = parseToken((await access.token()).token);
    let lastMs = performance.now() - startedAt;
    const join = (host: string) =>
      redeemToken({
        token,
        subject: subjects.access(host, 'join'),
        body: { key: randomUUID() },
        answer: Joined,
        whyRefused: () => ({ code: 'token-refused', message: 'the bus refuses the token', hint: '' }),
        signal: AbortSignal.timeout(600_000),
        onWait: Boolean,
      });
    const pids = { bus: await fleet.busPid(), server: site.services.get('server').pid };
    const measure = async (change: () => Promise<unknown>) => {
      // The server pauses after a long reload, which is no part of the next change.
      await delay(PAUSE_FACTOR * lastMs);
      const before = { bus: cpuMs(pids.bus), server: cpuMs(pids.server) };
      lastMs = await timed(change);
      return { ms: lastMs, bus: cpuMs(pids.bus) - before.bus, server: cpuMs(pids.server) - before.server };
    };
    return interleave(runs, {
      grant: (run) => measure(() => access.grant(`granted-${run}`, 'host')),
      join: (run) => measure(() => join(`joined-${run}`)),
    });
  });

export default {
  title: `a change of access among ${LARGE} connected hosts`,
  runs: 5,
  async measure(runs) {
    const [small, large] = [await survey(SMALL, runs), await survey(LARGE, runs)];
    const figure = (name: string, change: 'grant' | 'join', part: 'ms' | 'bus' | 'server'): Figure => ({
      name,
      value: median(large[change].map((it) => it[part])),
      baseline: { name: `among ${SMALL}`, value: median(small[change].map((it) => it[part])) },
      ...(part === 'ms' && { target: { ratioAtMost: 2 } }),
    });
    return [
      figure('grant, median', 'grant', 'ms'),
      figure('join, median', 'join', 'ms'),
      figure('CPU time of nats-server in a grant', 'grant', 'bus'),
      figure('CPU time of the server in a grant', 'grant', 'server'),
    ];
  },
} satisfies Benchmark;
