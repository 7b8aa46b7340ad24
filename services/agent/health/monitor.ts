import { type Assignment, isJoined, type JoinedAssignment } from '../../../shared/contracts/assignment.ts';
import { errorMessage, type Reason } from '../../../shared/contracts/errors.ts';
import { findOrigin } from '../../../shared/contracts/import.ts';
import type { Observation } from '../../../shared/contracts/report.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { type Endpoint, EtcdError, orError } from '../../../shared/etcd/client.ts';
import { listedEndpoint, ownEndpoint, peerEndpoints } from '../../../shared/execution/endpoints.ts';
import { transferLeadership } from '../../../shared/execution/leader-transfer.ts';
import { sleep } from '../../../shared/runtime/clock.ts';
import { Notifier } from '../../../shared/runtime/notifier.ts';
import type { AgentDeps } from '../deps.ts';
import type { HostCoordinator } from '../host-coordinator.ts';
import type { EtcdProcess } from '../ports.ts';
import { ClientProber } from './client-prober.ts';
import { PeerProber } from './peer-prober.ts';
import { diskStalls, StallDetector } from './stall-detector.ts';
import { StatusProber } from './status-prober.ts';

/** Monitors one member and its peers. It works without the bus. */
export class HealthMonitor {
  /** Set from the time that the member's etcd first answers until it exits. */
  statusProber: StatusProber | undefined;
  readonly #deps: AgentDeps;
  readonly #assignment: () => Assignment;
  readonly #coordinator: HostCoordinator;
  readonly #peerProber: PeerProber;
  readonly #clientProber: ClientProber;
  readonly #wake: Notifier;
  readonly #probeListeners = new Set<() => void>();
  #pid: number | undefined;
  #stalls: StallDetector | undefined;
  #warnings: Reason[] = [];
  #receivedBytes: number | undefined;

  /** `assignment` returns the stored one. Until etcd has answered, peers are probed only if `mayProbe` is true. */
  constructor(
    deps: AgentDeps,
    assignment: () => Assignment,
    mayProbe: () => boolean,
    coordinator: HostCoordinator,
  ) {
    this.#deps = deps;
    this.#assignment = assignment;
    this.#coordinator = coordinator;
    this.#peerProber = new PeerProber(
      deps,
      () => (this.statusProber || mayProbe() ? this.#targets() : []),
      coordinator.report,
    );
    this.#clientProber = new ClientProber(deps, () => this.#clientTargets(), coordinator.report);
    this.#wake = new Notifier(deps.clock);
  }

  #targets(): Endpoint[] {
    const assignment = this.#assignment();
    if (!isJoined(assignment) || assignment.intent === 'prepare') return [];
    const listed = this.statusProber?.listed.map((entry) => listedEndpoint(entry, assignment)) ?? [];
    const byId = new Map([...listed, ...peerEndpoints(assignment)].map((peer) => [peer.id, peer]));
    byId.delete(assignment.identity.memberId);
    return [...byId.values(), ...(this.statusProber ? [this.statusProber.endpoint] : [])];
  }

  /**
   * Returns the members that should serve a client on this host. One whose peer port is silent has another fault, and
   * so does this host until its own member has served.
   */
  #clientTargets(): Endpoint[] {
    const prober = this.statusProber;
    if (!prober?.isVoter) return [];
    const voters = prober.listed.filter(({ learner }) => !learner).map(({ id }) => id);
    return this.#targets().filter((it) => voters.includes(it.id) && this.#peerProber.answers(it));
  }

  /** Returns for how long each voter, this member included, has answered on its peer port. */
  votersAnsweringMs(): number[] {
    const voters = this.statusProber?.listed.filter(({ learner }) => !learner) ?? [];
    return voters.map(({ id }) => {
      const target = this.#targets().find((it) => it.id === id);
      return target ? this.#peerProber.answeringMs(target) : 0;
    });
  }

  /** Whether this process answers on its peer port as the expected member, and not as some other etcd. */
  async answers(assignment: JoinedAssignment, process: EtcdProcess): Promise<boolean> {
    const self = ownEndpoint(assignment, process.address, process.tls);
    const listed = await orError(this.#deps.etcd.probePeer(self));
    return !(listed instanceof EtcdError) && listed.includes(self.id) && this.#peerProber.probe(self);
  }

  attach(assignment: JoinedAssignment, process: EtcdProcess): void {
    this.statusProber = new StatusProber(ownEndpoint(assignment, process.address, process.tls), this.#deps);
    this.#pid = process.pid;
    this.#stalls = new StallDetector();
  }

  detach(): void {
    this.statusProber = undefined;
    this.#pid = undefined;
    this.#stalls = undefined;
    this.#warnings = [];
  }

  /** Starts the next status probe at once. */
  wake(): void {
    this.#wake.notify();
  }

  async probeStatus(): Promise<void> {
    await this.statusProber?.probe(this.#assignment().decision.generation);
    for (const listener of this.#probeListeners) listener();
  }

  /** Calls `listener` after each status probe, even if etcd is not running. Returns a function that unsubscribes. */
  onProbe(listener: () => void): () => void {
    this.#probeListeners.add(listener);
    return () => this.#probeListeners.delete(listener);
  }

  /** Probes the member and its peers once. Returns the start time, for use as `since` in {@link observation}. */
  async probeAll(): Promise<number> {
    const since = this.#deps.clock.now();
    await Promise.all([this.probeStatus(), this.#peerProber.probeAll()]);
    return since;
  }

  observation(
    since?: number,
  ): ReturnType<StatusProber['observation']> &
    Pick<Observation, 'sightings' | 'clientFailures' | 'frozen' | 'warnings' | 'receivedBytes'> {
    const prober = this.statusProber?.observation(since);
    return {
      quorum: prober?.quorum ?? false,
      contactAgeMs: prober?.contactAgeMs,
      status: prober?.status,
      roster: prober?.roster,
      progress: prober?.progress,
      receivedBytes: this.#receivedBytes,
      sightings: this.#peerProber.results(since),
      clientFailures: this.#clientProber.failures(),
      frozen: this.#stalls?.frozen,
      warnings: this.#allWarnings(),
    };
  }

  #allWarnings(): Reason[] {
    const assignment = this.#assignment();
    const stall = this.#stalls?.evidence;
    const folder = () => findOrigin(assignment)?.walDir ?? this.#deps.machine.dataFolder(assignment);
    return [
      ...this.#peerProber.warnings(),
      ...this.#clientProber.warnings(),
      // A wait that is seen now says more than etcd's metrics, which count an fsync only once it has ended.
      ...(stall ? [diskStalls(assignment, folder(), stall)] : []),
      ...this.#warnings.filter(({ code }) => !stall || code !== 'slow-disk'),
    ];
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all([
      this.#peerProber.run(signal, this.#coordinator.slowdown),
      this.#clientProber.run(signal, this.#coordinator.slowdown),
      this.#runStatusProbes(signal),
      this.#runProcessSamples(signal),
      this.#runMaintenance(signal),
    ]);
  }

  async #runStatusProbes(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      const next = this.#wake.listen();
      await this.probeStatus();
      this.#coordinator.report();
      if (await this.#moveLeadershipOffWitness()) continue;
      await next(TIMING.probeIntervalMs, signal);
      // The peer prober detects a frozen member, so status probes can skip rounds while all is well.
      const skipped = Math.max(1, this.#coordinator.slowdown() - 1);
      if (this.statusProber?.isStable && this.#peerProber.allAnswer)
        await next(TIMING.probeIntervalMs * skipped, signal);
    }
  }

  /** This has a loop of its own, because a disk that hangs also holds up the maintenance. */
  async #runProcessSamples(signal: AbortSignal): Promise<void> {
    const { clock, machine, log } = this.#deps;
    while (!signal.aborted) {
      try {
        if (this.#pid !== undefined) this.#stalls?.record(clock.now(), machine.sampleProcess(this.#pid));
      } catch (error) {
        log.warn(
          { cluster: this.#assignment().cluster },
          `cannot inspect etcd's process: ${errorMessage(error)}`,
        );
      }
      await sleep(clock, TIMING.probeIntervalMs * this.#coordinator.slowdown(), signal);
    }
  }

  /** Moves leadership off a witness, which should vote but carry no load. Returns whether it moved. */
  async #moveLeadershipOffWitness(): Promise<boolean> {
    const { etcd, log } = this.#deps;
    const assignment = this.#assignment();
    const { statusProber: prober } = this;
    const leads = prober && prober.status?.leader === prober.endpoint.id;
    if (!leads || !assignment.witness || !isJoined(assignment)) return false;
    const candidates = peerEndpoints(assignment).filter(({ witness, away }) => !witness && !away);
    const successor = await orError(transferLeadership(etcd, prober.endpoint, candidates));
    if (!successor || successor instanceof EtcdError) return false;
    log.info({ cluster: assignment.cluster }, `as a witness, handed leadership to ${successor.host}`);
    return true;
  }

  async #runMaintenance(signal: AbortSignal): Promise<void> {
    const { clock, machine, log } = this.#deps;
    while (!signal.aborted) {
      const assignment = this.#assignment();
      const catchingUp = this.statusProber !== undefined && assignment.identity?.learner === true;
      try {
        this.#receivedBytes = catchingUp ? await machine.receivedBytes(assignment) : undefined;
        if (assignment.intent === 'run')
          this.#warnings = await machine.maintain(assignment, this.statusProber?.status, this.#pid);
      } catch (error) {
        log.warn(
          { cluster: assignment.cluster },
          `cannot inspect the member's files: ${errorMessage(error)}`,
        );
      }
      await sleep(clock, TIMING.heartbeatMs * this.#coordinator.slowdown(), signal);
    }
  }
}
