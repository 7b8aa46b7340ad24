import * as z from 'zod';
import { type Bus, BusError, type Message } from '../bus/bus.ts';
import { LIMITS } from '../contracts/limits.ts';
import { type Parsed, parseBody } from '../contracts/parse.ts';
import { Report } from '../contracts/report.ts';
import { SchedulerHeartbeat } from '../contracts/snapshots.ts';
import { subjects } from '../contracts/subjects.ts';
import { TIMING } from '../contracts/timing.ts';
import type { Fleet } from '../domain/model/fleet.ts';
import type { AgentStatus, PlannerInput } from '../domain/model/planner-input.ts';
import { redialSpreadMs } from '../domain/model/redial.ts';
import { checkReportSender, checkReportSize } from '../domain/model/report-check.ts';
import { Reports } from '../domain/model/reports.ts';
import { sleep } from '../runtime/clock.ts';
import { Notifier } from '../runtime/notifier.ts';
import { RateLimiter } from '../runtime/rate.ts';
import type { Runtime } from '../runtime/runtime.ts';
import { LogReader, type LogReaderOptions } from './log-reader.ts';
import { SERVER_FAULTS, ServerFaults } from './server-faults.ts';
import { SnapshotStatusCache } from './snapshot-status.ts';

/** The schema is compiled, since reports are most of what a state cache reads. */
const CompiledReport = z.compile(Report);
let lastRead: { body: string; report: Parsed<Report> } | undefined;

/** Caches the last result, since a server's controller and projector parse the same report one after the other. */
function readReport(body: string): Parsed<Report> {
  if (lastRead?.body !== body) lastRead = { body, report: parseBody(CompiledReport, body, Infinity) };
  return lastRead.report;
}

/** Limits the warnings about a host that keeps sending unusable reports. */
const WARNING_RATE = { perSecond: 1 / 60, burst: 10 };

interface StateCacheHooks extends LogReaderOptions {
  /** `news` is false if the report differs from the last one only in fields that change all the time. */
  onReport?(report: Report, news: boolean): void;
  /** Called when a cluster's snapshot status has changed. */
  onSnapshotStatus?(cluster: string): void;
}

/** A service's own copy of the state: the folded log, each agent's latest report, and the snapshot statuses. */
export class StateCache {
  /** Notifies when a log entry, a changed report or a changed snapshot status arrives. */
  readonly changed: Notifier;
  readonly #bus: Bus;
  readonly #runtime: Runtime;
  readonly #hooks: StateCacheHooks;
  readonly #reports = new Reports();
  readonly #snapshotStatuses = new SnapshotStatusCache();
  readonly #faults = new ServerFaults();
  readonly #reader: LogReader;
  readonly #clusterNotifiers = new Map<string, Notifier>();
  readonly #reportRate: RateLimiter;
  readonly #reportVolume: RateLimiter;
  readonly #warningRate: RateLimiter;
  #rollCalledAt = 0;
  /** The hosts that have reported since the roll call. It is undefined once the roll call is over. */
  #answered: Set<string> | undefined = new Set();
  #awakeAt: number;

  constructor(bus: Bus, runtime: Runtime, hooks: StateCacheHooks = {}) {
    this.#bus = bus;
    this.#runtime = runtime;
    this.#hooks = hooks;
    this.#reader = new LogReader(bus, runtime, {
      ...hooks,
      onEntry: (change, entry) => {
        if (change.kind === 'cluster') this.#clusterNotifiers.get(change.name)?.notify();
        if (change.kind === 'host') this.#notifyClustersOn(change.name);
        hooks.onEntry?.(change, entry);
      },
    });
    this.#reportRate = new RateLimiter(LIMITS.reportRate, runtime.clock, (subject) =>
      runtime.log.warn(
        { subject },
        `more than ${LIMITS.reportRate.perSecond} reports a second: skipping some`,
      ),
    );
    this.#reportVolume = new RateLimiter(LIMITS.reportVolume, runtime.clock, (subject) =>
      runtime.log.warn(
        { subject },
        `more than ${LIMITS.reportVolume.perSecond} characters of reports a second: skipping some`,
      ),
    );
    this.#warningRate = new RateLimiter(WARNING_RATE, runtime.clock, (host) =>
      runtime.log.warn({ host }, 'more reports are ignored than are logged'),
    );
    this.changed = new Notifier(runtime.clock);
    this.#awakeAt = runtime.clock.now();
  }

  get fleet(): Fleet {
    return this.#reader.fleet;
  }

  /** Whether the log has been read to its end, and the agents have had time to answer the roll call. */
  get current(): boolean {
    this.#detectStall();
    if (!this.#reader.caughtUp) return false;
    const answered = this.#answered;
    if (!answered) return true;
    const { fleet, now, host } = this.input();
    const waitedMs = now - this.#rollCalledAt;
    // A report from before the roll call is no answer, however fresh. Nor is one from a duplicate agent.
    const hasAnswered = (agentStatus: AgentStatus) =>
      agentStatus.presence === 'online' && agentStatus.ageMs <= waitedMs;
    const over =
      waitedMs >= TIMING.rollCallMs ||
      (answered.size >= fleet.hosts.size && [...fleet.hosts.keys()].every((name) => hasAnswered(host(name))));
    if (over) this.#answered = undefined;
    return over;
  }

  /** Returns a notifier for everything that concerns this cluster, heartbeats included, and for nothing else. */
  clusterNotifier(cluster: string | undefined): Notifier {
    if (cluster === undefined || !this.fleet.clusters.has(cluster)) return this.changed;
    const notifier = this.#clusterNotifiers.get(cluster) ?? new Notifier(this.#runtime.clock);
    this.#clusterNotifiers.set(cluster, notifier);
    return notifier;
  }

  #notifyClustersOn(host: string): void {
    for (const { name } of this.fleet.clustersOn(host)) this.#clusterNotifiers.get(name)?.notify();
  }

  input(reports = this.#reports): PlannerInput {
    const { clock } = this.#runtime;
    const now = clock.now();
    const { fleet } = this;
    // An agent that is still waiting to redial after an outage does not count as silent.
    const listenedMs = now - this.#rollCalledAt - redialSpreadMs(fleet);
    return {
      fleet,
      now,
      wall: clock.wall(),
      host: (name) => reports.agentStatus(name, fleet.hosts.get(name), now, listenedMs),
      stranded: () => reports.stranded(now),
      serverFaults: this.#faults.at(now),
      snapshotStatus: (cluster) => this.#snapshotStatuses.get(cluster, now),
    };
  }

  /** Whether this cache is current and holds the entry `seq`. */
  hasReached(seq: number): boolean {
    return this.current && this.fleet.seq >= seq;
  }

  /** Waits until {@link hasReached} is true. */
  async reach(seq: number, timeoutMs: number = TIMING.requestTimeoutMs): Promise<void> {
    if (await this.changed.until(() => this.hasReached(seq), timeoutMs, this.#runtime.signal)) return;
    throw new BusError(`the event log has been read to ${this.fleet.seq}, not yet to ${seq}`);
  }

  /** Waits until this cache has everything that the log holds at this moment. */
  async catchUp(): Promise<void> {
    await this.reach(await this.#bus.log.lastSeq());
  }

  /** Asks these hosts' agents to probe their members of a cluster. Returns the fresh reports, for {@link input}. */
  async probe(
    cluster: string,
    hosts: string[],
    timeoutMs: number = TIMING.requestTimeoutMs,
  ): Promise<Reports> {
    const { clock } = this.#runtime;
    const fresh = new Reports();
    const ask = async (host: string) => {
      const agentStatus = this.input().host(host);
      if (agentStatus.presence !== 'online') return;
      try {
        const { boot } = agentStatus.report;
        const report = readReport(
          await this.#bus.request(subjects.probe(host, boot), { cluster }, timeoutMs),
        );
        if (!report.ok) return;
        const objection =
          checkReportSender(report.value, host) ??
          (report.value.boot === boot ? undefined : 'it is from another run of the agent');
        if (objection) this.#ignore(host, objection);
        else fresh.record(report.value, clock.now(), clock.wall());
      } catch (error) {
        // An agent that does not answer is left out, since that says nothing about its member.
        if (!(error instanceof BusError)) throw error;
      }
    };
    await Promise.all([...new Set(hosts)].map(ask));
    return fresh;
  }

  async run(): Promise<void> {
    const subscriptions = [
      this.#bus.subscribe(subjects.report('*'), (message) => this.#onReportMessage(message)),
      this.#bus.subscribe(subjects.snapshotStatuses, ({ body }) => this.#onSchedulerHeartbeat(body)),
      this.#bus.subscribe(SERVER_FAULTS, ({ body }) => {
        if (this.#faults.record(body, this.#runtime.clock.now())) this.changed.notify();
      }),
    ];
    try {
      await Promise.all([
        this.#reader.run({ onOpened: () => this.#callRoll(), onProgress: () => this.changed.notify() }),
        this.#stallCheckLoop(),
      ]);
    } finally {
      for (const unsubscribe of subscriptions) unsubscribe();
    }
  }

  async #stallCheckLoop(): Promise<void> {
    const { clock, signal } = this.#runtime;
    while (!signal.aborted) {
      this.#detectStall();
      await sleep(clock, TIMING.sweepMs, signal);
    }
  }

  /** Calls the roll again if this process was suspended, so that the gap is not taken for the agents' silence. */
  #detectStall(): void {
    const now = this.#runtime.clock.now();
    const stalled = now - this.#awakeAt > TIMING.sweepMs + TIMING.heartbeatMs;
    this.#awakeAt = now;
    if (stalled) this.#callRoll();
  }

  #callRoll(): void {
    const { clock } = this.#runtime;
    this.#rollCalledAt = clock.now();
    this.#answered = new Set();
    this.#bus.publish(subjects.rollCall, {});
    // A timer may fire a moment before the clock says that it is due.
    clock.after(TIMING.rollCallMs + 5, () => this.changed.notify());
  }

  #onSchedulerHeartbeat(body: string): void {
    const heartbeat = parseBody(SchedulerHeartbeat, body, Infinity);
    if (!heartbeat.ok) {
      this.#runtime.log.warn(`ignored a list of snapshots: ${heartbeat.error.message}`);
      return;
    }
    const changed = this.#snapshotStatuses.record(heartbeat.value, this.#runtime.clock.now());
    for (const cluster of changed) {
      this.#hooks.onSnapshotStatus?.(cluster);
      this.#clusterNotifiers.get(cluster)?.notify();
    }
    if (changed.length > 0) this.changed.notify();
  }

  #ignore(host: string, why: string): void {
    if (this.#warningRate.admits(host)) this.#runtime.log.warn({ host }, `ignored a report: ${why}`);
  }

  #onReportMessage(message: Message): void {
    const { subject, caller } = message;
    // An agent expects no reply. If a sender does, the bus keeps its reply route for a day unless it is answered.
    if (caller) message.reply({ ok: true });
    if (!this.#reportRate.admits(subject)) return;
    const { body } = message;
    if (!this.#reportVolume.admits(subject, body.length)) return;
    const host = subject.split('.')[2] ?? '';
    const report = readReport(body);
    const objection = report.ok
      ? (checkReportSender(report.value, host) ?? checkReportSize(report.value, body.length))
      : report.error.message;
    if (objection !== undefined) this.#ignore(host, objection);
    else if (report.ok) this.#record(report.value);
  }

  #record(report: Report): void {
    const { host } = report;
    const { clock } = this.#runtime;
    const heard = this.#reports.record(report, clock.now(), clock.wall());
    if (heard === 'overtaken') return;
    this.#answered?.add(host);
    this.#hooks.onReport?.(report, heard === 'news');
    this.#notifyClustersOn(host);
    if (heard === 'news' || this.#answered) this.changed.notify();
  }
}
