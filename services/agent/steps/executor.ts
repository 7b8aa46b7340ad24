import {
  type Assignment,
  type DecisionRef,
  isJoined,
  type JoinedAssignment,
} from '../../../shared/contracts/assignment.ts';
import { errorMessage } from '../../../shared/contracts/errors.ts';
import type { Observation } from '../../../shared/contracts/report.ts';
import type { Step } from '../../../shared/contracts/steps.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import type { Attempt, OwnMember } from '../../../shared/execution/context.ts';
import type { LeaderNotice } from '../../../shared/execution/leader-notice.ts';
import { executeStep } from '../../../shared/operations/executors.ts';
import { describeStep } from '../../../shared/operations/steps.ts';
import { Notifier } from '../../../shared/runtime/notifier.ts';
import { backoffMs } from '../../../shared/runtime/random.ts';
import { agentError } from '../agent-error.ts';
import type { AgentDeps } from '../deps.ts';

/**
 * Attempts the step that this agent has been given, for as long as the controller keeps it open. Steps are not stored,
 * because after a restart only the controller knows whether one is still wanted.
 */
export class Executor {
  readonly #deps: AgentDeps;
  readonly #ownMember: (assignment: JoinedAssignment, signal: AbortSignal) => OwnMember;
  readonly #leaderNotice: LeaderNotice;
  readonly #onChange: () => void;
  readonly #changed: Notifier;
  #latest: { assignment: Assignment; at: number } | undefined;
  #progress: Observation['step'];
  /** Values that attempts at the latest step keep for the next attempt. */
  #notes = { step: '', notes: new Map<string, number>() };
  /** The step whose work has begun and cannot be cancelled, and the last decision in which it was open. */
  #begun: { step: string; decision: DecisionRef } | undefined;

  constructor(
    deps: AgentDeps,
    ownMember: (assignment: JoinedAssignment, signal: AbortSignal) => OwnMember,
    leaderNotice: LeaderNotice,
    onChange: () => void,
  ) {
    this.#deps = deps;
    this.#ownMember = ownMember;
    this.#leaderNotice = leaderNotice;
    this.#onChange = onChange;
    this.#changed = new Notifier(deps.clock);
  }

  get progress(): Observation['step'] {
    return this.#progress?.id === this.#latest?.assignment.step?.id ? this.#progress : undefined;
  }

  /**
   * Returns the decision to report. While work that cannot be cancelled goes on, this is the last one with the step
   * open, because the controller stops counting the member as down once it sees the decision that withdrew the step.
   */
  decisionToReport(stored: DecisionRef): DecisionRef {
    const held = this.#begun?.decision;
    return held && held.generation < stored.generation ? held : stored;
  }

  /** Takes the latest assignment. Receiving the same one again renews the lease on its step. */
  assign(assignment: Assignment): void {
    const resumes = !this.#hasLease(assignment.step?.id);
    this.#latest = { assignment, at: this.#deps.clock.now() };
    if (this.#begun && this.#begun.step === assignment.step?.id) this.#begun.decision = assignment.decision;
    if (resumes) this.#changed.notify();
  }

  #hasLease(step: string | undefined): boolean {
    if (!this.#latest || this.#latest.assignment.step?.id !== step) return false;
    return this.#deps.clock.now() - this.#latest.at < TIMING.stepLeaseMs;
  }

  async #attempt(step: Step, assignment: JoinedAssignment, signal: AbortSignal): Promise<Attempt> {
    const onBegun = () => {
      this.#begun = { step: step.id, decision: this.#latest?.assignment.decision ?? assignment.decision };
      this.#progress = { id: step.id, state: 'waiting' };
      this.#onChange();
    };
    const stillOpen = () => this.#hasLease(step.id) && !signal.aborted;
    if (this.#notes.step !== step.id) this.#notes = { step: step.id, notes: new Map() };
    const { etcd, clock } = this.#deps;
    const own = this.#ownMember(assignment, signal);
    const { notes } = this.#notes;
    try {
      return await executeStep(step.action, {
        assignment,
        etcd,
        clock,
        own,
        signal,
        notes,
        stillOpen,
        onBegun,
        leaderNotice: this.#leaderNotice,
      });
    } catch (error) {
      const reason = agentError(
        assignment.host,
        `cannot ${describeStep(step.action)}: ${errorMessage(error)}`,
      );
      return { state: 'outage', reason };
    } finally {
      this.#begun = undefined;
    }
  }

  async run(signal: AbortSignal): Promise<void> {
    const { random, log } = this.#deps;
    for (let failures = 0; !signal.aborted; ) {
      const change = this.#changed.listen();
      const assignment = this.#latest?.assignment;
      const step = assignment?.step;
      const isFinished = this.progress !== undefined && this.progress.state !== 'waiting';
      if (!assignment || !step || !isJoined(assignment) || !this.#hasLease(step.id) || isFinished) {
        failures = 0;
        await change(Infinity, signal);
        continue;
      }

      const result = await this.#attempt(step, assignment, signal);
      const reason = 'reason' in result ? result.reason : undefined;
      if (reason && reason.code !== this.progress?.reason?.code)
        log.info({ cluster: assignment.cluster, code: reason.code }, reason.message);
      const state = result.state === 'done' || result.state === 'blocked' ? result.state : 'waiting';
      this.#progress = { id: step.id, state, reason };
      this.#onChange();
      if (state !== 'waiting') continue;
      if (result.state === 'again') failures = 0;
      const policy = result.state === 'outage' ? TIMING.outageBackoff : TIMING.stepBackoff;
      await change(result.state === 'again' ? 0 : backoffMs(policy, ++failures, random), signal);
    }
  }
}
