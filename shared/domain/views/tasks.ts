import type { Reason } from '../../contracts/errors.ts';
import type { Seed, SnapshotOrder } from '../../contracts/snapshots.ts';
import type { Action, Goal, MemberGoal } from '../../contracts/steps.ts';
import { minorVersion } from '../../etcd/version.ts';
import { partlyTaken } from '../../operations/import/reasons.ts';
import { explainUncertified } from '../../operations/reload-tls/progress.ts';
import { explainRotation } from '../../operations/rotate-ca/plan.ts';
import { describeStep } from '../../operations/steps.ts';
import { explainTlsSwitch } from '../../operations/tls/plan.ts';
import { agentSilent, assignmentPending, hostDrained } from '../../reasons/hosts.ts';
import { inProgress } from '../../reasons/members.ts';
import { settingsDiffer, specVersionUnused, versionsDiffer } from '../../reasons/rollouts.ts';
import { BY_ITSELF } from '../../runtime/words.ts';
import { hasLeftItsVersion } from '../engine/assignments.ts';
import { goalHolds, restoreGoals } from '../engine/goals.ts';
import { isChanging } from '../engine/rollout/phases.ts';
import type { Assessment } from '../health/assessment.ts';
import { freshObservation, observedFault } from '../health/evidence.ts';
import { explainGoal, explainMember, memberFault } from '../health/explain.ts';
import { explainRestoring } from '../health/not-serving.ts';
import {
  isWanted,
  type Member,
  type RolloutState,
  type Successor,
  sameSettings,
  takenHosts,
  wantedHosts,
} from '../model/state.ts';

function explainOrder({ id, salvage }: SnapshotOrder, { cluster, input }: Assessment): Reason {
  const status = input.snapshotStatus(cluster.name);
  const source = salvage ? `the stopped data of ${salvage.host}` : cluster.name;
  return (
    status?.progress ??
    status?.trouble ?? {
      code: 'snapshot-pending',
      message: `snapshot ${id} of ${source} has yet to be stored`,
      hint: BY_ITSELF,
    }
  );
}

function explainRollout(rollout: RolloutState, assessment: Assessment): Reason[] {
  const { cluster, members } = assessment;
  const order = cluster.orders.find(({ cause }) => cause === 'upgrade');
  if (order) return [explainOrder(order, assessment)];
  const due = members.filter((member) => isWanted(member) && !rollout.done.includes(member.incarnation));
  return [
    ...(rollout.failure ? [rollout.failure.reason] : []),
    ...due.flatMap((member) => {
      const silent =
        member.presence === 'online' ? [] : agentSilent(member.host, ', so its turn has to wait');
      const reason = explainMember(member, assessment);
      // The open step already says that.
      return reason?.code === 'restarting' ? [] : (reason ?? silent);
    }),
  ];
}

function explainFounder(member: Member, seed: Seed, { input }: Assessment): Reason[] {
  const { host } = member;
  const own = freshObservation(member, input)?.observation;
  if (input.fleet.hosts.get(host)?.drained) return [hostDrained(host)];
  if (own?.ready) return [];
  const fault = own && observedFault(own);
  if (fault) return [fault];
  if (input.host(host).presence !== 'online') return [agentSilent(host, ', so it cannot fetch the snapshot')];
  return [own ? explainRestoring(host, own, seed) : assignmentPending(host)];
}

function explainSuccessor({ bootstrap: { seed }, members }: Successor, assessment: Assessment): Reason[] {
  if (seed) return members.flatMap((member) => explainFounder(member, seed, assessment));
  return assessment.cluster.orders.flatMap((order) => (order.salvage ? explainOrder(order, assessment) : []));
}

function explainRequestedStep(action: Action, { cluster }: Assessment): Reason[] {
  const isQueued = cluster.rollout !== undefined || cluster.members.some(isChanging);
  const message = `Quorate will ${describeStep(action)} once the other changes to ${cluster.name} are done`;
  return isQueued ? [inProgress('step-running', action.host, message)] : [];
}

function explainImport(assessment: Assessment): Reason[] {
  const { cluster, members } = assessment;
  return [
    ...cluster.orders.flatMap((order) => (order.cause === 'import' ? explainOrder(order, assessment) : [])),
    ...members.flatMap((member) => {
      if (member.presence !== 'online') return agentSilent(member.host, ', so the import has to wait');
      const reason = explainMember(member, assessment);
      // The open step already says that the member is restarting, and a learner stays one meanwhile.
      return reason && reason.code !== 'restarting' && member.health !== 'up'
        ? reason
        : (memberFault(member) ?? []);
    }),
  ];
}

/** Warns of an import that has failed after it had taken some members. */
export function unfinishedImport({ cluster }: Assessment): Reason[] {
  const taken = takenHosts(cluster);
  const hasStopped = cluster.spec.imported?.phase === 'observing' && taken.length > 0;
  return hasStopped ? [partlyTaken(cluster.name, wantedHosts(cluster), taken)] : [];
}

/** Returns why a task is not finished, beyond what the planner says. */
export function explainTask(goal: Exclude<Goal, MemberGoal>, assessment: Assessment): Reason[] {
  const { task } = goal;
  const { rollout, orders, successor } = assessment.cluster;
  switch (goal.until) {
    case 'rolled-out':
      return rollout ? explainRollout(rollout, assessment) : [];
    case 'executed':
      return explainRequestedStep(goal.action, assessment);
    case 'certified':
      return explainUncertified(goal, assessment);
    case 'ca-rotated':
      return explainRotation(assessment);
    case 'tls-on':
      return explainTlsSwitch(assessment);
    case 'taken-over':
    case 'handed-back':
      return explainImport(assessment);
    case 'saved':
      return orders.filter(({ id }) => id === task).map((order) => explainOrder(order, assessment));
    case 'restored':
      if (successor?.incarnation === task) return explainSuccessor(successor, assessment);
      return restoreGoals(assessment)
        .filter((goal) => !goalHolds(goal, 0, assessment))
        .flatMap((goal) => explainGoal(goal, assessment) ?? []);
  }
}

/** Warns of the differences between members that a rollout has left by ending early. */
export function unfinishedRollout({ cluster, members }: Assessment): Reason[] {
  const { name, spec, rollout } = cluster;
  if (rollout) return [];
  const warnings: Reason[] = [];
  const odd = members.filter(({ launch }) => launch && !sameSettings(launch, spec)).map(({ host }) => host);
  if (odd.length > 0) warnings.push(settingsDiffer(name, odd));
  const running = members.flatMap(({ host, version }) => (version ? { host, version } : []));
  if (new Set(running.map(({ version }) => minorVersion(version))).size > 1)
    warnings.push(versionsDiffer(name, running));
  const [first] = running;
  if (first && hasLeftItsVersion(cluster))
    warnings.push(specVersionUnused(name, spec.etcdVersion, first.version));
  return warnings;
}

/** A restore or an adoption ends the operation of a CA rotation or a switch to TLS, while the change itself goes on. */
export function unattendedTlsChange(assessment: Assessment): Reason[] {
  const { open, spec } = assessment.cluster;
  const isFollowed = open.some(({ goals }) =>
    goals.some(({ until }) => until === 'ca-rotated' || until === 'tls-on'),
  );
  return isFollowed || spec.pki?.rotation?.automatic
    ? []
    : [...explainRotation(assessment), ...explainTlsSwitch(assessment)];
}
