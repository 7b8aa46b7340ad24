import { setTimeout as delay } from 'node:timers/promises';
import { subjects } from '../../../../shared/contracts/subjects.ts';
import { clusterName, type ModelledFleet } from '../../../support/fleet.ts';
import { plainClient, serverCredentials } from '../../fleet/logins.ts';
import { interleave, timed } from '../benchmark.ts';
import { median } from '../statistics.ts';
import { cpuMs, residentMiB } from '../usage.ts';

const IDLE_MS = 10_000;
const QUERIES = 5000;

export async function repeated(runs: number, measure: () => Promise<number>): Promise<number[]> {
  const samples: number[] = [];
  while (samples.length < runs) samples.push(await measure());
  return samples;
}

/** What the server and its nats-server use while nothing happens, and what the modelled hosts take from the machine. */
export async function idleUsage(fleet: ModelledFleet) {
  const groups = [
    [fleet.site.services.get('server').pid],
    [await fleet.busPid()],
    fleet.agents.map(({ pid }) => pid),
  ];
  const sum = (pids: number[], of: (pid: number) => number) =>
    pids.reduce((total, pid) => total + of(pid), 0);
  const appended = await fleet.watchLog();
  const before = groups.map((pids) => sum(pids, cpuMs));
  const ms = await timed(() => delay(IDLE_MS));
  const [server, bus, agents] = groups.map((pids, index) => ({
    cpuPercent: (100 * (sum(pids, cpuMs) - before[index])) / ms,
    memoryMiB: sum(pids, residentMiB),
  }));
  return { server, bus, agents, appended: (await appended()).length };
}

/** Median microseconds of a query for one cluster after another, and of an echo of as many bytes from another process. */
export async function timeQueries(fleet: ModelledFleet) {
  const echo = await fleet.launch('echo');
  const nats = await plainClient(await serverCredentials(fleet.site.dir, 'control-plane'));
  const ask = (subject: string) => nats.request(subject, '', { timeout: 10_000 });
  const view = (run: number) => ask(subjects.queryCluster(clusterName(run % fleet.size)));
  const sample = await view(0);
  const samples = await interleave(QUERIES, {
    async view(run) {
      let reply = sample;
      const ms = await timed(async () => {
        reply = await view(run);
      });
      if (reply.json<{ data }>().data?.health !== 'healthy')
        throw new Error(`a query gave ${reply.string()}`);
      return ms;
    },
    echo: () => timed(() => ask(`echo.${sample.data.length}`)),
  });
  await Promise.all([nats.close(), echo.stop()]);
  return { view: 1000 * median(samples.view), echo: 1000 * median(samples.echo) };
}
