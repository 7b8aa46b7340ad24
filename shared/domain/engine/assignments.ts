import type { AdoptionNotes, Assignment, DecisionRef, Identity, Peer } from '../../contracts/assignment.ts';
import type { Bootstrap, ClusterSpec } from '../../contracts/events.ts';
import { findOrigin } from '../../contracts/import.ts';
import { compareVersions, isRefused } from '../../etcd/releases.ts';
import { minorVersion } from '../../etcd/version.ts';
import {
  assignedVersion,
  type Cluster,
  isWanted,
  type Member,
  pickTuning,
  type Successor,
  sameTuning,
} from '../model/state.ts';

/** A recovery stops the member whose data it salvages, as a drain would. */
const effectiveDrain = ({ incarnation, drain }: Member, { successor }: Cluster): Member['drain'] =>
  successor?.survivor === incarnation ? { halted: true, allowDowntime: true } : drain;

const listPeers = (cluster: Cluster): Peer[] =>
  cluster.members.flatMap((member) => {
    const { id, placement, registeredUrl, witness, founder, hasStarted, role } = member;
    const drain = effectiveDrain(member, cluster);
    if (id === undefined || !placement || registeredUrl === undefined) return [];
    return {
      member: member.incarnation,
      host: member.host,
      id,
      placement,
      registeredUrl,
      witness,
      founder,
      hasStarted,
      learner: role === 'learner',
      leaving: !isWanted(member),
      drain: drain && { allowDowntime: drain.allowDowntime },
    };
  });

/** An imported member may have several peer URLs, until Quorate registers another for it. */
function listedPeerUrls({ host, incarnation: member, registeredUrl }: Member, spec: ClusterSpec): string[] {
  if (registeredUrl === undefined) return [];
  const inherited = findOrigin({ spec, host, member })?.peerUrls;
  return inherited?.[0] === registeredUrl ? inherited : [registeredUrl];
}

function memberIdentity(
  { id, founder, role, hasStarted }: Member,
  { bootstrap, members, spec }: Cluster,
): Identity | undefined {
  if (id === undefined || !bootstrap) return undefined;
  // A founder must name the original founders however late it starts, since the cluster's id is derived from them. A
  // member that joins must name exactly the members that etcd lists now.
  const initialCluster = founder
    ? bootstrap.founders
    : members.flatMap((it) => listedPeerUrls(it, spec).map((peerUrl) => ({ host: it.host, peerUrl })));
  return {
    clusterId: bootstrap.clusterId,
    memberId: id,
    founder,
    learner: role === 'learner',
    initialCluster,
    hasStarted,
  };
}

function memberIntent(member: Member, cluster: Cluster): Assignment['intent'] {
  if (member.role === 'none') return 'prepare';
  return effectiveDrain(member, cluster)?.halted ? 'stop' : 'run';
}

/**
 * Whether all members have left the minor version that the spec names, in a rollout that is still open or has failed.
 */
export function hasLeftItsVersion({ spec: { etcdVersion }, members }: Cluster): boolean {
  const minors = members.flatMap(({ version }) => (version ? minorVersion(version) : []));
  return etcdVersion !== undefined && minors.length > 0 && !minors.includes(minorVersion(etcdVersion));
}

/** Returns the version for a member that has never run. Undefined means the version that the other members run. */
export function versionToJoinOn(cluster: Cluster): string | undefined {
  const named = cluster.spec.etcdVersion;
  if (named === undefined || hasLeftItsVersion(cluster)) return undefined;
  // If that is a known bad release, only its minor version is named, so that the host can choose a better one.
  return named === oldestVersion(cluster) && isRefused(named) ? `3.${minorVersion(named)}` : named;
}

function baseAssignment(member: Member, cluster: Cluster) {
  const { name, spec } = cluster;
  const { incarnation, clusterIncarnation, host, witness, operation, placement, launch } = member;
  if (!placement) return undefined;
  const etcdVersion = member.version ? assignedVersion(member, spec.etcdVersion) : versionToJoinOn(cluster);
  return {
    v: 1 as const,
    cluster: name,
    incarnation: clusterIncarnation,
    host,
    member: incarnation,
    witness,
    placement: member.switchesToTls ? { ...placement, tls: true } : placement,
    spec: { ...spec, ...(launch ? pickTuning(launch) : { etcdVersion }) },
    launch: launch?.id,
    operation,
  };
}

const departedAssignments = (cluster: Cluster): Assignment[] =>
  cluster.departed.flatMap((member) => {
    const base = member.retired ? undefined : baseAssignment(member, cluster);
    if (!base) return [];
    const { decision, released, id: memberId } = member;
    return { ...base, decision, intent: released ? 'release' : 'retire', leaving: true, memberId, peers: [] };
  });

export const oldestVersion = ({ members }: Cluster): string | undefined =>
  members.flatMap(({ version }) => version ?? []).sort(compareVersions)[0];

function adoptionNotes(
  { launch, fallback }: Member,
  { paused, spec, members, successor }: Cluster,
): AdoptionNotes {
  const survivor = members.find(({ incarnation, drain }) => incarnation === successor?.survivor && !drain);
  const isOwn = !launch || sameTuning(launch, spec);
  return { paused, tuning: isOwn ? undefined : pickTuning(spec), fallback, survivor: survivor?.incarnation };
}

/**
 * An agent of the first release cannot parse the causes `repair`, `import` and `point`. No agent acts on a seed's cause, so it is
 * replaced.
 */
function forAgents(bootstrap: Bootstrap): Bootstrap {
  const { seed } = bootstrap;
  if (!seed || !['repair', 'import', 'point'].includes(seed.snapshot.cause)) return bootstrap;
  return { ...bootstrap, seed: { ...seed, snapshot: { ...seed.snapshot, cause: 'manual' } } };
}

const lastStartSeq = ({ history }: Member): number =>
  history.findLast(({ stage }) => stage === 'started')?.seq ?? 0;

/**
 * Whether a member has joined, or was stopped on purpose, after `sinceSeq`. A member that has failed since is no safe
 * choice.
 */
function isRenewed({ history }: Member, sinceSeq: number): boolean {
  const stages = history.filter(({ seq }) => seq > sinceSeq).map(({ stage }) => stage);
  return (stages.includes('stopped') || stages.includes('learner')) && !stages.includes('failed');
}

/**
 * Returns the ids of the members to which the agent of `member` should prefer to move leadership, because they are
 * unlikely to be stopped soon. In a rollout, those are the members whose step is done. People also drain, reboot or
 * replace hosts one after another, so otherwise they are the members that joined or were stopped since the outgoing one
 * last started.
 */
export function preferredLeaders(member: Member, { members, rollout, step }: Cluster): string[] {
  // The executor of a removal moves leadership off the member that leaves.
  const leaving = step?.executor === member.incarnation ? step.action.member : member.incarnation;
  const sinceSeq = lastStartSeq(members.find(({ incarnation }) => incarnation === leaving) ?? member);
  return members
    .filter((it) => (rollout ? rollout.done.includes(it.incarnation) : isRenewed(it, sinceSeq)))
    .flatMap(({ id }) => id ?? []);
}

function memberAssignments(
  cluster: Cluster,
  decision: DecisionRef,
  clusterVersion = oldestVersion(cluster),
): Assignment[] {
  const peers = listPeers(cluster);
  return cluster.members.flatMap((member) => {
    const base = baseAssignment(member, cluster);
    if (!base) return [];
    return {
      ...base,
      decision,
      operation: cluster.open.some(({ id }) => id === member.operation) ? member.operation : undefined,
      intent: memberIntent(member, cluster),
      leaving: !isWanted(member),
      clusterVersion,
      bootstrap: cluster.bootstrap && forAgents(cluster.bootstrap),
      adoption: cluster.adoption?.id,
      identity: memberIdentity(member, cluster),
      peers,
      hadTurn: preferredLeaders(member, cluster),
      forAdoption: adoptionNotes(member, cluster),
      step: cluster.step?.executor === member.incarnation ? cluster.step : undefined,
    };
  });
}

/** A successor's members get their whole assignment early, so that they can restore the seed before the cut-over. */
function successorAssignments(successor: Successor, cluster: Cluster, decision: DecisionRef): Assignment[] {
  const { spec, bootstrap, members } = successor;
  if (!bootstrap.seed) return [];
  const future = { ...cluster, spec, bootstrap, members, step: undefined };
  return memberAssignments(future, decision, oldestVersion(cluster)).map((it) => ({
    ...it,
    intent: 'prepare',
  }));
}

/** Returns what each agent is to do for a cluster. Assignments that free ports come before those that may need them. */
export function clusterAssignments(cluster: Cluster): Assignment[] {
  const decision = cluster.recentDecisions.at(-1);
  if (!decision) return [];
  return [
    ...departedAssignments(cluster),
    ...memberAssignments(cluster, decision),
    ...(cluster.successor ? successorAssignments(cluster.successor, cluster, decision) : []),
  ];
}
