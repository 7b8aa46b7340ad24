import type { Assignment } from '../../shared/contracts/assignment.ts';
import { messageOf, type Reason } from '../../shared/contracts/errors.ts';
import { isRunningStage } from '../../shared/contracts/events.ts';
import { TIMING } from '../../shared/contracts/timing.ts';
import { Bell } from '../../shared/runtime/bell.ts';
import { stepDown } from './attempt.ts';
import type { Certifier } from './certifier.ts';
import { awaitTurn, clearanceFor, greetPeers } from './clearance.ts';
import { agentError, type Ledger } from './ledger.ts';
import { type Enlisted, type EtcdProcess, isEnlisted } from './machine.ts';
import { Runner } from './runner.ts';
import type { Surroundings } from './surroundings.ts';
import type { Watch } from './watch.ts';

/** How long to wait before looking again, unless something happens sooner. */
type DelayMs = number;

/** A wait that has lasted long will hardly end within the next millisecond. */
const pendingDelay = (elapsedMs: number): DelayMs =>
  Math.min(TIMING.probeIntervalMs, Math.max(TIMING.pendingProbeMs, elapsedMs / 20));

export interface Neighbourhood {
  /** Whether a member that is standing down still holds one of this assignment's ports. */
  portsInUse(assignment: Assignment): boolean;
  /** Sends the agent's report, if it has changed. */
  report(): void;
}

/** Keeps one member's etcd process as its assignment says, and announces each stage as it becomes true. */
export class Supervisor {
  /** The host checks have passed for a member that waits to be added. */
  ready = false;
  /** A failure of the agent's own, such as a full disk under its folder. It cannot be stored, only reported. */
  #trouble: Reason | undefined;
  /** Why etcd still runs although it is to stop, or has yet to start. It is reported, and makes no event. */
  #objection: Reason | undefined;
  readonly #ledger: Ledger;
  readonly #watch: Watch;
  readonly #certifier: Certifier;
  readonly #around: Surroundings;
  readonly #neighbours: Neighbourhood;
  readonly #wake: Bell;
  readonly #runner: Runner;
  #offered: Assignment | undefined;
  #stirredAt = 0;

  constructor(
    ledger: Ledger,
    watch: Watch,
    certifier: Certifier,
    around: Surroundings,
    neighbours: Neighbourhood,
  ) {
    this.#ledger = ledger;
    this.#watch = watch;
    this.#certifier = certifier;
    this.#around = around;
    this.#neighbours = neighbours;
    this.#wake = new Bell(around.clock);
    this.#runner = new Runner(around, () => {
      watch.detach();
      neighbours.report();
      this.#wake.ring();
    });
  }

  /** The newest assignment, stored yet or not. */
  get assignment(): Assignment {
    return this.#offered ?? this.#ledger.record.assignment;
  }

  get reason(): Reason | undefined {
    return this.#trouble ?? this.#objection ?? this.#ledger.record.reason;
  }

  get process(): EtcdProcess | undefined {
    return this.#runner.process;
  }

  offer(assignment: Assignment): void {
    this.#offered = assignment;
    this.#stirredAt = this.#around.clock.now();
    this.#wake.ring();
  }

  /** Picks up the etcd that an earlier run of the agent left behind. */
  async reattach(): Promise<void> {
    const { assignment, stage } = this.#ledger.record;
    const process = await this.#runner.find(assignment);
    if (process && isRunningStage(stage) && isEnlisted(assignment)) this.#watch.attach(assignment, process);
  }

  /** Runs until `signal` aborts or the member has retired. etcd is left as it is. */
  async run(signal: AbortSignal): Promise<void> {
    while (!signal.aborted && !this.#ledger.record.retired) {
      const wake = this.#wake.listen();
      let delayMs: DelayMs = TIMING.recheckMs;
      try {
        delayMs = await this.#reconcile(signal);
        this.#trouble = undefined;
      } catch (error) {
        await this.#stumble(error);
      }
      this.#neighbours.report();
      if (!this.#ledger.record.retired) await wake(delayMs, signal);
    }
  }

  /** Stops etcd and says so. The assignment stands, so the next run of the agent starts it again. */
  async stop(graceMs: number): Promise<void> {
    await this.#runner.stop(graceMs);
    if (this.#ledger.record.stage !== 'stopped') await this.#ledger.announce('stopped');
  }

  async #stumble(error: unknown): Promise<void> {
    const { assignment } = this;
    // The host checks name a full or missing disk, where the error has only a file's name. Ports that etcd holds are no cause.
    const cause = await this.#around.machine.check(assignment).catch(() => undefined);
    const trouble =
      cause && cause.code !== 'port-busy'
        ? cause
        : agentError(assignment.host, `cannot look after its member: ${messageOf(error)}`);
    if (trouble.code !== this.#trouble?.code)
      this.#around.log.error({ cluster: assignment.cluster, err: error }, trouble.message);
    this.#trouble = trouble;
  }

  async #reconcile(signal: AbortSignal): Promise<DelayMs> {
    const { assignment } = this;
    if (assignment !== this.#ledger.record.assignment) {
      this.#objection = undefined;
      await this.#ledger.store(assignment, this.#watch.pulse?.status?.version);
      this.#watch.stir();
    }
    switch (assignment.intent) {
      case 'prepare':
        return this.#prepare(assignment);
      case 'run':
        if (!isEnlisted(assignment)) throw new Error('its assignment is to run, but names no identity');
        return this.#keepRunning(assignment, signal);
      case 'stop':
        return this.process || this.#ledger.record.stage !== 'stopped'
          ? this.#stopWhenSafe(assignment, signal)
          : Infinity;
      case 'retire':
        return this.#retire(assignment);
    }
  }

  /** The decision to stop may be old by now, so the member's own agent has the last word on whether it can be spared. */
  async #stopWhenSafe(assignment: Assignment, signal: AbortSignal): Promise<DelayMs> {
    const stillWanted = () => this.assignment === assignment && !signal.aborted;
    const result = this.process && (await stepDown(assignment, this.#around, stillWanted));
    this.#objection = result && 'reason' in result ? result.reason : undefined;
    if (this.#objection) return TIMING.probeIntervalMs;
    if (result?.state !== 'again') await this.stop(TIMING.stopGraceMs);
    return 0;
  }

  async #prepare(assignment: Assignment): Promise<DelayMs> {
    if (this.#neighbours.portsInUse(assignment)) return this.#pending();
    const reason =
      (await this.#around.machine.check(assignment)) ??
      (await this.#certifier.objection()) ??
      (await greetPeers(assignment, this.#around)).reason;
    this.ready = reason === undefined;
    await this.#holdFor(reason);
    return TIMING.recheckMs;
  }

  /** A controller that is slow to sign is no fault of this host's, so the member is not called blocked for it. */
  async #holdFor(reason: Reason | undefined): Promise<void> {
    this.#objection = reason?.code === 'certificate-pending' ? reason : undefined;
    await (reason && !this.#objection ? this.#ledger.setBack('blocked', reason) : this.#ledger.unblock());
  }

  async #keepRunning(assignment: Enlisted, signal: AbortSignal): Promise<DelayMs> {
    const { machine } = this.#around;
    const { process } = this;
    if (process && process.address !== machine.address && assignment.placement.address === machine.address) {
      // The host has a new address, and the controller has found that the cluster can spare the member.
      const unfit = await machine.check(assignment);
      this.#objection = unfit?.code === 'port-busy' ? undefined : unfit;
      return this.#objection ? TIMING.recheckMs : this.#stopWhenSafe(assignment, signal);
    }
    if (process) return this.#advance(assignment, process);
    if (this.#runner.exit || isRunningStage(this.#ledger.record.stage)) await this.#mourn(assignment);

    // etcd would only exit again. The controller will retire the member, or show the removal as drift.
    if (this.#ledger.record.reason?.code === 'member-removed') return Infinity;
    if (this.#runner.backoffMs > 0) return this.#runner.backoffMs;
    if (this.#neighbours.portsInUse(assignment)) return this.#pending();
    return this.#launch(assignment, signal);
  }

  async #launch(assignment: Enlisted, signal: AbortSignal): Promise<DelayMs> {
    const ledger = this.#ledger;
    const clearance = await clearanceFor(assignment, ledger.record, this.#certifier, this.#around);
    if (clearance === 'not-yet') return this.#pending();
    if (typeof clearance === 'object') {
      await this.#holdFor(clearance);
      return TIMING.recheckMs;
    }
    await this.#holdFor(undefined);
    if (clearance === 'first-start') {
      await this.#around.machine.prepare(assignment);
      await ledger.commit({ launched: true });
      if (assignment.identity.founder) await awaitTurn(assignment, this.#around);
    }
    if (signal.aborted || this.assignment.intent !== 'run') return 0;
    await this.#runner.start(assignment);
    this.#stirredAt = this.#around.clock.now();
    return TIMING.pendingProbeMs;
  }

  async #advance(assignment: Enlisted, process: EtcdProcess): Promise<DelayMs> {
    const ledger = this.#ledger;
    const { identity } = assignment;
    if (!isRunningStage(ledger.record.stage)) {
      if (this.#runner.probationMs > 0) return this.#runner.probationMs;
      if (!(await this.#watch.answers(assignment, process)) || this.process !== process)
        return this.#pending();
      this.#watch.attach(assignment, process);
      await ledger.announce('started', { version: process.version }, { hasStarted: true });
    }
    if (ledger.record.stage === 'started' && identity.learner) await ledger.announce('learner');
    if (ledger.record.stage === 'voter') return Infinity;
    await this.#watch.takePulse();
    if (!this.#watch.pulse?.isVoter) return this.#pending();
    await ledger.announce('voter');
    return Infinity;
  }

  #pending(): DelayMs {
    return pendingDelay(this.#around.clock.now() - this.#stirredAt);
  }

  /** Accounts for an etcd that has exited unasked, in this run of the agent or before it. */
  async #mourn(assignment: Enlisted): Promise<void> {
    const ledger = this.#ledger;
    const reason = await this.#around.machine.diagnose(assignment, this.#runner.exit ?? {});
    if (reason.code !== 'member-removed') await ledger.setBack('failed', reason);
    else if (this.assignment.leaving) await ledger.update({ stage: 'stopped', reason });
    else await ledger.setBack('blocked', reason);
    this.#runner.countCrash();
  }

  async #retire(assignment: Assignment): Promise<DelayMs> {
    const { machine, clock } = this.#around;
    await this.#runner.stop(TIMING.teardownGraceMs);
    const setAside = await machine.setAside(assignment);
    if (assignment.spec.pki) await machine.keyring.discard(assignment);
    await this.#ledger.announce(
      'stopped',
      { retired: true, setAside },
      { retired: { at: clock.wall().toISOString(), setAside } },
    );
    return Infinity;
  }
}
