import type { Assignment } from '../../../shared/contracts/assignment.ts';
import { type Enlisted, isEnlisted } from '../../../shared/contracts/assignment.ts';
import { messageOf, type Reason } from '../../../shared/contracts/errors.ts';
import type { Observation } from '../../../shared/contracts/report.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { type Endpoint, EtcdError, orError } from '../../../shared/etcd/client.ts';
import { listedEndpoint, ownEndpoint, peerEndpoints } from '../../../shared/execution/endpoints.ts';
import { handOver } from '../../../shared/execution/leader-transfer.ts';
import { sleep } from '../../../shared/runtime/clock.ts';
import { Bell } from '../../../shared/runtime/notifier.ts';
import type { Surroundings } from '../deps.ts';
import type { Neighbourhood } from '../host-coordinator.ts';
import type { EtcdProcess } from '../ports.ts';
import { Lookout } from './peer-prober.ts';
import { Pulse } from './status-prober.ts';

/** Keeps watch over one member and its peers, with or without the bus. */
export class Watch {
  /** Present from the moment that the member's etcd has answered, until it exits. */
  pulse: Pulse | undefined;
  readonly #around: Surroundings;
  readonly #assignment: () => Assignment;
  readonly #neighbours: Neighbourhood;
  readonly #lookout: Lookout;
  readonly #wake: Bell;
  readonly #pulseListeners = new Set<() => void>();
  #warnings: Reason[] = [];
  #receivedBytes: number | undefined;
  #aim: { basis: unknown[]; targets: Endpoint[] } | undefined;

  /** `assignment` gives the one that is stored. Until its etcd has answered, peers are probed only if it `isOnDuty`. */
  constructor(
    around: Surroundings,
    assignment: () => Assignment,
    isOnDuty: () => boolean,
    neighbours: Neighbourhood,
  ) {
    this.#around = around;
    this.#assignment = assignment;
    this.#neighbours = neighbours;
    this.#lookout = new Lookout(
      around,
      () => (this.pulse || isOnDuty() ? this.#targets() : []),
      neighbours.report,
    );
    this.#wake = new Bell(around.clock);
  }

  /** Each probe and each report asks for these, and they seldom change. */
  #targets(): Endpoint[] {
    const basis = [this.#assignment(), this.pulse, this.pulse?.listed];
    if (!this.#aim?.basis.every((part, index) => part === basis[index]))
      this.#aim = { basis, targets: this.#findTargets() };
    return this.#aim.targets;
  }

  #findTargets(): Endpoint[] {
    const assignment = this.#assignment();
    if (!isEnlisted(assignment) || assignment.intent === 'prepare') return [];
    const listed = this.pulse?.listed.map((entry) => listedEndpoint(entry, assignment)) ?? [];
    const byId = new Map([...listed, ...peerEndpoints(assignment)].map((peer) => [peer.id, peer]));
    byId.delete(assignment.identity.memberId);
    return [...byId.values(), ...(this.pulse ? [this.pulse.endpoint] : [])];
  }

  /** Whether this process answers on its peer port as the member that it should be, and no stranger in its place. */
  async answers(assignment: Enlisted, process: EtcdProcess): Promise<boolean> {
    const self = ownEndpoint(assignment, process.address);
    const listed = await orError(this.#around.etcd.greet(self));
    return !(listed instanceof EtcdError) && listed.includes(self.id) && this.#lookout.probe(self);
  }

  attach(assignment: Enlisted, process: EtcdProcess): void {
    this.pulse = new Pulse(ownEndpoint(assignment, process.address), this.#around);
  }

  detach(): void {
    this.pulse = undefined;
    this.#warnings = [];
  }

  /** Has the next probe start now. */
  stir(): void {
    this.#wake.ring();
  }

  async takePulse(): Promise<void> {
    await this.pulse?.take(this.#assignment().decision.generation);
    for (const listener of this.#pulseListeners) listener();
  }

  /** Calls back after each round of probes, whether or not etcd runs. Returns the function that stops it. */
  onPulse(listener: () => void): () => void {
    this.#pulseListeners.add(listener);
    return () => this.#pulseListeners.delete(listener);
  }

  /** Probes everything once, and returns the time from which evidence is therefore fresh. */
  async look(): Promise<number> {
    const since = this.#around.clock.now();
    await Promise.all([this.takePulse(), this.#lookout.probeAll()]);
    return since;
  }

  observation(
    since?: number,
  ): ReturnType<Pulse['observation']> & Pick<Observation, 'sightings' | 'warnings' | 'receivedBytes'> {
    const pulse = this.pulse?.observation(since);
    return {
      quorum: pulse?.quorum ?? false,
      contactAgeMs: pulse?.contactAgeMs,
      status: pulse?.status,
      roster: pulse?.roster,
      receivedBytes: this.#receivedBytes,
      sightings: this.#lookout.sightings(since),
      warnings: [...this.#lookout.warnings(), ...this.#warnings],
    };
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all([
      this.#lookout.run(signal, this.#neighbours.slowdown),
      this.#followPulse(signal),
      this.#tend(signal),
    ]);
  }

  async #followPulse(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      const next = this.#wake.listen();
      await this.takePulse();
      this.#neighbours.report();
      if (await this.#shedLeadership()) continue;
      await next(TIMING.probeIntervalMs, signal);
      // It is the lookout that notices a frozen member, so while all is well the pulse skips rounds.
      const skipped = Math.max(1, this.#neighbours.slowdown() - 1);
      if (this.pulse?.isCalm && this.#lookout.allAnswer) await next(TIMING.probeIntervalMs * skipped, signal);
    }
  }

  /** A witness is there to vote, not to carry the load. Says whether leadership was moved. */
  async #shedLeadership(): Promise<boolean> {
    const { etcd, log } = this.#around;
    const assignment = this.#assignment();
    const { pulse } = this;
    if (
      !assignment.witness ||
      !isEnlisted(assignment) ||
      !pulse ||
      pulse.status?.leader !== pulse.endpoint.id
    )
      return false;
    const heirs = peerEndpoints(assignment).filter(({ witness, away }) => !witness && !away);
    const successor = await orError(handOver(etcd, pulse.endpoint, heirs));
    if (!successor || successor instanceof EtcdError) return false;
    log.info({ cluster: assignment.cluster }, `as a witness, handed leadership to ${successor.host}`);
    return true;
  }

  async #tend(signal: AbortSignal): Promise<void> {
    const { clock, machine, log } = this.#around;
    while (!signal.aborted) {
      const assignment = this.#assignment();
      const catchingUp = this.pulse !== undefined && assignment.identity?.learner === true;
      try {
        this.#receivedBytes = catchingUp ? await machine.receivedBytes(assignment) : undefined;
        if (assignment.intent === 'run') this.#warnings = await machine.tend(assignment, this.pulse?.status);
      } catch (error) {
        log.warn({ cluster: assignment.cluster }, `cannot inspect the member's files: ${messageOf(error)}`);
      }
      await sleep(clock, TIMING.heartbeatMs * this.#neighbours.slowdown(), signal);
    }
  }
}
