import { memberClientUrl } from '../../contracts/address.ts';
import type { CaView, ClusterView } from '../../contracts/views.ts';
import { hasEffect } from '../../operations/steps.ts';
import { withHold } from '../access/holds.ts';
import { zoneWarnings } from '../engine/zone-spread.ts';
import { countedVoters } from '../health/assess.ts';
import type { Assessment, ObservedMember } from '../health/assessment.ts';
import { finishesCalls } from '../health/graceful-stop.ts';
import { explainImpairment } from '../health/impairment.ts';
import { clusterVerdict, isSettled, quorumStatus } from '../health/verdict.ts';
import { listedCertificates } from '../model/certificates.ts';
import { firstExpiry, newestAuthorities, trustName } from '../model/pki.ts';
import { type Cluster, isWanted, takenHosts, wantedHosts } from '../model/state.ts';
import { zoneOf, zoneTolerance } from '../model/zones.ts';
import { autopilotView, autopilotWarnings } from './autopilot.ts';
import { findExposures } from './exposures.ts';
import { memberView } from './member.ts';
import { distinct, previewPlan, summarizeOperation } from './operation.ts';
import { snapshotsView } from './snapshots.ts';
import { clusterWarnings } from './warnings.ts';

/** A destroyed cluster is shown until its members have retired. */
export const isVisible = (cluster: Cluster): boolean => !cluster.destroyed || cluster.open.length > 0;

const caView = ({ spec: { pki } }: Cluster): CaView | undefined =>
  pki && {
    trust: trustName(pki),
    secret: newestAuthorities(pki).secret,
    supplied: pki.supplied !== undefined,
    expiresAt: firstExpiry(pki) ?? null,
    rotation: pki.rotation?.phase ?? null,
    revoked: pki.revoked?.length ?? 0,
  };

const clientUrls = (members: ObservedMember[]): string[] =>
  members.flatMap(({ placement }) => (placement ? memberClientUrl(placement) : []));

/** A silent agent says nothing of its etcd, so only a member that is known to be down is left out. */
const takesConnections = (member: ObservedMember): boolean =>
  member.health !== 'down' &&
  isWanted(member) &&
  !member.drain &&
  !member.interrupted &&
  !member.own?.stopping;

function findZoneTolerance(assessment: Assessment, failureTolerance: number | null): number | null {
  const { ours, foreign } = countedVoters(assessment);
  const zoneOfMember = ({ host }: ObservedMember) => zoneOf(host, assessment.input.fleet);
  if (failureTolerance === null || !assessment.members.some(zoneOfMember)) return null;
  const working = ours.filter((member) => member.health === 'up' && takesConnections(member));
  return Math.min(failureTolerance, zoneTolerance(working.map(zoneOfMember), ours.length + foreign.length));
}

const isAboutToStop = (member: ObservedMember, cluster: Cluster): boolean =>
  member.health === 'up' &&
  finishesCalls(member, cluster) &&
  (!isWanted(member) ||
    member.drain !== undefined ||
    member.own?.stopping ||
    (cluster.step?.action.member === member.incarnation && hasEffect(cluster.step.action, 'restarts')));

export function clusterView(assessment: Assessment): ClusterView {
  const { cluster, members, missing } = assessment;
  // A member keeps naming its leader for a while after the quorum is gone.
  const leader = quorumStatus(assessment).quorum === 'lost' ? undefined : assessment.leader;
  const verdict = clusterVerdict(assessment);
  const next = previewPlan(assessment);
  const operations = cluster.open.map((operation) => summarizeOperation(operation, assessment, next));
  // While a host's member is rebuilt, the host has two. The one in etcd's member list is shown.
  const shown = members.filter((member) => {
    const onHost = members.filter(({ host }) => host === member.host);
    return member === (onHost.find(({ role }) => role === 'voter') ?? onHost.find(isWanted) ?? onHost[0]);
  });
  // A read through a voter may be reported a moment before its `voter` event is in the log.
  const hasServed = ({ hasVoted, role, own }: ObservedMember) =>
    hasVoted || (role === 'voter' && own?.roster !== undefined);
  const listed = members.filter(
    (member) => hasServed(member) && !member.witness && !missing.includes(member),
  );
  const stopping = clientUrls(listed.filter((member) => isAboutToStop(member, cluster)));
  const wanted = cluster.rollout && !cluster.rollout.failure ? cluster.rollout.tuning : cluster.spec;
  const autopilot = autopilotView(assessment);
  return {
    name: cluster.name,
    incarnation: cluster.incarnation,
    clusterId: cluster.bootstrap?.clusterId ?? null,
    seq: cluster.seq,
    ...verdict,
    zoneTolerance: findZoneTolerance(assessment, verdict.failureTolerance),
    settled: verdict.health !== 'unknown' && isSettled(assessment),
    paused: cluster.paused,
    leader:
      members.find(({ id, health }) => leader !== undefined && id === leader && health === 'up')?.host ??
      null,
    endpoints: clientUrls(listed),
    serving: clientUrls(listed.filter((it) => takesConnections(it) && !explainImpairment(it, assessment))),
    stopping: stopping.length > 0 ? stopping : undefined,
    movingLeader: members.some(({ own }) => own?.movingLeader) || undefined,
    tls: cluster.spec.pki || cluster.spec.imported?.clientTls ? 'on' : 'off',
    san: cluster.spec.pki?.sans ?? [],
    certificates: listedCertificates(cluster.certificates, assessment.input.wall),
    certTtlMs: cluster.spec.pki?.ttlMs ?? null,
    ca: caView(cluster),
    exposures: findExposures(assessment),
    login: cluster.spec.login && { user: cluster.spec.login.user, secret: cluster.spec.login.secret },
    imported: cluster.spec.imported && { phase: cluster.spec.imported.phase, taken: takenHosts(cluster) },
    settings: wanted.settings,
    etcdVersion: wanted.etcdVersion ?? null,
    metricsPort: wanted.metricsPort ?? null,
    snapshots: snapshotsView(assessment),
    autopilot,
    hosts: wantedHosts(cluster),
    witnesses: members.filter((member) => isWanted(member) && member.witness).map(({ host }) => host),
    members: shown.map((member) => ({
      ...memberView(member, assessment),
      zone: zoneOf(member.host, assessment.input.fleet),
    })),
    operation: operations[0] ?? null,
    operations,
    // The planner's reasons are shown with the open operation, or as warnings if none is open.
    warnings: distinct(
      [
        ...(operations.length === 0 && 'reasons' in next ? next.reasons : []),
        ...clusterWarnings(assessment),
        ...autopilotWarnings(autopilot),
        ...zoneWarnings(cluster, assessment.input),
      ].map((warning) => withHold(warning, assessment.input.fleet)),
    ),
  };
}
