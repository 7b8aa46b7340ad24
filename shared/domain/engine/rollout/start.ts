import { type Reason, type Refusal, refuse } from '../../../contracts/errors.ts';
import type { ClusterEvent } from '../../../contracts/events.ts';
import type { Rollout } from '../../../contracts/rollout.ts';
import { gaveWay } from '../../../operations/autopilot/reasons.ts';
import { ROLLOUTS } from '../../../operations/rollouts.ts';
import { notFormed } from '../../../reasons/clusters.ts';
import { agentSilent, hostDrained } from '../../../reasons/hosts.ts';
import { rolloutRunning } from '../../../reasons/rollouts.ts';
import type { Assessment } from '../../health/assessment.ts';
import { isWanted, type RolloutState, sameTuning, staysOnVersion } from '../../model/state.ts';
import { healthyMembership } from '../dry-run.ts';
import { endOperations } from '../goals.ts';
import { guard } from '../guard.ts';
import type { DecisionContext, OperationRequest } from '../request.ts';
import { quorumRisks } from '../risk.ts';
import type { NewId } from '../rule.ts';
import { stopRollout, withdrawRolloutStep } from './advance.ts';
import { isChanging } from './phases.ts';

type RolloutTerms = Omit<Rollout, 'id'>;

/** Returns the events that add a repeated command's options to the open rollout. No option is ever taken away. */
function amendRollout(rollout: Rollout, asked: RolloutTerms, assessment: Assessment): ClusterEvent[] {
  const allowDowntime = rollout.allowDowntime || asked.allowDowntime;
  const compact = asked.compact || rollout.compact;
  if (allowDowntime === rollout.allowDowntime && compact === rollout.compact) return [];
  // The open step carries the old options, so it is withdrawn and opened again.
  return [...withdrawRolloutStep(assessment), { type: 'rollout.amended', allowDowntime, compact }];
}

/** Answers a command while a rollout is open: a repeat follows that rollout, and any other is refused. */
export function followOpenRollout(
  assessment: Assessment,
  asked: RolloutTerms,
): OperationRequest | Refusal | undefined {
  const { name, rollout } = assessment.cluster;
  if (!rollout || rollout.automatic) return undefined;
  const { kind, tuning, failure } = rollout;
  if (kind === asked.kind && sameTuning(tuning, asked.tuning) && !failure) {
    const events = amendRollout(rollout, asked, assessment);
    return { ok: true, events, goals: [{ until: 'rolled-out', task: rollout.id }] };
  }
  return refuse(rolloutRunning(name, kind, asked.allowDowntime && !rollout.allowDowntime && !failure));
}

/** Returns why a rollout could not reach every member, in which case it should not begin. */
export function checkRolloutMembers({ cluster, members }: Assessment): Reason | undefined {
  if (!cluster.bootstrap) return notFormed(cluster.name);
  const voters = members.filter((member) => isWanted(member) && member.role === 'voter');
  const silent = voters.find(({ presence }) => presence !== 'online');
  if (silent) return agentSilent(silent.host, ', so its member could not take its turn');
  const drained = voters.find(({ drain }) => drain);
  return drained && hostDrained(drained.host);
}

/** A rollout waits for the members that are joining or leaving, so its risk is judged on the membership after that. */
function checkRolloutRisk(rollout: RolloutState, assessment: Assessment): Reason | undefined {
  const { cluster, input } = assessment;
  if (cluster.members.some(isChanging) && quorumRisks(cluster, input).length === 0)
    return quorumRisks({ ...cluster, rollout }, input).at(0);
  const membership = healthyMembership(assessment);
  const voters = membership.members.filter(({ role }) => role === 'voter');
  const member = voters.find((it) => it.health === 'up' && !staysOnVersion(it, rollout.version));
  return member && guard(ROLLOUTS[rollout.kind].memberStep(member, rollout), membership);
}

/** Ends the autopilot's rollout, if one is open, so that no command is refused because of it. */
function makeWay(kind: string, assessment: Assessment, newId: NewId): ClusterEvent[] {
  const { cluster } = assessment;
  if (!cluster.rollout?.automatic) return [];
  return [
    ...stopRollout(assessment, newId),
    ...endOperations(cluster, 'operation.superseded', gaveWay(kind), [cluster.rollout.id]),
  ];
}

export function startRollout(
  terms: RolloutTerms,
  assessment: Assessment,
  { newId }: Pick<DecisionContext, 'newId'>,
): OperationRequest | Refusal {
  const rollout = { id: newId(), ...terms };
  const risk = checkRolloutRisk({ ...rollout, done: [] }, assessment);
  if (risk) return refuse(risk);
  return {
    ok: true,
    events: [...makeWay(terms.kind, assessment, newId), { type: 'rollout.started', rollout }],
    goals: [{ until: 'rolled-out', task: rollout.id }],
  };
}

/** Follows the open rollout if it is this one, and otherwise starts it if every member can take part. */
export function requestRollout(
  terms: RolloutTerms,
  assessment: Assessment,
  context: DecisionContext,
): OperationRequest | Refusal {
  const objection = checkRolloutMembers(assessment);
  return (
    followOpenRollout(assessment, terms) ??
    (objection ? refuse(objection) : startRollout(terms, assessment, context))
  );
}
