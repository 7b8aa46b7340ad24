import type { Assignment } from '../../../shared/contracts/assignment.ts';
import { isEnlisted } from '../../../shared/contracts/assignment.ts';
import { summaryOfPredecessors } from '../../../shared/contracts/predecessors.ts';
import type { Observation } from '../../../shared/contracts/report.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { needsOfSpec } from '../../../shared/domain/engine/capabilities.ts';
import type { Endpoint } from '../../../shared/etcd/client.ts';
import { ownEndpoint } from '../../../shared/execution/endpoints.ts';
import { childOf } from '../../../shared/runtime/abort.ts';
import { sleep } from '../../../shared/runtime/clock.ts';
import { Fencer } from '../admission/fencer.ts';
import type { Surroundings } from '../deps.ts';
import { FileChecker } from '../health/file-checker.ts';
import { HashChecker } from '../health/hash-checker.ts';
import { Watch } from '../health/monitor.ts';
import type { Neighbourhood } from '../host-coordinator.ts';
import { fetchSeed } from '../snapshots/fetch.ts';
import { Seeder } from '../snapshots/restore.ts';
import { Executor } from '../steps/executor.ts';
import { Turns } from '../steps/step-host.ts';
import { Certifier } from './certificates.ts';
import { checkLogin, LoginFetcher } from './login.ts';
import { isFinal } from './record.ts';
import type { Ledger } from './store.ts';
import { Supervisor } from './supervisor.ts';

/** One member on this host, and the loops that look after it. */
export class LocalMember {
  readonly ledger: Ledger;
  readonly supervisor: Supervisor;
  readonly watch: Watch;
  readonly #around: Surroundings;
  readonly #neighbours: Neighbourhood;
  readonly #executor: Executor;
  readonly #certifier: Certifier;
  readonly #loginFetcher: LoginFetcher;
  readonly #seeder: Seeder;
  readonly #hashChecker: HashChecker;
  readonly #fileChecker: FileChecker;
  readonly #fencer: Fencer;

  constructor(ledger: Ledger, around: Surroundings, neighbours: Neighbourhood) {
    this.ledger = ledger;
    this.#around = around;
    this.#neighbours = neighbours;
    this.#fencer = new Fencer(around);
    const stored = () => ledger.record.assignment;
    this.#certifier = new Certifier(around, stored, neighbours.report);
    this.#loginFetcher = new LoginFetcher(ledger, around, neighbours.boot, () => this.watch.stir());
    around.etcd.useLogin(stored().member, () => ledger.record);
    // While its own first start is under way, so are its peers', and probes that fail would only slow them all.
    const isOnDuty = () =>
      this.#certifier.canDial && (ledger.record.hasStarted || ledger.record.stage !== 'accepted');
    this.watch = new Watch(around, stored, isOnDuty, neighbours);
    this.#seeder = new Seeder(
      around,
      around.machine.restorer,
      (assignment, signal) => fetchSeed(around, assignment, signal),
      () => this.supervisor.stir(),
    );
    const provisions = { certifier: this.#certifier, seeder: this.#seeder };
    this.supervisor = new Supervisor(ledger, this.watch, provisions, around, neighbours);
    const record = () => ledger.record;
    const serving = () => this.watch.pulse && this.supervisor.launcher.process;
    this.#hashChecker = new HashChecker(around, record, this.watch, neighbours.report);
    this.#fileChecker = new FileChecker(around, record, serving, neighbours);
    const turns = new Turns(this.supervisor, this.watch, this.#hashChecker, around);
    this.#executor = new Executor(
      around,
      (job) => turns.attempt(job),
      () => {
        // The controller learns how a step went from the member list, so that is read again at once.
        if (this.#executor.progress?.state === 'done') this.watch.stir();
        neighbours.report();
      },
    );
  }

  /** Where its etcd answers, while that runs. */
  get endpoint(): Endpoint | undefined {
    const { assignment } = this.ledger.record;
    const { process } = this.supervisor.launcher;
    return process && isEnlisted(assignment) ? ownEndpoint(assignment, process.address) : undefined;
  }

  /** Takes an assignment, unless it is older than the one that is held. */
  assign(assignment: Assignment): void {
    const held = this.supervisor.assignment;
    const newer = assignment.decision.generation > held.decision.generation && !isFinal(held.intent);
    if (!newer && assignment.decision.id !== held.decision.id) return;
    const { predecessors } = assignment;
    this.supervisor.admitter.confirm();
    // An earlier release of the agent has stored it without the fields that it did not know.
    const isFuller = needsOfSpec(assignment.spec).length > needsOfSpec(held.spec).length;
    if (newer || isFuller) this.supervisor.offer({ ...assignment, step: undefined });
    else if (summaryOfPredecessors(predecessors) !== summaryOfPredecessors(held.predecessors))
      this.supervisor.offer({ ...held, predecessors });
    this.#executor.give(assignment);
  }

  /** Finds the member's etcd and looks at it, so that the agent's first report is not one of ignorance. */
  async resume(): Promise<void> {
    if (this.ledger.record.retired) return;
    await Promise.all([this.supervisor.launcher.reattach(), this.#certifier.load()]);
    const { launcher, admitter } = this.supervisor;
    await Promise.all([this.watch.look(), launcher.process ? undefined : admitter.resume()]);
  }

  async run(): Promise<void> {
    const { bus, signal } = this.#around;
    const { host, member } = this.ledger.record.assignment;
    const active = childOf(signal);
    const unsubscribe = bus.subscribe(
      subjects.checkLogin(host, this.#neighbours.boot(), member),
      async (message) => message.reply(await checkLogin(message, this.endpoint, this.#around)),
    );
    await Promise.all([
      this.ledger.deliver(signal),
      this.supervisor.run(signal).finally(() => {
        unsubscribe();
        active.abort();
      }),
      this.watch.run(active.signal),
      this.#watchIncarnations(active.signal),
      this.#executor.run(active.signal),
      this.#hashChecker.run(active.signal),
      this.#fileChecker.run(active.signal),
      this.#certifier.run(active.signal, this.#neighbours.slowdown),
      this.#loginFetcher.run(active.signal),
    ]);
  }

  /** Looks out for a successor of the member's cluster, and for members of its predecessors. */
  async #watchIncarnations(signal: AbortSignal): Promise<void> {
    const { launcher, admitter } = this.supervisor;
    while (!signal.aborted) {
      const { assignment } = this.ledger.record;
      if (launcher.process && !isFinal(assignment.intent)) void admitter.check(launcher.process);
      // A member that has been superseded itself may have the present cluster among its predecessors.
      const isFencing = !admitter.veto && this.#fencer.round(assignment);
      const slowdown = isFencing ? 1 : this.#neighbours.slowdown();
      await sleep(this.#around.clock, TIMING.probeIntervalMs * slowdown, signal);
    }
  }

  /** With `since`, only what probes begun since then have shown. */
  observation(since?: number): Observation {
    const { assignment, stage, hasStarted } = this.ledger.record;
    const { cluster, incarnation, member, decision, placement } = assignment;
    const { launcher, ready, reason } = this.supervisor;
    const { process, launch } = launcher;
    const { quorum, contactAgeMs, status, roster, receivedBytes, sightings, warnings } =
      this.watch.observation(since);
    return {
      cluster,
      incarnation,
      member,
      decision: this.#executor.actedOn(decision),
      predecessors: summaryOfPredecessors(assignment.predecessors),
      needs: needsOfSpec(assignment.spec),
      launch,
      stage,
      hasStarted,
      reason,
      ready,
      ports: [placement.clientPort, placement.peerPort],
      process: process && { pid: process.pid, address: process.address },
      step: this.#executor.progress,
      quorum,
      contactAgeMs,
      status,
      roster,
      receivedBytes: this.#seeder.receivedBytes ?? receivedBytes,
      sightings,
      comparison: this.#hashChecker.comparison,
      comparing: this.#hashChecker.comparing,
      deletedFiles: this.#fileChecker.deletedFiles,
      certificateExpiresAt: this.#certifier.certificateExpiresAt,
      warnings: warnings.concat(
        this.#certifier.warnings(),
        this.watch.pulse?.denial ?? [],
        this.#loginFetcher.warnings(),
        this.#hashChecker.warnings(),
        this.#fencer.warnings(),
        this.ledger.unsaved ?? [],
      ),
    };
  }

  async freshObservation(): Promise<Observation> {
    const { machine } = this.#around;
    const { assignment } = this.ledger.record;
    const [since, installation] = await Promise.all([
      this.watch.look(),
      isEnlisted(assignment) ? machine.installation(assignment).catch(() => undefined) : undefined,
    ]);
    const position = this.observation(since).quorum ? undefined : await machine.restorer.position(assignment);
    const observation = this.observation(since);
    return {
      ...observation,
      assignment: this.ledger.record.assignment,
      installation: installation && { ...installation, pid: observation.process?.pid },
      position,
    };
  }

  /** Stops etcd without retiring the member. Call it once {@link run} has ended. */
  async shutDown(): Promise<void> {
    if (this.supervisor.launcher.process && this.supervisor.assignment.intent !== 'release')
      await this.supervisor.stop(TIMING.teardownGraceMs);
  }
}
