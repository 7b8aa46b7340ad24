import { z } from 'zod';
import type { Entry } from '../contracts/log.ts';
import { type Parsed, parseBody } from '../contracts/parse.ts';
import { Report } from '../contracts/report.ts';
import { Bulletin } from '../contracts/snapshots.ts';
import { subjects } from '../contracts/subjects.ts';
import { TIMING } from '../contracts/timing.ts';
import { type Change, Fleet } from '../domain/fleet.ts';
import { Reports } from '../domain/reports.ts';
import type { Hearing, World } from '../domain/world.ts';
import { Bell } from '../runtime/bell.ts';
import { sleep } from '../runtime/clock.ts';
import type { Runtime } from '../runtime/runtime.ts';
import { type Bus, BusError } from './bus.ts';
import { Shelves } from './shelves.ts';
import { tail } from './tail.ts';

const FAILURES_TO_WARN = 5;

/** Reports are most of what a mirror reads. */
const CompiledReport = z.compile(Report);
let lastRead: { body: string; report: Parsed<Report> } | undefined;

/** The controller and the projector of one server hear each report in turn, and it is read once for both. */
function readReport(body: string): Parsed<Report> {
  if (lastRead?.body !== body) lastRead = { body, report: parseBody(CompiledReport, body, Infinity) };
  return lastRead.report;
}

export interface MirrorHooks {
  /** Runs before each attempt to read the log. */
  prepare?(): Promise<void>;
  /** An entry that is news, as opposed to the history that is replayed at the start. */
  onEntry?(change: Change, entry: Entry): void;
  /** Every entry, history included, right after it has been folded. */
  onFold?(change: Change, entry: Entry): void;
  /** The log has lost entries, and is about to be read again from its start. */
  onRewind?(): void;
  onReport?(report: Report): void;
  /** What is said of this cluster's snapshots has changed. */
  onShelf?(cluster: string): void;
}

/** A service's own copy of what is known: the log, folded, and each agent's latest report. */
export class Mirror {
  /** Rings when an entry, a report or a changed shelf has arrived. */
  readonly changed: Bell;
  readonly #bus: Bus;
  readonly #runtime: Runtime;
  readonly #hooks: MirrorHooks;
  readonly #reports = new Reports();
  readonly #shelves = new Shelves();
  #fleet = new Fleet();
  /** Where the log ended when reading last began. Undefined during an outage. */
  #openedAtSeq: number | undefined;
  #rollCalledAt = 0;
  #rollAnswered = false;
  #awakeAt: number;

  constructor(bus: Bus, runtime: Runtime, hooks: MirrorHooks = {}) {
    this.#bus = bus;
    this.#runtime = runtime;
    this.#hooks = hooks;
    this.changed = new Bell(runtime.clock);
    this.#awakeAt = runtime.clock.now();
  }

  get fleet(): Fleet {
    return this.#fleet;
  }

  /** Whether the log has been read up to date, and the agents have had their chance to answer the roll call. */
  get current(): boolean {
    this.#noticeStall();
    if (!this.#caughtUp) return false;
    if (!this.#rollAnswered) {
      const { now, host } = this.world();
      const waitedMs = now - this.#rollCalledAt;
      // A report from before an outage is no answer, however fresh it still looks.
      const hasAnswered = (hearing: Hearing) => hearing.presence === 'online' && hearing.ageMs <= waitedMs;
      this.#rollAnswered =
        waitedMs >= TIMING.rollCallMs ||
        [...this.#fleet.hosts.keys()].every((name) => hasAnswered(host(name)));
    }
    return this.#rollAnswered;
  }

  get #caughtUp(): boolean {
    return this.#openedAtSeq !== undefined && this.#fleet.seq >= this.#openedAtSeq;
  }

  world(reports = this.#reports): World {
    const { clock } = this.#runtime;
    const now = clock.now();
    const fleet = this.#fleet;
    const listenedMs = now - this.#rollCalledAt;
    return {
      fleet,
      now,
      wall: clock.wall(),
      host: (name) => reports.about(name, fleet.hosts.get(name), now, listenedMs),
      stranded: () => reports.stranded(now),
      shelf: (cluster) => this.#shelves.of(cluster, now),
    };
  }

  /** Waits until this copy is current and holds the entry `seq`. */
  async reach(seq: number, timeoutMs: number = TIMING.requestTimeoutMs): Promise<void> {
    const reached = () => this.current && this.#fleet.seq >= seq;
    if (await this.changed.until(reached, timeoutMs, this.#runtime.signal)) return;
    throw new BusError(`the event log has been read to ${this.#fleet.seq}, not yet to ${seq}`);
  }

  /** Waits until this copy holds all that the log holds now. */
  async catchUp(): Promise<void> {
    await this.reach(await this.#bus.log.lastSeq());
  }

  /** Has these hosts' agents look at their members of a cluster now, and gives what they then saw, for {@link world}. */
  async probe(cluster: string, hosts: string[]): Promise<Reports> {
    const { clock } = this.#runtime;
    const fresh = new Reports();
    const ask = async (host: string) => {
      const hearing = this.world().host(host);
      if (hearing.presence !== 'online') return;
      try {
        const answer = await this.#bus.request(
          subjects.probe(host, hearing.report.boot),
          { cluster },
          TIMING.requestTimeoutMs,
        );
        const report = readReport(answer);
        if (report.ok) fresh.record(report.value, clock.now(), clock.wall());
      } catch (error) {
        // An agent that does not answer is no evidence either way.
        if (!(error instanceof BusError)) throw error;
      }
    };
    await Promise.all([...new Set(hosts)].map(ask));
    return fresh;
  }

  async run(): Promise<void> {
    const subscriptions = [
      this.#bus.subscribe(subjects.report('*'), ({ subject, body }) => this.#hear(subject, body)),
      this.#bus.subscribe(subjects.shelves, ({ body }) => this.#hearKeeper(body)),
    ];
    try {
      await Promise.all([this.#follow(), this.#stayAwake()]);
    } finally {
      for (const unsubscribe of subscriptions) unsubscribe();
    }
  }

  async #follow(): Promise<void> {
    const { log } = this.#runtime;
    let failures = 0;
    for await (const item of tail(this.#bus, 1, this.#runtime, this.#hooks.prepare)) {
      switch (item.kind) {
        case 'entry':
          this.#fold(item.entry);
          break;
        case 'opened':
          this.#openedAtSeq = item.lastSeq;
          failures = 0;
          this.#callRoll();
          break;
        case 'outage':
          // While the bus is away that is the news. With the bus there, JetStream is off, or starting.
          if (this.#bus.connected && ++failures === FAILURES_TO_WARN) {
            log.warn(
              `cannot read the event log: ${item.error.message}. Is JetStream on, and a controller running?`,
            );
          }
          this.#openedAtSeq = undefined;
          break;
        case 'rewound':
          log.warn('the event log has lost entries that it held before; reading it again from the start');
          this.#fleet = new Fleet();
          this.#hooks.onRewind?.();
          break;
      }
      this.changed.ring();
    }
  }

  async #stayAwake(): Promise<void> {
    const { clock, signal } = this.#runtime;
    while (!signal.aborted) {
      this.#noticeStall();
      await sleep(clock, TIMING.sweepMs, signal);
    }
  }

  /** A process that was itself stopped for a while has heard nothing, which is not the agents' silence. */
  #noticeStall(): void {
    const now = this.#runtime.clock.now();
    const stalled = now - this.#awakeAt > TIMING.sweepMs + TIMING.heartbeatMs;
    this.#awakeAt = now;
    if (stalled) this.#callRoll();
  }

  #callRoll(): void {
    const { clock } = this.#runtime;
    this.#rollCalledAt = clock.now();
    this.#rollAnswered = false;
    this.#bus.publish(subjects.rollCall, {});
    // A timer may fire a moment before the clock says that it is due.
    clock.after(TIMING.rollCallMs + 5, () => this.changed.ring());
  }

  #fold(entry: Entry): void {
    const news = this.#caughtUp;
    const change = this.#fleet.apply(entry);
    this.#hooks.onFold?.(change, entry);
    if (news) this.#hooks.onEntry?.(change, entry);
  }

  #hearKeeper(body: string): void {
    const bulletin = parseBody(Bulletin, body, Infinity);
    if (!bulletin.ok) {
      this.#runtime.log.warn(`ignored a list of snapshots: ${bulletin.error.message}`);
      return;
    }
    const changed = this.#shelves.record(bulletin.value, this.#runtime.clock.now());
    for (const cluster of changed) this.#hooks.onShelf?.(cluster);
    if (changed.length > 0) this.changed.ring();
  }

  #hear(subject: string, body: string): void {
    const report = readReport(body);
    if (!report.ok || subjects.report(report.value.host) !== subject) {
      const why = report.ok ? 'it names another host' : report.error.message;
      this.#runtime.log.warn({ subject }, `ignored a report: ${why}`);
      return;
    }
    const { clock } = this.#runtime;
    if (!this.#reports.record(report.value, clock.now(), clock.wall())) return;
    this.#hooks.onReport?.(report.value);
    this.changed.ring();
  }
}
