import { peerUrlOf } from '../../contracts/address.ts';
import type { PlannedStep } from '../../contracts/commands.ts';
import type { Reason } from '../../contracts/errors.ts';
import type { Action } from '../../contracts/steps.ts';
import { disarmsCorrupt } from '../../operations/repair/integrity.ts';
import { list } from '../../runtime/words.ts';
import { assess } from '../health/assess.ts';
import type { Assessment, Layout, Seen } from '../health/assessment.ts';
import { layoutOf, votersOf } from '../health/membership.ts';
import { beingReleased, interrupts, isWanted, type Member, majorityOf } from '../model/state.ts';
import { describe, nextAction } from './plan-steps.ts';
import { isHold } from './rule.ts';

/** Stands in for the address of a host that has not booted yet. */
const SOMEWHERE = { agent: '', address: 'unknown', clientPort: 1, peerPort: 2 };

/** A seat on the assumption that all goes well from here. What is known to be down stays down. */
const hopeful = (seat: Seen): Seen => ({
  ...seat,
  ready: !seat.drain,
  presence: 'online',
  interrupted: false,
  placement: seat.placement ?? SOMEWHERE,
  health: seat.role === 'voter' && seat.health === 'down' ? 'down' : 'up',
});

export function hopefulLayout(assessment: Assessment): Layout {
  const layout = layoutOf(assessment);
  return {
    ...layout,
    seats: layout.seats.filter((seat) => isWanted(seat) || seat.role !== 'none').map(hopeful),
    awaitsSnapshot: false,
  };
}

function after(action: Action, seat: Seen): Seen[] {
  switch (action.kind) {
    case 'add-learner':
      return [{ ...seat, role: 'learner', id: '0', registeredUrl: action.peerUrl }];
    case 'promote':
      return [{ ...seat, role: 'voter' }];
    case 'remove':
      return [];
    case 'update-peer':
      return [{ ...seat, registeredUrl: action.peerUrl }];
    case 'step-down':
      return [{ ...seat, drain: { halted: true, allowDowntime: action.allowDowntime } }];
    case 'restart':
    case 'defrag':
    case 'disarm':
    case 'cancel-downgrade':
      return [seat];
  }
}

interface Rehearsal {
  steps: PlannedStep[];
  /** Why the steps end before the wanted membership is reached. */
  stuck: Reason[];
}

/** Plays the planner's own step rules and guard forward, without touching anything. */
export function rehearse(assessment: Assessment): Rehearsal {
  const { cluster } = assessment;
  let layout = hopefulLayout(assessment);
  const steps: PlannedStep[] = [];
  const note = (kind: string, description: string, host?: string, starting: Member[] = []) => {
    const voters = votersOf(layout);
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
    layout = hopefulLayout(assess({ ...cluster, members }, assessment.world));
    layout = { ...layout, seats: layout.seats.map((seat) => ({ ...seat, health: 'up' })) };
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
    const seats = hopefulLayout(assess({ ...cluster, members }, assessment.world)).seats;
    layout = { ...layout, seats };
    note('release', 'leave every member running, and look after it no more');
    return { steps, stuck: [] };
  }
  if (cluster.destroyed) {
    note('destroy', 'stop every member and set its data aside');
  } else if (!cluster.bootstrap) {
    const founder = (seat: Seen): Seen => ({
      ...seat,
      role: 'voter',
      registeredUrl: peerUrlOf(seat.placement ?? SOMEWHERE),
    });
    layout = { ...layout, seats: layout.seats.map((seat) => (seat.drain ? seat : founder(seat))) };
    const founders = layout.seats.filter(({ role }) => role === 'voter');
    note(
      'bootstrap',
      `start ${list(founders.map(({ host }) => host))} as a new cluster${cluster.seed ? ', from the snapshot' : ''}`,
      undefined,
      founders,
    );
  }
  for (;;) {
    const action = nextAction(layout);
    if (!action || isHold(action)) return { steps, stuck: action?.reasons ?? [] };
    const seats = layout.seats.flatMap((seat) =>
      seat.incarnation === action.member ? after(action, seat) : seat,
    );
    const { rollout, full } = layout;
    const hasTurn = rollout && interrupts(action);
    layout = {
      ...layout,
      seats,
      rollout: hasTurn ? { ...rollout, done: [...rollout.done, action.member] } : rollout,
      full: full && (action.kind !== 'disarm' || disarmsCorrupt(action)),
      corruptAlarmSpent: layout.corruptAlarmSpent && !disarmsCorrupt(action),
      downgradeSeenBy: action.kind === 'cancel-downgrade' ? undefined : layout.downgradeSeenBy,
    };
    const before = action.kind === 'defrag' && action.compact ? 'compact the history, and ' : '';
    const joiner =
      action.kind === 'add-learner' ? seats.filter((it) => it.incarnation === action.member) : [];
    const onto = hasTurn && rollout.version ? ` on etcd ${rollout.version}` : '';
    note(action.kind, `${before}${describe(action)}${onto}`, action.host, joiner);
  }
}
