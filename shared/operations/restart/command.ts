import type { Body } from '../../contracts/commands.ts';
import { type Reason, type Refusal, refuse } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import { LIMITS } from '../../contracts/limits.ts';
import { quote } from '../../contracts/parse.ts';
import type { Rollout } from '../../contracts/rollout.ts';
import { isVersion, minorOf } from '../../contracts/settings.ts';
import { checkCapabilities } from '../../domain/engine/capabilities.ts';
import { healthyMembership } from '../../domain/engine/dry-run.ts';
import { guard } from '../../domain/engine/guard.ts';
import {
  type DecisionContext,
  hostDrained,
  listKnown,
  notFormed,
  type Request,
} from '../../domain/engine/request.ts';
import { quorumRisks } from '../../domain/engine/risk.ts';
import { withdrawRolloutStep } from '../../domain/engine/rollout/advance.ts';
import { isChanging } from '../../domain/engine/rollout/phases.ts';
import { assess } from '../../domain/health/assess.ts';
import type { Assessment } from '../../domain/health/assessment.ts';
import { agentSilent } from '../../domain/health/explain.ts';
import { isFull } from '../../domain/health/verdict.ts';
import {
  type Cluster,
  isWanted,
  type RolloutState,
  sameSettings,
  staysOnVersion,
  tuningOf,
} from '../../domain/model/state.ts';
import { checkSettings } from '../../etcd/unsafe-settings.ts';
import { ROLLOUTS } from '../rollouts.ts';
import { orderSnapshot } from '../snapshot/commands.ts';
import { type Direction, versionFor } from '../upgrade/target-version.ts';

type RolloutTerms = Omit<Rollout, 'id'>;

/** The events that give the open rollout those options of a repeat that it lacks. None is ever taken away. */
function amendment(rollout: Rollout, asked: RolloutTerms, assessment: Assessment): ClusterEvent[] {
  const allowDowntime = rollout.allowDowntime || asked.allowDowntime;
  const compact = asked.compact || rollout.compact;
  if (allowDowntime === rollout.allowDowntime && compact === rollout.compact) return [];
  // The open step carries the old options, so it is opened anew.
  return [...withdrawRolloutStep(assessment), { type: 'rollout.amended', allowDowntime, compact }];
}

/** The answer to a command while a rollout is open: the same one is followed, and another has to wait. */
function followOpenRollout(assessment: Assessment, asked: RolloutTerms): Request | Refusal | undefined {
  const { name, rollout } = assessment.cluster;
  if (!rollout) return undefined;
  const { kind, tuning, failure } = rollout;
  const same =
    kind === asked.kind &&
    sameSettings(tuning, asked.tuning) &&
    tuning.etcdVersion === asked.tuning.etcdVersion;
  if (same && !failure) {
    const events = amendment(rollout, asked, assessment);
    return { ok: true, events, goals: [{ until: 'rolled-out', task: rollout.id }] };
  }
  const toAllow =
    asked.allowDowntime && !rollout.allowDowntime && !failure
      ? ' To let it interrupt service, repeat its own command with --allow-downtime.'
      : '';
  return refuse({
    code: 'rollout-running',
    message: `${kind === 'upgrade' ? 'an' : 'a'} ${kind} is going through the members of ${name}, and there is one rollout at a time`,
    hint: `Wait with "quorate wait ${name} --for settled", or call it off with "quorate cancel ${name}".${toAllow}`,
  });
}

/** A rollout that could not reach some member is better not begun. */
function checkRolloutMembers({ cluster, members }: Assessment): Reason | undefined {
  if (!cluster.bootstrap) return notFormed(cluster.name);
  const voters = members.filter((member) => isWanted(member) && member.role === 'voter');
  const silent = voters.find(({ presence }) => presence !== 'online');
  if (silent) return agentSilent(silent.host, ', so its member could not take its turn');
  const drained = voters.find(({ drain }) => drain);
  return drained && hostDrained(drained.host);
}

/** Turns wait for the members that are joining or leaving, so they are judged on the membership that those leave. */
function checkRolloutRisk(rollout: RolloutState, assessment: Assessment): Reason | undefined {
  const { cluster, input } = assessment;
  if (cluster.members.some(isChanging) && quorumRisks(cluster, input).length === 0)
    return quorumRisks({ ...cluster, rollout }, input).at(0);
  const membership = healthyMembership(assessment);
  const voters = membership.members.filter(({ role }) => role === 'voter');
  const member = voters.find((it) => it.health === 'up' && !staysOnVersion(it, rollout.version));
  return member && guard(ROLLOUTS[rollout.kind].memberStep(member, rollout), membership);
}

function startRollout(
  terms: RolloutTerms,
  assessment: Assessment,
  { newId }: DecisionContext,
): Request | Refusal {
  const rollout = { id: newId(), ...terms };
  const risk = checkRolloutRisk({ ...rollout, done: [] }, assessment);
  if (risk) return refuse(risk);
  return {
    ok: true,
    events: [{ type: 'rollout.started', rollout }],
    goals: [{ until: 'rolled-out', task: rollout.id }],
  };
}

export function restart(
  cluster: Cluster,
  body: Body<'restart'>,
  context: DecisionContext,
): Request | Refusal {
  const unset = body.unset.map((flag) => flag.replace(/^--?/, ''));
  const has = cluster.spec.settings;
  const invalid = (message: string) =>
    refuse({ code: 'invalid-request', message, hint: 'Correct it and try again. Nothing was changed.' });
  const both = unset.find((flag) => Object.hasOwn(body.set, flag));
  if (both !== undefined) return invalid(`unset: ${quote(both)} is also to be set`);
  const entries = Object.entries({ ...has, ...body.set }).filter(([flag]) => !unset.includes(flag));
  if (entries.length > LIMITS.settings)
    return invalid(`set: that would make ${entries.length} settings, and the limit is ${LIMITS.settings}`);
  const stranger = unset.find((flag) => !Object.hasOwn(has, flag));
  if (stranger !== undefined)
    return invalid(`unset: ${quote(stranger)} is not set (${listKnown('setting', Object.keys(has))})`);
  const unsafe = checkSettings(body.set, has);
  if (unsafe) return refuse(unsafe);

  const tuning = {
    ...tuningOf(cluster.spec),
    settings: Object.fromEntries(entries.sort(([a], [b]) => (a < b ? -1 : 1))),
    metricsPort: (body.metricsPort ?? cluster.spec.metricsPort) || undefined,
  };
  const terms = { kind: 'restart', tuning, allowDowntime: body.allowDowntime } as const;
  const assessment = assess(cluster, context.input);
  const objection = checkRolloutMembers(assessment);
  return (
    followOpenRollout(assessment, terms) ??
    (objection ? refuse(objection) : startRollout(terms, assessment, context))
  );
}

/** What it takes to move members to another minor version, beyond what any rollout takes. */
function checkMinorChange(kind: Direction, version: string, assessment: Assessment): Reason | undefined {
  const { cluster, members, input } = assessment;
  const moving = members.filter((it) => it.version && minorOf(it.version) !== minorOf(version));
  const outdated = checkCapabilities(
    'change-minor-version',
    moving.map(({ host }) => host),
    input,
  );
  // A member that is down would get the older etcd at once, and refuse it: its data has not been prepared.
  const down = moving.find((member) => kind === 'downgrade' && isWanted(member) && member.health !== 'up');
  if (outdated || !down || moving.length < members.length) return outdated;
  return {
    code: 'member-down',
    host: down.host,
    message: `${down.host} is not up, and etcd begins a downgrade only when every member answers`,
    hint: `Bring it back or remove it first. "quorate status ${cluster.name}" says what is wrong with it.`,
  };
}

export function changeVersion(
  kind: Direction,
  cluster: Cluster,
  body: Body<Direction>,
  context: DecisionContext,
): Request | Refusal {
  const { to, allowDowntime } = body;
  const tuning = { ...tuningOf(cluster.spec), etcdVersion: to };
  const assessment = assess(cluster, context.input);
  const rolling = followOpenRollout(assessment, { kind, tuning, allowDowntime });
  if (rolling) return rolling;
  const version = checkRolloutMembers(assessment) ?? versionFor(kind, to, assessment);
  if (typeof version !== 'string') return refuse(version);
  const objection = checkMinorChange(kind, version, assessment);
  if (objection) return refuse(objection);

  const terms = { kind, tuning, version, allowDowntime };
  // Even if nothing restarts, members that join later must not be held to an older version.
  const isAsked = isVersion(version, cluster.spec.etcdVersion ?? version);
  if (isAsked && cluster.members.every((member) => staysOnVersion(member, version)))
    return { ok: true, events: [], goals: [] };
  const started = startRollout(terms, assessment, context);
  // To take back a version that no member has answered on needs no snapshot, and there may be no quorum to give one.
  return started.ok && cluster.members.some((member) => member.version !== version)
    ? { ...started, events: [orderSnapshot('upgrade', context), ...started.events] }
    : started;
}

export function defrag(cluster: Cluster, body: Body<'defrag'>, context: DecisionContext): Request | Refusal {
  const assessment = assess(cluster, context.input);
  const full = isFull(assessment);
  const terms = {
    kind: 'defrag',
    tuning: tuningOf(cluster.spec),
    // Deleted keys take up their room until the history is compacted.
    compact: body.compact || full,
    // A cluster that refuses writes, and is too small ever to spare a member, has no other way back.
    allowDowntime: body.allowDowntime || (full && cluster.members.length < 3),
  } as const;
  const objection = checkRolloutMembers(assessment);
  return (
    followOpenRollout(assessment, terms) ??
    (objection ? refuse(objection) : startRollout(terms, assessment, context))
  );
}
