import type { Reason } from '../../contracts/errors.ts';
import type { Goal } from '../../contracts/steps.ts';
import { concernedMembers } from '../../operations/reload-tls/progress.ts';
import { ROLLOUTS } from '../../operations/rollouts.ts';
import { hasEffect } from '../../operations/steps.ts';
import { clusterPaused } from '../../reasons/clusters.ts';
import { hostDrained } from '../../reasons/hosts.ts';
import { changeNeedsQuorum, noVoterReports } from '../../reasons/quorum.ts';
import { noSnapshotSource } from '../../reasons/snapshots.ts';
import type { Assessment } from '../health/assessment.ts';
import { explainMember } from '../health/explain.ts';
import { awaitsReload } from '../health/reloads.ts';
import { isInRolloutStep, quorumStatus } from '../health/verdict.ts';
import { currentGeneration, isWanted, type RolloutState } from '../model/state.ts';
import { goalHolds } from './goals.ts';
import {
  checkAgentPresence,
  checkMetricsPort,
  firstStartObstacles,
  reportedBlock,
  startObstacles,
} from './start-obstacles.ts';

/** Removals of working voters, and all rollout steps, wait for the members that are joining. */
const joinObstacles = (assessment: Assessment): Reason[] =>
  assessment.members
    .filter((member) => isWanted(member) && member.role !== 'voter')
    .flatMap((member) => startObstacles(member, assessment));

function rolloutObstacles(rollout: RolloutState, assessment: Assessment): Reason[] {
  const { kind, tuning, done } = rollout;
  const due = assessment.members.filter(
    (it) => isWanted(it) && it.role === 'voter' && !done.includes(it.incarnation),
  );
  return due.flatMap((member) => {
    const absence = checkAgentPresence(member.host, ', so its turn has to wait', assessment);
    if (absence || member.drain) return absence ?? hostDrained(member.host);
    // A restart may be what fixes a member that is down, but a step that only pauses a member needs it to serve.
    if (hasEffect(ROLLOUTS[kind].memberStep(member, rollout), 'pauses')) {
      const isDown = member.health === 'down' && !isInRolloutStep(member, assessment);
      return isDown ? (explainMember(member, assessment) ?? []) : [];
    }
    const blocks = reportedBlock(member).filter(({ code }) => code !== 'port-busy');
    return [...blocks, ...checkMetricsPort(member, tuning.metricsPort, assessment)];
  });
}

function snapshotObstacles(assessment: Assessment): Reason[] {
  const { cluster, input } = assessment;
  const trouble = input.snapshotStatus(cluster.name)?.trouble;
  if (quorumStatus(assessment).quorum === 'held') return trouble ? [trouble] : [];

  return [noSnapshotSource(cluster.name)];
}

/** Returns why no call that changes etcd's member list could succeed. */
function quorumObstacles(assessment: Assessment): Reason[] {
  const { cluster, members } = assessment;
  if (!cluster.bootstrap || cluster.health === 'forming') return [];
  if (!members.some(({ role, own }) => role === 'voter' && own)) return [noVoterReports(cluster.name)];
  return quorumStatus(assessment).quorum === 'lost' ? [changeNeedsQuorum(cluster.name)] : [];
}

function goalObstacles(goal: Goal, assessment: Assessment): Reason[] {
  const { cluster, members } = assessment;
  const { rollout, successor, orders } = cluster;
  switch (goal.until) {
    case 'voter':
    case 'serving':
      return members
        .filter((member) => member.host === goal.host && isWanted(member))
        .flatMap((member) => [
          ...startObstacles(member, assessment),
          ...(member.role === 'voter' ? [] : quorumObstacles(assessment)),
        ]);
    case 'stopped':
      return [
        checkAgentPresence(goal.host, ', and only it can confirm that its etcd has stopped', assessment) ??
          [],
      ].flat();
    case 'gone': {
      const member = members.find(({ incarnation }) => incarnation === goal.member);
      if (!member || member.role === 'none') return [];
      const works = member.role === 'voter' && member.health !== 'down' && !member.drain;
      return [...quorumObstacles(assessment), ...(works ? joinObstacles(assessment) : [])];
    }
    // An import is refused unless the agents have just found every member fit.
    case 'taken-over':
    case 'handed-back':
      return [];
    case 'rolled-out':
      return [
        ...(orders.some(({ cause }) => cause === 'upgrade') ? snapshotObstacles(assessment) : []),
        ...joinObstacles(assessment),
        ...(rollout ? rolloutObstacles(rollout, assessment) : []),
      ];
    case 'executed':
      return [];
    case 'certified':
    case 'ca-rotated':
    case 'tls-on':
      return concernedMembers(assessment).flatMap(
        ({ host }) =>
          checkAgentPresence(host, ', so its member cannot get its new TLS files', assessment) ?? [],
      );
    case 'saved':
      return snapshotObstacles(assessment);
    case 'restored':
      return (successor?.members ?? []).flatMap((member) => firstStartObstacles(member, assessment));
  }
}

/** A pause stops neither snapshots nor the agents' fetching of new TLS files. */
function isHeldByPause({ until }: Goal, { cluster, members }: Assessment): boolean {
  const { pki } = cluster.spec;
  return until === 'certified'
    ? members.some((member) => pki && awaitsReload(member, pki))
    : until !== 'saved';
}

/**
 * Returns all that is known to hold up these goals, in the cluster as their command leaves it. A dry run assumes that
 * every host does its part, and this says where one will not.
 */
export function findObstacles(goals: Goal[], assessment: Assessment): Reason[] {
  const { cluster } = assessment;
  const unmet = goals.filter((goal) => !goalHolds(goal, currentGeneration(cluster), assessment));
  const isHeld =
    cluster.paused && !cluster.destroyed && unmet.some((goal) => isHeldByPause(goal, assessment));
  return [
    ...(isHeld ? [clusterPaused(cluster.name)] : []),
    ...unmet.flatMap((goal) => goalObstacles(goal, assessment)),
  ];
}
