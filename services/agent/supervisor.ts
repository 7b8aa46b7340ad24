import type { Assignment } from '../../shared/contracts/assignment.ts';
import { messageOf, type Reason } from '../../shared/contracts/errors.ts';
import { isRunningStage } from '../../shared/contracts/events.ts';
import { TIMING } from '../../shared/contracts/timing.ts';
import { Bell } from '../../shared/runtime/bell.ts';
import { backoffMs } from '../../shared/runtime/random.ts';
import { attempt } from './attempt.ts';
import { awaitTurn, greetPeers, objectionToData } from './clearance.ts';
import type { Ledger } from './ledger.ts';
import { type Enlisted, type EtcdProcess, type Exit, isEnlisted } from './machine.ts';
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
  /** Why etcd still runs although it is to stop. */
  #objection: Reason | undefined;
  readonly #ledger: Ledger;
  readonly #watch: Watch;
  readonly #around: Surroundings;
  readonly #neighbours: Neighbourhood;
  readonly #wake: Bell;
  #offered: Assignment | undefined;
  #run: { process: EtcdProcess; startedAt: number; exit?: Exit } | undefined;
  #stirredAt = 0;
  #crashes = 0;
  /** After a crash that will probably repeat, a start is announced only once it has lasted. */
  #onProbation = false;
  #restartAt = 0;

  constructor(ledger: Ledger, watch: Watch, around: Surroundings, neighbours: Neighbourhood) {
    this.#ledger = ledger;
    this.#watch = watch;
    this.#around = around;
    this.#neighbours = neighbours;
    this.#wake = new Bell(around.clock);
  }

  /** The newest assignment, stored yet or not. */
  get assignment(): Assignment {
    return this.#offered ?? this.#ledger.record.assignment;
  }

  get reason(): Reason | undefined {
    return this.#trouble ?? this.#objection ?? this.#ledger.record.reason;
  }

  get process(): EtcdProcess | undefined {
    return this.#run?.exit ? undefined : this.#run?.process;
  }

  offer(assignment: Assignment): void {
    this.#offered = assignment;
    this.stir();
  }

  /** Something has happened that may bring the next stage: look now, and closely for a while. */
  stir(): void {
    this.#stirredAt = this.#around.clock.now();
    this.#wake.ring();
  }

  /** Picks up the etcd that an earlier run of the agent left behind. */
  async adopt(): Promise<void> {
    const { assignment, stage } = this.#ledger.record;
    const process = await this.#around.machine.find(assignment);
    if (!process) return;
    this.#track(process);
    if (isRunningStage(stage) && isEnlisted(assignment)) this.#watch.attach(assignment, process);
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
        this.#stumble(error);
      }
      this.#neighbours.report();
      if (!this.#ledger.record.retired) await wake(delayMs, signal);
    }
  }

  /** Stops etcd and says so. The assignment stands, so the next run of the agent starts it again. */
  async halt(graceMs: number): Promise<void> {
    await this.#stop(graceMs);
    if (this.#ledger.record.stage !== 'stopped') await this.#ledger.announce('stopped');
  }

  #stumble(error: unknown): void {
    const { host, cluster } = this.assignment;
    const message = `the agent on ${host} cannot look after its member: ${messageOf(error)}`;
    if (message !== this.#trouble?.message) this.#around.log.error({ cluster, err: error }, message);
    this.#trouble = {
      code: 'agent-error',
      host,
      message,
      hint: 'It keeps trying. Check the disks under its --dir and --etcd-dir.',
    };
  }

  async #reconcile(signal: AbortSignal): Promise<DelayMs> {
    const { assignment } = this;
    if (assignment !== this.#ledger.record.assignment) {
      await this.#store(assignment);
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

  async #store(assignment: Assignment): Promise<void> {
    const { stage, reason, assignment: held } = this.#ledger.record;
    this.#objection = undefined;
    const adopted = assignment.adoption !== held.adoption && assignment.intent !== 'retire';
    await (adopted
      ? this.#ledger.announce(stage, { reason, version: this.#watch.pulse?.status?.version }, { assignment })
      : this.#ledger.update({ assignment }));
  }

  /** The decision to stop may be old by now, so the member's own agent has the last word on whether it can be spared. */
  async #stopWhenSafe(assignment: Assignment, signal: AbortSignal): Promise<DelayMs> {
    const { host, member, peers } = assignment;
    if (this.process && isEnlisted(assignment) && !assignment.identity.learner) {
      const allowDowntime = peers.find((peer) => peer.member === member)?.drain?.allowDowntime ?? false;
      const action = {
        kind: 'step-down',
        host,
        member,
        memberId: assignment.identity.memberId,
        allowDowntime,
      } as const;
      const result = await attempt(
        action,
        assignment,
        this.#around,
        () => this.assignment === assignment && !signal.aborted,
      );
      if (result.state === 'again') return 0;
      if ('reason' in result) {
        this.#objection = result.reason;
        return TIMING.probeIntervalMs;
      }
    }
    this.#objection = undefined;
    await this.halt(TIMING.stopGraceMs);
    return 0;
  }

  async #prepare(assignment: Assignment): Promise<DelayMs> {
    if (this.#neighbours.portsInUse(assignment)) return this.#pending();
    const reason =
      (await this.#around.machine.check(assignment)) ?? (await greetPeers(assignment, this.#around)).reason;
    this.ready = reason === undefined;
    if (reason) await this.#setBack('blocked', reason);
    else await this.#clear();
    return TIMING.recheckMs;
  }

  async #keepRunning(assignment: Enlisted, signal: AbortSignal): Promise<DelayMs> {
    const { machine, clock } = this.#around;
    const { process } = this;
    if (process && process.address !== machine.address && assignment.placement.address === machine.address) {
      // The host has a new address, and the controller has found that the cluster can spare the member.
      return this.#stopWhenSafe(assignment, signal);
    }
    if (process) return this.#advance(assignment, process);
    if (this.#run || isRunningStage(this.#ledger.record.stage)) await this.#mourn(assignment);

    // etcd would only exit again. The controller will retire the member, or show the removal as drift.
    if (this.#ledger.record.reason?.code === 'member-removed') return Infinity;
    if (clock.now() < this.#restartAt) return this.#restartAt - clock.now();
    if (this.#neighbours.portsInUse(assignment)) return this.#pending();
    return this.#launch(assignment, signal);
  }

  async #launch(assignment: Enlisted, signal: AbortSignal): Promise<DelayMs> {
    const { machine } = this.#around;
    const { founder } = assignment.identity;
    // The host checks come first, so that a volume that is not mounted is not taken for lost data.
    let reason = await machine.check(assignment);
    const data = reason ? undefined : await machine.inspect(assignment);
    reason ??= data && objectionToData(data, assignment, this.#ledger.record, machine);
    const first = data?.kind !== 'written';
    if (!reason && first && !founder) {
      const peers = await greetPeers(assignment, this.#around);
      reason = peers.reason;
      // A joiner exits if the peer that it asks has not yet applied its add.
      if (!reason && !peers.listed) return this.#pending();
    }
    if (reason) {
      await this.#setBack('blocked', reason);
      return TIMING.recheckMs;
    }

    await this.#clear();
    if (first) {
      await machine.prepare(assignment);
      await this.#ledger.update({ launched: true });
      if (founder) await awaitTurn(assignment, this.#around);
    }
    if (signal.aborted || this.assignment.intent !== 'run') return 0;
    this.#track(await machine.start(assignment));
    return TIMING.pendingProbeMs;
  }

  #track(process: EtcdProcess): void {
    const run: { process: EtcdProcess; startedAt: number; exit?: Exit } = {
      process,
      startedAt: this.#around.clock.now(),
    };
    this.#run = run;
    this.#stirredAt = run.startedAt;
    void process.exited.then((exit) => {
      run.exit = exit;
      if (this.#run !== run) return;
      this.#watch.detach();
      this.#neighbours.report();
      this.#wake.ring();
    });
  }

  async #advance(assignment: Enlisted, process: EtcdProcess): Promise<DelayMs> {
    const ledger = this.#ledger;
    const { identity } = assignment;
    if (!isRunningStage(ledger.record.stage)) {
      const probationMs = (this.#run?.startedAt ?? 0) + TIMING.stableMs - this.#around.clock.now();
      if (this.#onProbation && probationMs > 0) return probationMs;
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
    const { clock, random, machine } = this.#around;
    const run = this.#run;
    const reason = await machine.diagnose(assignment, run?.exit ?? {});
    if (reason.code !== 'member-removed') await this.#setBack('failed', reason);
    else if (this.assignment.leaving) await this.#ledger.update({ stage: 'stopped', reason });
    else await this.#setBack('blocked', reason);

    this.#run = undefined;
    if (!run) return;
    this.#crashes = clock.now() - run.startedAt < TIMING.stableMs ? this.#crashes + 1 : 1;
    this.#onProbation = this.#crashes > 1 || run.exit?.code !== undefined;
    this.#restartAt = clock.now() + backoffMs(TIMING.restartBackoff, this.#crashes, random);
  }

  /** One event for each cause, however often it recurs. */
  async #setBack(stage: 'blocked' | 'failed', reason: Reason): Promise<void> {
    const known = this.#ledger.record;
    if (known.stage !== stage || known.reason?.code !== reason.code)
      await this.#ledger.announce(stage, { reason });
    else if (known.reason.message !== reason.message) await this.#ledger.update({ reason });
  }

  async #clear(): Promise<void> {
    if (this.#ledger.record.stage === 'blocked')
      await this.#ledger.update({ stage: 'accepted', reason: undefined });
  }

  async #stop(graceMs: number): Promise<void> {
    await this.process?.stop(graceMs);
    this.#run = undefined;
    this.#watch.detach();
    this.#crashes = 0;
    this.#onProbation = false;
    this.#restartAt = 0;
  }

  async #retire(assignment: Assignment): Promise<DelayMs> {
    const { machine, clock } = this.#around;
    await this.#stop(TIMING.teardownGraceMs);
    const setAside = await machine.setAside(assignment);
    await this.#ledger.announce(
      'stopped',
      { retired: true, setAside },
      { retired: { at: clock.wall().toISOString(), setAside } },
    );
    return Infinity;
  }
}
