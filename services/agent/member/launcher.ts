import type { Assignment } from '../../../shared/contracts/assignment.ts';
import { isJoined, type JoinedAssignment } from '../../../shared/contracts/assignment.ts';
import { messageOf, type Reason } from '../../../shared/contracts/errors.ts';
import { isRunningStage } from '../../../shared/contracts/events.ts';
import type { Observation } from '../../../shared/contracts/report.ts';
import { agentError } from '../agent-error.ts';
import type { AgentDeps } from '../deps.ts';
import type { HealthMonitor } from '../health/monitor.ts';
import type { EtcdProcess } from '../ports.ts';
import { Flusher } from './flusher.ts';
import { endedByItself, LaunchResult } from './launch-result.ts';
import { preflight, type StartDeps } from './preflight.ts';
import { MemberProcess } from './process.ts';
import { stagger } from './stagger.ts';
import type { MemberStore } from './store.ts';

/** The milliseconds until the next reconciliation, unless woken sooner. `pending` polls for a stage that is due. */
export type Delay = number | 'pending';

/** Starts and stops a member's etcd, and announces each stage that it reaches. The supervisor decides when. */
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

  /** Whether the assignment asks for a different launch from the one that etcd was last started under. */
  isBehind({ launch }: Assignment): boolean {
    return launch !== undefined && launch !== this.#store.record.launch;
  }

  /** Whether etcd was started under a launch that has failed, or under which it is not yet a voter. */
  get isUnverified(): boolean {
    const { launch, stage } = this.#store.record;
    return launch !== undefined && (stage !== 'voter' || this.#trial.failureOf(launch) !== undefined);
  }

  /** Reattaches to an etcd that an earlier run of the agent left running. */
  async reattach(): Promise<void> {
    const { assignment, stage } = this.#store.record;
    const process = await this.#runner.find(assignment);
    if (process && isRunningStage(stage) && isJoined(assignment)) this.#watch.attach(assignment, process);
  }

  /** Returns why etcd cannot be started as the assignment says, and if so marks the launch as failed. */
  async checkLaunch(assignment: Assignment): Promise<Reason | undefined> {
    const reason = await this.#deps.machine.checkLaunch(assignment);
    if (reason) this.#trial.fail(assignment.launch, reason);
    return reason;
  }

  /** Records an unexpected exit of etcd, in this run of the agent or before. Returns the delay until the next start. */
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

  /** Prepares etcd's start, or returns why it may not start. */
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
    // This covers restored data too: if it were lost, it must not be restored again under an id that has voted.
    if (!store.record.launched) await store.commit({ launched: true });
    if (clearance === 'first-start' && assignment.identity.founder)
      await stagger(assignment, pollMs, this.#deps);
    return 'cleared';
  }

  async start(assignment: JoinedAssignment): Promise<void> {
    const { host, launch } = assignment;
    // If a full disk loses this write, the agent's next run takes the process for an older one and restarts it.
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
      // An upgrade waits for the version. The `started` event may be lost, or be about a process found running.
      const version = process.version ?? this.#watch.statusProber?.status?.version;
      if (!this.#watch.statusProber?.isVoter || version === undefined) return 'pending';
      await store.announce('voter', { version });
    }
    if (store.record.launch === undefined || this.process !== process) return Infinity;
    if (this.#runner.unstableMs > 0) return this.#runner.unstableMs;
    this.#trial.pass(store.record.launch);
    return Infinity;
  }

  /** Stops etcd without announcing it. */
  async stop(graceMs: number): Promise<void> {
    await this.#runner.stop(graceMs);
    this.#watch.detach();
  }
}
