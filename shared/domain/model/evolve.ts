import { memberPeerUrl } from '../../contracts/address.ts';
import {
  type ClusterEvent,
  type Decision,
  eventStage,
  type HostEvent,
  isRunningStage,
  type MemberEvent,
} from '../../contracts/events.ts';
import { withAutopilotNotes } from './evolve/autopilot.ts';
import { evolveCertificates, withDownload, withGivenCas } from './evolve/certificates.ts';
import { evolveImport } from './evolve/import.ts';
import {
  depart,
  type EventContext,
  endMembers,
  NO_TASKS,
  updateMember,
  withLateVote,
  withMember,
} from './evolve/members.ts';
import { finishOperation } from './evolve/operations.ts';
import { evolveRotation, evolveTls } from './evolve/pki.ts';
import { cutOverToSuccessor, evolveRestore, evolveSnapshots } from './evolve/restore.ts';
import { closeStep, evolveRollout, openStep } from './evolve/rollout.ts';
import { newMember, startingPoint } from './new-cluster.ts';
import { allMembers, type Cluster, type Departed, type Host, type Member } from './state.ts';

/** How many milestones, and how many former URLs, a member keeps. */
const HISTORY_KEPT = 16;
const DECISIONS_KEPT = 256;

const withFormerUrl = (urls: string[], placement: Member['placement']): string[] =>
  [...urls, ...(placement ? [memberPeerUrl(placement)] : [])].slice(-HISTORY_KEPT);

function evolve(cluster: Cluster, event: ClusterEvent, context: EventContext): Cluster {
  const { operation, generation } = context;
  const confirmed = () => ({ ...cluster, membershipGeneration: generation });
  switch (event.type) {
    case 'cluster.requested':
    case 'cluster.adopted':
    case 'set-aside.deletion-ordered':
    case 'snapshot.deleted':
    case 'endpoints.changed':
    case 'autopilot.acted':
      return cluster;
    case 'cluster.exported':
      return withDownload(
        cluster,
        'ca-keys',
        context,
        cluster.spec.pki && [cluster.spec.pki.peerCa, cluster.spec.pki.clientCa],
      );
    case 'snapshot.downloaded':
      return withDownload(cluster, 'snapshot', context);
    case 'cluster.bootstrapped':
      return event.founders.reduce<Cluster>(
        (next, { member, memberId: id, peerUrl: registeredUrl }) =>
          withMember(next, member, () => ({ id, registeredUrl, role: 'voter', founder: true })),
        {
          ...confirmed(),
          bootstrap: {
            clusterId: event.clusterId,
            founders: event.founders.map(({ host, peerUrl }) => ({ host, peerUrl })),
            seed: cluster.seed,
          },
        },
      );
    case 'cluster.paused':
    case 'cluster.resumed':
      return { ...cluster, paused: event.type === 'cluster.paused' };
    case 'cluster.destroyed':
      return { ...endMembers(cluster, allMembers(cluster), context), ...NO_TASKS, destroyed: true };
    case 'cluster.released':
      return {
        ...endMembers(cluster, cluster.members, context, true),
        ...NO_TASKS,
        destroyed: true,
        released: true,
      };
    case 'cluster.restored':
      return cutOverToSuccessor(cluster, context);
    case 'cluster.health-changed':
      return { ...cluster, health: event.health };

    case 'membership.wanted': {
      const { witness, evictions = 0 } = event;
      const member = { ...newMember(event, cluster.incarnation), witness, evictions, operation };
      return { ...cluster, members: [...cluster.members, member] };
    }
    case 'membership.unwanted':
      return withMember(cluster, event.member, () => ({
        unwantedSince: generation,
        ifUnreachable: event.ifUnreachable,
        operation,
      }));
    case 'membership.kept':
      return withMember(cluster, event.member, () => ({
        unwantedSince: undefined,
        ifUnreachable: undefined,
        removeSent: false,
        operation,
      }));
    case 'membership.marked':
      return withMember(cluster, event.member, () => ({ witness: event.witness }));
    case 'membership.placed':
      return withMember(cluster, event.member, () => ({
        placement: event.placement,
        placedAtSeq: context.seq,
      }));
    case 'membership.admitted':
      return withMember(confirmed(), event.member, ({ placement }) => ({
        role: 'learner',
        id: event.memberId,
        registeredUrl: placement && memberPeerUrl(placement),
      }));
    case 'membership.promoted':
      return withMember(confirmed(), event.member, () => ({ role: 'voter' }));
    case 'membership.moved':
      return withMember(cluster, event.member, ({ placement, formerUrls }) => ({
        formerUrls: withFormerUrl(formerUrls, placement),
        placement: placement && { ...placement, address: event.address },
      }));
    case 'membership.readdressed':
      return withMember(confirmed(), event.member, () => ({ registeredUrl: event.peerUrl }));
    case 'membership.secured':
      return withMember(cluster, event.member, ({ placement, formerUrls }) => ({
        formerUrls: withFormerUrl(formerUrls, placement),
        placement: placement && { ...placement, tls: true },
      }));
    case 'membership.drained':
      return withMember(cluster, event.member, ({ drain }) => ({
        drain: { halted: false, ...drain, allowDowntime: event.allowDowntime },
        operation,
      }));
    case 'membership.halted':
      return withMember(cluster, event.member, ({ drain }) => ({
        drain: drain && { ...drain, halted: true, haltedSince: generation },
      }));
    case 'membership.undrained':
      return withMember(cluster, event.member, () => ({ drain: undefined, operation }));
    case 'membership.departed': {
      const leaving = cluster.members.filter(({ incarnation }) => incarnation === event.member);
      const action = cluster.step?.action;
      const wasUp =
        action !== undefined && 'wasUp' in action && action.member === event.member && action.wasUp;
      const listed = leaving.some(({ role }) => role !== 'none');
      return depart(listed ? confirmed() : cluster, leaving, context, () => ({
        unannounced: true,
        wasUp: wasUp || !listed,
      }));
    }

    case 'certificate.installed':
    case 'certificate.signed':
    case 'certificate.issued':
    case 'certificate.confirmed':
    case 'certificate.forgotten':
    case 'certificate.revoked':
      return evolveCertificates(cluster, event, context);
    case 'ca.rotation-started':
    case 'ca.rotation-amended':
    case 'ca.rotation-advanced':
    case 'ca.rotation-ended':
      return evolveRotation(cluster, event, context);
    case 'tls.names-changed':
    case 'tls.switch-started':
    case 'tls.switch-amended':
    case 'tls.switch-advanced':
    case 'tls.switch-ended':
      return evolveTls(cluster, event, context);
    case 'import.surveyed':
    case 'import.ca-supplied':
    case 'import.started':
    case 'import.member-taken':
    case 'import.member-returned':
    case 'import.cancelled':
    case 'import.ended':
    case 'import.peers-certified':
      return evolveImport(cluster, event, context);
    case 'policy.set':
      return { ...cluster, spec: { ...cluster.spec, policy: event.policy } };
    case 'login.set':
      return { ...cluster, spec: { ...cluster.spec, login: event.login } };
    case 'login.removed':
      return { ...cluster, spec: { ...cluster.spec, login: undefined } };

    case 'snapshot.scheduled':
    case 'snapshot.ordered':
    case 'snapshot.saved':
    case 'snapshot.called-off':
      return evolveSnapshots(cluster, event, context);
    case 'restore.requested':
    case 'restore.seeded':
    case 'restore.called-off':
      return evolveRestore(cluster, event, context);
    case 'rollout.started':
    case 'rollout.amended':
    case 'rollout.advanced':
    case 'rollout.reverted':
    case 'rollout.ended':
      return evolveRollout(cluster, event, context);

    case 'step.opened':
      return openStep(cluster, event.step, context);
    case 'step.closed':
      return closeStep(cluster, event.outcome, context);

    case 'operation.opened': {
      const { operation: id, kind, goals, cause: reason } = event;
      const { by, at: startedAt, seq } = context;
      const command = id === operation ? context.command : undefined;
      return {
        ...cluster,
        open: [...cluster.open, { id, kind, goals, reason, by, startedAt, seq, generation, command }],
      };
    }
    case 'operation.done':
      return finishOperation(cluster, event.operation, context.seq, { outcome: 'done' });
    case 'operation.superseded':
    case 'operation.failed': {
      const outcome = event.type === 'operation.failed' ? 'failed' : 'superseded';
      return finishOperation(cluster, event.operation, context.seq, { outcome, reason: event.reason });
    }
  }
}

/** These events only record facts, so they cause no new assignment for the agents. */
const isRecordOnly = ({ type }: ClusterEvent): boolean =>
  [
    'cluster.health-changed',
    'cluster.exported',
    'snapshot.downloaded',
    'snapshot.deleted',
    'set-aside.deletion-ordered',
  ].includes(type) ||
  (type.startsWith('certificate.') && type !== 'certificate.revoked');

/** Returns the cluster after a decision, or undefined if the decision does not follow from its state. */
export function applyDecision(
  previous: Cluster | undefined,
  decision: Decision,
  seq: number,
): Cluster | undefined {
  const start = startingPoint(previous, decision);
  if (!start) return undefined;
  const generation = decision.number + (start.adoption?.leap ?? 0);
  const { id, at, by, operation, command, events } = decision;
  const context = { id, at, by, operation, command, seq, generation };
  const next = events.reduce(
    (cluster, event) =>
      evolve(withAutopilotNotes(withGivenCas(cluster, event, context), event, context), event, context),
    start,
  );
  const recentDecisions = events.every(isRecordOnly)
    ? next.recentDecisions
    : [...next.recentDecisions, { id, generation }].slice(-DECISIONS_KEPT);
  return { ...next, seq, recentDecisions, decisions: decision.number };
}

/** Returns the cluster after a member's event, or undefined if the event is stale or a duplicate. */
export function applyMemberEvent(cluster: Cluster, event: MemberEvent, seq: number): Cluster | undefined {
  const stage = eventStage(event);
  const { id, at, reason } = event;
  const isSubject = (member: Member) =>
    member.incarnation === event.member &&
    member.host === event.host &&
    !member.history.some((milestone) => milestone.id === id);
  const extendHistory = ({ history }: Member) => [
    ...history.slice(1 - HISTORY_KEPT),
    { id, stage, at, seq, reason },
  ];

  if (stage !== 'removed' && allMembers(cluster).some(isSubject)) {
    const announced = (members: Member[]) =>
      updateMember(members, event.member, (member) => ({
        history: extendHistory(member),
        stage,
        reason,
        announcer: event.agent,
        version: event.version ?? member.version,
        hasStarted: member.hasStarted || isRunningStage(stage),
        hasVoted: member.hasVoted || stage === 'voter',
      }));
    const successor = cluster.successor && {
      ...cluster.successor,
      members: announced(cluster.successor.members),
    };
    return { ...cluster, seq, members: announced(cluster.members), successor };
  }
  const gone = (stage === 'removed' || event.retired) && cluster.departed.findLast(isSubject);
  if (!gone) return withLateVote(cluster, event, seq);
  const history = extendHistory(gone);
  const noted: Departed =
    stage === 'removed'
      ? { ...gone, history, stage, reason: undefined, unannounced: false }
      : {
          ...gone,
          history,
          stage: gone.stage === 'removed' ? 'removed' : stage,
          retired: true,
          setAside: event.setAside,
          servedLate: event.servedLate ?? gone.servedLate,
        };
  return { ...cluster, seq, departed: cluster.departed.map((it) => (it === gone ? noted : it)) };
}

/** Returns the host after its next event, or undefined if it has never registered. */
export function applyHostEvent(previous: Host | undefined, event: HostEvent, seq: number): Host | undefined {
  const events = event.number;
  if (event.type === 'host.registered') {
    const { host: name, agent, address, ports, zone, spareFor } = event;
    const replaced = previous && previous.agent !== agent ? [{ agent: previous.agent, untilSeq: seq }] : [];
    const formerAgents = [...(previous?.formerAgents ?? []), ...replaced];
    const first = { drained: false, registeredAtSeq: seq };
    const facts = { agent, address, ports, zone, spareFor };
    const { revoked: _, ...kept } = previous ?? {};
    return { ...first, ...kept, name, ...facts, forgotten: false, events, formerAgents };
  }
  if (!previous) return undefined;
  const kind = { 'host.drained': 'drain', 'host.undrained': 'undrain', 'host.forgotten': 'forget' }[
    event.type
  ];
  return {
    ...previous,
    events,
    drained: event.type === 'host.drained',
    forgotten: event.type === 'host.forgotten',
    lastCommand: { operation: event.operation ?? event.id, kind, by: event.by, at: event.at, seq },
  };
}
