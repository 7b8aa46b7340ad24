// These helpers read the true state from the model and the raw log. None uses the planner or the fold, which are under
// test.

import type { Entry } from '../../../shared/contracts/log.ts';
import type { Group, Moment } from '../fakes/raft.ts';
import type { World } from '../world.ts';

export const majority = (voters: number) => Math.floor(voters / 2) + 1;

/** Returns the states that a cluster was in between `from` and now, each with the time at which it ended. */
export function momentsSince(group: Group | undefined, from: number): (Moment & { until: number })[] {
  const history = group?.history ?? [];
  const first = Math.max(
    0,
    history.findLastIndex(({ at }) => at < from),
  );
  return history
    .slice(first)
    .map((moment, index) => ({ ...moment, until: history[first + index + 1]?.at ?? Infinity }));
}

/** Returns those of `ids` that were connected to a quorum at some time since `from`. */
export function seenSince(group: Group, ids: string[], from: number) {
  const moments = momentsSince(group, from);
  return ids.filter((id) => moments.some(({ inTouch }) => inTouch.includes(id)));
}

const messages = new WeakMap();

function parseEntry(entry: Entry & { at?: number }) {
  if (!messages.has(entry)) messages.set(entry, { ...JSON.parse(entry.body), at: entry.at });
  return messages.get(entry);
}

/** Returns the log's decisions on a cluster, each with the virtual time `at` which it was appended. */
export function readDecisions({ broker }: World, cluster: string) {
  const home = `quorate.evt.cluster.${cluster}`;
  return (broker.entries ?? []).filter(({ subject }) => subject === home).map(parseEntry);
}

/** Returns the id of the agent that the log has registered under a host's name. */
export function findRegisteredAgent({ broker }: World, host: string): string | undefined {
  const own = (broker.entries ?? []).filter(({ subject }) => subject === `quorate.evt.host.${host}`);
  return own.map(parseEntry).findLast(({ type }) => type === 'host.registered')?.agent;
}

export function onLog(world: World, listener: (message: Record<string, never>) => void) {
  world.broker.onAppend.add((entry) => listener(parseEntry(entry)));
}

export const findGroupByMember = ({ network }: World, id: string) =>
  [...network.groups.values()].find((group) => group.entryOf(id) || group.removed.has(id));

/** Returns the etcd processes of one incarnation of a cluster. */
export const findRunningEtcds = ({ hosts }: World, incarnation: string) =>
  [...hosts.values()].flatMap(({ running }) =>
    [...running.values()].filter(({ assignment }) => assignment.incarnation === incarnation),
  );

export const findGroup = ({ network }: World, incarnation: string | undefined) =>
  [...network.groups.values()].find(({ token }) => token === incarnation);

/** Returns whether a service was paused recently, and so may act on what it saw before. */
export const wasStalled = ({ processes, time }: World, name: string, withinMs: number) =>
  processes.get(name).resumedAt > Math.max(0, time.now - withinMs);

/** Returns whether a service runs and its messages get through at once, in both directions. */
export function isResponsive(world: World, name: string) {
  const process = world.processes.get(name);
  const host = world.hosts.get(name);
  return (
    process?.alive &&
    !process.paused &&
    world.isConnected(name) &&
    world.broker.turbulence === 0 &&
    (!host || findRegisteredAgent(world, name) === host.agentId)
  );
}

/** Returns whether the log or any agent records that an incarnation was released. */
export const isReleased = ({ broker, hosts }: World, incarnation: string) =>
  (broker.entries ?? [])
    .map(parseEntry)
    .some(
      (it) => it.incarnation === incarnation && it.events?.some(({ type }) => type === 'cluster.released'),
    ) ||
  [...hosts.values()].some(({ records }) =>
    [...records.values()].some(
      ({ assignment }) => assignment.incarnation === incarnation && assignment.intent === 'release',
    ),
  );
