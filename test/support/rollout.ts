import { processesWith } from '../../shared/runtime/processes.ts';
import { clientUrl } from './membership.ts';
import type { AgentSetup, Site } from './site.ts';
import { until } from './until.ts';

/** With this setting a busy machine causes no election, so leadership moves only when an agent moves it. */
export const STEADY_LEADER = { 'election-timeout': '5000' };

/** Returns the etcd process on a host, if there is one. */
export const findEtcdProcess = async (site: Site, host: string) =>
  (await processesWith(` --data-dir=${site.agentDir(host)}/`)).at(0);

/** Notes which etcd runs on each host. The returned function lists the hosts where that has changed. */
export async function noteProcesses(site: Site, hosts: string[]) {
  const pids = () => Promise.all(hosts.map(async (host) => (await findEtcdProcess(site, host))?.pid));
  const before = await pids();
  return async () => {
    const now = await pids();
    return hosts.filter((_, index) => now[index] !== before[index]);
  };
}

/** Returns the hosts whose step in the latest rollout is done, in order. */
export async function readRolledHosts(site: Site, cluster: string) {
  const events = await site.events(cluster);
  return events
    .slice(events.findLastIndex(({ type }) => type === 'rollout.started'))
    .flatMap((event) => (event.type === 'rollout.advanced' ? event.host : []));
}

/** Waits for the rollout's steps one by one, so that a slow machine has time for each. */
export async function waitForRolloutSteps(site: Site, cluster: string, count: number) {
  for (let turn = 1; turn <= count; turn++)
    await until(`turn ${turn} is over`, async () => (await readRolledHosts(site, cluster)).length >= turn);
}

/** Returns the versions that the members themselves report. */
export const readVersions = (site: Site, hosts: string[]): Promise<string[]> =>
  until('every member says its version', async () => {
    const urls = hosts.map((host) => clientUrl(site, host));
    const { code, stdout } = await site.etcdctl(urls, 'endpoint', 'status', '--write-out=json');
    return code === 0 && JSON.parse(stdout).map(({ Status }) => Status.version);
  });

/** Returns the set-up of an agent that offers these builds of etcd, and starts the first unless another is named. */
export const offering = ([first, ...others]: { etcd: string }[]): AgentSetup => ({
  etcdBin: first.etcd,
  args: others.flatMap(({ etcd }) => ['--etcd-bin', etcd]),
});
