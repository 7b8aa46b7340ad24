import { deepStrictEqual } from 'node:assert';
import { rm } from 'node:fs/promises';
import { connect } from 'nats';
import { subjects } from '../../shared/contracts/subjects.ts';
import type { ClusterView } from '../../shared/sdk/index.ts';
import { plainLogin } from './plain-nats.ts';
import type { Site } from './site.ts';
import { until } from './until.ts';

export const memberOn = (view: ClusterView, host: string) => view.members.find((it) => it.host === host);
export const findWarning = (view: ClusterView, code: string) => view.warnings.find((it) => it.code === code);
export const idsByHost = (view: ClusterView) =>
  Object.fromEntries(view.members.map(({ host, id }) => [host, id]));
export const followersOf = (view: ClusterView) =>
  view.members.map(({ host }) => host).filter((host) => host !== view.leader);

/** Returns whether a cluster is healthy and settled, with a leader and no warnings. Every fault must end that way. */
export const isWhole = (view: ClusterView) =>
  view.health === 'healthy' && view.settled && view.leader !== null && view.warnings.length === 0;

/** Returns the logged verdicts from the first `healthy` on, since a slow founder can cause others before it. */
export async function readVerdicts(site: Site, cluster: string) {
  const events = await site.events(cluster);
  const all = events.flatMap((event) => (event.type === 'cluster.health-changed' ? event.health : []));
  return all.slice(Math.max(0, all.indexOf('healthy')));
}

export const waitForVerdict = (site: Site, cluster: string, health: string) =>
  until(
    `the log's last verdict is ${health}`,
    async () => (await readVerdicts(site, cluster)).at(-1) === health,
  );

/** Returns the causes of the repairs that Quorate has started, oldest first. */
export async function readRepairs(site: Site, cluster: string) {
  const events = await site.events(cluster);
  return events.flatMap((event) =>
    event.type === 'operation.opened' && event.kind === 'repair' ? event.cause : [],
  );
}

/** Forms a cluster, and waits until both the view and the log call it healthy. */
export async function formWhole(site: Site, cluster: string, hosts: string[], more?: object) {
  await site.form(cluster, hosts, more);
  await waitForVerdict(site, cluster, 'healthy');
  return site.viewWhere(cluster, (view) => view.health === 'healthy' && view.leader !== null);
}

/** Stops or continues a host's agent and etcd, as when its virtual machine is paused. */
export async function signalHost(site: Site, host: string, signal: 'SIGSTOP' | 'SIGCONT') {
  const pids = await site.etcdPids(host);
  site.services.get(host).signal(signal);
  for (const pid of pids) process.kill(pid, signal);
}

/** Kills a host's etcd, and applies `harm` to its data folder before the agent can start it again. */
export async function damageData(
  site: Site,
  cluster: string,
  host: string,
  harm: (folder: string) => Promise<unknown> = (folder) => rm(folder, { recursive: true }),
) {
  const folder = await site.dataFolder(host, cluster);
  const agent = site.services.get(host);
  agent.signal('SIGSTOP');
  // An etcd that the agent was just starting appears only a moment later, so each poll kills again.
  await until(`etcd on ${host} is gone`, async () => {
    await site.signalEtcd(host, 'SIGKILL');
    return (await site.etcdPids(host)).length === 0;
  });
  await harm(folder);
  agent.signal('SIGCONT');
}

/**
 * Waits for `count` more reports from each host. Each report wakes the controller, so what it has not done by then, it
 * has decided not to do.
 */
export async function heartbeats(site: Site, hosts: string[], count: number) {
  const nats = await connect(plainLogin(site, 'control-plane'));
  const subjectOf = (host: string) =>
    site.secured ? subjects.from('host', host, subjects.report(host)) : subjects.report(host);
  const heard = hosts.map((host) => nats.subscribe(subjectOf(host), { callback: () => undefined }));
  await until(`${hosts} have reported ${count} times`, () =>
    heard.every((it) => it.getReceived() >= count),
  ).finally(() => nats.close());
}

/**
 * Waits until a cluster is healthy with a new member on `host`, and checks that etcd agrees and no other id changed.
 */
export async function waitForRebuild(site: Site, before: ClusterView, host: string) {
  const view = await site.viewWhere(
    before.name,
    (view) => isWhole(view) && memberOn(view, host).id !== memberOn(before, host).id,
  );
  const listed = await site.memberList(view.endpoints);
  deepStrictEqual(Object.fromEntries(listed.map((it) => [it.host, it.id])), {
    ...idsByHost(before),
    [host]: memberOn(view, host).id,
  });
  return view;
}
