import { expect } from 'vitest';
import type { ClusterView } from '../../shared/contracts/views.ts';
import { allReasons, followCommand, runShell } from '../support/diagnosis.ts';
import { findWarning, followersOf, formWhole, isWhole, memberOn, readRepairs } from '../support/health.ts';
import { succeeds } from '../support/membership.ts';
import type { Network } from '../support/network.ts';
import { test } from '../support/network-test.ts';
import type { Site } from '../support/site.ts';

const HOSTS = ['a', 'b', 'c'];

/** Replaces the rules for what comes into a host. With no rule, everything is let in. */
const filterInput = (site: Site, network: Network, host: string, ...rules: string[]) =>
  runShell(
    site,
    network.wrapper(host),
    'nft add table ip own',
    'nft flush table ip own',
    "nft 'add chain ip own input { type filter hook input priority 0; }'",
    ...rules.map((rule) => `nft add rule ip own input ${rule}`),
  );

/** Puts a queueing discipline on all that the router sends to a host. */
const shapeLink = (site: Site, network: Network, host: string, discipline: string) =>
  runShell(
    site,
    ['ip', 'netns', 'exec', network.router],
    `tc qdisc add dev ${network.host(host).port} root ${discipline}`,
  );

const closedHosts = ({ members }: ClusterView) =>
  members.filter(({ reason }) => reason?.code === 'client-port-unreachable').map(({ host }) => host);

test.concurrent('a firewall on the client ports is named with the port and the hosts, while the members stay up', async ({
  site,
  network,
}) => {
  await network.startAgents(HOSTS);
  await formWhole(site, 'prod', HOSTS);
  const closeAll = (match: string) =>
    Promise.all(
      HOSTS.map((it) => filterInput(site, network, it, `${match} tcp dport ${site.firstPort(it)} drop`)),
    );

  await closeAll('iifname eth0');
  const view = await site.viewWhere(
    'prod',
    (view) => closedHosts(view).length === 3 && memberOn(view, 'a').reason.message.includes('on b and c'),
  );
  expect(view).toMatchObject({ health: 'degraded', available: true, failureTolerance: 1 });
  expect(view.members.map(({ health }) => health)).toEqual(['up', 'up', 'up']);
  expect(memberOn(view, 'a').reason).toMatchObject({
    message: expect.stringMatching(
      `cannot reach a on its client port ${site.firstPort('a')} .*no TCP connection`,
    ),
    hint: expect.stringContaining(`Open TCP port ${site.firstPort('a')}`),
  });
  expect(await site.cli('check', 'prod')).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/^WARNING/),
  });

  // Now not even a member's own agent gets through, so nothing is known of the quorum.
  await closeAll('');
  const closed = await site.viewWhere('prod', ({ summary }) => summary.startsWith('prod is unavailable: '));
  expect(closed.summary).toBe('prod is unavailable: a, b and c are closed to new clients.');
  expect(closed.members.map(({ health }) => health)).not.toContain('down');

  await Promise.all(HOSTS.map((host) => filterInput(site, network, host)));
  await site.viewWhere('prod', isWhole);
  expect(await readRepairs(site, 'prod')).toEqual([]);
});

test.concurrent('a follower on a narrow link is behind, and gains once the writes stop', async ({
  site,
  network,
}) => {
  await network.startAgents(HOSTS);
  const formed = await formWhole(site, 'prod', HOSTS);
  const [slow] = followersOf(formed);
  const behind = (trend: string) => (view: ClusterView) =>
    memberOn(view, slow).reason?.message.includes(trend);

  // A link that has not delivered one entry in 5 seconds counts as broken, and a new leader would send them all again.
  await succeeds(site, 'policy', 'prod', '--auto-move-leader', 'off');
  await shapeLink(site, network, slow, 'tbf rate 400kbit burst 16kb latency 400ms');
  for (let n = 0; n < 40; n++) await network.etcdctl(formed.leader, 'put', 'key', 'x'.repeat(100_000));
  const view = await site.viewWhere('prod', behind('is not gaining'));
  expect(view.summary).toContain(`degraded: ${slow} is behind.`);
  expect(memberOn(view, slow).reason).toMatchObject({
    code: 'member-behind',
    message: expect.stringMatching(`^${slow} is \\d\\d entries behind the leader, ${formed.leader}`),
  });

  const later = await site.viewWhere('prod', behind('and is gaining'));
  expect(allReasons(later).filter(({ code }) => !['member-behind', 'slow-link'].includes(code))).toEqual([]);
  await network.startAgents(['d']);
  await followCommand(site, memberOn(later, slow).reason, 'replace');
  await site.viewWhere('prod', isWhole);
});

test.concurrent('a follower that gets nothing from the leader is named with that link, and served by a new leader', async ({
  site,
  network,
}) => {
  await network.startAgents(HOSTS);
  const formed = await formWhole(site, 'prod', HOSTS);
  const [starved, third] = followersOf(formed);

  await filterInput(site, network, starved, `ip saddr ${network.host(formed.leader).address} drop`);
  const view = await site.viewWhere(
    'prod',
    (view) => view.leader === third && view.health === 'healthy' && findWarning(view, 'link-broken'),
  );
  expect(findWarning(view, 'link-broken').message).toContain(`although ${third} reaches both`);
  expect(await network.etcdctl(starved, 'put', 'key', 'value')).toMatchObject({ code: 0 });
  await filterInput(site, network, starved);
  await site.viewWhere('prod', isWhole);
});

test.concurrent('a name that is taken out of the DNS, and a closed peer port, show before any member fails', async ({
  site,
  network,
}) => {
  const names: Record<string, string> = {};
  for (const host of HOSTS) names[`${host}.test`] = (await network.addHost(host)).address;
  const setNames = (to: Record<string, string>) =>
    Promise.all(HOSTS.map((host) => network.setNames(host, to)));
  await setNames(names);
  await Promise.all(HOSTS.map((host) => network.startAgents([host], { address: `${host}.test` })));
  const [follower] = followersOf(await formWhole(site, 'prod', HOSTS));
  const pids = await site.etcdPids();

  const { 'c.test': _, ...lacking } = names;
  await setNames(lacking);
  const unresolved = ({ warnings }: ClusterView) => warnings.filter(({ code }) => code === 'name-unresolved');
  const view = await site.viewWhere('prod', (view) => unresolved(view).length === 3);
  expect(unresolved(view).map(({ message }) => message)).toEqual([
    'a cannot resolve c.test, the address of c',
    'b cannot resolve c.test, the address of c',
    'c cannot resolve c.test, its own address',
  ]);
  await setNames(names);
  await site.viewWhere('prod', isWhole);

  const port = site.firstPort(follower) + 1;
  await filterInput(site, network, follower, `iifname eth0 tcp dport ${port} drop`);
  // Until its open connections fail, the follower writes its raft messages to them, and is cut off.
  await runShell(
    site,
    network.wrapper(follower),
    "nft 'add chain ip own output { type filter hook output priority 0; }'",
    `nft add rule ip own output oifname eth0 tcp sport ${port} reject with tcp reset`,
  );
  const closed = await site.viewWhere('prod', (view) => findWarning(view, 'peer-port-unreachable'));
  expect(findWarning(closed, 'peer-port-unreachable')).toMatchObject({
    host: follower,
    hint: expect.stringContaining(`Open TCP port ${port}`),
  });
  await filterInput(site, network, follower);
  await site.viewWhere('prod', isWhole);
  expect(await site.etcdPids()).toEqual(pids);
});
