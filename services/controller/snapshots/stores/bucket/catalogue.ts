import * as z from 'zod';
import { hasCode, QuorateError, type Reason } from '../../../../../shared/contracts/errors.ts';
import { parseBody } from '../../../../../shared/contracts/parse.ts';
import { Snapshot, type Verification } from '../../../../../shared/contracts/snapshots.ts';
import { storeSlow } from '../../../../../shared/reasons/bucket.ts';
import { within } from '../../../../../shared/runtime/clock.ts';
import { KeyedMutex } from '../../../../../shared/runtime/keyed-mutex.ts';
import { mapAll } from '../../../../../shared/runtime/map-in-order.ts';
import type { Runtime } from '../../../../../shared/runtime/runtime.ts';
import { type ListOptions, toReason } from '../../store.ts';
import { StoredVerification } from '../files.ts';
import type { EncryptedBucket } from './bucket.ts';

/** A server makes most changes to its own clusters' snapshots itself, so an idle one rarely needs to list them. */
const STALE_MS = 60 * 60_000;
/** A caller goes on with what is known after this long. It is less than a client waits for an answer. */
const PATIENCE_MS = 1500;
const READS_AT_ONCE = 16;

const Description = Snapshot.extend({ v: z.literal(1) });

const folderOf = (cluster: string): string => `clusters/${cluster}/snapshots/`;
const keyOf = (cluster: string, id: string, ending: 'json' | 'verified' | 'held') =>
  `${folderOf(cluster)}${id}.${ending}`;

/** The hash is part of the key, since two servers may each store a different file under one id. */
export const dataKey = (cluster: string, { id, sha256 }: Snapshot): string =>
  `${folderOf(cluster)}${id}.${sha256.slice(0, 8)}.db`;

interface Listing {
  snapshots: Map<string, Snapshot>;
  held: Set<string>;
  /** The small objects as last read, so that only new and changed ones are read again. */
  texts: Map<string, { etag: string | undefined; text: string; damage?: Reason }>;
  listedAt: number;
  /** The last read took longer than its caller waited. */
  wasLate?: boolean;
  /** Why this listing is not current. */
  doubt?: Reason | undefined;
}

/** What the bucket holds of each cluster's snapshots. A snapshot counts once it has both its data and its description. */
export class Catalogue {
  readonly #bucket: EncryptedBucket;
  readonly #runtime: Runtime;
  readonly #listings = new Map<string, Listing>();
  /** Listings and changes take turns, so that an earlier listing cannot hide a later change. */
  readonly #mutex = new KeyedMutex();
  readonly #overdue = new Set<Promise<unknown>>();

  constructor(bucket: EncryptedBucket, runtime: Runtime) {
    this.#bucket = bucket;
    this.#runtime = runtime;
  }

  #listing(cluster: string): Listing {
    const listing = this.#listings.get(cluster) ?? {
      snapshots: new Map(),
      held: new Set(),
      texts: new Map(),
      listedAt: -Infinity,
    };
    this.#listings.set(cluster, listing);
    return listing;
  }

  /** Why the bucket should not be waited for. */
  get outage(): Reason | undefined {
    return (
      this.#bucket.failure ??
      (this.#overdue.size > 0 || this.#bucket.isSlow ? storeSlow(this.#bucket.url) : undefined)
    );
  }

  /** Returns why the last list of this cluster may have been incomplete. */
  doubt = (cluster: string): Reason | undefined => this.#listings.get(cluster)?.doubt;

  /** Returns why some of the cluster's objects do not count. */
  damage = (cluster: string): Reason[] =>
    [...(this.#listings.get(cluster)?.texts.values() ?? [])].flatMap(({ damage }) => damage ?? []);

  /** Unless it must be `complete`, this neither throws nor waits long: it returns what is known, and sets `doubt`. */
  async list(cluster: string, { mayBeStale, complete }: ListOptions): Promise<Snapshot[]> {
    const listing = this.#listing(cluster);
    const ageMs = this.#runtime.clock.now() - listing.listedAt;
    // A slow bucket would make every list late, so the next caller takes the result of one that was.
    const isFresh = !listing.doubt && ageMs < (mayBeStale ? STALE_MS : listing.wasLate ? 2 * PATIENCE_MS : 0);
    if (complete) await this.#changeUnlessFailing(cluster, () => this.#read(cluster, listing));
    else if (!isFresh) listing.doubt = this.outage ?? (await this.#readBriefly(cluster, listing));
    return [...listing.snapshots.values()];
  }

  /** Returns why the listing is not current after a short wait. It goes on by itself after that. */
  async #readBriefly(cluster: string, listing: Listing): Promise<Reason | undefined> {
    const { clock, log } = this.#runtime;
    const reading = this.#mutex
      .run(cluster, () => this.#read(cluster, listing))
      .catch((error) => toReason(error, log));
    const outcome = await within(clock, PATIENCE_MS, reading);
    listing.wasLate = outcome === undefined;
    if (outcome) return outcome.value;
    this.#overdue.add(reading);
    void reading.finally(() => this.#overdue.delete(reading));
    return storeSlow(this.#bucket.url);
  }

  async #read(cluster: string, listing: Listing): Promise<undefined> {
    const objects = await this.#bucket.list(folderOf(cluster));
    const small = objects.filter(({ key }) => /\.(json|verified)$/.test(key));
    const texts = await mapAll(small, READS_AT_ONCE, async ({ key, etag }) => {
      const known = listing.texts.get(key);
      return [key, known && known.etag === etag ? known : { etag, ...(await this.#readText(key)) }] as const;
    });
    listing.texts = new Map(texts);
    const parse = <S extends z.ZodType>(schema: S, key: string) => {
      const parsed = parseBody(schema, listing.texts.get(key)?.text ?? '', Infinity);
      return parsed.ok ? parsed.value : undefined;
    };
    const keys = new Set(objects.map(({ key }) => key));
    const snapshots = small.flatMap(({ key }) => {
      const found = parse(Description, key);
      if (!found || key !== keyOf(cluster, found.id, 'json') || !keys.has(dataKey(cluster, found))) return [];
      return {
        ...Snapshot.parse(found),
        verification: parse(StoredVerification, keyOf(cluster, found.id, 'verified'))?.verification,
      };
    });
    listing.snapshots = new Map(snapshots.map((snapshot) => [snapshot.id, snapshot]));
    listing.held = new Set(
      snapshots.map(({ id }) => id).filter((id) => keys.has(keyOf(cluster, id, 'held'))),
    );
    listing.listedAt = this.#runtime.clock.now();
    listing.doubt = undefined;
  }

  async #readText(key: string): Promise<{ text: string; damage?: Reason }> {
    try {
      return { text: (await this.#bucket.get(key))?.toString() ?? '' };
    } catch (error) {
      if (!hasCode(error, 'object-unreadable')) throw error;
      return {
        text: '',
        damage: {
          ...error.toJSON(),
          hint: `${error.hint} Its snapshot is not listed. Put back a good copy, or delete it.`,
        },
      };
    }
  }

  #change<T>(cluster: string, change: (listing: Listing) => Promise<T>): Promise<T> {
    return this.#mutex.run(cluster, () => change(this.#listing(cluster)));
  }

  /** Fails at once in an outage, also in one that shows while this waits for its turn. */
  async #changeUnlessFailing<T>(cluster: string, work: (listing: Listing) => Promise<T>): Promise<T> {
    const check = () => {
      if (this.#bucket.failure) throw new QuorateError(this.#bucket.failure);
    };
    check();
    return this.#change(cluster, async (listing) => {
      check();
      return work(listing);
    });
  }

  #describe(cluster: string, { verification: _, pending: __, ...snapshot }: Snapshot): Promise<unknown> {
    return this.#bucket.put(keyOf(cluster, snapshot.id, 'json'), JSON.stringify({ v: 1, ...snapshot }));
  }

  /** Makes a snapshot count, once its data is in the bucket. A test restore of the local copy says nothing about it. */
  add = (cluster: string, snapshot: Snapshot): Promise<unknown> =>
    this.#change(cluster, async ({ snapshots }) => {
      await this.#describe(cluster, snapshot);
      snapshots.set(snapshot.id, { ...snapshot, verification: undefined });
    });

  recordVerification = (cluster: string, id: string, verification: Verification): Promise<void> =>
    this.#change(cluster, async ({ snapshots }) => {
      await this.#bucket.put(keyOf(cluster, id, 'verified'), JSON.stringify({ v: 1, verification }));
      const snapshot = snapshots.get(id);
      if (snapshot) snapshots.set(id, { ...snapshot, verification });
    });

  /** A hold writes its mark and then reads the description, and a removal does the opposite. So one sees the other. */
  hold = (cluster: string, id: string): Promise<boolean> =>
    this.#change(cluster, async ({ held }) => {
      if (held.has(id)) return true;
      await this.#bucket.put(keyOf(cluster, id, 'held'), '');
      if (!(await this.#bucket.get(keyOf(cluster, id, 'json')))) return false;
      held.add(id);
      return true;
    });

  /** Returns false if the snapshot is held, and so stays. */
  async remove(cluster: string, id: string, evenIfHeld: boolean): Promise<boolean> {
    if (!this.#listing(cluster).snapshots.has(id)) return true;
    return this.#changeUnlessFailing(cluster, async ({ snapshots, held }) => {
      const snapshot = snapshots.get(id);
      if (!snapshot) return true;
      if (held.has(id) && !evenIfHeld) return false;
      await this.#bucket.delete(keyOf(cluster, id, 'json'));
      if (!evenIfHeld && (await this.#bucket.get(keyOf(cluster, id, 'held')))) {
        await this.#describe(cluster, snapshot);
        return false;
      }
      snapshots.delete(id);
      await this.#bucket.delete(dataKey(cluster, snapshot));
      if (snapshot.verification) await this.#bucket.delete(keyOf(cluster, id, 'verified'));
      if (held.delete(id)) await this.#bucket.delete(keyOf(cluster, id, 'held'));
      return true;
    });
  }

  /** Forgets the empty listings that have not been refreshed, since anyone may ask for the snapshots of any name. */
  tidy(): void {
    for (const [cluster, { snapshots, listedAt }] of this.#listings)
      if (snapshots.size === 0 && this.#runtime.clock.now() - listedAt > STALE_MS && !this.outage)
        this.#listings.delete(cluster);
  }
}
