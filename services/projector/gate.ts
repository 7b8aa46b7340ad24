import { BusError, onOutage } from '../../shared/bus/bus.ts';
import type { Condition } from '../../shared/contracts/conditions.ts';
import { type Refusal, refuse } from '../../shared/contracts/errors.ts';
import type { WaitQuery } from '../../shared/contracts/queries.ts';
import { TIMING } from '../../shared/contracts/timing.ts';
import type { ClusterView } from '../../shared/contracts/views.ts';
import { assess } from '../../shared/domain/health/assess.ts';
import type { Assessment } from '../../shared/domain/health/assessment.ts';
import { unmetConditions } from '../../shared/domain/health/gate.ts';
import type { PlannerInput } from '../../shared/domain/model/planner-input.ts';
import { clusterView } from '../../shared/domain/views/cluster.ts';
import { sleep } from '../../shared/runtime/clock.ts';
import { backoffMs } from '../../shared/runtime/random.ts';
import type { Runtime } from '../../shared/runtime/runtime.ts';
import type { StateCache } from '../../shared/state/state-cache.ts';
import type { OpenQuery } from './open-queries.ts';

/** A cluster's agents are probed at most this often, however many callers wait on it. */
const PROBE_GAP_MS = 25;

/** The result of probing all agents of a cluster. */
interface ClusterProbe {
  assessment?: Assessment | undefined;
  /** Whether the log has changed the cluster since the probe began. */
  moved?: boolean;
  /** Why the log could not be read, which leaves it unknown whether the cluster changed. */
  outage?: string;
}

function assessByName(name: string, input: PlannerInput): Assessment | undefined {
  const cluster = input.fleet.clusters.get(name);
  return cluster && !cluster.destroyed ? assess(cluster, input) : undefined;
}

/** Holds wait queries until their conditions are true. The view may be seconds old, so a probe confirms them. */
export class Gate {
  readonly #state: StateCache;
  readonly #runtime: Runtime;
  /** The clusters whose last probe began less than `PROBE_GAP_MS` ago, each with its next probe if one is queued. */
  readonly #throttles = new Map<string, { over: Promise<void>; next?: Promise<ClusterProbe> }>();

  constructor(state: StateCache, runtime: Runtime) {
    this.#state = state;
    this.#runtime = runtime;
  }

  async wait(
    name: string,
    query: WaitQuery,
    { signal, yieldToOthers }: OpenQuery,
  ): Promise<{ ok: true; data: ClusterView } | Refusal> {
    const { clock, random } = this.#runtime;
    const deadline = clock.now() + query.timeoutMs;
    for (let refuted = 0; ; ) {
      await yieldToOthers();
      const change = this.#state.clusterNotifier(name).listen();
      let unmet = unmetConditions(query.for, assessByName(name, this.#state.input()));
      if (unmet.length === 0) {
        const confirmed = await this.#confirm(name, query.for);
        if (!Array.isArray(confirmed)) {
          await yieldToOthers();
          return { ok: true, data: clusterView(confirmed) };
        }
        unmet = confirmed;
        await sleep(clock, backoffMs(TIMING.stepBackoff, ++refuted, random), signal);
      }
      if (signal.aborted) throw new BusError('the projector is stopping');
      const leftMs = deadline - clock.now();
      if (leftMs <= 0) {
        return refuse({
          code: 'timeout',
          message: `still false for ${name}: ${unmet.join('; ')}`,
          hint: `Only the waiting has ended. "quorate status ${name}" says what the cluster waits for.`,
        });
      }
      await change(Math.min(leftMs, TIMING.sweepMs), signal);
    }
  }

  async #confirm(name: string, conditions: Condition[]): Promise<Assessment | string[]> {
    const { assessment, outage, moved } = await this.#nextProbe(name);
    if (outage !== undefined) return conditions.map(({ text }) => `${text} (not confirmed: ${outage})`);
    const unmet = unmetConditions(conditions, assessment);
    if (!assessment || unmet.length > 0) return unmet;
    return moved
      ? conditions.map(({ text }) => `${text} (not confirmed: the cluster keeps changing)`)
      : assessment;
  }

  /** Returns a probe that begins after this call. Callers that ask soon after a probe has begun share the next one. */
  #nextProbe(name: string): Promise<ClusterProbe> {
    const throttle = this.#throttles.get(name);
    if (throttle) {
      throttle.next ??= throttle.over.then(() => this.#probe(name));
      return throttle.next;
    }
    return this.#probe(name);
  }

  /**
   * Has every agent probe its etcd, and assesses the cluster from those observations alone. The result counts only if
   * the log did not change the cluster meanwhile, so that the state and the observations were true together.
   */
  async #probe(name: string): Promise<ClusterProbe> {
    const { clock, signal } = this.#runtime;
    const over = sleep(clock, PROBE_GAP_MS, signal).then(() => void this.#throttles.delete(name));
    this.#throttles.set(name, { over });
    const state = this.#state;
    const before = state.fleet.clusters.get(name);
    const fresh = await state.probe(name, before?.members.map(({ host }) => host) ?? []);
    const failed = await state.catchUp().catch(onOutage(({ message }) => ({ outage: message })));
    if (failed) return failed;
    const assessment = assessByName(name, state.input(fresh));
    return { assessment, moved: assessment?.cluster !== before };
  }
}
