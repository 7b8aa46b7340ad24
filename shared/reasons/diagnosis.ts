// The reasons that name a cause from evidence, for a member whose etcd runs.

import ms from 'ms';
import type { Reason } from '../contracts/errors.ts';
import type { ClientFailureCause } from '../etcd/client.ts';
import { entries, list } from '../runtime/words.ts';

const CLIENT_FAILURES: Record<
  ClientFailureCause,
  { what: string; act(host: string, port: number, cluster: string): string }
> = {
  dropped: {
    what: 'no TCP connection comes about',
    act: (host, port) =>
      `Open TCP port ${port} in the firewalls on ${host} and on the way there, for clients and for the other members' hosts.`,
  },
  refused: {
    what: 'the connection is refused',
    act: (host, port) =>
      `Remove the firewall rule that rejects TCP port ${port} on ${host}, or correct the forwarding of that port.`,
  },
  unresolved: {
    what: 'its name does not resolve',
    act: () => 'Add that name to the DNS, or to /etc/hosts on those hosts.',
  },
  handshake: {
    what: 'the TLS handshake fails',
    act: (host, port) =>
      `Check the clocks of these hosts, the certificates of ${host}, and that only etcd gets the connections to port ${port}.`,
  },
  unanswered: {
    what: 'the connection opens, but a request gets no answer',
    act: (host, _, cluster) =>
      `Check the MTU of the path, and look in etcd's log for rejected connections: quorate logs ${cluster} ${host}`,
  },
  stranger: {
    what: 'another etcd answers',
    act: (host, port) =>
      `Correct the name or the forwarding rule, so that port ${port} leads to the member on ${host}.`,
  },
};

const isKnownCause = (cause: string): cause is ClientFailureCause => Object.hasOwn(CLIENT_FAILURES, cause);

export function clientPortUnreachable(
  host: string,
  { cluster, url, port }: { cluster: string; url: string; port: number },
  from: string[],
  cause: string,
): Reason {
  const { what, act } = CLIENT_FAILURES[isKnownCause(cause) ? cause : 'unanswered'];
  return {
    code: 'client-port-unreachable',
    host,
    message: `a new client on ${list(from)} cannot reach ${host} on its client port ${port} (${url}): ${what}, although its peer port answers`,
    hint: act(host, port, cluster),
  };
}

/** How far a follower is behind its leader. The rates are in entries per second, and older agents report none. */
export interface Lag {
  leader: string;
  entries: number;
  rates: { own: number; leader: number } | undefined;
}

function describeTrend({ entries: gap, rates }: Lag): string {
  if (!rates) return '';
  const shown = (rate: number) => Number(rate.toPrecision(2));
  const evidence = `it applies ${shown(rates.own)} entries a second, and the leader ${shown(rates.leader)}`;
  if (rates.own <= rates.leader) return `, and is not gaining: ${evidence}`;
  const leftMs = Math.max(1000, (gap / (rates.own - rates.leader)) * 1000);
  return `, and is gaining: ${evidence}, so it needs about ${ms(leftMs, { long: true })}`;
}

export const memberBehind = (cluster: string, host: string, lag: Lag): Reason => ({
  code: 'member-behind',
  host,
  message: `${host} is ${entries(lag.entries)} behind the leader, ${lag.leader}${describeTrend(lag)}`,
  hint: `Its agent sees no slow disk, so check the bandwidth and the MTU from ${lag.leader} to ${host} and the load on ${host}, or write less. To move the member to another host: quorate replace ${cluster} ${host} NEW`,
});

export const leaderStalled = (host: string, leader: string, cause: Reason): Reason => ({
  code: 'leader-stalled',
  host,
  message: `${host} serves no read, because it waits for its leader, ${leader}, ${cause.code === 'slow-disk' ? 'whose disk is slow or hangs' : 'which is short of CPU'}`,
  hint: `The fault is on ${leader}. ${cause.hint}`,
});

const cutOff = (host: string, evidence: string, hint: string): Reason => ({
  code: 'member-cut-off',
  host,
  message: `etcd on ${host} runs, but is not in touch with the quorum: ${evidence}`,
  hint,
});

/** `silent` are the peers that do not answer the member's host, and `unanswered` the hosts that it does not answer. */
export function pathsFail(
  host: string,
  url: string | undefined,
  silent: string[],
  unanswered: string[],
): Reason {
  const evidence = [
    ...(silent.length > 0 ? [`its probes of ${list(silent)} fail`] : []),
    ...(unanswered.length > 0 ? [`the probes from ${list(unanswered)} to ${url} fail`] : []),
  ];
  const peers = list([...new Set([...silent, ...unanswered])]);
  return cutOff(
    host,
    `${evidence.join(', and ')}, although it answers on its own host`,
    `Check the routes and firewalls between ${host} and ${peers}, in both directions.`,
  );
}

export const pathToMemberFails = (
  host: string,
  { url, port }: { url: string | undefined; port: number },
  from: string[],
): Reason => ({
  code: 'member-unreachable',
  host,
  message: `${host} does not answer ${list(from)} on ${url}, although it answers on its own host`,
  hint: `The fault lies between the hosts. Check the routes and names from ${list(from)} to ${host}, and open TCP port ${port} in the firewalls on the way.`,
});

export const hostOverloaded = (host: string, roundTripMs: number): Reason =>
  cutOff(
    host,
    `it takes ${Math.round(roundTripMs)} ms to answer even on its own host`,
    `${host} is short of CPU or memory. Stop other load there, or raise the limits of etcd's control group.`,
  );

export const pathIsSlow = (host: string, peer: string, roundTripMs: number): Reason =>
  cutOff(
    host,
    `its probes of ${peer} take ${Math.round(roundTripMs)} ms, although it answers promptly on its own host`,
    `Look for delay, loss or congestion on the network between ${host} and ${peer}.`,
  );

export const cutOffUnexplained = (cluster: string, host: string): Reason =>
  cutOff(
    host,
    'no probe between it and its peers fails, and its agent sees no slow disk',
    `The probes are small, so check the MTU between ${host} and its peers. Then look in etcd's log for rejected peer connections: quorate logs ${cluster} ${host}`,
  );

export const slowLink = (cluster: string, host: string, peer: string, roundTripMs: number): Reason => ({
  code: 'slow-link',
  host,
  message: `a round trip between ${host} and ${peer} takes about ${Math.round(roundTripMs / 50) * 50} ms, although each answers promptly on its own host`,
  hint: `Look for delay, loss or congestion on the network between ${host} and ${peer}. If they are that far apart: quorate restart ${cluster} --set heartbeat-interval=1000 --set election-timeout=10000`,
});

export const peerPortUnreachable = (host: string, port: number, from: string[]): Reason => ({
  code: 'peer-port-unreachable',
  host,
  message: `${list(from)} cannot reach ${host} on its peer port ${port}, and it stays in touch only over the connections that it opens itself`,
  hint: `It could receive no snapshot if it fell behind. Open TCP port ${port} in the firewalls on ${host} and on the way there.`,
});
