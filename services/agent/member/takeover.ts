import type { JoinedAssignment } from '../../../shared/contracts/assignment.ts';
import { errorMessage, hasCode, type Reason } from '../../../shared/contracts/errors.ts';
import { isRunningStage } from '../../../shared/contracts/events.ts';
import { type Custody, findOrigin, isImporting } from '../../../shared/contracts/import.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { attemptStepDown } from '../../../shared/operations/drain/execute.ts';
import { didNotServe, oldEtcdDown } from '../../../shared/operations/import/reasons.ts';
import { agentError } from '../agent-error.ts';
import type { AgentDeps } from '../deps.ts';
import type { HealthMonitor } from '../health/monitor.ts';
import { type Delay, type Launcher, RESTART_GRACE_MS } from './launcher.ts';
import { isObserved } from './record.ts';
import type { MemberStore } from './store.ts';

/** The old etcd counts as down, and no longer as starting, if it does not listen this long after a hand-back or a boot. */
const RETURN_GRACE_MS = 30_000;
/** The agent checks this often on a member that is on trial, or that waits for root or for a quorum. */
const POLL_MS = 100;

/**
 * Watches an imported member while its old supervisor runs it, and passes it to the agent and back. Each change of
 * custody is stored before it is carried out, and is then carried through, whatever crashes meanwhile.
 */
export class Takeover {
  /** Why a change of custody that has begun does not go on. */
  waitReason: Reason | undefined;
  readonly #store: MemberStore;
  readonly #launcher: Launcher;
  readonly #monitor: HealthMonitor;
  readonly #deps: AgentDeps;
  /** When the custody last changed, or when this run of the agent began. */
  #changedAt: number;
  /** Whether a takeover has been under way since the command that root runs was last dismissed. */
  #wasUnderWay = false;

  constructor(store: MemberStore, launcher: Launcher, monitor: HealthMonitor, deps: AgentDeps) {
    this.#store = store;
    this.#launcher = launcher;
    this.#monitor = monitor;
    this.#deps = deps;
    this.#changedAt = deps.clock.now();
  }

  get #elapsedMs(): number {
    return this.#deps.clock.now() - this.#changedAt;
  }

  /** Why the open takeover has failed on this host. */
  get failure(): Reason | undefined {
    const { assignment, takeoverFailure } = this.#store.record;
    return takeoverFailure?.task === assignment.spec.imported?.task ? takeoverFailure?.reason : undefined;
  }

  async passTo(custody: Custody | undefined, failure?: Reason): Promise<0> {
    const { assignment } = this.#store.record;
    // After a cancel there may be no task to fail, and the failure then only spares the member a quorum check.
    const task = assignment.spec.imported?.task ?? 'none';
    await this.#store.commit({ custody, ...(failure && { takeoverFailure: { task, reason: failure } }) });
    if (failure) this.#deps.log.warn({ cluster: assignment.cluster, code: failure.code }, failure.message);
    this.#changedAt = this.#deps.clock.now();
    return 0;
  }

  /** A configuration that has changed since the plan was made fails the takeover, since nobody has reviewed it. */
  async prepare(): Promise<Reason | undefined> {
    const reason = await this.#deps.machine.imports.prepare(this.#store.record.assignment);
    if (reason?.code === 'config-changed') await this.passTo('old', reason);
    return reason;
  }

  /** Does what the member's custody asks for. `keepRunning` is what the agent does for a member of its own. */
  async reconcile(
    assignment: JoinedAssignment,
    keepRunning: () => Promise<Delay>,
    signal: AbortSignal,
  ): Promise<Delay> {
    const { imports } = this.#deps.machine;
    this.waitReason = undefined;
    this.#wasUnderWay ||= assignment.spec.imported?.task !== undefined;
    switch (this.#store.record.custody) {
      case 'old':
        if (this.#wasUnderWay && assignment.spec.imported?.task === undefined)
          await imports.dismiss(assignment, 'not-taken');
        this.#wasUnderWay = assignment.spec.imported?.task !== undefined;
        return this.#observe(assignment);
      case 'stopping':
        // The old supervisor may have started etcd again since, for example at a boot.
        if (!this.#launcher.process) await this.#launcher.reattach();
        return (await this.#mayStop(assignment, signal)) ? this.#stopOld(assignment) : POLL_MS;
      case 'trial':
        return this.#tryOut(assignment, keepRunning);
      case 'returning':
        return (await this.#mayStop(assignment, signal)) ? this.#startOld(assignment) : POLL_MS;
      case 'agent':
        if (isImporting(assignment.spec)) return keepRunning();
        await imports.dismiss(assignment, 'taken');
        return this.passTo(undefined);
      case undefined:
        return keepRunning();
    }
  }

  async #observe(assignment: JoinedAssignment): Promise<Delay> {
    const launcher = this.#launcher;
    const store = this.#store;
    const { supervisor = { kind: 'none' } } = findOrigin(assignment) ?? {};
    // An exit is announced even if the old supervisor has started etcd again already.
    if (!launcher.process && !isRunningStage(store.record.stage)) await launcher.reattach();
    if (launcher.process) return launcher.advance(assignment, launcher.process);
    if (store.record.stage === 'stopped' && this.#elapsedMs < RETURN_GRACE_MS) return POLL_MS;
    await store.recordFailure('failed', oldEtcdDown(assignment.host, supervisor));
    return TIMING.probeIntervalMs;
  }

  /** The quorum is checked once more, since the agent may have crashed between the step's check and now. */
  async #mayStop(assignment: JoinedAssignment, signal: AbortSignal): Promise<boolean> {
    const { etcd, clock, machine } = this.#deps;
    this.waitReason = await machine.imports.checkControl(assignment);
    if (this.waitReason) return false;
    await this.#monitor.probeStatus();
    // The agent's own etcd can be spared if it is part of no quorum. The old one may be about to join one.
    const mayCount = isObserved(this.#store.record) || this.#monitor.statusProber?.observation().quorum;
    if (!this.#launcher.process || !mayCount) return true;
    const result = await attemptStepDown(assignment, { etcd, clock, stillOpen: () => !signal.aborted });
    this.waitReason = 'reason' in result ? result.reason : undefined;
    return result.state === 'done';
  }

  /** Stops the agent's own etcd, or ceases to watch the old one. */
  async #detach(): Promise<void> {
    await this.#launcher.stop(RESTART_GRACE_MS);
    if (this.#store.record.stage !== 'stopped') await this.#store.announce('stopped');
  }

  async #stopOld(assignment: JoinedAssignment): Promise<Delay> {
    const { imports } = this.#deps.machine;
    try {
      await imports.stopOld(assignment);
    } catch (error) {
      // The command that root runs may have been killed, and the next one goes on from there.
      if (hasCode(error, 'root-needed')) return POLL_MS;
      // After a boot, the agent may be up before the old etcd is.
      if (hasCode(error, 'etcd-not-found') && this.#elapsedMs < RETURN_GRACE_MS) return POLL_MS;
      await this.#detach();
      return this.passTo(
        'returning',
        agentError(assignment.host, `cannot stop the old etcd: ${errorMessage(error)}`),
      );
    }
    await this.#detach();
    return this.passTo('trial');
  }

  async #startOld(assignment: JoinedAssignment): Promise<Delay> {
    const { imports } = this.#deps.machine;
    await this.#detach();
    try {
      await imports.startOld(assignment);
    } catch (error) {
      // As in a stop, the next run of root's command goes on from where this one was killed.
      if (hasCode(error, 'root-needed')) return POLL_MS;
      throw error;
    }
    return this.passTo('old');
  }

  async #tryOut(assignment: JoinedAssignment, keepRunning: () => Promise<Delay>): Promise<Delay> {
    const { stage, reason } = this.#store.record;
    const isBack = stage === (assignment.identity.learner ? 'learner' : 'voter');
    const serves = isBack && this.#monitor.statusProber?.observation().quorum;
    if (serves && this.#launcher.isStable) return this.passTo('agent');
    const isOverdue = !serves && this.#elapsedMs > TIMING.takeoverPatienceMs;
    const failure =
      this.#launcher.fault ??
      (stage === 'blocked' ? reason : undefined) ??
      (isOverdue ? didNotServe(assignment.cluster, assignment.host, TIMING.takeoverPatienceMs) : undefined);
    if (failure) return this.passTo('returning', failure);
    const delay = await keepRunning();
    return delay === 'pending' ? delay : Math.min(delay, POLL_MS);
  }
}
