import { type Bus, BusError } from '../../shared/bus/bus.ts';
import { tail } from '../../shared/bus/tail.ts';
import type { Grant } from '../../shared/contracts/access.ts';
import { hasExpired, hasLimits } from '../../shared/contracts/grant-limits.ts';
import type { Entry } from '../../shared/contracts/log.ts';
import { subjects } from '../../shared/contracts/subjects.ts';
import { TIMING } from '../../shared/contracts/timing.ts';
import { type Grants, supersedes, toAccessEvent } from '../../shared/domain/access/grants.ts';
import { GrantReader } from '../../shared/domain/access/log.ts';
import { sleep } from '../../shared/runtime/clock.ts';
import { Notifier } from '../../shared/runtime/notifier.ts';
import type { Runtime } from '../../shared/runtime/runtime.ts';

/** A batch is small enough for all its appends to be synced within one request timeout. */
const RECORD_BATCH = 25;

/** The grants that a server knows: those that it started with, plus those in the log. It never forgets one. */
export class GrantStore {
  readonly changed: Notifier;
  /** Counts the changes to {@link grants}, and to which of them have expired. */
  revision = 0;
  readonly #bus: Bus;
  readonly #runtime: Runtime;
  readonly #grants: Map<string, Grant>;
  readonly #lastSeqBySubject = new Map<string, number>();
  /** The names whose grant the log lacks. */
  #unlogged: Set<string>;
  #reader = new GrantReader();
  #seq = 0;
  #openedAtSeq: number | undefined;

  constructor(bus: Bus, grants: Grants, runtime: Runtime) {
    this.#bus = bus;
    this.#runtime = runtime;
    this.#grants = new Map(grants);
    this.#unlogged = new Set(grants.keys());
    this.changed = new Notifier(runtime.clock);
  }

  get grants(): Grants {
    return this.#grants;
  }

  /** Whether the log has been read to its end. Until then, a revocation may still be unread. */
  get current(): boolean {
    return this.#openedAtSeq !== undefined && this.#seq >= this.#openedAtSeq;
  }

  get unlogged(): Grant[] {
    return [...this.#unlogged].flatMap((name) => this.#grants.get(name) ?? []);
  }

  /** Waits until everything that the log holds at this moment has been read. */
  async catchUp(): Promise<void> {
    await this.#reach(await this.#bus.log.lastSeq());
  }

  /** Appends a grant unless its name has a newer event. Returns whether it did, once {@link grants} shows that. */
  record(grant: Grant): Promise<boolean> {
    return this.#prepareAppend(grant)();
  }

  /** Appends grants for distinct names in batches. Stops and returns false if one of the names has a newer event. */
  async recordAll(grants: Grant[]): Promise<boolean> {
    // Each append is conditional on the log as it was when the grants were decided, not when its batch is sent.
    const appends = grants.map((grant) => this.#prepareAppend(grant));
    while (appends.length > 0) {
      const recorded = await Promise.all(appends.splice(0, RECORD_BATCH).map((append) => append()));
      if (recorded.includes(false)) return false;
    }
    return true;
  }

  #prepareAppend(grant: Grant): () => Promise<boolean> {
    const subject = subjects.accessEvent(grant.name);
    const lastSeq = this.#lastSeqBySubject.get(subject) ?? 0;
    return async () => {
      const seq = await this.#bus.log.appendAfter(subject, toAccessEvent(grant), lastSeq);
      await (seq === 'conflict' ? this.catchUp() : this.#reach(seq));
      return seq !== 'conflict';
    };
  }

  async #reach(seq: number): Promise<void> {
    const reached = () => this.current && this.#seq >= seq;
    if (await this.changed.until(reached, TIMING.requestTimeoutMs, this.#runtime.signal)) return;
    throw new BusError(`the event log has been read to ${this.#seq}, not yet to ${seq}`);
  }

  /** Follows the log. `prepare` runs before each attempt to read it. */
  async run(prepare?: () => Promise<void>): Promise<void> {
    const filters = [subjects.accessEvent('>')];
    for await (const item of tail(this.#bus, this.#runtime, { filters, prepare })) {
      if (item.kind === 'entries') for (const entry of item.entries) this.#fold(entry);
      else this.#openedAtSeq = item.kind === 'opened' ? item.lastSeq : undefined;
      if (item.kind === 'rewound') {
        this.#seq = 0;
        this.#reader = new GrantReader();
        this.#lastSeqBySubject.clear();
        this.#unlogged = new Set(this.#grants.keys());
      }
      if (this.current) this.changed.notify();
    }
  }

  /** Counts an expiry as a change, until the signal aborts. It polls, since the wall clock can be set either way. */
  async watchExpiry(): Promise<void> {
    const { clock, signal } = this.#runtime;
    for (let before = ''; !signal.aborted; await sleep(clock, TIMING.sweepMs, signal)) {
      const nowMs = clock.wall().getTime();
      const expired = [...this.#grants.values()].filter(
        (grant) => !grant.revoked && hasExpired(grant, nowMs),
      );
      const now = expired.map(({ id }) => id).join();
      if (now === before) continue;
      before = now;
      this.revision += 1;
      this.changed.notify();
    }
  }

  #fold(entry: Entry): void {
    this.#seq = entry.seq;
    if (!entry.subject.startsWith(subjects.accessEvent(''))) return;
    this.#lastSeqBySubject.set(entry.subject, entry.seq);
    const grant = this.#reader.read(entry);
    if (!grant) return;
    const known = this.#grants.get(grant.name);
    // Every server that starts without a grants file creates a first operator. The one in the log wins.
    const duplicate =
      known?.number === 1 && !known.revoked && known.id !== grant.id && this.#unlogged.has(grant.name);
    // The grants file was written by a release that did not understand this event, but this release does.
    const understood = known?.held === 'newer' && known.id === grant.id && known.number === grant.number;
    // Release 0.1.0 drops a grant's limits when it rewrites the grants file.
    const stripped = known?.id === grant.id && !known.held && !hasLimits(known) && hasLimits(grant);
    if (duplicate || stripped || (understood && grant.held !== 'newer') || supersedes(grant, known)) {
      this.#grants.set(grant.name, grant);
      this.revision += 1;
    }
    if (this.#grants.get(grant.name)?.id === grant.id) this.#unlogged.delete(grant.name);
  }
}
