import { subjects } from '../../../shared/contracts/subjects.ts';
import type { Result } from '../../support/process.ts';
import type { Site } from '../../support/site.ts';
import { type Benchmark, interleave, timed } from './benchmark.ts';
import { minimalClient } from './minimal.ts';
import { withSite } from './sites.ts';
import { median, quantile } from './statistics.ts';

const HOSTS = ['a', 'b', 'c'];

/** From before the process is spawned until it has exited. One that fails may well be quick, so it must not count. */
const timeProcess = (run: () => Promise<Result>, expected: string) =>
  timed(async () => {
    const { code, stdout, stderr } = await run();
    if (code !== 0 || !stdout.includes(expected)) throw new Error(`exit ${code}: ${stdout}${stderr}`);
  });

async function destroy({ quorate }: Site, name: string) {
  const { incarnation } = await quorate.cluster(name);
  await (await quorate.send(name, 'destroy', { confirm: incarnation })).wait();
}

async function timeStatus(site: Site, runs: number) {
  const client = await minimalClient(site);
  await site.form('shown', HOSTS);
  await site.quorate.wait('shown', ['healthy']);
  const samples = await interleave(runs, {
    status: () => timeProcess(() => site.cli('status', 'shown'), 'CLIENT URL'),
    minimal: () =>
      timeProcess(() => site.spawn([...client, subjects.queryCluster('shown')]).exited, '"members"'),
  });
  await destroy(site, 'shown');
  return samples;
}

/** The time of a `form` outside its operation, which has an election in it that varies by more than a CLI's start takes. */
function timeForms(site: Site, runs: number) {
  const thenDestroy = (label: string, time: (name: string) => Promise<number>) => async (run: number) => {
    const ms = await time(`${label}-${run}`);
    const events = await site.events(`${label}-${run}`);
    const loggedMs =
      Date.parse(events.find(({ type }) => type === 'operation.done').at) - Date.parse(events[0].at);
    await destroy(site, `${label}-${run}`);
    return ms - loggedMs;
  };
  return interleave(runs, {
    cli: thenDestroy('cli', (name) =>
      timeProcess(() => site.cli('form', name, '--hosts', HOSTS.join(',')), 'Endpoints'),
    ),
    sdk: thenDestroy('sdk', (name) =>
      timed(async () => (await site.quorate.send(name, 'form', { hosts: HOSTS })).wait()),
    ),
  });
}

export default {
  title: 'the CLI as a whole process, beside a minimal bundled client that makes one request',
  runs: 30,
  measure: (runs) =>
    withSite(async (site) => {
      await site.startServer();
      await site.startAgents(HOSTS);
      const { status, minimal } = await timeStatus(site, runs);
      const { cli, sdk } = await timeForms(site, runs);

      const baseline = { name: 'minimal client', value: median(minimal) };
      const target = { ratioAtMost: 2 };
      return [
        { name: 'status, median', value: median(status), baseline, target },
        {
          name: 'status, 90th percentile',
          value: quantile(status, 0.9),
          baseline: { ...baseline, value: quantile(minimal, 0.9) },
        },
        {
          name: 'form, outside its operation',
          value: median(cli),
          baseline: { name: 'the SDK', value: median(sdk) },
        },
        { name: 'form, added to the SDK’s time', value: median(cli) - median(sdk), baseline },
      ];
    }),
} satisfies Benchmark;
