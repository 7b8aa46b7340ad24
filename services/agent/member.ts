import type { Assignment } from '../../shared/contracts/assignment.ts';
import type { Observation } from '../../shared/contracts/report.ts';
import { TIMING } from '../../shared/contracts/timing.ts';
import { childOf } from '../../shared/runtime/abort.ts';
import { Certifier } from './certifier.ts';
import { Executor } from './executor.ts';
import type { Ledger } from './ledger.ts';
import { type Neighbourhood, Supervisor } from './supervisor.ts';
import type { Surroundings } from './surroundings.ts';
import { Watch } from './watch.ts';

/** One member on this host, and the loops that look after it. */
export class LocalMember {
  readonly ledger: Ledger;
  readonly supervisor: Supervisor;
  readonly #around: Surroundings;
  readonly #watch: Watch;
  readonly #executor: Executor;
  readonly #certifier: Certifier;

  constructor(ledger: Ledger, around: Surroundings, neighbours: Neighbourhood) {
    this.ledger = ledger;
    this.#around = around;
    this.#watch = new Watch(around, () => ledger.record.assignment, neighbours.report);
    this.#certifier = new Certifier(around, () => ledger.record.assignment, neighbours.report);
    this.supervisor = new Supervisor(ledger, this.#watch, this.#certifier, around, neighbours);
    this.#executor = new Executor(around, () => {
      // The controller learns how a step went from the member list, so that is read again at once.
      if (this.#executor.progress?.state === 'done') this.#watch.stir();
      neighbours.report();
    });
  }

  /** Takes an assignment, unless it is older than the one that is held. */
  assign(assignment: Assignment): void {
    const held = this.supervisor.assignment;
    const newer = assignment.decision.generation > held.decision.generation && held.intent !== 'retire';
    if (newer) this.supervisor.offer({ ...assignment, step: undefined });
    if (newer || assignment.decision.id === held.decision.id) this.#executor.give(assignment);
  }

  /** Finds the member's etcd and looks at it, so that the agent's first report is not one of ignorance. */
  async resume(): Promise<void> {
    if (this.ledger.record.retired) return;
    await Promise.all([this.supervisor.reattach(), this.#certifier.load()]);
    await this.#watch.look();
  }

  async run(): Promise<void> {
    const { signal } = this.#around;
    const active = childOf(signal);
    await Promise.all([
      this.ledger.deliver(signal),
      this.supervisor.run(signal).finally(() => active.abort()),
      this.#watch.run(active.signal),
      this.#executor.run(active.signal),
      this.#certifier.run(active.signal),
    ]);
  }

  /** With `since`, only what probes begun since then have shown. */
  observation(since?: number): Observation {
    const { assignment, stage } = this.ledger.record;
    const { cluster, incarnation, member, decision } = assignment;
    const { process, ready, reason } = this.supervisor;
    const { quorum, contactAgeMs, status, roster, receivedBytes, sightings, warnings } =
      this.#watch.observation(since);
    return {
      cluster,
      incarnation,
      member,
      decision,
      stage,
      reason,
      ready,
      process: process && { pid: process.pid, address: process.address },
      step: this.#executor.progress,
      quorum,
      contactAgeMs,
      status,
      roster,
      receivedBytes,
      sightings,
      certifiedUntil: this.#certifier.certifiedUntil,
      warnings: warnings.concat(this.#certifier.warnings(), this.ledger.unsaved ?? []),
    };
  }

  async freshObservation(): Promise<Observation> {
    return { ...this.observation(await this.#watch.look()), assignment: this.ledger.record.assignment };
  }

  /** Stops etcd without retiring the member. Call it once {@link run} has ended. */
  async shutDown(): Promise<void> {
    if (this.supervisor.process) await this.supervisor.stop(TIMING.teardownGraceMs);
  }
}
