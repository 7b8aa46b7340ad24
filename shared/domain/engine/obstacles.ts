import type { Reason } from '../../contracts/errors.ts';
import type { Goal } from '../../contracts/steps.ts';
import { unplaced } from '../../operations/membership/place.ts';
import { ROLLOUTS } from '../../operations/rollouts.ts';
import { hasEffect } from '../../operations/steps.ts';
import { list } from '../../runtime/words.ts';
import type { Assessment, ObservedMember } from '../health/assessment.ts';
import { agentSilent, explain } from '../health/explain.ts';
import { isInRolloutStep, quorumStatus } from '../health/verdict.ts';
import { clustersAt, noFreePorts, portsOf } from '../model/ports.ts';
import { allMembers, generationOf, isWanted, type Member, type RolloutState } from '../model/state.ts';
import { lackOfProgram, versionClash } from './etcd-fitness.ts';
import { holds } from './goals.ts';
import { hostDrained } from './request.ts';

/** Returns why a host's agent cannot act for a member at all. */
function absenceOf(host: string, consequence: string, { input }: Assessment): Reason | undefined {
  const { presence, stranded } = input.host(host);
  if (presence === 'online') return undefined;
  if (stranded || input.fleet.hosts.has(host)) return stranded ?? agentSilent(host, consequence);
  return {
    code: 'host-awaited',
    host,
    message: `${host} has not booted yet: no agent has registered under that name`,
    hint: `Start it there: quorate agent --host ${host} --dir …`,
  };
}

function busyPort({ host, placement }: Member, { input }: Assessment): Reason[] {
  const agentStatus = input.host(host);
  const busy = agentStatus.presence === 'online' ? agentStatus.report.busyPorts : [];
  const ports = placement ? portsOf(placement).filter((port) => busy.includes(port)) : [];
  if (ports.length === 0) return [];
  const message = `another program holds port ${list(ports.map(String))} on ${host}, and no other pair of its range is free`;
  const hint = `Stop that program, or restart the agent on ${host} with a wider --ports range.`;
  return [{ code: 'port-busy', host, message, hint }];
}

/** The controller assigns no metrics ports, so only this check finds two members that would share one at an address. */
function metricsClash(member: Member, port: number | undefined, { cluster, input }: Assessment): Reason[] {
  const host = input.fleet.hosts.get(member.host);
  if (port === undefined || !host) return [];
  const others = clustersAt(host, input).filter(({ name }) => name !== cluster.name);
  for (const rival of [cluster, ...others]) {
    const holder = allMembers(rival).find(({ host: name, placement, launch }) => {
      if (placement?.address !== host.address) return false;
      const metricsPort = rival === cluster ? port : (launch ?? rival.spec).metricsPort;
      return (
        portsOf(placement).includes(port) ||
        (metricsPort === port && (rival !== cluster || name !== host.name))
      );
    });
    if (!holder) continue;
    const message = `the metrics port ${port} at the address of ${host.name} is also a port of ${rival.name} on ${holder.host}`;
    const hint = 'Choose another --metrics-port. Members that share an address cannot share one.';
    return [{ code: 'port-busy', host: host.name, message, hint }];
  }
  return [];
}

/** Returns what would keep a member that has never run from starting on its host. */
const unfitness = (member: Member, assessment: Assessment): Reason[] => [
  ...lackOfProgram(member, assessment),
  ...versionClash(member, assessment),
  ...busyPort(member, assessment),
  ...metricsClash(member, assessment.cluster.spec.metricsPort, assessment),
];

const blockOn = ({ own }: ObservedMember): Reason[] =>
  own?.stage === 'blocked' && own.reason ? [own.reason] : [];

function obstaclesToRunning(member: ObservedMember, assessment: Assessment): Reason[] {
  const absence = absenceOf(member.host, ', so its member cannot start', assessment);
  if (absence) return [absence];
  if (member.drain) return [hostDrained(member.host)];
  if (member.hasStarted || blockOn(member).length > 0) return blockOn(member);
  const portless = unplaced(assessment.cluster, assessment.input).find(
    ({ host }) => host.name === member.host,
  );
  return [
    ...unfitness(member, assessment),
    ...(portless && !member.placement ? [noFreePorts(portless.host)] : []),
  ];
}

/** Removals of working voters, and all rollout steps, wait for the members that are joining. */
const obstaclesToJoins = (assessment: Assessment): Reason[] =>
  assessment.members
    .filter((member) => isWanted(member) && member.role !== 'voter')
    .flatMap((member) => obstaclesToRunning(member, assessment));

function obstaclesToTurns(rollout: RolloutState, assessment: Assessment): Reason[] {
  const { kind, tuning, done } = rollout;
  const due = assessment.members.filter(
    (it) => isWanted(it) && it.role === 'voter' && !done.includes(it.incarnation),
  );
  return due.flatMap((member) => {
    const absence = absenceOf(member.host, ', so its turn has to wait', assessment);
    if (absence || member.drain) return absence ?? hostDrained(member.host);
    // A restart may be what fixes a member that is down, but a step that only pauses a member needs it to serve.
    if (hasEffect(ROLLOUTS[kind].memberStep(member, rollout), 'pauses')) {
      const isDown = member.health === 'down' && !isInRolloutStep(member, assessment);
      return isDown ? (explain(member, assessment) ?? []) : [];
    }
    const blocks = blockOn(member).filter(({ code }) => code !== 'port-busy');
    return [...blocks, ...metricsClash(member, tuning.metricsPort, assessment)];
  });
}

function obstaclesToSnapshot(assessment: Assessment): Reason[] {
  const { cluster, input } = assessment;
  const trouble = input.snapshotStatus(cluster.name)?.trouble;
  if (quorumStatus(assessment).quorum === 'held') return trouble ? [trouble] : [];
  const message = `no voter of ${cluster.name} has a quorum and an agent that answers, so none can give a snapshot`;
  return [
    { code: 'snapshot-no-source', message, hint: `See what is wrong with: quorate status ${cluster.name}` },
  ];
}

/** Returns why no call that changes etcd's member list could succeed. */
function lackOfQuorum(assessment: Assessment): Reason[] {
  const { cluster, members } = assessment;
  const hint = `"quorate status ${cluster.name}" says what is wrong with each member.`;
  if (!cluster.bootstrap || cluster.health === 'forming') return [];
  if (!members.some(({ role, own }) => role === 'voter' && own)) {
    const message = `no agent of a voter of ${cluster.name} reports, so there is nobody to change its membership`;
    return [{ code: 'no-executor', message, hint }];
  }
  const message = `${cluster.name} has no quorum, and its membership cannot change without one`;
  return quorumStatus(assessment).quorum === 'lost' ? [{ code: 'quorum-awaited', message, hint }] : [];
}

function obstaclesToGoal(goal: Goal, assessment: Assessment): Reason[] {
  const { cluster, members } = assessment;
  const { rollout, successor, orders } = cluster;
  switch (goal.until) {
    case 'voter':
    case 'serving':
      return members
        .filter((member) => member.host === goal.host && isWanted(member))
        .flatMap((member) => [
          ...obstaclesToRunning(member, assessment),
          ...(member.role === 'voter' ? [] : lackOfQuorum(assessment)),
        ]);
    case 'stopped':
      return [
        absenceOf(goal.host, ', and only it can confirm that its etcd has stopped', assessment) ?? [],
      ].flat();
    case 'gone': {
      const member = members.find(({ incarnation }) => incarnation === goal.member);
      if (!member || member.role === 'none') return [];
      const works = member.role === 'voter' && member.health !== 'down' && !member.drain;
      return [...lackOfQuorum(assessment), ...(works ? obstaclesToJoins(assessment) : [])];
    }
    case 'rolled-out':
      return [
        ...(orders.some(({ cause }) => cause === 'upgrade') ? obstaclesToSnapshot(assessment) : []),
        ...obstaclesToJoins(assessment),
        ...(rollout ? obstaclesToTurns(rollout, assessment) : []),
      ];
    case 'saved':
      return obstaclesToSnapshot(assessment);
    case 'restored':
      return (successor?.members ?? []).flatMap((member) => unfitness(member, assessment));
  }
}

/**
 * Returns all that is known to hold up these goals, in the cluster as their command leaves it. A dry run assumes that
 * every host does its part, and this says where one will not.
 */
export function findObstacles(goals: Goal[], assessment: Assessment): Reason[] {
  const { cluster } = assessment;
  const unmet = goals.filter((goal) => !holds(goal, generationOf(cluster), assessment));
  const paused: Reason = {
    code: 'paused',
    message: `${cluster.name} is paused, so no step starts`,
    hint: `To go on: quorate resume ${cluster.name}`,
  };
  const isHeld = cluster.paused && !cluster.destroyed && unmet.some(({ until }) => until !== 'saved');
  return [...(isHeld ? [paused] : []), ...unmet.flatMap((goal) => obstaclesToGoal(goal, assessment))];
}
