import { type Admission, OUTDATED_COPY } from '../../../shared/contracts/admission.ts';
import { isJoined, type JoinedAssignment } from '../../../shared/contracts/assignment.ts';
import type { Reason } from '../../../shared/contracts/errors.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { orError } from '../../../shared/etcd/client.ts';
import { deriveFenceId } from '../../../shared/etcd/ids.ts';
import { Notifier } from '../../../shared/runtime/notifier.ts';
import type { AgentDeps } from '../deps.ts';
import type { HealthMonitor } from '../health/monitor.ts';
import type { HostCoordinator } from '../host-coordinator.ts';
import type { MemberStore } from '../member/store.ts';
import type { EtcdProcess } from '../ports.ts';
import { type Duplicate, findDuplicate, findDuplicateThroughPeers, runsElsewhere } from './duplicates.ts';
import { askController, askLog } from './request.ts';
import { Supersession } from './supersession.ts';

const ADMITTED: Admission = { ok: true, verdict: 'admitted' };

/**
 * Decides whether a member may run on this machine. The stored assignment is not enough: the cluster may have been
 * restored since, or this disk may be a copy. The gate asks a controller or, if none answers, the member's peers.
 */
export class AdmissionGate {
  readonly supersession: Supersession;
  readonly #store: MemberStore;
  readonly #monitor: HealthMonitor;
  readonly #deps: AgentDeps;
  readonly #coordinator: HostCoordinator;
  readonly #onChange: () => void;
  readonly #changed: Notifier;
  /** The control plane's answer to the last request, if it gave one. */
  #answer: Admission | undefined;
  /** When the member was last allowed to start or seen running here. It is not checked again for a while. */
  #admittedAt = -Infinity;
  /** Whether etcd was started without a controller's permission, and no controller has confirmed it since. */
  #isUnconfirmed = false;
  #duplicate: Duplicate | undefined;
  #hasSeenDuplicate = false;
  /** The time since which no search has found a duplicate. */
  #noDuplicateSince: number | undefined;
  #askedAt = -Infinity;
  #isChecking = false;

  constructor(
    store: MemberStore,
    monitor: HealthMonitor,
    deps: AgentDeps,
    coordinator: HostCoordinator,
    onChange: () => void,
  ) {
    this.#store = store;
    this.#monitor = monitor;
    this.#deps = deps;
    this.#coordinator = coordinator;
    this.#onChange = onChange;
    this.#changed = new Notifier(deps.clock);
    this.supersession = new Supersession(store, deps, () => {
      this.#changed.notify();
      onChange();
    });
  }

  /** The reason why a running etcd must be stopped at once, if there is one. */
  get reasonToStop(): Reason | undefined {
    const { verdict, reason } = this.#answer ?? {};
    return this.supersession.reason ?? (verdict === 'ended' || verdict === 'duplicate' ? reason : undefined);
  }

  /** The revision of the cluster's `Pki` that a controller named when it last admitted the member. */
  get pkiRevision(): number | undefined {
    return this.#answer?.pkiRevision;
  }

  /** The evidence that this machine is a copy of another. The controller relies on it, so every report has it. */
  get copyReason(): Reason | undefined {
    const { assignment, ranElsewhere } = this.#store.record;
    const { host, cluster } = assignment;
    if (this.#duplicate) return runsElsewhere(assignment, this.#duplicate);
    if (ranElsewhere === undefined || this.#answer?.verdict === 'admitted') return undefined;
    return {
      code: OUTDATED_COPY,
      host,
      message: `the member of ${cluster} on ${host} has run at ${ranElsewhere} since its data was copied here, so this machine does not start it`,
      hint: 'If that machine is gone, this one takes its name, and the member is rebuilt. Both need a controller.',
    };
  }

  /** Admits the member when an assignment arrives: a controller sends one only to the host name's owner. */
  confirm(): void {
    this.#setAnswer(ADMITTED);
    this.#changed.notify();
  }

  #setAnswer(answer: Admission | undefined): void {
    const { verdict } = answer ?? {};
    this.#answer = answer;
    this.#admittedAt = verdict === 'admitted' ? this.#deps.clock.now() : -Infinity;
    if (verdict === 'admitted') this.#isUnconfirmed = false;
  }

  get #isAdmitted(): boolean {
    return this.#deps.clock.now() - this.#admittedAt < TIMING.silenceMs;
  }

  #hasMoved({ placement }: JoinedAssignment): boolean {
    return placement.address !== this.#deps.machine.address;
  }

  /** Looks for a duplicate before the agent's first report, which could win this machine the host's name. */
  async resume(): Promise<void> {
    const { assignment } = this.#store.record;
    if (isJoined(assignment) && this.#hasMoved(assignment))
      await this.#recordDuplicate(await findDuplicate(assignment, this.#deps.etcd));
  }

  async #recordDuplicate(duplicate: Duplicate | undefined): Promise<void> {
    this.#duplicate = duplicate;
    this.#hasSeenDuplicate ||= duplicate !== undefined;
    this.#noDuplicateSince = duplicate ? undefined : (this.#noDuplicateSince ?? this.#deps.clock.now());
    const ranElsewhere = duplicate?.provenAt;
    const isElsewhere = ranElsewhere !== undefined && ranElsewhere !== this.#deps.machine.address;
    if (isElsewhere && !this.#store.record.ranElsewhere) await this.#store.update({ ranElsewhere });
  }

  /** Returns why the member's etcd must not be started here. This takes seconds if no controller answers. */
  async checkStart(assignment: JoinedAssignment, signal: AbortSignal): Promise<Reason | undefined> {
    const { etcd, clock } = this.#deps;
    // A known duplicate is still checked, because this machine cannot get the host's name while that one runs.
    if (this.supersession.reason && !this.#duplicate) return this.supersession.reason;
    const hasRun = assignment.identity.hasStarted || this.#store.record.hasStarted;
    if (this.#isAdmitted && (!hasRun || this.#noDuplicateSince !== undefined)) return this.copyReason;

    const [found] = await Promise.all([
      hasRun ? findDuplicate(assignment, etcd) : undefined,
      this.#isAdmitted || this.#awaitAnswer(assignment, signal),
    ]);
    const isUndecided = !this.#isAdmitted && !this.#answer?.reason && !this.supersession.reason;
    const hasMoved = this.#hasMoved(assignment);
    const asksPeers = isUndecided && hasRun && !signal.aborted;
    await this.#recordDuplicate(
      found ?? (asksPeers ? await findDuplicateThroughPeers(assignment, hasMoved, etcd) : undefined),
    );
    const refusal = this.reasonToStop ?? this.copyReason ?? this.#answer?.reason;
    if (refusal || this.#isAdmitted) return refusal;

    // The original machine's etcd may be down only for a restart.
    const mayBeCopy = this.#hasSeenDuplicate || (hasMoved && hasRun);
    if (mayBeCopy && clock.now() - (this.#noDuplicateSince ?? 0) < TIMING.silenceMs) {
      const { host, placement } = assignment;
      return {
        code: 'copy-check-pending',
        host,
        message: `this machine makes sure that the member on ${host} no longer runs at ${placement.address} before it starts it`,
        hint: 'The member starts by itself in a few seconds, unless this machine is a copy of that one.',
      };
    }
    this.#admittedAt = clock.now();
    this.#isUnconfirmed = true;
    return undefined;
  }

  /**
   * Stores the result of {@link checkStart}. An event would pass for one from the host name's owner, so none is sent.
   */
  async recordWithheld(reason: Reason | undefined): Promise<void> {
    const { withheld, assignment } = this.#store.record;
    if (reason?.message === withheld?.message) return;
    if (reason)
      this.#deps.log.warn(
        { cluster: assignment.cluster, code: reason.code, hint: reason.hint },
        reason.message,
      );
    await this.#store.update({ withheld: reason });
  }

  #ask(runsOn?: string): Promise<Admission | undefined> {
    this.#askedAt = this.#deps.clock.now();
    return askController(
      this.#store.record.assignment,
      { boot: this.#coordinator.boot(), runsOn },
      this.#deps,
    );
  }

  /** Waits for a controller's answer. If none comes at once, it also listens for notices from a successor. */
  async #awaitAnswer(assignment: JoinedAssignment, signal: AbortSignal): Promise<void> {
    const { bus, clock, machine } = this.#deps;
    const { supersession } = this;
    const { withBusMs, withoutBusMs } = TIMING.admissionWait;
    const unsubscribe = bus.onConnect(() => this.#changed.notify());
    let listening: { since: number; stop: () => Promise<void> } | undefined;
    try {
      while (!signal.aborted && !supersession.reason) {
        const changed = this.#changed.listen();
        const answer = (await this.#ask()) ?? (await askLog(assignment, this.#deps));
        if (this.#isAdmitted) return;
        this.#setAnswer(answer);
        if (answer && answer.verdict !== 'unknown') return;
        listening ??= {
          stop: await machine.notices.listen(assignment, (notices, from) =>
            supersession.applyNotices(notices, `the host at ${from}`),
          ),
          since: clock.now(),
        };
        if (clock.now() - listening.since >= (bus.connected && !answer ? withBusMs : withoutBusMs)) return;
        void supersession.askPeers(() => true);
        await changed(TIMING.probeIntervalMs, signal);
      }
    } finally {
      unsubscribe();
      await listening?.stop();
    }
  }

  /** Asks a controller whether a running etcd may go on running. */
  async recheck({ address }: EtcdProcess): Promise<void> {
    const answer = await this.#ask(address);
    if (!answer) return;
    this.#setAnswer(answer);
    if (answer.verdict === 'duplicate') await this.#store.update({ ranElsewhere: 'another address' });
    if (this.reasonToStop) this.#onChange();
  }

  /** Checks once whether a running etcd has been superseded. It makes no request while all its peers answer. */
  async checkRunning(process: EtcdProcess): Promise<void> {
    const { bus, clock } = this.#deps;
    const { contactAgeMs, sightings } = this.#monitor.observation();
    if (!this.#answer?.reason) this.#admittedAt = clock.now();
    this.#duplicate = undefined;
    this.#noDuplicateSince ??= clock.now();
    void this.supersession.askPeers((id) => sightings.some((it) => it.id === id && it.failures > 0));
    if (contactAgeMs !== undefined)
      await this.supersession.recordQuorum(contactAgeMs, this.#isUnconfirmed || !bus.connected);
    if (this.#isChecking) return;
    this.#isChecking = true;
    try {
      if (this.#isFenced()) await this.#handleFence(process);
      else if (this.#isUnconfirmed && clock.now() - this.#askedAt > TIMING.silenceMs)
        await this.recheck(process);
    } finally {
      this.#isChecking = false;
    }
  }

  #isFenced(): boolean {
    const { alarms = [] } = this.#monitor.statusProber?.status ?? {};
    return alarms.some(
      ({ memberId }) => memberId === deriveFenceId(this.#store.record.assignment.incarnation),
    );
  }

  /** Reacts to a fencing alarm. Any client can raise an alarm, so a controller's answer overrides it. */
  async #handleFence(process: EtcdProcess): Promise<void> {
    const { incarnation, decision, adoption } = this.#store.record.assignment;
    const self = this.#monitor.statusProber?.endpoint;
    const answer = await this.#ask(process.address);
    if (answer?.verdict !== 'admitted')
      await this.supersession.applyNotices(
        [{ incarnation, generation: decision.generation + 1 }],
        'an alarm that its successor raised',
      );
    // An operator has chosen this incarnation over its successor.
    else if (adoption && self)
      await orError(this.#deps.etcd.disarm(self, deriveFenceId(incarnation), 'CORRUPT'));
  }
}
