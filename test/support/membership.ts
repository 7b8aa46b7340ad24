import { expect } from 'vitest';
import type { OperationView, Receipt } from '../../shared/sdk/index.ts';
import type { AgentSetup, Site } from './site.ts';
import { until } from './until.ts';
import { startWriter } from './writer.ts';

/** The name of the cluster in the membership tests. */
export const C = 'prod';

export const clientUrl = (site: Site, host: string) => `https://127.0.0.1:${site.firstPort(host)}`;

/** Starts a client that writes to whichever of `hosts` serves, as one with a static list of endpoints would. */
export function writeThroughout(site: Site, hosts: string[]) {
  const writer = startWriter(
    hosts.map((host) => clientUrl(site, host)),
    { pauseMs: 100 },
  );
  site.onClose(writer.stop);
  return {
    ...writer,
    /** Waits for a write that began after this call. */
    goesOn() {
      const count = writer.acknowledged.length;
      return until('a write is acknowledged', () => writer.acknowledged.length > count + 1);
    },
  };
}

/**
 * Starts a server and agents on `members` and `spares`, and forms the cluster on `members`. Returns a client that
 * writes to it.
 */
export async function running(site: Site, members: string[], spares: string[] = [], setup?: AgentSetup) {
  if (!site.quorate) await site.startServer();
  const hosts = [...members, ...spares];
  await site.startAgents(
    hosts.filter((host) => !site.services.has(host)),
    setup,
  );
  await site.form(C, members);
  const writer = writeThroughout(site, hosts);
  await writer.goesOn();
  return writer;
}

/** Returns etcd's member list through one host, as `a`, `b (learner)`, or `(learner)` for one that never started. */
export async function listed(site: Site, through: string) {
  const members = await until('etcd lists its members', () => site.memberList([clientUrl(site, through)]));
  return members.map(({ host, learner }) => `${host}${learner ? ' (learner)' : ''}`.trim());
}

/** Checks that the cluster settles on exactly these voters, in etcd and in the view alike, and has lost no write. */
export async function expectSettled(site: Site, hosts: string[], writer: ReturnType<typeof writeThroughout>) {
  const view = await site.quorate.wait(C, ['settled', 'healthy', `hosts=${hosts}`], { timeoutMs: 45_000 });
  const own = view.members.map(({ host, id }) => ({ host, id, learner: false }));
  own.sort((a, b) => a.host.localeCompare(b.host));
  expect(await until('etcd lists its members', () => site.memberList(view.endpoints))).toMatchObject(own);
  await writer.goesOn();
  expect(await writer.lostAt(view.endpoints[0])).toEqual([]);
}

/** Waits until an operation waits for a reason with this code. Returns that reason and the operation's state. */
export function waitingFor(site: Site, { operation }: Pick<Receipt, 'operation'>, code: string, says = /./) {
  return until(`the operation waits for ${code} ${says}`, async () => {
    const { state, waitingFor }: OperationView = await site.quorate.operation(operation);
    const reason = waitingFor.find((it) => it.code === code && says.test(it.message));
    if (reason) return { ...reason, state };
    throw new Error(`it is ${state}: ${JSON.stringify(waitingFor)}`);
  });
}

export const waitUntilDown = (site: Site, ...hosts: string[]) =>
  site.viewWhere(C, ({ members }) =>
    hosts.every((host) => members.some((it) => it.host === host && it.health === 'down')),
  );

export const leaderOf = async (site: Site) => (await site.viewWhere(C, ({ leader }) => leader)).leader;

/** Returns the member list changes that the log records after `seq`, as `admitted d`, `promoted d` or `departed c`. */
export async function changesSince(site: Site, seq = 0) {
  return (await site.events(C)).flatMap((event) => {
    const change = /^membership\.(admitted|promoted|departed)$/.exec(event.type)?.[1];
    return change && event.seq > seq && 'host' in event ? `${change} ${event.host}` : [];
  });
}

/** Runs the CLI, and fails with what it printed unless it exits with 0. */
export async function succeeds(site: Site, ...args: string[]) {
  const result = await site.cli(...args);
  expect(result.code, `quorate ${args.join(' ')}: ${result.stderr}`).toBe(0);
  return result;
}
