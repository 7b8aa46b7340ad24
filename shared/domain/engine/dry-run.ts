import { peerUrlOf } from '../../contracts/address.ts';
import type { PlannedStep } from '../../contracts/commands.ts';
import type { Reason } from '../../contracts/errors.ts';
import type { Action } from '../../contracts/steps.ts';
import { allowsDowntime, interrupts, stepDefinition } from '../../operations/steps.ts';
import { list } from '../../runtime/words.ts';
import { assess } from '../health/assess.ts';
import type { Assessment, Membership, ObservedMember } from '../health/assessment.ts';
import { allVoters, currentMembership } from '../health/membership.ts';
import { beingReleased, isWanted, type Member, majorityOf } from '../model/state.ts';
import { nextAction } from './plan-steps.ts';
import { isHold } from './rule.ts';

/** The placeholder for the placement of a member whose host has not booted yet. */
const SOMEWHERE = { agent: '', address: 'unknown', clientPort: 1, peerPort: 2 };

/** Assumes that all goes well for a member from here on. A voter that is known to be down stays down. */
const assumeHealthy = (member: ObservedMember): ObservedMember => ({
  ...member,
  ready: !member.drain,
  presence: 'online',
  interrupted: false,
  placement: member.placement ?? SOMEWHERE,
  health: member.role === 'voter' && member.health === 'down' ? 'down' : 'up',
});

export function healthyMembership(assessment: Assessment): Membership {
  const membership = currentMembership(assessment);
  return {
    ...membership,
    members: membership.members
      .filter((member) => isWanted(member) || member.role !== 'none')
      .map(assumeHealthy),
    awaitsSnapshot: false,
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

function membershipAfter(action: Action, membership: Membership): Membership {
  const { members, rollout } = membership;
  return {
    ...membership,
    members: members.flatMap((it) => (it.incarnation === action.member ? memberAfter(action, it) : it)),
    rollout: rollout && interrupts(action) ? { ...rollout, done: [...rollout.done, action.member] } : rollout,
    ...stepDefinition(action).preview?.(action),
  };
}

interface DryRun {
  steps: PlannedStep[];
  /** Why the steps end before the wanted membership is reached. */
  stuck: Reason[];
}

/** Predicts the steps by running the planner's own step rules and guard forward, without changing anything. */
export function dryRun(assessment: Assessment): DryRun {
  const { cluster } = assessment;
  let membership = healthyMembership(assessment);
  const steps: PlannedStep[] = [];
  const note = (kind: string, description: string, host?: string, starting: Member[] = []) => {
    const voters = allVoters(membership);
    const up = voters.filter(({ state }) => state === 'up').length;
    const failureTolerance = Math.max(0, up - majorityOf(voters.length));
    const step = { cluster: cluster.name, kind, host, description, voters: voters.length, failureTolerance };
    const ports = starting.flatMap(({ host, placement }) =>
      placement && placement !== SOMEWHERE
        ? { host, address: placement.address, client: placement.clientPort, peer: placement.peerPort }
        : [],
    );
    steps.push(ports.length > 0 ? { ...step, ports } : step);
  };

  for (const { salvage } of cluster.orders) {
    if (salvage)
      note('salvage', `stop ${salvage.host}, and make a snapshot from a copy of its data`, salvage.host);
    else if (!cluster.successor?.survivor) note('snapshot', 'take a snapshot, and verify it');
  }
  if (cluster.successor) {
    const { members } = cluster.successor;
    const hosts = list(members.map(({ host }) => host));
    note('prepare', `restore the snapshot into new data folders on ${hosts}`);
    membership = healthyMembership(assess({ ...cluster, members }, assessment.input));
    membership = {
      ...membership,
      members: membership.members.map((member) => ({ ...member, health: 'up' })),
    };
    note(
      'restore',
      `stop the old members, set their data aside, and start ${hosts} as a new cluster`,
      undefined,
      members,
    );
    return { steps, stuck: [] };
  }
  if (cluster.released) {
    const members = beingReleased(cluster);
    const seats = healthyMembership(assess({ ...cluster, members }, assessment.input)).members;
    membership = { ...membership, members: seats };
    note('release', 'leave every member running, and look after it no more');
    return { steps, stuck: [] };
  }
  if (cluster.destroyed) {
    note('destroy', 'stop every member and set its data aside');
  } else if (!cluster.bootstrap) {
    const founder = (member: ObservedMember): ObservedMember => ({
      ...member,
      role: 'voter',
      registeredUrl: peerUrlOf(member.placement ?? SOMEWHERE),
    });
    membership = {
      ...membership,
      members: membership.members.map((member) => (member.drain ? member : founder(member))),
    };
    const founders = membership.members.filter(({ role }) => role === 'voter');
    note(
      'bootstrap',
      `start ${list(founders.map(({ host }) => host))} as a new cluster${cluster.seed ? ', from the snapshot' : ''}`,
      undefined,
      founders,
    );
  }
  for (;;) {
    const action = nextAction(membership);
    if (!action || isHold(action)) return { steps, stuck: action?.reasons ?? [] };
    membership = membershipAfter(action, membership);
    const { describe, describeInFull = describe, effect } = stepDefinition(action);
    const { members, rollout } = membership;
    const joining = members.filter((it) => effect === 'adds-learner' && it.incarnation === action.member);
    const onto = interrupts(action) && rollout?.version ? ` on etcd ${rollout.version}` : '';
    note(action.kind, `${describeInFull(action)}${onto}`, action.host, joining);
  }
}
