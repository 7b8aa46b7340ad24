import * as z from 'zod';
import { commonFields } from '../../contracts/commands.ts';
import { type Refusal, refuse } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import { EtcdId } from '../../contracts/names.ts';
import { endOperations, untilVoter } from '../../domain/engine/goals.ts';
import type { DecisionContext, OperationRequest } from '../../domain/engine/request.ts';
import { unknownCluster } from '../../domain/engine/unknown-names.ts';
import { checkLogBehind } from '../../domain/health/halt.ts';
import { currentReport, type PlannerInput } from '../../domain/model/planner-input.ts';
import { adoptedPredecessors } from '../../domain/model/predecessors.ts';
import { allMembers, type Cluster, currentGeneration, type Member } from '../../domain/model/state.ts';
import { list } from '../../runtime/words.ts';
import { defineOperation } from '../command-definition.ts';
import { carryOver, type HeldMember } from './carry-over.ts';
import { restoreUnfinished, supersededByAdoption } from './reasons.ts';

const AdoptBody = z.strictObject({ ...commonFields, keep: EtcdId.optional() });
type AdoptBody = z.output<typeof AdoptBody>;

/** This is far more decisions than the log can have lost, so that a host that is away now cannot come back ahead. */
const GENERATION_LEAP = 1_000_000;

function findHeldMembers(name: string, input: PlannerInput): HeldMember[] {
  return [...input.fleet.hosts.keys()]
    .flatMap((host) => currentReport(host, input)?.members ?? [])
    .flatMap((observation) =>
      observation.cluster === name && observation.assignment
        ? { assignment: observation.assignment, observation }
        : [],
    );
}

/**
 * Returns the logged members that Quorate may still stop. If the log has lost a release, one member's `released` stage
 * counts for its whole incarnation.
 */
function managedMembers(cluster: Cluster): Member[] {
  const members = allMembers(cluster);
  const released = members.filter(({ stage }) => stage === 'released').map((it) => it.clusterIncarnation);
  return members.filter(({ clusterIncarnation }) => !released.includes(clusterIncarnation));
}

const hostsOf = (held: HeldMember[]): string[] => held.map(({ assignment }) => assignment.host);

/**
 * Chooses the etcd cluster to adopt. Hosts can hold two under one name, if it was formed again while some were away.
 */
function chooseCluster(
  name: string,
  held: HeldMember[],
  keep: string | undefined,
): string | undefined | Refusal {
  // A host that was only about to join counts only if no host has a member that has joined.
  const joined = held.filter(({ assignment }) => assignment.identity && assignment.intent !== 'prepare');
  const holders = joined.length > 0 ? joined : held;
  // A member that has an identity before it has joined belongs to a restore, which may never have been cut over.
  const restored = joined.length > 0 ? [] : held.filter(({ assignment }) => assignment.identity);
  const restoredId = restored[0]?.assignment.identity?.clusterId;
  if (restoredId !== undefined && keep === undefined)
    return refuse(restoreUnfinished(name, restoredId, hostsOf(restored)));
  const ids = [...new Set(holders.flatMap(({ assignment }) => assignment.bootstrap?.clusterId ?? []))];
  if (keep === undefined ? ids.length <= 1 : ids.includes(keep)) return keep ?? ids[0];
  const describe = (id: string) => {
    const members = holders.filter(({ assignment }) => assignment.bootstrap?.clusterId === id);
    const quorum = members.some(({ observation }) => observation.quorum) ? 'with' : 'without';
    return `${id} on ${list(hostsOf(members))}, ${quorum} a quorum`;
  };
  return refuse({
    code: 'several-clusters',
    message: `keep: the hosts hold these etcd clusters under the name ${name}: ${ids.map(describe).join('; ') || 'none'}`,
    hint: 'Name the one to go on with in --keep. The members of any other are stopped, and their data is set aside.',
  });
}

/**
 * Takes a cluster back under management after the log has lost all or part of its record. The newest assignment that
 * any agent holds says who the members are. All of them are wanted, so that nothing is removed on a guess. If etcd's
 * member list has changed since, that shows as drift.
 */
function adopt(
  name: string,
  cluster: Cluster | undefined,
  { keep }: AdoptBody,
  { input, newId }: DecisionContext,
): OperationRequest | Refusal {
  if (!cluster?.newer && !checkLogBehind(name, [...input.fleet.hosts.keys()], input))
    return cluster && !cluster.destroyed ? { ok: true, events: [], goals: [] } : unknownCluster(name, input);
  const held = findHeldMembers(name, input).sort(
    (a, b) => b.assignment.decision.generation - a.assignment.decision.generation,
  );
  const clusterId = chooseCluster(name, held, keep);
  if (typeof clusterId === 'object') return clusterId;
  const ours = held.filter(({ assignment }) => assignment.bootstrap?.clusterId === clusterId);
  const newest = ours[0]?.assignment;
  if (!newest) {
    return refuse({
      code: 'busy',
      message: `no agent has said what it holds of ${name}`,
      hint: 'Send it again shortly.',
    });
  }

  const heldAs = (member: string) => ours.find(({ assignment }) => assignment.member === member);
  const { spec, members, events, warnings } = carryOver({ cluster, newest, held, input }, newId);
  const predecessors = adoptedPredecessors(newest.predecessors);
  // Any other member that is held or logged never got into etcd's member list, has left it, or belongs to a duplicate
  // cluster.
  const known = [
    ...held.map(({ assignment: { member, host, placement, incarnation, identity } }) => ({
      member,
      host,
      placement,
      incarnation,
      id: identity?.memberId,
    })),
    ...(cluster ? managedMembers(cluster) : []).flatMap(
      ({ incarnation: member, host, placement, clusterIncarnation: incarnation, id }) =>
        placement && id !== undefined ? { member, host, placement, incarnation, id } : [],
    ),
    ...predecessors.strays,
  ];
  const strays = known.filter(
    ({ member }, index) =>
      known.findIndex((it) => it.member === member) === index &&
      !members.some((it) => it.member === member) &&
      // A released member is no stray: its agent is told of the release again.
      !cluster?.departed.some((it) => it.incarnation === member && it.released),
  );
  const generation = Math.max(
    cluster ? currentGeneration(cluster) : 0,
    ...held.map(({ assignment }) => assignment.decision.generation),
  );
  const adopted: ClusterEvent = {
    type: 'cluster.adopted',
    incarnation: newest.incarnation,
    generation: generation + GENERATION_LEAP,
    spec,
    bootstrap: newest.bootstrap,
    members,
    strays,
    ended: predecessors.ended,
  };
  const voting = members.filter(
    ({ member }) => heldAs(member)?.observation.quorum && heldAs(member)?.observation.stage === 'voter',
  );
  const reason = supersededByAdoption(name);
  const tasks =
    cluster?.open.flatMap(({ goals }) => goals.flatMap((it) => ('task' in it ? it.task : []))) ?? [];
  const dropped = cluster ? endOperations(cluster, 'operation.superseded', reason, tasks) : [];
  return {
    ok: true,
    // A cluster that never bootstrapped has nothing to adopt. It is destroyed, and can be formed again.
    events:
      clusterId === undefined ? [adopted, { type: 'cluster.destroyed' }] : [adopted, ...events, ...dropped],
    warnings: clusterId === undefined ? [] : warnings,
    goals: voting.map(({ host }) => untilVoter(host)),
  };
}

export const adoptCommand = defineOperation({
  summary: 'Take a cluster back from the hosts that run it',
  body: AdoptBody,
  duringRestore: 'allowed',
  duringImport: 'allowed',
  unconditional: true,
  needsFreshReports: true,
  decide: (cluster, body, context) => adopt(cluster.name, cluster, body, context),
  decideWithoutCluster: adopt,
});
