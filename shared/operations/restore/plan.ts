import type { Reason } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import type { Seed, Snapshot } from '../../contracts/snapshots.ts';
import type { Rule } from '../../domain/engine/rule.ts';
import { endOperations } from '../../domain/engine/tasks.ts';
import type { Assessment } from '../../domain/health/assessment.ts';
import { freshObservation } from '../../domain/health/evidence.ts';
import type { PlannerInput } from '../../domain/model/planner-input.ts';
import { type Cluster, majorityOf, memberRef, type Successor } from '../../domain/model/state.ts';
import { list } from '../../runtime/words.ts';

/** More writes than a cluster takes in a week at 1,500 a second. */
const REVISION_LEAP = 1_000_000_000;

/**
 * The highest revision that a cluster is known to have had. Its own seed counts too: the same snapshot and the same
 * leap would give the same revisions twice.
 */
const reachedBy = ({ cluster: { name, seed }, observations, input }: Assessment): number =>
  Math.max(
    seed ? (seed.snapshot.revision ?? 0) + seed.bump : 0,
    input.snapshotStatus(name)?.latest?.revision ?? 0,
    ...observations.map(({ observation }) => observation.status?.revision ?? 0),
  );

/** Raises the revision past all that clients can have seen, so that none takes old news for new. */
export function seedOf(snapshot: Snapshot, rewinds: boolean, predecessor?: Assessment): Seed {
  if (rewinds) return { snapshot, bump: 0 };
  const reached = predecessor ? reachedBy(predecessor) : 0;
  return { snapshot, bump: REVISION_LEAP + Math.max(0, reached - (snapshot.revision ?? 0)) };
}

/** Records an ordered snapshot once a server has stored it. A salvaged one is the seed of its recovery. */
export const recordSnapshot: Rule = (assessment) => {
  const { cluster, input } = assessment;
  for (const order of cluster.orders) {
    const snapshot = input.snapshotStatus(cluster.name)?.filled.find(({ id }) => id === order.id);
    if (!snapshot) continue;
    const saved: ClusterEvent = { type: 'snapshot.saved', snapshot };
    if (!order.salvage || !cluster.successor) return [saved];
    // What has just been salvaged is the cluster's own data, and so about as far on as that has been seen.
    const salvaged = { ...snapshot, revision: snapshot.revision ?? reachedBy(assessment) };
    return [saved, { type: 'restore.seeded', seed: seedOf(salvaged, cluster.successor.rewinds, assessment) }];
  }
  return [];
};

const callOff = (cluster: Cluster, { incarnation }: Successor, reason: Reason): ClusterEvent[] => [
  { type: 'restore.called-off' },
  ...cluster.orders.flatMap(({ id, salvage }): ClusterEvent[] =>
    salvage ? [{ type: 'snapshot.called-off', snapshot: id }] : [],
  ),
  ...endOperations(cluster, 'operation.failed', reason, [incarnation]),
];

/** A member list is taken only after a read through the quorum, and says which assignment was held by then. */
export const yieldToQuorum: Rule = ({ cluster, observations }) => {
  const { name, successor } = cluster;
  if (!successor?.survivor) return [];
  const observed = observations.find(
    ({ observation }) => (observation.roster?.generation ?? -1) >= successor.generation,
  );
  if (!observed) return [];
  const reason = {
    code: 'has-quorum',
    host: observed.member.host,
    message: `the recovery of ${name} is called off: ${observed.member.host} has reached a quorum again`,
    hint: `The cluster goes on with all its data. Members that are gone for good are replaced with "quorate replace".`,
  };
  return callOff(cluster, successor, reason);
};

/** A founder's id holds for one machine at one address, so these do not pass. */
const NEVER_READY = new Set(['address-changed', 'data-lost']);

/** What etcd says when it is made to run alone on the data of a member that never heard of its own promotion. */
const LEARNERS_DATA = 'removed all voters';

/** Why a recovery can never get its seed: the member that it was to be salvaged from has no voter's data. */
function lossOfSurvivor({ name, orders }: Cluster, input: PlannerInput): Reason | undefined {
  const host = orders.find(({ salvage }) => salvage)?.salvage?.host;
  const trouble = input.snapshotStatus(name)?.trouble;
  if (host === undefined || trouble?.host !== host) return undefined;
  if (trouble.code === 'salvage-failed' && trouble.message.includes(LEARNERS_DATA)) {
    return {
      code: 'no-survivor',
      host,
      message: `the recovery of ${name} is called off: by its own data, ${host} is still a learner`,
      hint: `No data was changed. Run it again with --from and another host, or use a snapshot: quorate restore ${name} --snapshot ID`,
    };
  }
  if (trouble.code !== 'data-lost') return undefined;
  return {
    code: 'no-survivor',
    host,
    message: `the recovery of ${name} is called off: ${trouble.message}`,
    hint: `No other member was touched. Run it again to start from the best one that is left, or use a snapshot: quorate restore ${name} --snapshot ID`,
  };
}

/**
 * Fails a restore that has lost its source, or that too few of its hosts can still prepare for. It would hold up all
 * other changes for ever.
 */
export const giveUpRestore: Rule = ({ cluster, input }) => {
  const { name, successor } = cluster;
  if (!successor) return [];
  const loss = lossOfSurvivor(cluster, input);
  if (loss) return callOff(cluster, successor, loss);
  const { members, survivor } = successor;
  const changed = members
    .filter((member) => NEVER_READY.has(freshObservation(member, input)?.observation.reason?.code ?? ''))
    .map(({ host }) => host);
  if (members.length - changed.length >= majorityOf(members.length)) return [];
  const reason = {
    code: 'hosts-changed',
    host: changed[0],
    message: `the ${survivor ? 'recovery' : 'restore'} of ${name} is called off: it was planned for another machine or address than ${list(changed)} now ${changed.length === 1 ? 'has' : 'have'}`,
    hint: 'The old members and their data are as they were. Run it again.',
  };
  return callOff(cluster, successor, reason);
};

/** A host that is silent, blocked or drained is not waited for, so long as a majority can start without it. */
function isPrepared({ members, bootstrap }: Successor, { input }: Assessment): boolean {
  const states = members.map((member) => {
    const own = freshObservation(member, input)?.observation;
    if (input.fleet.hosts.get(member.host)?.drained) return 'absent';
    if (own?.ready) return 'ready';
    return own?.stage === 'blocked' || input.host(member.host).presence === 'silent' ? 'absent' : 'busy';
  });
  const ready = states.filter((state) => state === 'ready').length;
  return bootstrap.seed !== undefined && ready >= majorityOf(members.length) && !states.includes('busy');
}

/** Ends the old cluster, once the hosts hold the new one's data. Up to here, a restore can be called off. */
export const cutOver: Rule = (assessment) => {
  const { name, successor, open } = assessment.cluster;
  if (!successor || !isPrepared(successor, assessment)) return [];
  const { incarnation } = successor;
  const reason = {
    code: 'superseded',
    message: `${name} has been restored, and the members that this operation was about are gone`,
    hint: `"quorate status ${name}" shows what is wanted now.`,
  };
  const others = open.filter(({ goals }) => !goals.some((it) => 'task' in it && it.task === incarnation));
  // A drain and a restore that were decided at the same moment have not seen each other.
  const drained = successor.members.filter(({ host }) => assessment.input.fleet.hosts.get(host)?.drained);
  return [
    { type: 'cluster.restored', incarnation },
    ...drained.flatMap((member): ClusterEvent[] => [
      { type: 'membership.drained', ...memberRef(member), allowDowntime: false },
      { type: 'membership.halted', ...memberRef(member) },
    ]),
    ...others.map(({ id }): ClusterEvent => ({ type: 'operation.superseded', operation: id, reason })),
    { type: 'cluster.health-changed', health: 'forming', summary: `${name} is starting from a snapshot.` },
  ];
};
