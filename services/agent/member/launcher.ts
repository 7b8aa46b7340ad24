import type { Assignment } from '../../../shared/contracts/assignment.ts';
import { isJoined, type JoinedAssignment } from '../../../shared/contracts/assignment.ts';
import { messageOf, type Reason } from '../../../shared/contracts/errors.ts';
import { isRunningStage } from '../../../shared/contracts/events.ts';
import type { Observation } from '../../../shared/contracts/report.ts';
import type { AgentDeps } from '../deps.ts';
import type { HealthMonitor } from '../health/monitor.ts';
import type { EtcdProcess } from '../ports.ts';
import { Flusher } from './flusher.ts';
import { endedByItself, LaunchResult } from './launch-result.ts';
import { preflight, type StartDeps } from './preflight.ts';
import { MemberProcess } from './process.ts';
import { stagger } from './stagger.ts';
import { agentError, type MemberStore } from './store.ts';

/** How long to wait before looking again, unless something happens sooner. `pending`: a moment, for a stage that is due. */
export type Delay = number | 'pending';

/** Starts and stops a member's etcd, and announces each stage as it becomes true. When to is its supervisor's choice. */
export class Launcher {
  readonly #store: MemberStore;
  readonly #watch: HealthMonitor;
  readonly #startDeps: StartDeps;
  readonly #deps: AgentDeps;
  readonly #runner: MemberProcess;
  readonly #flusher: Flusher;
  readonly #trial = new LaunchResult();

  constructor(
    store: MemberStore,
    watch: HealthMonitor,
    startDeps: StartDeps,
    deps: AgentDeps,
    onExit: () => void,
  ) {
    this.#store = store;
    this.#watch = watch;
    this.#startDeps = startDeps;
    this.#deps = deps;
    this.#flusher = new Flusher(deps);
    this.#runner = new MemberProcess(deps, () => {
      watch.detach();
      onExit();
    });
  }

  get process(): EtcdProcess | undefined {
    return this.#runner.process;
  }

  get launch(): Observation['launch'] {
    const { assignment, launch: started } = this.#store.record;
    const id = this.#trial.failureOf(assignment.launch) ? assignment.launch : started;
    if (id === undefined) return undefined;
    const stable = id === started && this.process !== undefined && this.#runner.unstableMs === 0;
    return { id, stable, failure: this.#trial.failureOf(id) };
  }

  /** Whether the assignment asks for another launch than the one that etcd was last started under. */
  isBehind({ launch }: Assignment): boolean {
    return launch !== undefined && launch !== this.#store.record.launch;
  }

  /** Whether etcd was started under a launch that has failed, or has yet to make it a voter. */
  get isUnverified(): boolean {
    const { launch, stage } = this.#store.record;
    return launch !== undefined && (stage !== 'voter' || this.#trial.failureOf(launch) !== undefined);
  }

  /** Picks up the etcd that an earlier run of the agent left behind. */
  async reattach(): Promise<void> {
    const { assignment, stage } = this.#store.record;
    const process = await this.#runner.find(assignment);
    if (process && isRunningStage(stage) && isJoined(assignment)) this.#watch.attach(assignment, process);
  }

  /** Why etcd cannot be started as the assignment says, which fails its launch. */
  async checkLaunch(assignment: Assignment): Promise<Reason | undefined> {
    const reason = await this.#deps.machine.checkLaunch(assignment);
    if (reason) this.#trial.fail(assignment.launch, reason);
    return reason;
  }

  /** Accounts for an etcd that has exited unasked, in this run of the agent or before it. Gives the wait for the next. */
  async handleExit(assignment: JoinedAssignment, leaving: () => boolean): Promise<number> {
    const store = this.#store;
    if (this.#runner.exit || isRunningStage(store.record.stage)) {
      const exit = this.#runner.exit ?? {};
      const reason = await this.#deps.machine.diagnose(assignment, exit);
      if (endedByItself(exit, reason)) this.#trial.fail(store.record.launch, reason);
      if (reason.code !== 'member-removed') await store.recordFailure('failed', reason);
      else if (leaving()) await store.update({ stage: 'stopped', reason });
      else await store.recordFailure('blocked', reason);
      this.#runner.countCrash();
    }
    // etcd would only exit again. The controller will retire the member, or show the removal as drift.
    if (store.record.reason?.code === 'member-removed') return Infinity;
    if (this.isBehind(assignment)) this.#runner.forgetCrashes();
    return this.#runner.backoffMs;
  }

  /** Makes etcd ready to start, or says why it may not. */
  async prepareStart(
    assignment: JoinedAssignment,
    pollMs: () => number,
  ): Promise<'cleared' | 'not-yet' | Reason> {
    const store = this.#store;
    const clearance = await preflight(assignment, store.record, this.#startDeps, this.#deps);
    if (typeof clearance === 'object' && this.isBehind(assignment)) await this.checkLaunch(assignment);
    if (clearance !== 'first-start' && clearance !== 'restart') return clearance;
    await store.unblock();
    if (clearance === 'first-start') await this.#deps.machine.prepare(assignment);
    // A restored seed counts too: if that folder were lost, it must not be restored again under an id that has voted.
    if (!store.record.launched) await store.commit({ launched: true });
    if (clearance === 'first-start' && assignment.identity.founder)
      await stagger(assignment, pollMs, this.#deps);
    return 'cleared';
  }

  async start(assignment: JoinedAssignment): Promise<void> {
    const { host, launch } = assignment;
    // If a full disk loses this, the next run of the agent takes the process for an older one, and restarts it once more.
    if (this.isBehind(assignment)) await this.#store.update({ launch });
    try {
      await this.#runner.start(assignment);
    } catch (error) {
      this.#trial.fail(launch, agentError(host, `cannot start etcd: ${messageOf(error)}`));
      throw error;
    }
  }

  async advance(assignment: JoinedAssignment, process: EtcdProcess): Promise<Delay> {
    const store = this.#store;
    if (!isRunningStage(store.record.stage)) {
      if (this.#runner.minUptimeLeftMs > 0) return this.#runner.minUptimeLeftMs;
      if (!(await this.#watch.answers(assignment, process)) || this.process !== process) return 'pending';
      this.#watch.attach(assignment, process);
      await store.announce('started', { version: process.version }, { hasStarted: true });
    }
    if (store.record.stage === 'started' && assignment.identity.learner) await store.announce('learner');
    if (store.record.stage !== 'voter') {
      await this.#watch.probeStatus();
      if (!this.#watch.statusProber?.status) this.#flusher.flushIfDue(assignment, process);
      // An upgrade waits for the version. `started` may be lost with the log's tail, or be of a process that was found running.
      const version = process.version ?? this.#watch.statusProber?.status?.version;
      if (!this.#watch.statusProber?.isVoter || version === undefined) return 'pending';
      await store.announce('voter', { version });
    }
    if (store.record.launch === undefined || this.process !== process) return Infinity;
    if (this.#runner.unstableMs > 0) return this.#runner.unstableMs;
    this.#trial.pass(store.record.launch);
    return Infinity;
  }

  /** Stops etcd, and announces nothing. */
  async stop(graceMs: number): Promise<void> {
    await this.#runner.stop(graceMs);
    this.#watch.detach();
  }
}
