import { CHANGES, type FeedBatch } from '../../../shared/contracts/changes.ts';
import { errorMessage, QuorateError } from '../../../shared/contracts/errors.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { encodeChanges } from '../../../shared/etcd/changes.ts';
import { type Endpoint, EtcdError, isCompacted, type Watched } from '../../../shared/etcd/client.ts';
import { changesGap, revisionWentBack } from '../../../shared/reasons/changes.ts';
import { childController } from '../../../shared/runtime/abort.ts';
import { Notifier } from '../../../shared/runtime/notifier.ts';
import type { AgentDeps } from '../deps.ts';
import { LeaseLookups } from './lease-lookups.ts';

/** A batch waits this long for the times of its leases, which outlasts most elections. */
const LEASE_WAIT_MS = 1500;

/** Returns a revision that includes every write that has been acknowledged. */
export async function readCurrentRevision({ etcd }: AgentDeps, own: Endpoint): Promise<number> {
  await etcd.read(own);
  return (await etcd.status(own)).revision ?? 0;
}

/** Watches one member for a server, and hands its changes over in batches. etcd's history is the only other buffer. */
export class ChangeFeed {
  /** The encoded batch that was handed over last. */
  batch: Uint8Array = new Uint8Array();
  readonly #deps: AgentDeps;
  readonly #own: Endpoint;
  readonly #incarnation: string;
  readonly #ending: AbortController;
  readonly #changed: Notifier;
  readonly #leases: LeaseLookups;
  readonly #opened: Promise<void>;
  readonly #waiting: (Omit<Watched, 'leases'> & { seenAt: number })[] = [];
  #waitingBytes = 0;
  #received = 0;
  /** A feed with nothing to catch up on answers its first call at once, so that the server knows that it works. */
  #answersAtOnce = false;
  #handedOverAt = -Infinity;
  #auth: { revision: number | undefined; checkedAt: number } = { revision: undefined, checkedAt: -Infinity };
  #failure: { error: unknown } | undefined;

  constructor(deps: AgentDeps, own: Endpoint, incarnation: string, after: number | undefined) {
    this.#deps = deps;
    this.#own = own;
    this.#incarnation = incarnation;
    this.#ending = childController(deps.signal);
    this.#changed = new Notifier(deps.clock);
    this.#leases = new LeaseLookups({ ...deps, signal: this.#ending.signal }, own);
    void this.#leases.run();
    this.#opened = this.#open(after);
  }

  async #open(after: number | undefined): Promise<void> {
    const { signal } = this.#ending;
    const current = await readCurrentRevision(this.#deps, this.#own);
    const start = after ?? current;
    if (current < start) throw new QuorateError(revisionWentBack(start, current));
    if (current - start > CHANGES.backlogRevisions)
      throw this.#gap(start, `${current - start} revisions have been written since`);
    this.#received = start;
    this.#answersAtOnce = current === start;
    this.#watch(current).catch((error) => {
      this.#failure = {
        error: isCompacted(error) ? this.#gap(this.#received, 'etcd has compacted them') : error,
      };
      this.#changed.notify();
    });
    // The first notification says that etcd has accepted or refused the watch.
    await this.#changed.listen()(TIMING.callTimeoutMs, signal);
  }

  #gap = (after: number, why: string) => new QuorateError(changesGap(after, why));

  /**
   * The watch starts one revision early. Before 3.5.16, etcd accepts a watch at the very revision that it has compacted,
   * and silently leaves out that revision's deletes.
   */
  async #watch(openedAt: number): Promise<void> {
    const { etcd, clock } = this.#deps;
    const { signal } = this.#ending;
    for await (const revisions of etcd.watch(this.#own, this.#received, signal)) {
      const wasEmpty = this.#waiting.length === 0;
      for (const { revision, late, events, leases } of revisions) {
        if (revision <= this.#received) continue;
        if (revision !== this.#received + 1)
          throw this.#gap(this.#received, `etcd went on with revision ${revision}`);
        this.#waiting.push({
          revision,
          events,
          late: late || revision <= openedAt,
          seenAt: clock.now(),
        });
        this.#waitingBytes += events.reduce((sum, event) => sum + event.length, 0);
        this.#received = revision;
        for (const id of leases) this.#leases.add(id);
      }
      if (wasEmpty || this.#isFull()) this.#changed.notify();
      if (this.#isFull()) await this.#changed.until(() => !this.#isFull(), Infinity, signal);
    }
    throw new EtcdError('unreachable', 'etcd has ended the watch');
  }

  #isFull = (): boolean => this.#waitingBytes >= CHANGES.batchBytes;

  /** Waits for changes and hands them over. Calls must not overlap, and none may follow one whose answer was lost. */
  async next(): Promise<FeedBatch> {
    const { clock } = this.#deps;
    const { signal } = this.#ending;
    await this.#opened;
    if (!this.#answersAtOnce && (await this.#awaitChanges())) {
      const leftMs = this.#handedOverAt + CHANGES.batchMs - clock.now();
      await this.#changed.until(() => this.#isFull() || this.#failure !== undefined, leftMs, signal);
    }
    this.#answersAtOnce = false;
    signal.throwIfAborted();
    if (this.#failure && this.#waiting.length === 0) throw this.#failure.error;
    void this.#checkAuth();

    const taken = this.#waiting.splice(0);
    const last = this.#received;
    this.#waitingBytes = 0;
    this.#handedOverAt = taken.length > 0 ? clock.now() : clock.now() - CHANGES.batchMs;
    this.#changed.notify();
    // With no leader, the changes are handed over all the same, since they may be the last.
    if (taken.length > 0) await this.#leases.settle(LEASE_WAIT_MS);
    const leases = taken.length > 0 ? this.#leases.take() : [];
    const now = clock.now();
    const revisions = taken.map(({ revision, late, events, seenAt }) => ({
      revision,
      late,
      events,
      ageMs: Math.floor(now - seenAt),
    }));
    this.batch = encodeChanges({ incarnation: this.#incarnation, revisions, leases });
    const authRevision = this.#auth.revision;
    return { ok: true, after: last - taken.length, last, bytes: this.batch.length, authRevision };
  }

  /** Returns false if the cluster is idle. A watch can also fall silent with no error, which only a status reveals. */
  async #awaitChanges(): Promise<boolean> {
    const waitUpTo = (ms: number) =>
      this.#changed.until(
        () => this.#waiting.length > 0 || this.#failure !== undefined,
        ms,
        this.#ending.signal,
      );
    if (await waitUpTo(CHANGES.idleMs)) return true;
    const { revision = 0 } = await this.#deps.etcd.status(this.#own);
    if (revision <= this.#received) return false;
    if (await waitUpTo(CHANGES.batchMs)) return true;
    throw new EtcdError('unreachable', 'the watch has stopped delivering changes');
  }

  async #checkAuth(): Promise<void> {
    const { etcd, clock, log } = this.#deps;
    if (clock.now() - this.#auth.checkedAt < CHANGES.authCheckMs) return;
    this.#auth.checkedAt = clock.now();
    try {
      this.#auth.revision = await etcd.authRevision(this.#own);
    } catch (error) {
      log.debug(`cannot read the revision of etcd's auth: ${errorMessage(error)}`);
    }
  }

  close(): void {
    this.#ending.abort();
  }
}
