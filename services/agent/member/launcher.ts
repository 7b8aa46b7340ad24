import { type Assignment, isJoined, type JoinedAssignment } from '../../../shared/contracts/assignment.ts';
import { errorMessage, type Reason } from '../../../shared/contracts/errors.ts';
import { isRunningStage } from '../../../shared/contracts/events.ts';
import type { Observation } from '../../../shared/contracts/report.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { needsReload } from '../../../shared/domain/model/pki.ts';
import { firstToAnswer, orError } from '../../../shared/etcd/client.ts';
import { peerEndpoints } from '../../../shared/execution/endpoints.ts';
import { agentError } from '../agent-error.ts';
import type { AgentDeps } from '../deps.ts';
import type { HealthMonitor } from '../health/monitor.ts';
import type { EtcdProcess } from '../ports.ts';
import { addExit } from './crash-loop.ts';
import { endedByItself, LaunchResult } from './launch-result.ts';
import { preflight, type StartDeps } from './preflight.ts';
import { MemberProcess } from './process.ts';
import { isObserved } from './record.ts';
import { stagger } from './stagger.ts';
import type { MemberStore } from './store.ts';

/** The milliseconds until the next reconciliation, unless woken sooner. `pending` polls for a stage that is due. */
export type Delay = number | 'pending';

/**
 * With open watches, etcd lingers for up to 8 s after closing its ports, and keeps their clients attached. It can be
 * killed early: by then it no longer leads, and everything that it acknowledged is on disk.
 */
export const RESTART_GRACE_MS = 500;

/** Starts and stops a member's etcd, and announces each stage that it reaches. The supervisor decides when. */
export class Launcher {
  /** Why etcd exited by itself or could not be started, if that has happened since it was last stopped. */
  fault: Reason | undefined;
  readonly #store: MemberStore;
  readonly #monitor: HealthMonitor;
  readonly #startDeps: StartDeps;
  readonly #deps: AgentDeps;
  readonly #memberProcess: MemberProcess;
  readonly #launchResult = new LaunchResult();
  #nextFlush: { process: EtcdProcess; at: number } | undefined;

  constructor(
    store: MemberStore,
    monitor: HealthMonitor,
    startDeps: StartDeps,
    deps: AgentDeps,
    onExit: () => void,
  ) {
    this.#store = store;
    this.#monitor = monitor;
    this.#startDeps = startDeps;
    this.#deps = deps;
    this.#memberProcess = new MemberProcess(deps, () => {
      monitor.detach();
      onExit();
    });
  }

  get process(): EtcdProcess | undefined {
    return this.#memberProcess.process;
  }

  get isStopping(): boolean {
    return this.#memberProcess.isStopping;
  }

  get launch(): Observation['launch'] {
    const { assignment, launch: started } = this.#store.record;
    const id = this.#launchResult.failure(assignment.launch) ? assignment.launch : started;
    if (id === undefined) return undefined;
    return { id, stable: id === started && this.isStable, failure: this.#launchResult.failure(id) };
  }

  /** Whether etcd has run for long enough to rule out a crash loop. */
  get isStable(): boolean {
    return this.process !== undefined && this.#memberProcess.unstableMs === 0;
  }

  /** Whether the assignment asks for a different launch from the one that etcd was last started under. */
  isBehind({ launch }: Assignment): boolean {
    return launch !== undefined && launch !== this.#store.record.launch;
  }

  get tls(): Observation['tls'] {
    const { revisions } = this.#startDeps.certificates;
    return revisions && { ...revisions, started: this.#store.record.tlsRevision };
  }

  /** Whether etcd runs with TLS files, a key or a scheme that the assignment has made obsolete. */
  needsReload({ spec: { pki }, placement }: Assignment): boolean {
    return (
      pki !== undefined &&
      (needsReload(pki, this.tls) || (placement.tls === true && this.process?.tls === false))
    );
  }

  /** Whether etcd was started under a launch that has failed, or under which it is not yet a voter. */
  get isUnverified(): boolean {
    const { launch, stage } = this.#store.record;
    return launch !== undefined && (stage !== 'voter' || this.#launchResult.failure(launch) !== undefined);
  }

  /** Attaches to an etcd that an earlier run of the agent left running, or that the member's old supervisor runs. */
  async reattach(): Promise<void> {
    const { assignment, stage } = this.#store.record;
    const process = await this.#memberProcess.find(
      assignment,
      isObserved(this.#store.record) ? 'old' : 'own',
    );
    if (process && isRunningStage(stage) && isJoined(assignment)) this.#monitor.attach(assignment, process);
  }

  /** Returns why etcd cannot be started as the assignment says, and if so marks the launch as failed. */
  async checkLaunch(assignment: Assignment): Promise<Reason | undefined> {
    const reason = await this.#deps.machine.checkLaunch(assignment);
    if (reason) this.#launchResult.fail(assignment.launch, reason);
    return reason;
  }

  #fail(launch: string | undefined, reason: Reason): void {
    this.fault = reason;
    this.#launchResult.fail(launch, reason);
  }

  /** Records an unexpected exit of etcd, in this run of the agent or before. Returns the delay until the next start. */
  async handleExit(assignment: JoinedAssignment, leaving: () => boolean): Promise<number> {
    const store = this.#store;
    if (this.#memberProcess.exit || isRunningStage(store.record.stage)) {
      const exit = this.#memberProcess.exit ?? {};
      const reason = await this.#deps.machine.diagnose(assignment, exit);
      if (endedByItself(exit, reason)) this.#fail(store.record.launch, reason);
      // A member that fails before it serves is down all along, and needs no count to show it.
      if (store.record.stage === 'voter')
        await store.update({ exits: addExit(store.record.exits, this.#deps.clock.wall(), reason) });
      if (reason.code !== 'member-removed') await store.recordFailure('failed', reason);
      else if (leaving()) await store.update({ stage: 'stopped', reason });
      else await store.recordFailure('blocked', reason);
      this.#memberProcess.countCrash();
    }
    // etcd would only exit again. The controller will retire the member, or show the removal as drift.
    if (store.record.reason?.code === 'member-removed') return Infinity;
    if (this.isBehind(assignment)) this.#memberProcess.forgetCrashes();
    return this.#memberProcess.backoffMs;
  }

  /** Prepares etcd's start, or returns why it may not start. */
  async prepareStart(
    assignment: JoinedAssignment,
    pollMs: () => number,
  ): Promise<'cleared' | 'not-yet' | Reason> {
    const store = this.#store;
    const result = await preflight(assignment, store.record, this.#startDeps, this.#deps);
    if (typeof result === 'object' && this.isBehind(assignment)) await this.checkLaunch(assignment);
    if (result !== 'first-start' && result !== 'restart') return result;
    await store.unblock();
    if (result === 'first-start') await this.#deps.machine.prepare(assignment);
    const tlsRevision = this.#startDeps.certificates.revisions?.installed;
    // This covers restored data too: if it were lost, it must not be restored again under an id that has voted.
    if (!store.record.launched) await store.commit({ launched: true, tlsRevision });
    else if (tlsRevision !== store.record.tlsRevision) await store.update({ tlsRevision });
    if (result === 'first-start' && assignment.identity.founder)
      await stagger(assignment, pollMs, this.#deps);
    return 'cleared';
  }

  async start(assignment: JoinedAssignment): Promise<void> {
    const { host, launch } = assignment;
    // If a full disk loses this write, the agent's next run takes the process for an older one and restarts it.
    if (this.isBehind(assignment)) await this.#store.update({ launch });
    try {
      await this.#memberProcess.start(assignment);
    } catch (error) {
      this.#fail(launch, agentError(host, `cannot start etcd: ${errorMessage(error)}`));
      throw error;
    }
  }

  async advance(assignment: JoinedAssignment, process: EtcdProcess): Promise<Delay> {
    const store = this.#store;
    if (!isRunningStage(store.record.stage)) {
      if (this.#memberProcess.minUptimeLeftMs > 0) return this.#memberProcess.minUptimeLeftMs;
      if (!(await this.#monitor.answers(assignment, process)) || this.process !== process) return 'pending';
      this.#monitor.attach(assignment, process);
      await store.announce('started', { version: process.version }, { hasStarted: true });
    }
    if (store.record.stage === 'started' && assignment.identity.learner) await store.announce('learner');
    if (store.record.stage !== 'voter') {
      await this.#monitor.probeStatus();
      if (!this.#monitor.statusProber?.status) this.#flushIfDue(assignment, process);
      // An upgrade waits for the version. The `started` event may be lost, or be about a process found running.
      const version = process.version ?? this.#monitor.statusProber?.status?.version;
      if (!this.#monitor.statusProber?.isVoter || version === undefined) return 'pending';
      await store.announce('voter', { version });
    }
    if (store.record.launch === undefined || this.process !== process) return Infinity;
    if (this.#memberProcess.unstableMs > 0) return this.#memberProcess.unstableMs;
    this.#launchResult.pass(store.record.launch);
    return Infinity;
  }

  /**
   * Has the voters commit an empty entry periodically while a started member does not serve. After it receives a
   * snapshot, etcd considers itself too far behind to announce itself until it applies one more entry, and an idle
   * cluster produces none. The calls are not awaited, so that the member's probes are not delayed.
   */
  #flushIfDue(assignment: JoinedAssignment, process: EtcdProcess): void {
    const { clock, etcd } = this.#deps;
    const isNewProcess = this.#nextFlush?.process !== process;
    if (!isNewProcess && clock.now() < (this.#nextFlush?.at ?? 0)) return;
    this.#nextFlush = { process, at: clock.now() + TIMING.flushIntervalMs };
    if (isNewProcess) return;
    const others = peerEndpoints(assignment).filter(({ id }) => id !== assignment.identity.memberId);
    void firstToAnswer(etcd, others, 1).then(([voter]) => voter && orError(etcd.flush(voter)));
  }

  /** Stops etcd without announcing it. */
  async stop(graceMs: number): Promise<void> {
    await this.#memberProcess.stop(graceMs);
    this.fault = undefined;
    this.#monitor.detach();
    if (this.#store.record.exits) await this.#store.update({ exits: undefined });
  }
}
