import { formatDuration } from '../../contracts/duration.ts';
import type { Reason } from '../../contracts/errors.ts';
import { BY_ITSELF, bytes, count, list, listSome } from '../../runtime/words.ts';

/** Rounds down to whole minutes or, below two of them, to whole seconds. */
const duration = (ms: number): string => formatDuration(ms - (ms % (ms < 120_000 ? 1000 : 60_000)));

// Why the autopilot acts.

export const memberGone = (host: string, peers: string[], forMs?: number, narrows = false): Reason => ({
  code: 'member-gone',
  host,
  message: `${list(peers)}, a majority of the voters, ${forMs === undefined ? `cannot reach ${host}` : `have not reached ${host} for ${duration(forMs)}`}${narrows ? ', and no spare would keep the spread of zones' : ''}`,
  hint: `To keep a host's member through planned work, drain the host first: quorate drain ${host}`,
});

export const spareFailed = (host: string, why: string): Reason => ({
  code: 'spare-failed',
  host,
  message: `the spare ${host} cannot join: ${why}`,
  hint: 'Other spares are tried first. To check the hosts: quorate doctor',
});

export const worthDefragmenting = (host: string, dbBytes: number, inUse: number): Reason => ({
  code: 'database-fragmented',
  host,
  message: `${Math.floor(100 * (1 - inUse / dbBytes))}% of the ${bytes(dbBytes)} database on ${host} is unused`,
  hint: BY_ITSELF,
});

export const outOfSpace = (cluster: string, inUse: number, quota: number, compacts: boolean): Reason => ({
  code: 'out-of-space',
  message: `${cluster} refuses writes under a NOSPACE alarm, with ${bytes(inUse)} of its quota of ${bytes(quota)} in use${compacts ? ', some of which may be history that can be compacted' : ''}`,
  hint: BY_ITSELF,
});

export const leaderSlow = (host: string, to: string): Reason => ({
  code: 'leader-slow-disk',
  host,
  message: `the leader ${host} has a slow disk, and ${to} does not`,
  hint: `Find what else uses the disk of ${host}, or give etcd a faster one.`,
});

export const leaderCutOff = (host: string, peers: string[], to: string): Reason => ({
  code: 'leader-link-broken',
  host,
  message: `the leader ${host} has no link to ${list(peers)}, and ${to} reaches every voter`,
  hint: `Check routes and firewalls between ${host} and ${list(peers)}.`,
});

// Why it does not act, or does not go on.

export const waitsFor = (cluster: string, condition: string): Reason => ({
  code: 'autopilot-waits',
  message: `the autopilot leaves ${cluster} alone until ${condition}`,
  hint: `To see what is wrong or under way: quorate status ${cluster}`,
});

const turnedOff = (cluster: string, what: string, flag: string, byHand: string): Reason => ({
  code: 'autopilot-off',
  message: `the policy of ${cluster} allows no automatic ${what}`,
  hint: `Do it yourself (quorate ${byHand}), or allow it: quorate policy ${cluster} ${flag}`,
});

export const replacementOff = (cluster: string, host: string): Reason =>
  turnedOff(cluster, 'replacement', '--replace-after 10m', `replace ${cluster} ${host} NEW`);

export const defragOff = (cluster: string): Reason =>
  turnedOff(cluster, 'defrag', '--auto-defrag on', `defrag ${cluster}`);

export const leaderMovesOff = (cluster: string, to: string): Reason =>
  turnedOff(cluster, 'move of leadership', '--auto-move-leader on', `move-leader ${cluster} ${to}`);

export function noSpare(cluster: string, hosts: string[], usable: number, unfit: string[]): Reason {
  const lack =
    usable > 0
      ? `only ${count(usable, 'spare')}, and etcd takes no new member while a voter is missing`
      : 'no spare';
  const others = unfit.length > 0 ? ` (${listSome(unfit)})` : '';
  return {
    code: 'no-spare',
    message: `nothing will replace ${list(hosts)}, since ${cluster} has ${lack}${others}`,
    hint: `Start an agent with --spare, or name a host yourself: quorate replace ${cluster} ${hosts[0]} NEW`,
  };
}

export const brakeHolds = (
  cluster: string,
  { host, to }: { host?: string | undefined; to?: string | undefined },
  most: number,
  spares: number,
): Reason => ({
  code: 'fleet-brake',
  host,
  message: `${host} is not replaced, since several hosts have failed together, and one outage gets only ${most} of ${count(spares, 'spare')}`,
  hint: `Look for a common cause. If ${host} is gone for good: quorate replace ${cluster} ${host} ${to}`,
});

export const replacementsLimited = (
  cluster: string,
  host: string,
  times: number,
  withinMs: number,
): Reason => ({
  code: 'replacements-limited',
  host,
  message: `${host} is not replaced, since ${cluster} has had ${times} automatic replacements within ${duration(withinMs)}`,
  hint: `Find out why its members keep failing. To go on: quorate replace ${cluster} ${host} NEW`,
});

export const noLongerGone = (host: string): Reason => ({
  code: 'autopilot-called-off',
  host,
  message: `${host} is not replaced after all: it answers again, its peers no longer agree that it is gone, or a command has taken charge of it`,
  hint: 'Nothing to do: etcd has not been touched.',
});

export const removalNotPossible = (host: string): Reason => ({
  code: 'autopilot-called-off',
  host,
  message: `${host} is not replaced for now, since its removal could not begin in time`,
  hint: 'Nothing to do: etcd has not been touched, and the autopilot tries again.',
});

export const tooSmallToDefrag = (cluster: string): Reason => ({
  code: 'no-tolerance',
  message: `${cluster} cannot spare a member, so it is not defragmented automatically`,
  hint: `When a pause suits its clients: quorate defrag ${cluster} --allow-downtime`,
});

export const noRoomToGain = (cluster: string, isCompacted: boolean): Reason => ({
  code: 'still-full',
  message: `a defrag would not make room in ${cluster}, and the autopilot ${isCompacted ? 'never deletes keys' : 'compacts no history that your settings keep'}`,
  hint: isCompacted
    ? `Delete keys, which works under the alarm, or raise the quota: quorate restart ${cluster} --set quota-backend-bytes=N`
    : `Delete any keys that are not needed. Then compact the history and clear the alarm: quorate defrag ${cluster}`,
});

export const tookTooLong = (cluster: string, what: string): Reason => ({
  code: 'autopilot-gave-up',
  message: `the automatic ${what} in ${cluster} has taken too long, and is called off`,
  hint: 'Nothing to do: the autopilot tries again later if there is still cause.',
});

export const gaveWay = (kind: string): Reason => ({
  code: 'autopilot-gave-up',
  message: `the automatic defrag has given way to a ${kind} that somebody asked for`,
  hint: 'Nothing to do: the autopilot tries again later if there is still cause.',
});
