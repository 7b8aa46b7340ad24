import { BusError } from '../../shared/bus/bus.ts';
import type { Mirror } from '../../shared/bus/mirror.ts';
import type { Condition } from '../../shared/contracts/conditions.ts';
import { type Refusal, refuse } from '../../shared/contracts/errors.ts';
import type { WaitQuery } from '../../shared/contracts/queries.ts';
import { TIMING } from '../../shared/contracts/timing.ts';
import type { ClusterView } from '../../shared/contracts/views.ts';
import { type Assessment, assess } from '../../shared/domain/assess.ts';
import { unmet } from '../../shared/domain/gate.ts';
import { clusterView } from '../../shared/domain/views/cluster.ts';
import type { World } from '../../shared/domain/world.ts';
import { sleep } from '../../shared/runtime/clock.ts';
import { backoffMs } from '../../shared/runtime/random.ts';
import type { Runtime } from '../../shared/runtime/runtime.ts';

function assessmentOf(name: string, world: World): Assessment | undefined {
  const cluster = world.fleet.clusters.get(name);
  return cluster && !cluster.destroyed ? assess(cluster, world) : undefined;
}

/** Holds callers until conditions are true. The view only says when to look: what it shows may be seconds old. */
export class Gate {
  readonly #mirror: Mirror;
  readonly #runtime: Runtime;

  constructor(mirror: Mirror, runtime: Runtime) {
    this.#mirror = mirror;
    this.#runtime = runtime;
  }

  async wait(name: string, query: WaitQuery): Promise<{ ok: true; data: ClusterView } | Refusal> {
    const { clock, random, signal } = this.#runtime;
    const deadline = clock.now() + query.timeoutMs;
    for (let refuted = 0; ; ) {
      const change = this.#mirror.bellOf(name).listen();
      let still = unmet(query.for, assessmentOf(name, this.#mirror.world()));
      if (still.length === 0) {
        const confirmed = await this.#confirm(name, query.for);
        if (!Array.isArray(confirmed)) return { ok: true, data: clusterView(confirmed) };
        still = confirmed;
        await sleep(clock, backoffMs(TIMING.stepBackoff, ++refuted, random), signal);
      }
      if (signal.aborted) throw new BusError('the projector is stopping');
      const leftMs = deadline - clock.now();
      if (leftMs <= 0) {
        return refuse({
          code: 'timeout',
          message: `still false for ${name}: ${still.join('; ')}`,
          hint: `Only the waiting has ended. "quorate status ${name}" says what the cluster waits for.`,
        });
      }
      await change(Math.min(leftMs, TIMING.sweepMs), signal);
    }
  }

  /**
   * Has every agent look at its etcd now, and judges only what they then see. The log must not have moved for
   * this cluster in the meantime, so that its state and their evidence were true together.
   */
  async #confirm(name: string, conditions: Condition[]): Promise<Assessment | string[]> {
    const mirror = this.#mirror;
    const before = mirror.fleet.clusters.get(name);
    const fresh = await mirror.probe(name, before?.members.map(({ host }) => host) ?? []);
    try {
      await mirror.catchUp();
    } catch (error) {
      if (!(error instanceof BusError)) throw error;
      return conditions.map(({ text }) => `${text} (not confirmed: ${error.message})`);
    }
    const assessment = assessmentOf(name, mirror.world(fresh));
    const still = unmet(conditions, assessment);
    if (!assessment || still.length > 0) return still;
    return assessment.cluster === before
      ? assessment
      : conditions.map(({ text }) => `${text} (not confirmed: the cluster keeps changing)`);
  }
}
