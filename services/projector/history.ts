import { BusError, type EventLog } from '../../shared/bus/bus.ts';
import type { Mirror } from '../../shared/bus/mirror.ts';
import { type Refusal, refuse } from '../../shared/contracts/errors.ts';
import { type Entry, flatten, type LoggedEvent } from '../../shared/contracts/log.ts';
import type { At, EventPage, PastClusterView } from '../../shared/contracts/queries.ts';
import { unknownCluster } from '../../shared/domain/decide/request.ts';
import type { Change } from '../../shared/domain/fleet.ts';
import { pastView } from '../../shared/domain/views/past.ts';
import { Lanes } from '../../shared/runtime/lanes.ts';
import { Catalog, countUpTo } from './catalog.ts';
import type { Answer } from './lookups.ts';

/** Requests for entries that are on the bus at a time. All readers take turns, a batch each. */
const BATCH = 32;
/** Past views that are being folded at a time. */
const OPEN_FOLDS = 64;
/** A page ends early once its entries have this many characters. */
const PAGE_CHARS = 512 * 1024;

export type PageRequest = { cluster?: string | undefined; limit: number } & (
  | { after: number }
  | { before: number }
);

/** Reads what the log held at some point. Its methods throw {@link BusError} when the log cannot be reached. */
export class History {
  readonly #log: EventLog;
  readonly #mirror: Mirror;
  readonly #turns = new Lanes();
  #catalog = new Catalog();
  #openFolds = 0;

  constructor(log: EventLog, mirror: Mirror) {
    this.#log = log;
    this.#mirror = mirror;
  }

  note(change: Change, entry: Entry): void {
    this.#catalog.note(change, entry, this.#mirror.fleet);
  }

  forget(): void {
    this.#catalog = new Catalog();
  }

  /** How many entries the log holds that this projector has yet to read. */
  async lag(): Promise<number> {
    const lastSeq = await this.#log.lastSeq();
    return Math.max(0, lastSeq - this.#mirror.fleet.seq);
  }

  /** Whether there is or ever was a cluster of this name. */
  knows(cluster: string): boolean {
    return this.#catalog.trails.has(cluster);
  }

  /** Refuses a sequence that the log has not reached. Another projector may have shown it before this one saw it. */
  async objectionTo(seq: number): Promise<Refusal | undefined> {
    if (seq > this.#mirror.fleet.seq) await this.#mirror.catchUp();
    if (seq <= this.#mirror.fleet.seq) return undefined;
    return refuse({
      code: 'beyond-log',
      message: `the event log ends at ${this.#mirror.fleet.seq}, before ${seq}`,
      hint: 'Take a sequence from "quorate events". If the log once held this one, it has been recreated or restored.',
    });
  }

  /** Up to `limit` events, or a few more: the events of one decision stay together. */
  async page(request: PageRequest): Promise<EventPage> {
    const { cluster, limit } = request;
    const { seq } = this.#mirror.fleet;
    const all = cluster === undefined ? this.#catalog.seqs : (this.#catalog.trails.get(cluster)?.seqs ?? []);
    const forwards = 'after' in request;
    const edge = countUpTo(all, forwards ? request.after : request.before - 1);
    const left = forwards ? all.length - edge : edge;
    const seqs = forwards
      ? all.slice(edge, edge + limit)
      : all.slice(Math.max(0, edge - limit), edge).reverse();

    const events: LoggedEvent[] = [];
    let [taken, chars] = [0, 0];
    for await (const entry of this.#entries(seqs)) {
      events.push(...(forwards ? flatten(entry) : flatten(entry).reverse()));
      taken += 1;
      chars += entry.body.length;
      if (events.length >= limit || chars >= PAGE_CHARS) break;
    }
    return { events, next: taken < left ? (seqs[taken - 1] ?? null) : null, seq };
  }

  async clusterAt(name: string, at: At): Promise<Answer<PastClusterView>> {
    if (this.#openFolds >= OPEN_FOLDS) {
      return refuse({
        code: 'busy',
        message: `the projector is working on ${OPEN_FOLDS} past views`,
        hint: 'Ask again shortly.',
      });
    }
    this.#openFolds += 1;
    try {
      return (typeof at === 'number' && (await this.objectionTo(at))) || (await this.#fold(name, at));
    } finally {
      this.#openFolds -= 1;
    }
  }

  async #fold(name: string, at: At): Promise<Answer<PastClusterView>> {
    const trail = this.#catalog.trails.get(name);
    if (!trail?.began) return unknownCluster(name, this.#mirror.world());
    const recipe = trail.recipeFor(typeof at === 'number' ? { seq: at } : { atMs: Date.parse(at) });
    if (!recipe) {
      const { seq, atMs } = trail.began;
      return refuse({
        code: 'not-yet-formed',
        message: `${name} did not exist at ${at}: its first event is ${seq}, at ${new Date(atMs).toISOString()}`,
        hint: `"quorate events ${name}" lists the sequences and times to choose from.`,
      });
    }
    const entries: Entry[] = [];
    for await (const entry of this.#entries([recipe.verdictSeq, ...recipe.seqs])) entries.push(entry);
    const [verdict, ...changes] = entries;
    const data = verdict && pastView(recipe.start, changes, verdict);
    if (!data) throw new BusError('the event log has changed under this projector');
    return { ok: true, data };
  }

  async *#entries(seqs: number[]): AsyncGenerator<Entry> {
    const catalog = this.#catalog;
    for (let from = 0; from < seqs.length; from += BATCH) {
      const batch = seqs.slice(from, from + BATCH);
      const get = () => Promise.all(batch.map((seq) => catalog.recent.get(seq) ?? this.#log.get({ seq })));
      const atHand = batch.every((seq) => catalog.recent.has(seq));
      for (const entry of await (atHand ? get() : this.#turns.run('log', get))) {
        if (!entry || catalog !== this.#catalog) throw new BusError('the event log has lost entries');
        yield entry;
      }
    }
  }
}
