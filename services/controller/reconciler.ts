import {
  type ClusterEvent,
  CONTROLLER_NAME,
  LOG_VERSION,
  type MemberEvent,
} from '../../shared/contracts/events.ts';
import { subjects } from '../../shared/contracts/subjects.ts';
import { TIMING } from '../../shared/contracts/timing.ts';
import { newDecision } from '../../shared/domain/engine/decision.ts';
import { detectHealthChange } from '../../shared/domain/engine/finish.ts';
import type { Plan, Planner } from '../../shared/domain/engine/plan.ts';
import type { DecisionContext } from '../../shared/domain/engine/request.ts';
import { assess } from '../../shared/domain/health/assess.ts';
import type { Assessment } from '../../shared/domain/health/assessment.ts';
import type { Departed } from '../../shared/domain/model/state.ts';
import type { Log } from '../../shared/runtime/runtime.ts';
import type { DecisionWriter } from './decision-writer.ts';
import type { Dispatcher } from './dispatcher.ts';

const removedEvent = (cluster: string, member: Departed, { input, newId }: DecisionContext): MemberEvent => ({
  v: LOG_VERSION,
  id: newId(),
  type: 'member.removed',
  cluster,
  incarnation: member.clusterIncarnation,
  host: member.host,
  member: member.incarnation,
  at: input.wall.toISOString(),
  operation: member.operation,
  memberId: member.id,
});

/** How many times in a row this controller may decide the same thing before it has to wait for a sweep. */
const MAX_IMMEDIATE_REPEATS = 3;

/** Returns what an event asserts, if it is of a type that a controller with other observations would undo. */
function describeClaim(event: ClusterEvent | undefined): string | undefined {
  if (event?.type === 'step.opened') return `${event.step.action.kind} ${event.step.action.member}`;
  if (event?.type === 'cluster.health-changed') return event.health;
  return event?.type === 'certificate.installed' ? `${event.member} ${event.expiresAt}` : undefined;
}

/** Carries out the planner's output. It logs each decision first, and only then tells the agents. */
export class Reconciler {
  readonly #writer: DecisionWriter;
  readonly #dispatcher: Dispatcher;
  readonly #plan: Planner;
  readonly #log: Log;
  /** By cluster: a health that differs from the logged one, and since when. */
  readonly #unloggedHealth = new Map<string, { health: string; since: number }>();
  /** What this controller last asserted, by cluster and event type. */
  readonly #claims = new Map<string, { claim: string; times: number; at: number }>();

  constructor(writer: DecisionWriter, dispatcher: Dispatcher, plan: Planner, log: Log) {
    this.#writer = writer;
    this.#dispatcher = dispatcher;
    this.#plan = plan;
    this.#log = log;
  }

  /** Appends a cluster's next message. If none is due, brings the cluster's agents up to date. */
  async advance(name: string): Promise<void> {
    const { state } = this.#writer;
    const cluster = state.fleet.clusters.get(name);
    if (!cluster || !state.current) return;
    const context = this.#writer.context();
    const assessment = assess(cluster, context.input);
    const planned = this.#plan(assessment, context.newId);
    const wanted =
      planned.kind === 'act' || planned.kind === 'announce' ? planned : this.#healthChangeToLog(assessment);
    const next = wanted?.kind === 'act' && !this.#mayAppend(wanted.events, assessment) ? undefined : wanted;

    // Each append wakes this cluster again, as any log entry does.
    if (next?.kind === 'announce') {
      const subject = subjects.memberEvent(name, next.member.host, 'removed');
      await this.#writer.append(subject, removedEvent(name, next.member, context));
    } else if (next?.kind === 'act') {
      const decision = newDecision(
        name,
        cluster,
        next.events,
        { by: CONTROLLER_NAME, operation: next.operation },
        context,
      );
      const seq = await this.#writer.record(decision);
      if (seq !== 'conflict') this.#log.info({ cluster: name, seq }, next.events.map(describe).join(', '));
    } else if (!assessment.halt) {
      this.#dispatcher.dispatch(assessment);
    }
  }

  /**
   * Delays an assertion that keeps recurring. Two controllers can hold different observations for seconds, and would
   * otherwise undo each other's decisions as fast as the log accepts them. Withdrawing a step is never delayed.
   */
  #mayAppend([event]: ClusterEvent[], { cluster, input }: Assessment): boolean {
    const claim = describeClaim(event);
    if (claim === undefined) return true;
    const key = `${cluster.name} ${event?.type}`;
    const last = this.#claims.get(key);
    const times = last?.claim === claim ? last.times : 0;
    if (last && times >= MAX_IMMEDIATE_REPEATS && input.now - last.at < TIMING.sweepMs) return false;
    this.#claims.set(key, { claim, times: times + 1, at: input.now });
    return true;
  }

  /** Returns the health change to log, if any. During an operation or a roll call, it must first last for a while. */
  #healthChangeToLog(assessment: Assessment): Plan | undefined {
    const { cluster, members, input } = assessment;
    const change = detectHealthChange(assessment);
    const known = this.#unloggedHealth.get(cluster.name);
    this.#unloggedHealth.delete(cluster.name);
    if (!change) return undefined;
    // A cluster that is merely slow to form logs its first health when the formation ends.
    if (
      cluster.health === 'forming' &&
      cluster.open.length > 0 &&
      members.every(({ because, own }) => own?.process && because !== 'not-answering')
    )
      return undefined;
    const since = known?.health === change.health ? known.since : input.now;
    const inFlux = cluster.open.length > 0 || members.some(({ presence }) => presence === 'unheard');
    if (!inFlux || input.now - since >= TIMING.steadyMs) return { kind: 'act', events: [change] };
    this.#unloggedHealth.set(cluster.name, { health: change.health, since });
    return undefined;
  }
}

function describe(event: ClusterEvent): string {
  if (event.type === 'step.opened')
    return `${event.type} ${event.step.action.kind} ${event.step.action.host}`;
  if (event.type === 'cluster.health-changed') return event.summary;
  return 'host' in event ? `${event.type} ${event.host}` : event.type;
}
