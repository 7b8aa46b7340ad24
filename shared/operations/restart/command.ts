import type { Body } from '../../contracts/commands.ts';
import { type Reason, type Refusal, refuse } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import { LIMITS } from '../../contracts/limits.ts';
import { quote } from '../../contracts/parse.ts';
import type { Rollout } from '../../contracts/rollout.ts';
import { isVersion, minorOf } from '../../contracts/settings.ts';
import { lacking } from '../../domain/engine/capabilities.ts';
import { hopefulLayout } from '../../domain/engine/dry-run.ts';
import { guard } from '../../domain/engine/guard.ts';
import { type Context, hostDrained, known, notFormed, type Request } from '../../domain/engine/request.ts';
import { risksIn } from '../../domain/engine/risk.ts';
import { endTurn, isChanging, turnOf } from '../../domain/engine/rollout.ts';
import { assess } from '../../domain/health/assess.ts';
import type { Assessment } from '../../domain/health/assessment.ts';
import { agentSilent } from '../../domain/health/explain.ts';
import { isFull } from '../../domain/health/verdict.ts';
import {
  type Cluster,
  isWanted,
  keepsTo,
  type RolloutState,
  sameSettings,
  tuningOf,
} from '../../domain/model/state.ts';
import { objectionToSettings } from '../../etcd/unsafe-settings.ts';
import { orderSnapshot } from '../snapshot/commands.ts';
import { type Direction, versionFor } from '../upgrade/target-version.ts';

type Terms = Omit<Rollout, 'id'>;

/** The events that give the open rollout those options of a repeat that it lacks. None is ever taken away. */
function amendment(rollout: Rollout, asked: Terms, assessment: Assessment): ClusterEvent[] {
  const allowDowntime = rollout.allowDowntime || asked.allowDowntime;
  const compact = asked.compact || rollout.compact;
  if (allowDowntime === rollout.allowDowntime && compact === rollout.compact) return [];
  // The open step carries the old options, so it is opened anew.
  return [...endTurn(assessment), { type: 'rollout.amended', allowDowntime, compact }];
}

/** The answer to a command while a rollout is open: the same one is followed, and another has to wait. */
function whileRolling(assessment: Assessment, asked: Terms): Request | Refusal | undefined {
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
function objectionToMembers({ cluster, members }: Assessment): Reason | undefined {
  if (!cluster.bootstrap) return notFormed(cluster.name);
  const voters = members.filter((member) => isWanted(member) && member.role === 'voter');
  const silent = voters.find(({ presence }) => presence !== 'online');
  if (silent) return agentSilent(silent.host, ', so its member could not take its turn');
  const drained = voters.find(({ drain }) => drain);
  return drained && hostDrained(drained.host);
}

/** Turns wait for the members that are joining or leaving, so they are judged on the membership that those leave. */
function riskOfTurns(rollout: RolloutState, assessment: Assessment): Reason | undefined {
  const { cluster, world } = assessment;
  if (cluster.members.some(isChanging) && risksIn(cluster, world).length === 0)
    return risksIn({ ...cluster, rollout }, world).at(0);
  const layout = hopefulLayout(assessment);
  const voters = layout.seats.filter(({ role }) => role === 'voter');
  const seat = voters.find((it) => it.health === 'up' && !keepsTo(it, rollout.version));
  return seat && guard(turnOf(seat, rollout), layout);
}

function start(terms: Terms, assessment: Assessment, { newId }: Context): Request | Refusal {
  const rollout = { id: newId(), ...terms };
  const risk = riskOfTurns({ ...rollout, done: [] }, assessment);
  if (risk) return refuse(risk);
  return {
    ok: true,
    events: [{ type: 'rollout.started', rollout }],
    goals: [{ until: 'rolled-out', task: rollout.id }],
  };
}

export function restart(cluster: Cluster, body: Body<'restart'>, context: Context): Request | Refusal {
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
    return invalid(`unset: ${quote(stranger)} is not set (${known('setting', Object.keys(has))})`);
  const unsafe = objectionToSettings(body.set, has);
  if (unsafe) return refuse(unsafe);

  const tuning = {
    ...tuningOf(cluster.spec),
    settings: Object.fromEntries(entries.sort(([a], [b]) => (a < b ? -1 : 1))),
    metricsPort: (body.metricsPort ?? cluster.spec.metricsPort) || undefined,
  };
  const terms = { kind: 'restart', tuning, allowDowntime: body.allowDowntime } as const;
  const assessment = assess(cluster, context.world);
  const objection = objectionToMembers(assessment);
  return (
    whileRolling(assessment, terms) ?? (objection ? refuse(objection) : start(terms, assessment, context))
  );
}

/** What it takes to move members to another minor version, beyond what any rollout takes. */
function objectionToMinor(kind: Direction, version: string, assessment: Assessment): Reason | undefined {
  const { cluster, members, world } = assessment;
  const moving = members.filter((it) => it.version && minorOf(it.version) !== minorOf(version));
  const outdated = lacking(
    'change-minor-version',
    moving.map(({ host }) => host),
    world,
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
  context: Context,
): Request | Refusal {
  const { to, allowDowntime } = body;
  const tuning = { ...tuningOf(cluster.spec), etcdVersion: to };
  const assessment = assess(cluster, context.world);
  const rolling = whileRolling(assessment, { kind, tuning, allowDowntime });
  if (rolling) return rolling;
  const version = objectionToMembers(assessment) ?? versionFor(kind, to, assessment);
  if (typeof version !== 'string') return refuse(version);
  const objection = objectionToMinor(kind, version, assessment);
  if (objection) return refuse(objection);

  const terms = { kind, tuning, version, allowDowntime };
  // Even if nothing restarts, members that join later must not be held to an older version.
  const isAsked = isVersion(version, cluster.spec.etcdVersion ?? version);
  if (isAsked && cluster.members.every((member) => keepsTo(member, version)))
    return { ok: true, events: [], goals: [] };
  const started = start(terms, assessment, context);
  // To take back a version that no member has answered on needs no snapshot, and there may be no quorum to give one.
  return started.ok && cluster.members.some((member) => member.version !== version)
    ? { ...started, events: [orderSnapshot('upgrade', context), ...started.events] }
    : started;
}

export function defrag(cluster: Cluster, body: Body<'defrag'>, context: Context): Request | Refusal {
  const assessment = assess(cluster, context.world);
  const full = isFull(assessment);
  const terms = {
    kind: 'defrag',
    tuning: tuningOf(cluster.spec),
    // Deleted keys take up their room until the history is compacted.
    compact: body.compact || full,
    // A cluster that refuses writes, and is too small ever to spare a member, has no other way back.
    allowDowntime: body.allowDowntime || (full && cluster.members.length < 3),
  } as const;
  const objection = objectionToMembers(assessment);
  return (
    whileRolling(assessment, terms) ?? (objection ? refuse(objection) : start(terms, assessment, context))
  );
}
