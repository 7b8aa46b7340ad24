import type { Assignment, Peer } from '../../contracts/assignment.ts';
import type { Reason } from '../../contracts/errors.ts';
import type { ClusterEvent, ClusterSpec } from '../../contracts/events.ts';
import type { Observation } from '../../contracts/report.ts';
import type { NewId } from '../../domain/engine/rule.ts';
import type { PlannerInput } from '../../domain/model/planner-input.ts';
import { type Cluster, descendsFrom, pickTuning, sameTuning } from '../../domain/model/state.ts';
import { list } from '../../runtime/words.ts';
import { staysPaused } from './reasons.ts';

/** What one agent holds of the cluster that is adopted. */
export interface HeldMember {
  assignment: Assignment;
  observation: Observation;
}

/** All that an adoption knows. `newest` is the latest assignment of the etcd cluster that it adopts. */
interface Sources {
  cluster: Cluster | undefined;
  newest: Assignment;
  held: HeldMember[];
  input: PlannerInput;
}

type Adopted = (ClusterEvent & { type: 'cluster.adopted' })['members'][number];

/** The log's record of the adopted incarnation, if it has one. */
const loggedCluster = ({ cluster, newest }: Sources): Cluster | undefined =>
  cluster?.incarnation === newest.incarnation && !cluster.destroyed ? cluster : undefined;

/** The same record, but only if no host knows more than the log does. */
function upToDateCluster(sources: Sources): Cluster | undefined {
  const logged = loggedCluster(sources);
  return logged && descendsFrom(logged, sources.newest.decision.id) ? logged : undefined;
}

/** Returns the cluster's own spec. An assignment holds its member's spec, which a rollout may have changed. */
function adoptedSpec(sources: Sources): ClusterSpec {
  const { newest, held } = sources;
  const current = upToDateCluster(sources);
  if (current) return current.spec;
  if (newest.forAdoption || newest.launch === undefined)
    return { ...newest.spec, ...pickTuning(newest.forAdoption?.tuning ?? newest.spec) };
  // The first release stored no adoption notes. The cluster's spec is then found on a member that no rollout has
  // reached, or in a log in which this rollout is still open.
  const logged = loggedCluster(sources);
  const untouched = held.find(
    ({ assignment }) => assignment.incarnation === newest.incarnation && assignment.launch === undefined,
  )?.assignment.spec;
  const own = untouched ?? (logged?.rollout?.id === newest.launch ? logged.spec : newest.spec);
  return { ...newest.spec, ...pickTuning(own) };
}

function adoptedDrain({ member, host, drain }: Peer, sources: Sources): Peer['drain'] {
  const current = upToDateCluster(sources);
  const held = isSurvivor(member, sources) ? undefined : drain;
  const known = current ? current.members.find(({ incarnation }) => incarnation === member)?.drain : held;
  return known ?? (sources.input.fleet.hosts.get(host)?.drained ? { allowDowntime: false } : undefined);
}

/** Whether a recovery has stopped this member. The adoption ends that recovery, so the member is to run again. */
const isSurvivor = (member: string, sources: Sources): boolean =>
  (sources.newest.forAdoption?.survivor ?? loggedCluster(sources)?.successor?.survivor) === member;

function adoptedLaunch(own: Assignment | undefined, spec: ClusterSpec, sources: Sources): Partial<Adopted> {
  if (upToDateCluster(sources)) return {};
  if (own?.launch)
    return { launch: { ...pickTuning(own.spec), id: own.launch }, fallback: own.forAdoption?.fallback };
  // For a host that is away, only the log has the launch, and a rollout that has finished since has made that out of
  // date.
  const logged = loggedCluster(sources)?.spec;
  const stands = !own && logged && sameTuning(logged, spec);
  return stands ? {} : { launch: null };
}

function carryMember(peer: Peer, spec: ClusterSpec, sources: Sources, newId: NewId) {
  const { leaving: _, drain: __, ...listed } = peer;
  const ref = { member: peer.member, host: peer.host };
  const own = sources.held.find(({ assignment }) => assignment.member === peer.member);
  const drain = adoptedDrain(peer, sources);
  const wasStopped =
    own?.assignment.intent === 'stop' && (drain !== undefined || !isSurvivor(peer.member, sources));
  // A drained host that is away must not be told to run when it returns. Its agent stops nothing that a quorum needs.
  const halted = own ? wasStopped : drain !== undefined;
  const events: ClusterEvent[] = drain
    ? [{ type: 'membership.drained', ...ref, allowDowntime: drain.allowDowntime }]
    : [];
  const fallback = own?.assignment.forAdoption?.fallback;
  // As after a cancel, a member that its rollout step had not yet restarted keeps what it runs.
  if (fallback && own.observation.launch?.id !== own.assignment.launch)
    events.push({ type: 'rollout.reverted', ...ref, launch: { ...fallback, id: newId() } });
  return { member: { ...listed, halted, ...adoptedLaunch(own?.assignment, spec, sources) }, events };
}

/** Warns of the changes that were under way, and that end with the adoption. */
function forgottenChanges({ newest, held }: Sources): Reason[] {
  const { cluster, peers, incarnation } = newest;
  const assignments = held.map(({ assignment }) => assignment);
  const listHosts = (some: { host: string }[]) => list(some.map(({ host }) => host));
  const leaving = peers.filter((peer) => peer.leaving);
  const preparing = assignments.filter(
    (it) => it.intent === 'prepare' && !peers.some(({ member }) => member === it.member),
  );
  const joining = preparing.filter((it) => it.incarnation === incarnation);
  const restoring =
    newest.forAdoption?.survivor !== undefined ||
    preparing.some((it) => it.incarnation !== incarnation && it.identity);
  const rolling = assignments.some((it) => it.incarnation === incarnation && it.forAdoption?.fallback);
  return [
    ...(leaving.length > 0 ? [`the removal of ${listHosts(leaving)}`] : []),
    ...(joining.length > 0 ? [`the join of ${listHosts(joining)}`] : []),
    ...(restoring ? ['a restore or recovery'] : []),
    ...(rolling ? ['a restart or upgrade'] : []),
  ].map(
    (change): Reason => ({
      code: 'change-dropped',
      message: `${change} was under way in ${cluster}, and does not go on`,
      hint: 'An adoption changes nothing on a guess. Run that command again if it is still wanted.',
    }),
  );
}

/**
 * Returns what an adopted cluster keeps beyond its list of members: its settings, what each member runs, its drains and
 * its pause. `events` follow the adoption in the same decision.
 */
export function carryOver(sources: Sources, newId: NewId) {
  const { cluster, newest } = sources;
  const spec = adoptedSpec(sources);
  const carried = newest.peers.map((peer) => carryMember(peer, spec, sources, newId));
  // If the log and the hosts differ, the cluster stays paused: one command undoes a pause, but nothing undoes a step.
  const paused =
    (cluster?.paused && !cluster.destroyed) || (!upToDateCluster(sources) && newest.forAdoption?.paused);
  return {
    spec,
    members: carried.map(({ member }): Adopted => member),
    events: [
      ...(paused ? [{ type: 'cluster.paused' as const }] : []),
      ...carried.flatMap(({ events }) => events),
    ],
    warnings: [...(paused ? [staysPaused(newest.cluster)] : []), ...forgottenChanges(sources)],
  };
}
