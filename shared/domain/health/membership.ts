import { isImporting } from '../../contracts/import.ts';
import { type Cluster, stepRequests, takenHosts } from '../model/state.ts';
import { zoneOf } from '../model/zones.ts';
import type { Assessment, ImportProgress, Membership, ObservedMember } from './assessment.ts';
import { canClearCorruptAlarm, findMismatches } from './integrity.ts';
import { findReloads } from './reloads.ts';
import { isFull } from './verdict.ts';

function findTakeover(cluster: Cluster): ImportProgress | undefined {
  const { spec, members, step } = cluster;
  if (!spec.imported || !isImporting(spec)) return undefined;
  const { phase, task, allowDowntime } = spec.imported;
  const taken = takenHosts(cluster);
  const due = members.filter(({ host }) =>
    taken.includes(host) ? phase === 'returning' : phase === 'taking',
  );
  return { phase, task, allowDowntime, due: due.map(({ incarnation }) => incarnation), open: step?.action };
}

export function currentMembership(assessment: Assessment): Membership {
  const { cluster, members, missing, unmanaged, leader, input } = assessment;
  const { rollout, orders } = cluster;
  return {
    cluster: cluster.name,
    members: members.filter((member) => !missing.includes(member)),
    zones: new Map(members.map(({ host }) => [host, zoneOf(host, input.fleet)])),
    unmanaged,
    leader,
    rollout,
    awaitsSnapshot: orders.some(({ cause }) => cause === 'upgrade' || cause === 'import'),
    full: rollout !== undefined && isFull(assessment),
    mismatches: findMismatches(assessment),
    requestedSteps: stepRequests(cluster).map(({ goal }) => goal.action),
    reloads: findReloads(assessment),
    takeover: findTakeover(cluster),
    canClearCorruptAlarm: canClearCorruptAlarm(assessment),
    downgradeSeenBy: members.find(
      ({ role, own }) => role === 'voter' && own?.quorum && own.status?.downgrading,
    )?.incarnation,
  };
}

export interface Voter {
  /** A host's name, or the etcd id of an unmanaged member. */
  name: string;
  state: 'up' | 'down' | 'drained' | 'taking its turn' | 'not heard of';
}

export function toVoter({
  host,
  health,
  drain,
  interrupted,
}: Pick<ObservedMember, 'host' | 'health'> & Partial<ObservedMember>): Voter {
  if (drain) return { name: host, state: 'drained' };
  if (interrupted) return { name: host, state: 'taking its turn' };
  return { name: host, state: health === 'unknown' ? 'not heard of' : health };
}

export const allVoters = ({ members, unmanaged }: Membership): Voter[] => [
  ...members.filter(({ role }) => role === 'voter').map(toVoter),
  ...unmanaged.filter(({ learner }) => !learner).map(({ id, health }) => toVoter({ host: id, health })),
];

export const countUp = (voters: Voter[]): number => voters.filter(({ state }) => state === 'up').length;
