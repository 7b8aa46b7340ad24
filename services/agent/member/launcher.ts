import type { Assignment } from '../../../shared/contracts/assignment.ts';
import { type Enlisted, isEnlisted } from '../../../shared/contracts/assignment.ts';
import { messageOf, type Reason } from '../../../shared/contracts/errors.ts';
import { isRunningStage } from '../../../shared/contracts/events.ts';
import type { Observation } from '../../../shared/contracts/report.ts';
import type { Surroundings } from '../deps.ts';
import type { Watch } from '../health/monitor.ts';
import type { EtcdProcess } from '../ports.ts';
import { Flusher } from './flusher.ts';
import { endedByItself, Trial } from './launch-result.ts';
import { clearanceFor, type Provisions } from './preflight.ts';
import { Runner } from './process.ts';
import { stagger } from './stagger.ts';
import { agentError, type Ledger } from './store.ts';

/** How long to wait before looking again, unless something happens sooner. `pending`: a moment, for a stage that is due. */
export type Delay = number | 'pending';

/** Starts and stops a member's etcd, and announces each stage as it becomes true. When to is its supervisor's choice. */
export class Launcher {
  readonly #ledger: Ledger;
  readonly #watch: Watch;
  readonly #provisions: Provisions;
  readonly #around: Surroundings;
  readonly #runner: Runner;
  readonly #flusher: Flusher;
  readonly #trial = new Trial();

  constructor(
    ledger: Ledger,
    watch: Watch,
    provisions: Provisions,
    around: Surroundings,
    onExit: () => void,
  ) {
    this.#ledger = ledger;
    this.#watch = watch;
    this.#provisions = provisions;
    this.#around = around;
    this.#flusher = new Flusher(around);
    this.#runner = new Runner(around, () => {
      watch.detach();
      onExit();
    });
  }

  get process(): EtcdProcess | undefined {
    return this.#runner.process;
  }

  get launch(): Observation['launch'] {
    const { assignment, launch: started } = this.#ledger.record;
    const id = this.#trial.failureOf(assignment.launch) ? assignment.launch : started;
    if (id === undefined) return undefined;
    const stable = id === started && this.process !== undefined && this.#runner.unstableMs === 0;
    return { id, stable, failure: this.#trial.failureOf(id) };
  }

  /** Whether the assignment asks for another launch than the one that etcd was last started under. */
  isBehind({ launch }: Assignment): boolean {
    return launch !== undefined && launch !== this.#ledger.record.launch;
  }

  /** Whether etcd was started under a launch that has failed, or has yet to make it a voter. */
  get isOnTrial(): boolean {
    const { launch, stage } = this.#ledger.record;
    return launch !== undefined && (stage !== 'voter' || this.#trial.failureOf(launch) !== undefined);
  }

  /** Picks up the etcd that an earlier run of the agent left behind. */
  async reattach(): Promise<void> {
    const { assignment, stage } = this.#ledger.record;
    const process = await this.#runner.find(assignment);
    if (process && isRunningStage(stage) && isEnlisted(assignment)) this.#watch.attach(assignment, process);
  }

  /** Why etcd cannot be started as the assignment says, which fails its launch. */
  async vet(assignment: Assignment): Promise<Reason | undefined> {
    const reason = await this.#around.machine.checkLaunch(assignment);
    if (reason) this.#trial.fail(assignment.launch, reason);
    return reason;
  }

  /** Accounts for an etcd that has exited unasked, in this run of the agent or before it. Gives the wait for the next. */
  async mourn(assignment: Enlisted, leaving: () => boolean): Promise<number> {
    const ledger = this.#ledger;
    if (this.#runner.exit || isRunningStage(ledger.record.stage)) {
      const exit = this.#runner.exit ?? {};
      const reason = await this.#around.machine.diagnose(assignment, exit);
      if (endedByItself(exit, reason)) this.#trial.fail(ledger.record.launch, reason);
      if (reason.code !== 'member-removed') await ledger.setBack('failed', reason);
      else if (leaving()) await ledger.update({ stage: 'stopped', reason });
      else await ledger.setBack('blocked', reason);
      this.#runner.countCrash();
    }
    // etcd would only exit again. The controller will retire the member, or show the removal as drift.
    if (ledger.record.reason?.code === 'member-removed') return Infinity;
    if (this.isBehind(assignment)) this.#runner.forgetCrashes();
    return this.#runner.backoffMs;
  }

  /** Makes etcd ready to start, or says why it may not. */
  async clear(assignment: Enlisted, pollMs: () => number): Promise<'cleared' | 'not-yet' | Reason> {
    const ledger = this.#ledger;
    const clearance = await clearanceFor(assignment, ledger.record, this.#provisions, this.#around);
    if (typeof clearance === 'object' && this.isBehind(assignment)) await this.vet(assignment);
    if (clearance !== 'first-start' && clearance !== 'restart') return clearance;
    await ledger.unblock();
    if (clearance === 'first-start') await this.#around.machine.prepare(assignment);
    // A restored seed counts too: if that folder were lost, it must not be restored again under an id that has voted.
    if (!ledger.record.launched) await ledger.commit({ launched: true });
    if (clearance === 'first-start' && assignment.identity.founder)
      await stagger(assignment, pollMs, this.#around);
    return 'cleared';
  }

  async start(assignment: Enlisted): Promise<void> {
    const { host, launch } = assignment;
    // If a full disk loses this, the next run of the agent takes the process for an older one, and restarts it once more.
    if (this.isBehind(assignment)) await this.#ledger.update({ launch });
    try {
      await this.#runner.start(assignment);
    } catch (error) {
      this.#trial.fail(launch, agentError(host, `cannot start etcd: ${messageOf(error)}`));
      throw error;
    }
  }

  async advance(assignment: Enlisted, process: EtcdProcess): Promise<Delay> {
    const ledger = this.#ledger;
    if (!isRunningStage(ledger.record.stage)) {
      if (this.#runner.probationMs > 0) return this.#runner.probationMs;
      if (!(await this.#watch.answers(assignment, process)) || this.process !== process) return 'pending';
      this.#watch.attach(assignment, process);
      await ledger.announce('started', { version: process.version }, { hasStarted: true });
    }
    if (ledger.record.stage === 'started' && assignment.identity.learner) await ledger.announce('learner');
    if (ledger.record.stage !== 'voter') {
      await this.#watch.takePulse();
      if (!this.#watch.pulse?.status) this.#flusher.flushIfDue(assignment, process);
      // An upgrade waits for the version. `started` may be lost with the log's tail, or be of a process that was found running.
      const version = process.version ?? this.#watch.pulse?.status?.version;
      if (!this.#watch.pulse?.isVoter || version === undefined) return 'pending';
      await ledger.announce('voter', { version });
    }
    if (ledger.record.launch === undefined || this.process !== process) return Infinity;
    if (this.#runner.unstableMs > 0) return this.#runner.unstableMs;
    this.#trial.pass(ledger.record.launch);
    return Infinity;
  }

  /** Stops etcd, and announces nothing. */
  async stop(graceMs: number): Promise<void> {
    await this.#runner.stop(graceMs);
    this.#watch.detach();
  }
}
