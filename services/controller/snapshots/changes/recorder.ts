import type * as z from 'zod';
import { BusError } from '../../../../shared/bus/bus.ts';
import { CHANGES, FeedBatch, type FeedRequest, FeedRevision } from '../../../../shared/contracts/changes.ts';
import { hasCode, QuorateError, type Reason, Refused } from '../../../../shared/contracts/errors.ts';
import { parseBody } from '../../../../shared/contracts/parse.ts';
import { subjects } from '../../../../shared/contracts/subjects.ts';
import { TIMING } from '../../../../shared/contracts/timing.ts';
import { TRANSFER } from '../../../../shared/contracts/transfer.ts';
import { type Base, findChain, type Sighting } from '../../../../shared/domain/model/restore-points.ts';
import type { Cluster } from '../../../../shared/domain/model/state.ts';
import { changesUnread } from '../../../../shared/reasons/changes.ts';
import { abortable, childController } from '../../../../shared/runtime/abort.ts';
import { Notifier } from '../../../../shared/runtime/notifier.ts';
import { backoffMs } from '../../../../shared/runtime/random.ts';
import { pull } from '../../../../shared/transfer/chunks.ts';
import type { SnapshotDeps } from '../deps.ts';
import { isStillFit, listChangeSources, type Source } from '../sources.ts';
import { toReason } from '../store.ts';
import { sealSegment } from './segment-file.ts';

const BACKOFF = { firstMs: 100, maxMs: 5000 };
const ANSWER_TIMEOUT_MS = CHANGES.idleMs + CHANGES.batchMs + 2 * TIMING.callTimeoutMs;
/** One transaction can delete every key, so a batch has no natural limit. This one protects the server's memory. */
const MAX_BATCH_BYTES = 512 * 1024 ** 2;

/** Pulls the changes of one incarnation of a cluster from one of its voters, and stores them. */
export class ChangeRecorder {
  readonly incarnation: string;
  /** The stored changes are whole from this revision on. It is undefined until that is known, and after a gap. */
  start: number | undefined;
  /** A revision that is stored, and a time at which it was the cluster's newest. */
  sighting: Sighting | undefined;
  authRevision: number | undefined;
  storedBytes = 0;
  /** Why changes are not being saved, and since when. There is no reason while no voter has been asked. */
  failure: { reason: Reason | undefined; since: number } | undefined;
  readonly #name: string;
  readonly #deps: SnapshotDeps;
  readonly #newestBase: () => Base | undefined;
  readonly #onChange: () => void;
  readonly #changed: Notifier;
  #last: number | undefined;
  #savedAtMs = -Infinity;
  #failures = 0;
  #following: { source: Source; ending: AbortController } | undefined;

  constructor(
    { name, incarnation }: Cluster,
    deps: SnapshotDeps,
    newestBase: () => Base | undefined,
    onChange: () => void,
  ) {
    this.#name = name;
    this.incarnation = incarnation;
    this.#deps = deps;
    this.#newestBase = newestBase;
    this.#onChange = onChange;
    this.#changed = new Notifier(deps.clock);
    this.failure = { reason: undefined, since: deps.clock.now() };
  }

  /** Leaves a member that can no longer be relied on, unless there is no other, since it may hold the last changes. */
  review(cluster: Cluster): void {
    if (!this.#following) {
      // A voter may have come up. After any other failure, the backoff holds.
      if (!this.failure?.reason) this.#changed.notify();
      return;
    }
    const input = this.#deps.state.input();
    const { source, ending } = this.#following;
    if (isStillFit(source, cluster, input)) return;
    const { sources } = listChangeSources(cluster, input);
    if (
      sources.length > 0 &&
      !sources.some(({ member, boot }) => member === source.member && boot === source.boot)
    )
      ending.abort();
  }

  async run(): Promise<void> {
    const { random, log, signal } = this.#deps;
    for (let hasResumed = false; !signal.aborted; ) {
      try {
        if (!hasResumed) await this.#resume();
        hasResumed = true;
        await this.#followBestSource();
      } catch (error) {
        if (signal.aborted) return;
        const reason = toReason(error, log);
        if (hasCode(error, 'changes-gap')) {
          log.warn({ cluster: this.#name, code: reason.code }, reason.message);
          this.start = undefined;
          this.#last = undefined;
        }
        this.#fail(reason);
        // Once etcd has passed that revision again, its changes would seem to follow the stored ones.
        if (reason.code === 'revision-went-back') return;
        await this.#changed.listen()(backoffMs(BACKOFF, ++this.#failures, random), signal);
      }
    }
  }

  #fail(reason: Reason | undefined): void {
    const isNews = !this.failure;
    this.failure = { reason, since: this.failure?.since ?? this.#deps.clock.now() };
    if (isNews) this.#onChange();
  }

  /** Finds where the changes that follow the newest base end. */
  async #resume(): Promise<void> {
    const base = this.#newestBase();
    if (!base) return;
    const { incarnation, lastRevision } = base;
    const { changes, remote } = this.#deps.store;
    const from = { incarnation, revision: lastRevision };
    // Without the bucket, some changes may be saved a second time.
    const segments = await changes.list(this.#name, {
      from,
      localOnly: remote?.outage(this.#name) !== undefined,
    });
    const chain = findChain(segments, incarnation, lastRevision);
    this.start = lastRevision;
    this.#last = chain.at(-1)?.last ?? lastRevision;
    this.storedBytes = chain.reduce((sum, { bytes }) => sum + bytes, 0);
  }

  async #followBestSource(): Promise<void> {
    const { bus, state, random, signal } = this.#deps;
    const cluster = state.fleet.clusters.get(this.#name);
    const found =
      cluster?.incarnation === this.incarnation ? listChangeSources(cluster, state.input()) : undefined;
    const source = found?.sources[this.#failures % found.sources.length];
    if (!source) {
      this.#fail(found?.obstacle);
      return this.#changed.listen()(TIMING.sweepMs, signal);
    }
    const feed = random.id();
    const ending = childController(signal);
    this.#following = { source, ending };
    try {
      for (;;) {
        await this.#saveBatch(source, feed, ending.signal);
        this.#failures = 0;
        if (!this.failure) continue;
        this.failure = undefined;
        this.#onChange();
      }
    } catch (error) {
      if (!ending.signal.aborted) throw error;
    } finally {
      ending.abort();
      this.#following = undefined;
      bus.publish(subjects.readChanges(source.host, source.boot), {
        do: 'close',
        feed,
      } satisfies FeedRequest);
    }
  }

  async #ask<S extends z.ZodType<{ ok: true }>>(
    { host, boot }: Source,
    request: FeedRequest,
    schema: S,
    signal: AbortSignal,
  ): Promise<z.output<S>> {
    const asking = this.#deps.bus.request(subjects.readChanges(host, boot), request, ANSWER_TIMEOUT_MS);
    const text = await abortable(asking, signal).catch((error) => {
      throw error instanceof BusError
        ? new QuorateError(changesUnread(host, `its agent does not answer (${error.message})`))
        : error;
    });
    const refusal = parseBody(Refused, text);
    if (refusal.ok) throw new QuorateError(refusal.value.error);
    const answer = parseBody(schema, text);
    if (!answer.ok) throw new QuorateError(changesUnread(host, answer.error.message));
    return answer.value;
  }

  async #saveBatch(source: Source, feed: string, signal: AbortSignal): Promise<void> {
    const { store, clock } = this.#deps;
    const { incarnation } = this;
    const request: FeedRequest = { do: 'next', feed, member: source.member, after: this.#last };
    const { after, last, bytes, authRevision } = await this.#ask(source, request, FeedBatch, signal);
    const savedAt = clock.wall();
    const isContiguous = this.#last === undefined || after === this.#last;
    if (!isContiguous || bytes > MAX_BATCH_BYTES)
      throw new QuorateError(changesUnread(source.host, `it offers ${bytes} bytes after revision ${after}`));
    if (last > after) {
      const segment = { incarnation, first: after + 1, last, savedAtMs: savedAt.getTime(), bytes };
      const content = sealSegment(await this.#readBatch(source, feed, bytes, signal), segment);
      // Changes must not take the room that the next snapshot needs.
      await store.changes.put(this.#name, segment, content, 2 * (this.#newestBase()?.bytes ?? 0));
      this.storedBytes += bytes;
      this.#savedAtMs = segment.savedAtMs;
    }
    const hasAuthChanged = authRevision !== undefined && authRevision !== this.authRevision;
    const isNews = this.start === undefined || hasAuthChanged;
    this.start ??= after;
    this.#last = last;
    this.authRevision = authRevision ?? this.authRevision;
    this.#changed.notify();
    if (isNews) this.#onChange();
  }

  async #readBatch(
    { host, boot }: Source,
    feed: string,
    bytes: number,
    signal: AbortSignal,
  ): Promise<Buffer> {
    const agent = {
      subject: subjects.readChanges(host, boot),
      silent: (why: string) => changesUnread(host, why),
      patienceMs: 0,
    };
    const read = (chunk: number): FeedRequest => ({ do: 'read', feed, chunk });
    const chunks: Uint8Array[] = [];
    const count = Math.ceil(bytes / TRANSFER.chunkBytes);
    for await (const chunk of pull({ ...this.#deps, signal }, agent, read, count)) chunks.push(chunk);
    return Buffer.concat(chunks);
  }

  /** Waits until every write that has been acknowledged so far is stored, and returns the new `sighting`, if it can. */
  async catchUp(): Promise<Sighting | undefined> {
    const { clock } = this.#deps;
    const { source, ending } = this.#following ?? {};
    if (!source || !ending) return undefined;
    const at = clock.wall().toISOString();
    const waiting = childController(ending.signal);
    const cancel = clock.after(CHANGES.batchMs + TIMING.callTimeoutMs, () => waiting.abort());
    try {
      const { revision } = await this.#ask(
        source,
        { do: 'revision', member: source.member },
        FeedRevision,
        waiting.signal,
      );
      if (!(await this.#changed.until(() => (this.#last ?? 0) >= revision, Infinity, waiting.signal)))
        return undefined;
      this.sighting = { incarnation: this.incarnation, revision, at };
      return this.sighting;
    } catch (error) {
      // The ranges then end at what is stored, which is all that can be known of a cluster that does not answer.
      if (!(error instanceof QuorateError || waiting.signal.aborted)) throw error;
      return undefined;
    } finally {
      cancel();
      waiting.abort();
    }
  }

  /** Whether the cluster may have changes at or before this point that are not stored yet. */
  mayLack(point: { revision: number } | { ms: number }): boolean {
    if ('revision' in point) return point.revision > (this.#last ?? 0);
    return point.ms > this.#savedAtMs;
  }
}
