import { memberPeerUrl } from '../../contracts/address.ts';
import type { PlannedStep } from '../../contracts/commands.ts';
import type { Reason } from '../../contracts/errors.ts';
import { RotationPhase } from '../../contracts/pki.ts';
import type { Action } from '../../contracts/steps.ts';
import { allowsDowntime, hasEffect, interrupts, stepDefinition } from '../../operations/steps.ts';
import { list } from '../../runtime/words.ts';
import { assess } from '../health/assess.ts';
import type { Assessment, ImportProgress, Membership, ObservedMember } from '../health/assessment.ts';
import { allVoters, countUp, currentMembership } from '../health/membership.ts';
import { findReloads } from '../health/reloads.ts';
import { beingReleased, type Cluster, isWanted, type Member, quorumSize } from '../model/state.ts';
import { zoneTolerance } from '../model/zones.ts';
import { nextAction } from './plan-steps.ts';
import { isHold } from './rule.ts';

/** The placeholder for the placement of a member whose host has not booted yet. */
const UNKNOWN_PLACEMENT = { agent: '', address: 'unknown', clientPort: 1, peerPort: 2 };

/** Assumes that all goes well for a member from here on. A voter that is known to be down stays down. */
const assumeHealthy = (member: ObservedMember): ObservedMember => ({
  ...member,
  ready: !member.drain,
  presence: 'online',
  interrupted: false,
  placement: member.placement ?? UNKNOWN_PLACEMENT,
  health: member.role === 'voter' && member.health === 'down' ? 'down' : 'up',
});

/** Returns the membership that a dry run starts from, in which every host does its part. */
export function healthyMembership(assessment: Assessment): Membership {
  const membership = currentMembership(assessment);
  return {
    ...membership,
    members: membership.members
      .filter((member) => isWanted(member) || member.role !== 'none')
      .map(assumeHealthy),
    awaitsSnapshot: false,
    reloads: { ...findReloads(assessment, true), open: undefined },
  };
}

/** Returns the member that a step names, as the step leaves it. */
function memberAfter(action: Action, before: ObservedMember): ObservedMember[] {
  const member = 'peerUrl' in action ? { ...before, registeredUrl: action.peerUrl } : before;
  switch (stepDefinition(action).effect) {
    case 'adds-learner':
      return [{ ...member, role: 'learner', id: '0' }];
    case 'adds-voter':
      return [{ ...member, role: 'voter' }];
    case 'removes':
      return [];
    case 'stops':
      return [{ ...member, drain: { halted: true, allowDowntime: allowsDowntime(action) } }];
    case 'restarts':
    case 'pauses':
    case 'none':
      return [member];
  }
}

function takeoverAfter(action: Action, takeover: ImportProgress): ImportProgress | undefined {
  const due = takeover.due.filter((member) => member !== action.member);
  return due.length === 0 && takeover.phase === 'taking' ? undefined : { ...takeover, due, open: undefined };
}

function membershipAfter(action: Action, membership: Membership): Membership {
  const { members, rollout, reloads, takeover } = membership;
  const isRestarted = (member: string) => member === action.member && hasEffect(action, 'restarts');
  return {
    ...membership,
    members: members.flatMap((it) => (it.incarnation === action.member ? memberAfter(action, it) : it)),
    rollout: rollout && interrupts(action) ? { ...rollout, done: [...rollout.done, action.member] } : rollout,
    reloads: { ...reloads, due: reloads.due.filter((member) => !isRestarted(member)) },
    takeover: takeover && takeoverAfter(action, takeover),
    requestedSteps: membership.requestedSteps.filter((it) => it !== action),
    ...stepDefinition(action).preview?.(action),
  };
}

interface DryRun {
  steps: PlannedStep[];
  /** Why the steps end before the wanted membership is reached. */
  stuck: Reason[];
}

/** Describes one step of a dry run, which leaves `membership` and gives the `starting` members their ports. */
function plannedStep(
  membership: Membership,
  { kind, host, description }: Pick<PlannedStep, 'kind' | 'host' | 'description'>,
  starting: Member[] = [],
): PlannedStep {
  const voters = allVoters(membership);
  const failureTolerance = Math.max(0, countUp(voters) - quorumSize(voters.length));
  const { cluster, zones } = membership;
  const working = voters.filter(({ state }) => state === 'up').map(({ name }) => zones.get(name));
  const hasZones = voters.some(({ name }) => zones.get(name));
  const step = {
    ...{ cluster, kind, host, description, voters: voters.length, failureTolerance },
    ...(hasZones && { zoneTolerance: zoneTolerance(working, voters.length) }),
  };
  const ports = starting.flatMap(({ host, placement }) =>
    placement && placement !== UNKNOWN_PLACEMENT
      ? {
          host,
          address: placement.address,
          client: placement.clientPort,
          peer: placement.peerPort,
          zone: zones.get(host),
        }
      : [],
  );
  return ports.length > 0 ? { ...step, ports } : step;
}

const snapshotSteps = ({ orders, successor }: Cluster, membership: Membership): PlannedStep[] =>
  orders.flatMap(({ salvage }) => {
    if (salvage) {
      const description = `stop ${salvage.host}, and make a snapshot from a copy of its data`;
      return plannedStep(membership, { kind: 'salvage', host: salvage.host, description });
    }
    const description = 'take a snapshot, and verify it';
    return successor?.survivor ? [] : plannedStep(membership, { kind: 'snapshot', description });
  });

function restoreSteps(members: Member[], before: Membership, { cluster, input }: Assessment): PlannedStep[] {
  const hosts = list(members.map(({ host }) => host));
  const restored = healthyMembership(assess({ ...cluster, members }, input));
  const after: Membership = { ...restored, members: restored.members.map((it) => ({ ...it, health: 'up' })) };
  const prepare = `restore the snapshot into new data folders on ${hosts}`;
  const cutOver = `stop the old members, set their data aside, and start ${hosts} as a new cluster`;
  return [
    plannedStep(before, { kind: 'prepare', description: prepare }),
    plannedStep(after, { kind: 'restore', description: cutOver }, members),
  ];
}

function releaseStep(membership: Membership, { cluster, input }: Assessment): PlannedStep {
  const { members } = healthyMembership(assess({ ...cluster, members: beingReleased(cluster) }, input));
  const description = 'leave every member running, and look after it no more';
  return plannedStep({ ...membership, members }, { kind: 'release', description });
}

const asFounder = (member: ObservedMember): ObservedMember =>
  member.drain
    ? member
    : { ...member, role: 'voter', registeredUrl: memberPeerUrl(member.placement ?? UNKNOWN_PLACEMENT) };

function bootstrapStep(membership: Membership, { seed }: Cluster): PlannedStep {
  const founders = membership.members.filter(({ role }) => role === 'voter');
  const description = `start ${list(founders.map(({ host }) => host))} as a new cluster${seed ? ', from the snapshot' : ''}`;
  return plannedStep(membership, { kind: 'bootstrap', description }, founders);
}

function actionStep(action: Action, after: Membership): PlannedStep {
  const { describe, describeInFull = describe, effect } = stepDefinition(action);
  const { members, rollout } = after;
  const joining = members.filter((it) => effect === 'adds-learner' && it.incarnation === action.member);
  const onto = interrupts(action) && rollout?.version ? ` on etcd ${rollout.version}` : '';
  const description = `${describeInFull(action)}${onto}`;
  return plannedStep(after, { kind: action.kind, host: action.host, description }, joining);
}

const ROTATION_STEPS: Record<RotationPhase, string[]> = {
  trust: [],
  applications: ['sign applications’ renewals with the new CA, and wait for those that are tracked'],
  members: ['give the members certificates from the new CAs'],
  drop: ['restart each member again, so that it no longer trusts the old CAs'],
};

/** Describes the phases of a CA rotation, or of the switch to TLS, that come after the current one. */
function laterTlsSteps({ spec: { pki } }: Cluster, membership: Membership): PlannedStep[] {
  if (pki?.tlsSwitch?.phase === 'dial') {
    const description = 'restart each member again to listen with TLS, and register its new peer URL';
    return [plannedStep(membership, { kind: 'listen-with-tls', description })];
  }
  const phases = pki?.rotation
    ? RotationPhase.options.slice(RotationPhase.options.indexOf(pki.rotation.phase) + 1)
    : [];
  return phases.flatMap((kind) =>
    ROTATION_STEPS[kind].map((description) => plannedStep(membership, { kind, description })),
  );
}

/** Predicts the steps by running the planner's own step rules and guard forward, without changing anything. */
export function dryRun(assessment: Assessment): DryRun {
  const { cluster } = assessment;
  let membership = healthyMembership(assessment);
  const steps = snapshotSteps(cluster, membership);
  if (cluster.successor)
    return {
      steps: [...steps, ...restoreSteps(cluster.successor.members, membership, assessment)],
      stuck: [],
    };
  if (cluster.released) return { steps: [...steps, releaseStep(membership, assessment)], stuck: [] };
  if (cluster.destroyed) {
    const description = 'stop every member and set its data aside';
    steps.push(plannedStep(membership, { kind: 'destroy', description }));
  } else if (!cluster.bootstrap) {
    membership = { ...membership, members: membership.members.map(asFounder) };
    steps.push(bootstrapStep(membership, cluster));
  }
  for (;;) {
    const action = nextAction(membership);
    if (!action || isHold(action))
      return { steps: [...steps, ...laterTlsSteps(cluster, membership)], stuck: action?.reasons ?? [] };
    membership = membershipAfter(action, membership);
    steps.push(actionStep(action, membership));
  }
}
