import type { Assignment } from '../../../shared/contracts/assignment.ts';
import { isJoined, type JoinedAssignment } from '../../../shared/contracts/assignment.ts';
import { messageOf, type Reason } from '../../../shared/contracts/errors.ts';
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
import { PeerProber } from './peer-prober.ts';
import { StatusProber } from './status-prober.ts';

/** Keeps watch over one member and its peers, with or without the bus. */
export class HealthMonitor {
  /** Present from the moment that the member's etcd has answered, until it exits. */
  statusProber: StatusProber | undefined;
  readonly #deps: AgentDeps;
  readonly #assignment: () => Assignment;
  readonly #coordinator: HostCoordinator;
  readonly #peerProber: PeerProber;
  readonly #wake: Notifier;
  readonly #pulseListeners = new Set<() => void>();
  #warnings: Reason[] = [];
  #receivedBytes: number | undefined;
  #aim: { basis: unknown[]; targets: Endpoint[] } | undefined;

  /** `assignment` gives the one that is stored. Until its etcd has answered, peers are probed only if it `isOnDuty`. */
  constructor(
    deps: AgentDeps,
    assignment: () => Assignment,
    isOnDuty: () => boolean,
    coordinator: HostCoordinator,
  ) {
    this.#deps = deps;
    this.#assignment = assignment;
    this.#coordinator = coordinator;
    this.#peerProber = new PeerProber(
      deps,
      () => (this.statusProber || isOnDuty() ? this.#targets() : []),
      coordinator.report,
    );
    this.#wake = new Notifier(deps.clock);
  }

  /** Each probe and each report asks for these, and they seldom change. */
  #targets(): Endpoint[] {
    const basis = [this.#assignment(), this.statusProber, this.statusProber?.listed];
    if (!this.#aim?.basis.every((part, index) => part === basis[index]))
      this.#aim = { basis, targets: this.#findTargets() };
    return this.#aim.targets;
  }

  #findTargets(): Endpoint[] {
    const assignment = this.#assignment();
    if (!isJoined(assignment) || assignment.intent === 'prepare') return [];
    const listed = this.statusProber?.listed.map((entry) => listedEndpoint(entry, assignment)) ?? [];
    const byId = new Map([...listed, ...peerEndpoints(assignment)].map((peer) => [peer.id, peer]));
    byId.delete(assignment.identity.memberId);
    return [...byId.values(), ...(this.statusProber ? [this.statusProber.endpoint] : [])];
  }

  /** Whether this process answers on its peer port as the member that it should be, and no stranger in its place. */
  async answers(assignment: JoinedAssignment, process: EtcdProcess): Promise<boolean> {
    const self = ownEndpoint(assignment, process.address);
    const listed = await orError(this.#deps.etcd.probePeer(self));
    return !(listed instanceof EtcdError) && listed.includes(self.id) && this.#peerProber.probe(self);
  }

  attach(assignment: JoinedAssignment, process: EtcdProcess): void {
    this.statusProber = new StatusProber(ownEndpoint(assignment, process.address), this.#deps);
  }

  detach(): void {
    this.statusProber = undefined;
    this.#warnings = [];
  }

  /** Has the next probe start now. */
  wake(): void {
    this.#wake.notify();
  }

  async probeStatus(): Promise<void> {
    await this.statusProber?.probe(this.#assignment().decision.generation);
    for (const listener of this.#pulseListeners) listener();
  }

  /** Calls back after each round of probes, whether or not etcd runs. Returns the function that stops it. */
  onPulse(listener: () => void): () => void {
    this.#pulseListeners.add(listener);
    return () => this.#pulseListeners.delete(listener);
  }

  /** Probes everything once, and returns the time from which evidence is therefore fresh. */
  async look(): Promise<number> {
    const since = this.#deps.clock.now();
    await Promise.all([this.probeStatus(), this.#peerProber.probeAll()]);
    return since;
  }

  observation(
    since?: number,
  ): ReturnType<StatusProber['observation']> & Pick<Observation, 'sightings' | 'warnings' | 'receivedBytes'> {
    const prober = this.statusProber?.observation(since);
    return {
      quorum: prober?.quorum ?? false,
      contactAgeMs: prober?.contactAgeMs,
      status: prober?.status,
      roster: prober?.roster,
      receivedBytes: this.#receivedBytes,
      sightings: this.#peerProber.sightings(since),
      warnings: [...this.#peerProber.warnings(), ...this.#warnings],
    };
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all([
      this.#peerProber.run(signal, this.#coordinator.slowdown),
      this.#followPulse(signal),
      this.#tend(signal),
    ]);
  }

  async #followPulse(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      const next = this.#wake.listen();
      await this.probeStatus();
      this.#coordinator.report();
      if (await this.#shedLeadership()) continue;
      await next(TIMING.probeIntervalMs, signal);
      // It is the lookout that notices a frozen member, so while all is well the pulse skips rounds.
      const skipped = Math.max(1, this.#coordinator.slowdown() - 1);
      if (this.statusProber?.isCalm && this.#peerProber.allAnswer)
        await next(TIMING.probeIntervalMs * skipped, signal);
    }
  }

  /** A witness is there to vote, not to carry the load. Says whether leadership was moved. */
  async #shedLeadership(): Promise<boolean> {
    const { etcd, log } = this.#deps;
    const assignment = this.#assignment();
    const { statusProber: prober } = this;
    if (
      !assignment.witness ||
      !isJoined(assignment) ||
      !prober ||
      prober.status?.leader !== prober.endpoint.id
    )
      return false;
    const heirs = peerEndpoints(assignment).filter(({ witness, away }) => !witness && !away);
    const successor = await orError(transferLeadership(etcd, prober.endpoint, heirs));
    if (!successor || successor instanceof EtcdError) return false;
    log.info({ cluster: assignment.cluster }, `as a witness, handed leadership to ${successor.host}`);
    return true;
  }

  async #tend(signal: AbortSignal): Promise<void> {
    const { clock, machine, log } = this.#deps;
    while (!signal.aborted) {
      const assignment = this.#assignment();
      const catchingUp = this.statusProber !== undefined && assignment.identity?.learner === true;
      try {
        this.#receivedBytes = catchingUp ? await machine.receivedBytes(assignment) : undefined;
        if (assignment.intent === 'run')
          this.#warnings = await machine.maintain(assignment, this.statusProber?.status);
      } catch (error) {
        log.warn({ cluster: assignment.cluster }, `cannot inspect the member's files: ${messageOf(error)}`);
      }
      await sleep(clock, TIMING.heartbeatMs * this.#coordinator.slowdown(), signal);
    }
  }
}
