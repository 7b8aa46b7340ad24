import type { Assignment } from '../../shared/contracts/assignment.ts';
import type { Observation } from '../../shared/contracts/report.ts';
import { TIMING } from '../../shared/contracts/timing.ts';
import { Bell } from '../../shared/runtime/bell.ts';
import { backoffMs } from '../../shared/runtime/random.ts';
import { attempt } from './attempt.ts';
import { isEnlisted } from './machine.ts';
import type { Surroundings } from './surroundings.ts';

/**
 * Makes the etcd calls of the step that this agent has been given, for as long as the controller keeps it open.
 * Steps are not stored: after a restart, only the controller knows whether one is still wanted.
 */
export class Executor {
  readonly #around: Surroundings;
  readonly #onNews: () => void;
  readonly #changed: Bell;
  #given: { assignment: Assignment; at: number } | undefined;
  #progress: Observation['step'];

  constructor(around: Surroundings, onNews: () => void) {
    this.#around = around;
    this.#onNews = onNews;
    this.#changed = new Bell(around.clock);
  }

  get progress(): Observation['step'] {
    return this.#progress?.id === this.#given?.assignment.step?.id ? this.#progress : undefined;
  }

  /** Takes the latest assignment. A repeat of it renews the lease on its step. */
  give(assignment: Assignment): void {
    const resumes = !this.#holds(assignment.step?.id);
    this.#given = { assignment, at: this.#around.clock.now() };
    if (resumes) this.#changed.ring();
  }

  #holds(step: string | undefined): boolean {
    if (!this.#given || this.#given.assignment.step?.id !== step) return false;
    return this.#around.clock.now() - this.#given.at < TIMING.stepLeaseMs;
  }

  async run(signal: AbortSignal): Promise<void> {
    const { random, log } = this.#around;
    for (let failures = 0; !signal.aborted; ) {
      const change = this.#changed.listen();
      const assignment = this.#given?.assignment;
      const step = assignment?.step;
      const over = this.progress !== undefined && this.progress.state !== 'waiting';
      if (!assignment || !step || !isEnlisted(assignment) || !this.#holds(step.id) || over) {
        failures = 0;
        await change(Infinity, signal);
        continue;
      }

      const result = await attempt(
        step.action,
        assignment,
        this.#around,
        () => this.#holds(step.id) && !signal.aborted,
      );
      const reason = 'reason' in result ? result.reason : undefined;
      if (reason && reason.code !== this.progress?.reason?.code)
        log.info({ cluster: assignment.cluster, code: reason.code }, reason.message);
      const state = result.state === 'done' || result.state === 'blocked' ? result.state : 'waiting';
      this.#progress = { id: step.id, state, reason };
      this.#onNews();
      if (state !== 'waiting') continue;
      if (result.state === 'again') failures = 0;
      const policy = result.state === 'outage' ? TIMING.outageBackoff : TIMING.stepBackoff;
      await change(result.state === 'again' ? 0 : backoffMs(policy, ++failures, random), signal);
    }
  }
}
