import type { Message } from '../../shared/bus/bus.ts';
import type { Assignment } from '../../shared/contracts/assignment.ts';
import { errorMessage, Reason, refuse } from '../../shared/contracts/errors.ts';
import { parseBody } from '../../shared/contracts/parse.ts';
import { ProbeRequest } from '../../shared/contracts/report.ts';
import { subjects } from '../../shared/contracts/subjects.ts';
import { SurveyRequest } from '../../shared/contracts/survey.ts';
import { TIMING } from '../../shared/contracts/timing.ts';
import { overlap } from '../../shared/domain/model/ports.ts';
import { KeyedMutex } from '../../shared/runtime/keyed-mutex.ts';
import { Throttle } from '../../shared/runtime/throttle.ts';
import { agentError } from './agent-error.ts';
import type { AgentDeps } from './deps.ts';
import type { HostCoordinator } from './host-coordinator.ts';
import { LocalMember } from './member/member.ts';
import { isObserved, isReleased, type MemberRecord } from './member/record.ts';
import { repeatRetirement } from './member/retirement.ts';
import { StartQueue } from './member/start-queue.ts';
import { MemberStore } from './member/store.ts';
import { Reporter } from './reporter.ts';
import { serveSnapshots } from './snapshots/serve.ts';
import { serveChanges } from './snapshots/serve-changes.ts';
import { serveVerifications } from './snapshots/serve-verify.ts';
import { type MessageProblem, readAssignment, requestProblem, UnreadableMessages } from './unknown-fields.ts';

/** How many retired members keep their records, so that a late assignment cannot start them again. */
const RETIRED_KEPT = 64;

const isStarting = ({ stage }: MemberRecord): boolean =>
  stage === 'accepted' || stage === 'started' || stage === 'learner';

/** Lists the subjects that this version knows for one run of an agent. One that ends in `-` is a prefix for an id. */
const knownSubjects = (host: string, boot: string): string[] =>
  Object.values<unknown>(subjects).flatMap((subject) =>
    typeof subject === 'function' && subject.length >= 2 ? subject(host, boot, '') : [],
  );

/** Runs a host's etcd processes according to their assignments, and reports what it observes. */
export class Agent {
  readonly #deps: AgentDeps;
  readonly #members = new Map<string, LocalMember>();
  readonly #reporter: Reporter;
  readonly #reports: Throttle;
  readonly #coordinator: HostCoordinator;
  readonly #mutex = new KeyedMutex();
  readonly #loops: Promise<void>[] = [];
  /** When a controller began to send assignments again for each retired member. See `#repeatLastEvent`. */
  readonly #firstAskedAt = new Map<string, number>();
  readonly #unreadable: UnreadableMessages;
  #lastRejection: string | undefined;

  constructor(deps: AgentDeps) {
    this.#deps = deps;
    this.#unreadable = new UnreadableMessages(deps.machine.host, deps.clock);
    this.#coordinator = {
      firstStarts: new StartQueue(deps.clock),
      boot: () => this.#reporter.boot,
      report: () => this.#reports.request(),
      pollMs: () =>
        TIMING.pendingProbeMs *
        Math.max(1, this.#active().filter(({ store }) => isStarting(store.record)).length),
      slowdown: () => {
        const { beyondMembers, most } = TIMING.slowdown;
        return Math.min(most, Math.max(1, this.#active().length / beyondMembers));
      },
      portsInUse: ({ placement }) =>
        this.#active().some(
          ({ supervisor: { assignment } }) =>
            assignment.intent === 'retire' && overlap(assignment.placement, placement),
        ),
    };
    this.#reporter = new Reporter(deps, {
      observations: () => this.#active().map((member) => member.observation()),
      released: () =>
        [...this.#members.values()]
          .map(({ store }) => store.record)
          .filter(isReleased)
          .map(({ assignment }) => assignment),
      setAside: () =>
        [...this.#members].flatMap(([member, { store }]) => {
          const folder = store.record.retired?.setAside;
          return folder === undefined ? [] : { member, folder };
        }),
      overdue: () =>
        this.#active().flatMap(({ monitor }) => (monitor.statusProber?.isOverdue ? monitor : [])),
      notUnderstood: () => this.#unreadable.current(),
      heldPorts: () =>
        this.#active()
          .map(({ supervisor }) => supervisor.assignment.placement)
          .flatMap(({ clientPort, peerPort }) => [clientPort, peerPort]),
    });
    const { perMemberMs, maxMs } = TIMING.reportGap;
    this.#reports = new Throttle(
      deps,
      () => Math.min(maxMs, perMemberMs * (this.#active().length - 1)),
      () => this.#reporter.send('if-changed'),
    );
  }

  /** The id of this run of the agent, under which the controller addresses it. */
  get boot(): string {
    return this.#reporter.boot;
  }

  #active(): LocalMember[] {
    return [...this.#members.values()].filter(({ store }) => !store.record.retired);
  }

  #findActive(member: string): LocalMember | undefined {
    return this.#active().find(({ store }) => store.record.assignment.member === member);
  }

  /** Runs until the signal aborts, and leaves every etcd running. */
  async run(): Promise<void> {
    const { machine } = this.#deps;
    const { boot } = this.#reporter;
    for (const record of await this.#load())
      this.#addMember(new MemberStore(record, this.#deps, this.#coordinator.report));
    await Promise.all([...this.#members.values()].map((member) => member.resume()));
    for (const member of this.#members.values()) this.#loops.push(member.run());

    const subscriptions = [
      this.#serveRequests(),
      serveSnapshots(this.#deps, boot, {
        running: (member) => this.#findActive(member)?.endpoint,
        salvage: (member, signal) => {
          const assignment = this.#findActive(member)?.store.record.assignment;
          return assignment && machine.restorer.salvage(assignment, signal);
        },
      }),
      serveChanges(this.#deps, boot, (member) => {
        const { endpoint, store } = this.#findActive(member) ?? {};
        return endpoint && store && { endpoint, incarnation: store.record.assignment.incarnation };
      }),
      serveVerifications(this.#deps, boot),
    ];
    await this.#reporter.run();
    await Promise.all(subscriptions.map((unsubscribe) => unsubscribe()));
    await this.#mutex.idle();
    await Promise.all(this.#loops);
  }

  /** Stops this host's etcd processes. Call it after {@link run} has ended. The next run starts them again. */
  async shutDownMembers(): Promise<void> {
    await Promise.all(this.#active().map((member) => member.shutDown()));
  }

  async #load(): Promise<MemberRecord[]> {
    const { machine } = this.#deps;
    const records = await machine.loadRecords();
    const expired = records
      .filter(
        (record) =>
          record.retired && !record.retired.servedLate && record.outbox.length === 0 && !isReleased(record),
      )
      .sort((a, b) => (a.delivered?.seq ?? 0) - (b.delivered?.seq ?? 0))
      .slice(0, -RETIRED_KEPT);
    for (const record of expired) await machine.dropRecord(record);
    return records.filter((record) => !expired.includes(record));
  }

  #addMember(store: MemberStore): LocalMember {
    const member = new LocalMember(store, this.#deps, this.#coordinator);
    this.#members.set(store.record.assignment.member, member);
    return member;
  }

  #reportUnreadable(topic: string, problem: MessageProblem, cluster?: string): Reason {
    const logged = this.#unreadable.current().map(({ reason }) => reason.message);
    const reason = this.#unreadable.note(topic, problem, cluster);
    if (logged.includes(reason.message)) return reason;
    this.#deps.log.warn({ cluster, code: reason.code, hint: reason.hint }, reason.message);
    this.#reporter.send('now');
    return reason;
  }

  /** Subscribes to unknown requests too, because a request with no subscriber would make the agent seem gone. */
  #serveRequests(): () => void {
    const { bus, machine } = this.#deps;
    const run = [machine.host, this.#reporter.boot] as const;
    const prefix = subjects.assign(...run).replace(/[^.]+$/, '');
    const known = knownSubjects(...run);
    return bus.subscribe(`${prefix}*`, (message) => {
      const { subject } = message;
      if (subject === subjects.assign(...run)) return this.#onAssignment(message);
      if (subject === subjects.probe(...run)) return this.#onProbe(message);
      if (subject === subjects.surveyEtcd(...run)) return this.#onSurvey(message);
      if (subject === subjects.turnAway(...run)) return this.#onRejected(message);
      // Other parts of the agent subscribe to these subjects themselves.
      if (known.some((it) => (it.endsWith('-') ? subject.startsWith(it) : subject === it))) return;
      const problem = requestProblem(subject.slice(prefix.length), 'there is no such request');
      message.reply(refuse(this.#reportUnreadable(subject, problem)));
    });
  }

  #onAssignment({ body }: Message): void {
    const { log, machine, signal } = this.#deps;
    const { about, assignment, problem } = readAssignment(body);
    if (assignment && assignment.host !== machine.host) {
      log.warn('ignored an assignment: it is for another host');
      return;
    }
    const topic = `assignment ${about.member}`;
    if (problem) this.#reportUnreadable(topic, problem, about.cluster);
    else this.#unreadable.clear(topic);
    if (!assignment) return;
    this.#lastRejection = undefined;
    // The controller resends an assignment until a report shows it, so one that cannot be stored is not lost.
    this.#mutex
      .run(assignment.member, async () => (signal.aborted ? undefined : this.#applyAssignment(assignment)))
      .catch((error) =>
        log.error({ cluster: assignment.cluster }, `cannot store an assignment: ${errorMessage(error)}`),
      );
  }

  async #applyAssignment(assignment: Assignment): Promise<void> {
    const known = this.#members.get(assignment.member);
    if (known?.store.record.retired) return this.#repeatLastEvent(known.store, assignment);
    if (known) return known.assign(assignment);

    const store = await MemberStore.accept(
      { ...assignment, step: undefined },
      this.#deps,
      this.#coordinator.report,
    );
    const member = this.#addMember(store);
    member.assign(assignment);
    // etcd may already be running if this machine was given the host's data volume, or lost its agent folder.
    if (assignment.placement.agent !== this.#deps.machine.agent || assignment.identity?.hasStarted)
      await member.supervisor.launcher.reattach();
    this.#loops.push(member.run());
  }

  /** Announces a retired member's last event again. If a controller keeps asking, the log must have lost it. */
  async #repeatLastEvent(store: MemberStore, { intent }: Assignment): Promise<void> {
    const { assignment, outbox } = store.record;
    const now = this.#deps.clock.now();
    const firstAskedAt = this.#firstAskedAt.get(assignment.member) ?? now;
    this.#firstAskedAt.set(assignment.member, firstAskedAt);
    if (outbox.length > 0 || now - firstAskedAt < TIMING.silenceMs) return;
    this.#firstAskedAt.delete(assignment.member);
    await repeatRetirement(store, intent);
  }

  async #onProbe(message: Message): Promise<void> {
    const request = parseBody(ProbeRequest, message.body);
    if (!request.ok) {
      const problem = requestProblem('probe', request.error.message);
      return message.reply(refuse(this.#reportUnreadable(message.subject, problem)));
    }
    const { cluster } = request.value;
    const asked = this.#active().filter(
      ({ supervisor }) => cluster === undefined || supervisor.assignment.cluster === cluster,
    );
    const [observations] = await Promise.all([
      Promise.all(asked.map((member) => member.freshObservation())),
      this.#reporter.findPrograms(),
      // A host with no member of the cluster is probed because it is about to be given ports for one.
      asked.length === 0 && this.#reporter.survey(),
    ]);
    // The report is sent first, so that a caller who passes a gate finds the evidence for it in the view.
    await this.#reporter.flush();
    message.reply(this.#reporter.compose(observations));
  }

  async #onSurvey(message: Message): Promise<void> {
    const { machine } = this.#deps;
    const request = parseBody(SurveyRequest, message.body, Infinity);
    if (!request.ok) return message.reply(request);
    const own = this.#active().flatMap(({ store }) =>
      isObserved(store.record) ? [] : store.record.assignment,
    );
    const failed = (error: unknown) =>
      refuse(agentError(machine.host, `cannot look for etcd: ${errorMessage(error)}`));
    message.reply(await machine.imports.survey(request.value, own).catch(failed));
  }

  #onRejected({ body }: Message): void {
    for (const { supervisor } of this.#active()) {
      const { process } = supervisor.launcher;
      if (process) void supervisor.admission.recheck(process);
    }
    const reason = parseBody(Reason, body);
    if (!reason.ok || reason.value.message === this.#lastRejection) return;
    this.#lastRejection = reason.value.message;
    this.#deps.log.error({ code: reason.value.code, hint: reason.value.hint }, reason.value.message);
  }
}
