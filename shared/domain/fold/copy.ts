// A replay copies states millions of times. V8 does that several times as fast from a list of fields as from a spread.

import type { Cluster, Member } from '../state.ts';

/** A field that is left out is a type error, even an optional one. */
type EveryField<T> = { [K in keyof Required<T>]: T[K] };

export function clusterWith(cluster: Cluster, changes: Partial<Cluster>): Cluster {
  const copy: EveryField<Cluster> = {
    name: cluster.name,
    incarnation: cluster.incarnation,
    spec: cluster.spec,
    seq: cluster.seq,
    decisions: cluster.decisions,
    lineage: cluster.lineage,
    olderLineage: cluster.olderLineage,
    membershipGeneration: cluster.membershipGeneration,
    adoption: cluster.adoption,
    bootstrap: cluster.bootstrap,
    seed: cluster.seed,
    successor: cluster.successor,
    rollout: cluster.rollout,
    orders: cluster.orders,
    members: cluster.members,
    departed: cluster.departed,
    ended: cluster.ended,
    certificates: cluster.certificates,
    step: cluster.step,
    open: cluster.open,
    finished: cluster.finished,
    remnants: cluster.remnants,
    paused: cluster.paused,
    destroyed: cluster.destroyed,
    released: cluster.released,
    health: cluster.health,
    newer: cluster.newer,
  };
  return Object.assign(copy, changes);
}

export function memberWith(member: Member, changes: Partial<Member>): Member {
  const copy: EveryField<Member> = {
    incarnation: member.incarnation,
    clusterIncarnation: member.clusterIncarnation,
    host: member.host,
    witness: member.witness,
    operation: member.operation,
    unwantedSince: member.unwantedSince,
    role: member.role,
    id: member.id,
    placement: member.placement,
    placedAtSeq: member.placedAtSeq,
    registeredUrl: member.registeredUrl,
    formerUrls: member.formerUrls,
    founder: member.founder,
    proposed: member.proposed,
    nominated: member.nominated,
    condemned: member.condemned,
    drain: member.drain,
    evictions: member.evictions,
    certificateExpiresAt: member.certificateExpiresAt,
    launch: member.launch,
    fallback: member.fallback,
    sparedSince: member.sparedSince,
    stage: member.stage,
    announcer: member.announcer,
    reason: member.reason,
    version: member.version,
    hasStarted: member.hasStarted,
    hasVoted: member.hasVoted,
    history: member.history,
  };
  return Object.assign(copy, changes);
}
