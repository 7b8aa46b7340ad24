import { type Assignment, isJoined } from '../../../shared/contracts/assignment.ts';
import { summarizePredecessors } from '../../../shared/contracts/predecessors.ts';
import type { Observation } from '../../../shared/contracts/report.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { specNeeds } from '../../../shared/domain/engine/capabilities.ts';
import type { Endpoint } from '../../../shared/etcd/client.ts';
import { ownEndpoint } from '../../../shared/execution/endpoints.ts';
import { childController } from '../../../shared/runtime/abort.ts';
import { sleep } from '../../../shared/runtime/clock.ts';
import { ignore } from '../../../shared/runtime/ignore.ts';
import { download } from '../../../shared/transfer/download.ts';
import { Fencer } from '../admission/fencer.ts';
import type { AgentDeps } from '../deps.ts';
import { FileChecker } from '../health/file-checker.ts';
import { HashChecker } from '../health/hash-checker.ts';
import { HealthMonitor } from '../health/monitor.ts';
import type { HostCoordinator } from '../host-coordinator.ts';
import { SnapshotRestore } from '../snapshots/restore.ts';
import { Executor } from '../steps/executor.ts';
import { ownMember } from '../steps/own-member.ts';
import { MemberCertificateManager } from './certificates.ts';
import { crashLoopWarning } from './crash-loop.ts';
import { checkLogin, LoginFetcher } from './login.ts';
import { isFinal, isObserved } from './record.ts';
import type { MemberStore } from './store.ts';
import { Supervisor } from './supervisor.ts';

/** One member on this host, with all the loops that manage it. */
export class LocalMember {
  readonly store: MemberStore;
  readonly supervisor: Supervisor;
  readonly monitor: HealthMonitor;
  readonly #deps: AgentDeps;
  readonly #coordinator: HostCoordinator;
  readonly #executor: Executor;
  readonly #certificates: MemberCertificateManager;
  readonly #loginFetcher: LoginFetcher;
  readonly #restore: SnapshotRestore;
  readonly #hashChecker: HashChecker;
  readonly #fileChecker: FileChecker;
  readonly #fencer: Fencer;

  constructor(store: MemberStore, deps: AgentDeps, coordinator: HostCoordinator) {
    this.store = store;
    this.#deps = deps;
    this.#coordinator = coordinator;
    this.#fencer = new Fencer(deps);
    const stored = () => store.record.assignment;
    this.#certificates = new MemberCertificateManager(deps, stored, coordinator.report);
    this.#loginFetcher = new LoginFetcher(store, deps, coordinator.boot, () => this.monitor.wake());
    deps.etcd.useLogin(stored().member, () => store.record);
    // During the member's first start its peers are starting too, and failing probes would only slow them down.
    const mayProbe = () =>
      this.#certificates.canDial && (store.record.hasStarted || store.record.stage !== 'accepted');
    this.monitor = new HealthMonitor(deps, stored, mayProbe, coordinator);
    this.#restore = new SnapshotRestore(
      deps,
      deps.machine.restorer,
      ({ cluster, bootstrap }, signal) => download({ ...deps, signal }, cluster, bootstrap.seed.snapshot),
      () => this.supervisor.wake(),
    );
    const startDeps = { certificates: this.#certificates, restore: this.#restore };
    this.supervisor = new Supervisor(store, this.monitor, startDeps, deps, coordinator);
    const record = () => store.record;
    const serving = () =>
      isObserved(store.record) ? undefined : this.monitor.statusProber && this.supervisor.launcher.process;
    this.#hashChecker = new HashChecker(deps, record, this.monitor, coordinator.report);
    this.#fileChecker = new FileChecker(deps, record, serving, coordinator);
    const parts = {
      supervisor: this.supervisor,
      monitor: this.monitor,
      hashChecker: this.#hashChecker,
      certificates: this.#certificates,
      machine: deps.machine,
      store,
    };
    this.#executor = new Executor(
      deps,
      (assignment, signal) => ownMember(parts, assignment, signal),
      this.supervisor.leaderNotice,
      () => {
        // The controller confirms a step from the member list, so the list is read again at once.
        if (this.#executor.progress?.state === 'done') this.monitor.wake();
        coordinator.report();
      },
    );
  }

  /** The endpoint of the member's etcd, while it runs. */
  get endpoint(): Endpoint | undefined {
    const { assignment } = this.store.record;
    const { process } = this.supervisor.launcher;
    return process && isJoined(assignment)
      ? ownEndpoint(assignment, process.address, process.tls)
      : undefined;
  }

  /** Takes an assignment, unless it is older than the current one. */
  assign(assignment: Assignment): void {
    const current = this.supervisor.assignment;
    const newer = assignment.decision.generation > current.decision.generation && !isFinal(current.intent);
    if (!newer && assignment.decision.id !== current.decision.id) return;
    const { predecessors } = assignment;
    this.supervisor.admission.confirm();
    // An older version of the agent may have stored this assignment without the fields that it did not know.
    const hasMoreFields =
      specNeeds(assignment.spec).length > specNeeds(current.spec).length ||
      (assignment.spec.pki?.revision ?? 0) > (current.spec.pki?.revision ?? 0);
    if (newer || hasMoreFields) this.supervisor.offer({ ...assignment, step: undefined });
    else if (summarizePredecessors(predecessors) !== summarizePredecessors(current.predecessors))
      this.supervisor.offer({ ...current, predecessors });
    this.#executor.assign(assignment);
  }

  /** Finds and probes the member's etcd, so that the agent's first report is already accurate. */
  async resume(): Promise<void> {
    if (this.store.record.retired) return;
    await Promise.all([this.supervisor.launcher.reattach(), this.#certificates.load()]);
    const { launcher, admission } = this.supervisor;
    await Promise.all([this.monitor.probeAll(), launcher.process ? undefined : admission.resume()]);
  }

  async run(): Promise<void> {
    const { bus, signal } = this.#deps;
    const { host, member } = this.store.record.assignment;
    const active = childController(signal);
    const unsubscribe = bus.subscribe(
      subjects.checkLogin(host, this.#coordinator.boot(), member),
      async (message) => message.reply(await checkLogin(message, this.endpoint, this.#deps)),
    );
    // A member that has removed itself cannot report the new member list, so the others read it when that member exits.
    const stopListening = this.#deps.etcd.onHangUp(() => {
      if (this.store.record.assignment.peers.some(({ leaving }) => leaving)) this.monitor.wake();
    });
    await Promise.all([
      this.store.outbox.run(signal),
      this.supervisor.run(signal).finally(() => {
        unsubscribe();
        stopListening();
        active.abort();
      }),
      this.monitor.run(active.signal),
      this.#watchIncarnations(active.signal),
      this.#executor.run(active.signal),
      this.#hashChecker.run(active.signal),
      this.#fileChecker.run(active.signal),
      this.#certificates.run(active.signal, this.#coordinator.slowdown),
      this.#loginFetcher.run(active.signal),
    ]);
  }

  /** Watches for a successor of the member's cluster, and fences the members of its predecessors. */
  async #watchIncarnations(signal: AbortSignal): Promise<void> {
    const { launcher, admission } = this.supervisor;
    while (!signal.aborted) {
      const { assignment } = this.store.record;
      if (launcher.process && !isFinal(assignment.intent)) void admission.checkRunning(launcher.process);
      // A superseded member must not fence, because the current cluster may be among its predecessors.
      const isFencing = !admission.reasonToStop && this.#fencer.fenceAll(assignment);
      const slowdown = isFencing ? 1 : this.#coordinator.slowdown();
      await sleep(this.#deps.clock, TIMING.probeIntervalMs * slowdown, signal);
    }
  }

  /** Returns the member's observation. With `since`, only probes that began at or after that time count. */
  observation(since?: number): Observation {
    const { assignment, stage, hasStarted, custody, takeoverFailure } = this.store.record;
    const { cluster, incarnation, member, decision, placement } = assignment;
    const { launcher, ready, reason } = this.supervisor;
    const { process, launch } = launcher;
    const { warnings, ...health } = this.monitor.observation(since);
    return {
      cluster,
      incarnation,
      member,
      decision: this.#executor.decisionToReport(decision),
      predecessors: summarizePredecessors(assignment.predecessors),
      needs: specNeeds(assignment.spec),
      launch,
      stage,
      hasStarted,
      reason,
      ready,
      ports: [placement.clientPort, placement.peerPort],
      process: process && { pid: process.pid, address: process.address, tls: process.tls },
      stopping: launcher.isStopping || undefined,
      tls: launcher.tls,
      step: this.#executor.progress,
      movingLeader: this.supervisor.leaderNotice.isGiven || undefined,
      custody,
      takeoverFailure: custody && takeoverFailure,
      ...health,
      receivedBytes: this.#restore.receivedBytes ?? health.receivedBytes,
      comparison: this.#hashChecker.comparison,
      comparing: this.#hashChecker.comparing,
      deletedFiles: this.#fileChecker.deletedFiles,
      certificateExpiresAt: this.#certificates.certificateExpiresAt,
      warnings: warnings.concat(
        crashLoopWarning(this.store.record, this.#deps.clock.wall()) ?? [],
        this.#certificates.warnings(),
        this.monitor.statusProber?.denial ?? [],
        this.#loginFetcher.warnings(),
        this.#hashChecker.warnings(),
        this.#fencer.warnings(),
        this.store.unsaved ?? [],
      ),
    };
  }

  async freshObservation(): Promise<Observation> {
    const { machine } = this.#deps;
    const { assignment } = this.store.record;
    const [since, installation] = await Promise.all([
      this.monitor.probeAll(),
      isJoined(assignment) ? machine.installation(assignment).catch(ignore) : undefined,
    ]);
    const position = this.observation(since).quorum ? undefined : await machine.restorer.position(assignment);
    const observation = this.observation(since);
    return {
      ...observation,
      assignment: this.store.record.assignment,
      installation: installation && { ...installation, pid: observation.process?.pid },
      position,
    };
  }

  /** Stops etcd without retiring the member. Call it after {@link run} has ended. */
  async shutDown(): Promise<void> {
    const isOwn = this.supervisor.assignment.intent !== 'release' && !isObserved(this.store.record);
    if (this.supervisor.launcher.process && isOwn) await this.supervisor.stop(TIMING.teardownGraceMs);
  }
}
