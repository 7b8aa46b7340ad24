import { peerUrlOf } from '../../contracts/address.ts';
import type { PlannedStep } from '../../contracts/commands.ts';
import type { Reason } from '../../contracts/errors.ts';
import type { Action } from '../../contracts/steps.ts';
import { disarmsCorrupt } from '../../operations/repair/integrity.ts';
import { list } from '../../runtime/words.ts';
import { assess } from '../health/assess.ts';
import type { Assessment, Membership, ObservedMember } from '../health/assessment.ts';
import { allVoters, currentMembership } from '../health/membership.ts';
import { beingReleased, interrupts, isWanted, type Member, majorityOf } from '../model/state.ts';
import { describeStep, nextAction } from './plan-steps.ts';
import { isHold } from './rule.ts';

/** Stands in for the address of a host that has not booted yet. */
const SOMEWHERE = { agent: '', address: 'unknown', clientPort: 1, peerPort: 2 };

/** A seat on the assumption that all goes well from here. What is known to be down stays down. */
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

function after(action: Action, member: ObservedMember): ObservedMember[] {
  switch (action.kind) {
    case 'add-learner':
      return [{ ...member, role: 'learner', id: '0', registeredUrl: action.peerUrl }];
    case 'promote':
      return [{ ...member, role: 'voter' }];
    case 'remove':
      return [];
    case 'update-peer':
      return [{ ...member, registeredUrl: action.peerUrl }];
    case 'step-down':
      return [{ ...member, drain: { halted: true, allowDowntime: action.allowDowntime } }];
    case 'restart':
    case 'defrag':
    case 'disarm':
    case 'cancel-downgrade':
      return [member];
  }
}

interface DryRun {
  steps: PlannedStep[];
  /** Why the steps end before the wanted membership is reached. */
  stuck: Reason[];
}

/** Plays the planner's own step rules and guard forward, without touching anything. */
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
    const seats = membership.members.flatMap((member) =>
      member.incarnation === action.member ? after(action, member) : member,
    );
    const { rollout, full } = membership;
    const hasTurn = rollout && interrupts(action);
    membership = {
      ...membership,
      members: seats,
      rollout: hasTurn ? { ...rollout, done: [...rollout.done, action.member] } : rollout,
      full: full && (action.kind !== 'disarm' || disarmsCorrupt(action)),
      canClearCorruptAlarm: membership.canClearCorruptAlarm && !disarmsCorrupt(action),
      downgradeSeenBy: action.kind === 'cancel-downgrade' ? undefined : membership.downgradeSeenBy,
    };
    const before = action.kind === 'defrag' && action.compact ? 'compact the history, and ' : '';
    const joiner =
      action.kind === 'add-learner' ? seats.filter((it) => it.incarnation === action.member) : [];
    const onto = hasTurn && rollout.version ? ` on etcd ${rollout.version}` : '';
    note(action.kind, `${before}${describeStep(action)}${onto}`, action.host, joiner);
  }
}
