import { type Assignment, isJoined, type JoinedAssignment } from '../../../shared/contracts/assignment.ts';
import { errorMessage, type Reason } from '../../../shared/contracts/errors.ts';
import { isRunningStage } from '../../../shared/contracts/events.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { LeaderNotice } from '../../../shared/execution/leader-notice.ts';
import { attemptStepDown } from '../../../shared/operations/drain/execute.ts';
import { ignore } from '../../../shared/runtime/ignore.ts';
import { KeyedMutex } from '../../../shared/runtime/keyed-mutex.ts';
import { Notifier } from '../../../shared/runtime/notifier.ts';
import { AdmissionGate } from '../admission/admission.ts';
import { agentError } from '../agent-error.ts';
import type { AgentDeps } from '../deps.ts';
import type { HealthMonitor } from '../health/monitor.ts';
import type { HostCoordinator } from '../host-coordinator.ts';
import type { EtcdProcess } from '../ports.ts';
import { SEED_PENDING } from '../snapshots/restore.ts';
import { type Delay, Launcher, RESTART_GRACE_MS } from './launcher.ts';
import { checkReadiness, type StartDeps } from './preflight.ts';
import { isFinal, isObserved } from './record.ts';
import { announceRetirement, retire } from './retirement.ts';
import type { MemberStore } from './store.ts';
import { Takeover } from './takeover.ts';

/** Returns the polling interval, which grows with the wait so far: a long wait is unlikely to end at once. */
const pendingMs = (minMs: number, elapsedMs: number): number =>
  Math.min(TIMING.probeIntervalMs, Math.max(minMs, elapsedMs / 20));

/** Reasons that are not this host's fault: a slow signer, a large snapshot, or a name that another machine holds. */
const NO_FAULT = new Set(['certificate-pending', SEED_PENDING, 'name-taken']);

/** Reconciles one member's etcd process with its assignment. */
export class Supervisor {
  /** Whether the host checks have passed for a member that is waiting to be added. */
  ready = false;
  readonly launcher: Launcher;
  readonly admission: AdmissionGate;
  readonly takeover: Takeover;
  readonly leaderNotice: LeaderNotice;
  /** A failure of the agent itself, such as a full disk under its folder. It is reported but cannot be stored. */
  #agentFailure: Reason | undefined;
  /** Why a stop or start of etcd is being delayed. It is reported, but causes no event. */
  #waitReason: Reason | undefined;
  readonly #store: MemberStore;
  readonly #monitor: HealthMonitor;
  readonly #startDeps: StartDeps;
  readonly #deps: AgentDeps;
  readonly #coordinator: HostCoordinator;
  readonly #wake: Notifier;
  /** Makes a newer assignment wait for a stop, so that no report shows that assignment while etcd is stopping. */
  readonly #mutex = new KeyedMutex();
  #offered: Assignment | undefined;
  #wokenAt = 0;

  constructor(
    store: MemberStore,
    monitor: HealthMonitor,
    startDeps: StartDeps,
    deps: AgentDeps,
    coordinator: HostCoordinator,
  ) {
    this.#store = store;
    this.#monitor = monitor;
    this.#startDeps = startDeps;
    this.#deps = deps;
    this.#coordinator = coordinator;
    this.#wake = new Notifier(deps.clock);
    this.admission = new AdmissionGate(store, monitor, deps, coordinator, () => this.wake());
    this.launcher = new Launcher(store, monitor, startDeps, deps, () => {
      coordinator.report();
      this.#wake.notify();
    });
    this.takeover = new Takeover(store, this.launcher, monitor, deps);
    this.leaderNotice = new LeaderNotice(deps.clock, coordinator.report);
  }

  /** The newest assignment, which may not be stored yet. */
  get assignment(): Assignment {
    return this.#offered ?? this.#store.record.assignment;
  }

  get reason(): Reason | undefined {
    return (
      this.admission.copyReason ??
      this.#agentFailure ??
      this.#waitReason ??
      this.takeover.waitReason ??
      this.#store.record.reason ??
      this.#certificateProblem
    );
  }

  /** Reports an invalid certificate when there is no quorum, which would otherwise look like an election. */
  get #certificateProblem(): Reason | undefined {
    const lacksQuorum = this.launcher.process && !this.#monitor.statusProber?.observation().quorum;
    return lacksQuorum ? this.#startDeps.certificates.invalidReason : undefined;
  }

  /** Whether etcd is about to start for the first time, with no known obstacle. */
  get #isNew(): boolean {
    const { stage, hasStarted } = this.#store.record;
    return this.assignment.intent === 'run' && stage === 'accepted' && !hasStarted && !this.reason;
  }

  offer(assignment: Assignment): void {
    this.#offered = assignment;
    this.wake();
  }

  /** Triggers a reconciliation at once. */
  wake(): void {
    this.#wokenAt = this.#deps.clock.now();
    this.#wake.notify();
  }

  /** Runs until `signal` aborts or the member has retired. It leaves etcd as it is. */
  async run(signal: AbortSignal): Promise<void> {
    while (!signal.aborted && !this.#store.record.retired) {
      const wake = this.#wake.listen();
      let delay: Delay = TIMING.recheckMs;
      try {
        delay = await this.#mutex.run('member', () => this.#reconcile(signal));
        this.#agentFailure = undefined;
      } catch (error) {
        await this.#recordError(error);
      }
      if (!this.#isNew) this.#coordinator.firstStarts.leave(this.assignment.member);
      this.#coordinator.report();
      const waitedMs = this.#deps.clock.now() - this.#wokenAt;
      const delayMs = delay === 'pending' ? pendingMs(this.#coordinator.pollMs(), waitedMs) : delay;
      if (!this.#store.record.retired) await wake(delayMs, signal);
    }
    await this.#startDeps.restore.stop();
  }

  /** Stops etcd and announces that. The assignment still applies, so this run of the agent or the next restarts it. */
  async stop(graceMs: number): Promise<void> {
    await this.launcher.stop(graceMs);
    if (this.#store.record.stage !== 'stopped') await this.#store.announce('stopped');
  }

  /** Returns why a running etcd would not start again if it were stopped. */
  async checkRestart(assignment: Assignment): Promise<Reason | undefined> {
    return (
      (await this.#deps.machine.check(assignment, 'held')) ?? this.#startDeps.certificates.checkRestart()
    );
  }

  /** Stops this process, if that is `stillSafe` by then, so that a new one starts as the assignment says. */
  interrupt(process: EtcdProcess, stillSafe: () => boolean): Promise<void> {
    return this.#mutex.run('member', async () => {
      const assignment = await this.#storeAssignment();
      const isDue =
        assignment.intent === 'run' &&
        (this.launcher.isBehind(assignment) || this.launcher.needsReload(assignment));
      if (!isDue || this.launcher.process !== process || !stillSafe()) return;
      await this.stop(RESTART_GRACE_MS).finally(() => this.wake());
    });
  }

  /** Runs `work` between two reconciliations, and has the next one follow at once. */
  exclusively<T>(work: () => Promise<T>): Promise<T> {
    return this.#mutex.run('member', async () => {
      await this.#storeAssignment();
      return work().finally(() => this.wake());
    });
  }

  async #recordError(error: unknown): Promise<void> {
    const { assignment } = this;
    // The host checks can name a full or missing disk, whereas the error names only a file.
    const cause = isObserved(this.#store.record)
      ? undefined
      : await this.#deps.machine.check(assignment, 'held').catch(ignore);
    const failure =
      cause ?? agentError(assignment.host, `cannot look after its member: ${errorMessage(error)}`);
    if (failure.code !== this.#agentFailure?.code)
      this.#deps.log.error({ cluster: assignment.cluster, err: error }, failure.message);
    this.#agentFailure = failure;
  }

  async #storeAssignment(): Promise<Assignment> {
    const { assignment } = this;
    if (assignment !== this.#store.record.assignment) {
      this.#waitReason = undefined;
      await this.#store.saveAssignment(assignment, this.#monitor.statusProber?.status?.version);
      this.#monitor.wake();
      this.#startDeps.certificates.expect(assignment.spec.pki?.revision);
    }
    return assignment;
  }

  async #reconcile(signal: AbortSignal): Promise<Delay> {
    // This etcd's quorum is no longer the cluster's, so it is stopped without a quorum check.
    if (this.launcher.process && this.admission.reasonToStop && !isFinal(this.assignment.intent))
      await this.launcher.stop(RESTART_GRACE_MS);
    const assignment = await this.#storeAssignment().catch(async (error) => {
      await this.#actWithoutStoring(signal);
      throw error;
    });
    switch (assignment.intent) {
      case 'prepare':
        return this.#prepare(assignment);
      case 'run':
        if (!isJoined(assignment)) throw new Error('its assignment is to run, but names no identity');
        return this.takeover.reconcile(assignment, () => this.#keepRunning(assignment, signal), signal);
      case 'stop':
        return this.launcher.process || this.#store.record.stage !== 'stopped'
          ? this.#stopWhenSafe(assignment, signal)
          : Infinity;
      case 'retire':
        await retire(assignment, this.#store, this.admission.supersession, this.#deps, () =>
          Promise.all([this.launcher.stop(TIMING.teardownGraceMs), this.#startDeps.restore.stop()]),
        );
        return Infinity;
      case 'release':
        await announceRetirement('released', this.#store, this.#deps);
        return Infinity;
    }
  }

  /**
   * Acts on an assignment that cannot be stored. A full disk must neither keep a member down nor keep a replaced one
   * serving, so a member that should run does so under its stored assignment, and one that should retire is stopped.
   */
  async #actWithoutStoring(signal: AbortSignal): Promise<void> {
    const { assignment: stored, hasStarted, custody = 'agent' } = this.#store.record;
    const { intent, launch } = this.assignment;
    if (intent === 'retire') await this.launcher.stop(TIMING.teardownGraceMs);
    if (intent !== 'run' || !hasStarted || !isJoined(stored) || custody !== 'agent') return;
    const { process } = this.launcher;
    await (process ? this.launcher.advance(stored, process) : this.#launch(stored, signal, launch));
  }

  /** Stops etcd once this agent has checked that the cluster can spare it, since the decision may be old by now. */
  async #stopWhenSafe(assignment: Assignment, signal: AbortSignal): Promise<Delay> {
    const stillWanted = () => this.assignment === assignment && !signal.aborted;
    const { etcd, clock } = this.#deps;
    const context = { etcd, clock, stillOpen: stillWanted, leaderNotice: this.leaderNotice };
    const result = this.launcher.process && (await attemptStepDown(assignment, context));
    this.#waitReason = result && 'reason' in result ? result.reason : undefined;
    if (this.#waitReason) return TIMING.probeIntervalMs;
    // The check can take seconds, in which the stop may have been called off, or the member released.
    if (result?.state !== 'again' && stillWanted()) await this.stop(TIMING.stopGraceMs);
    return 0;
  }

  async #prepare(assignment: Assignment): Promise<Delay> {
    if (this.#coordinator.portsInUse(assignment)) return 'pending';
    const reason = await checkReadiness(assignment, this.#store.record, this.#startDeps, this.#deps);
    this.ready = reason === undefined;
    return this.#waitBecause(reason);
  }

  async #waitBecause(reason: Reason | undefined): Promise<Delay> {
    this.#waitReason = reason && NO_FAULT.has(reason.code) ? reason : undefined;
    await (reason && !this.#waitReason
      ? this.#store.recordFailure('blocked', reason)
      : this.#store.unblock());
    return TIMING.recheckMs;
  }

  async #keepRunning(assignment: JoinedAssignment, signal: AbortSignal): Promise<Delay> {
    const { machine } = this.#deps;
    const { launcher } = this;
    const { process } = launcher;
    if (!process) return this.#launch(assignment, signal);
    if (process.address !== machine.address && assignment.placement.address === machine.address) {
      // The host has a new address, and the controller has found that the cluster can spare the member.
      this.#waitReason = await machine.check(assignment, 'held');
      return this.#waitReason ? TIMING.recheckMs : this.#stopWhenSafe(assignment, signal);
    }
    if (launcher.isBehind(assignment) && launcher.isUnverified) {
      // The launch has been reverted. An etcd that never answered is part of no quorum, so it is stopped unchecked.
      if (isRunningStage(this.#store.record.stage)) return this.#stopWhenSafe(assignment, signal);
      await launcher.stop(RESTART_GRACE_MS);
      return 0;
    }
    return launcher.advance(assignment, process);
  }

  async #launch(
    assignment: JoinedAssignment,
    signal: AbortSignal,
    offeredLaunch = assignment.launch,
  ): Promise<Delay> {
    const offered = this.assignment;
    const refusal = await this.admission.checkStart(assignment, signal);
    if (signal.aborted || this.assignment !== offered) return 0;
    if (refusal || this.#store.record.withheld) this.#waitReason = refusal;
    await this.admission.recordWithheld(refusal);
    if (refusal) return TIMING.recheckMs;
    this.#startDeps.certificates.expect(this.admission.pkiRevision);
    const backoffMs = await this.launcher.handleExit(assignment, () => this.assignment.leaving);
    if (backoffMs > 0) return backoffMs;
    if (this.#coordinator.portsInUse(assignment)) return 'pending';
    if (this.#isNew && !this.#coordinator.firstStarts.admits(assignment.member, () => this.wake()))
      return TIMING.recheckMs;
    const prepared = await this.launcher.prepareStart(assignment, this.#coordinator.pollMs);
    if (prepared === 'not-yet') return 'pending';
    if (prepared !== 'cleared') return this.#waitBecause(prepared);
    this.#waitReason = undefined;
    const { intent, launch } = this.assignment;
    if (signal.aborted || intent !== 'run' || launch !== offeredLaunch || this.admission.reasonToStop)
      return 0;
    await this.launcher.start(assignment);
    this.#wokenAt = this.#deps.clock.now();
    return 'pending';
  }
}
