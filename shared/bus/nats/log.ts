import {
  AckPolicy,
  ConsumerEvents,
  type ConsumerMessages,
  DeliverPolicy,
  DiscardPolicy,
  type JetStreamClient,
  type JetStreamManager,
  type NatsConnection,
  nanos,
  StorageType,
} from 'nats';
import { LIMITS } from '../../contracts/limits.ts';
import type { Entry } from '../../contracts/log.ts';
import { STREAM, subjects } from '../../contracts/subjects.ts';
import { TIMING } from '../../contracts/timing.ts';
import { childController } from '../../runtime/abort.ts';
import { sleep, systemClock } from '../../runtime/clock.ts';
import { BusError, type EventLog } from '../bus.ts';
import { Batcher } from './batcher.ts';
import { asBusError, isAppendConflict, jetStreamCode, NO_SUCH_MESSAGE } from './errors.ts';
import {
  checkFreshness,
  isSafeToReplicate,
  parseReplication,
  type Replication,
  replicasUnsafe,
} from './replicas.ts';

export const NO_SUCH_STREAM = 10059;
/** In a cluster a consumer lives on one node, and only missed heartbeats show that this node has died. */
const HEARTBEAT_MS = { single: 2500, clustered: 1000 };
/**
 * Pulls last long, because a busy nats-server 2.9.10 can let one expire silently, and the reader then gets nothing
 * until it misses the heartbeats. An imported pull is shorter, because its reply route closes after two minutes.
 */
const PULL_MS = { direct: 24 * 60 * 60_000, imported: 90_000 };
const PULL_BATCH = 5000;
/** The timeout is long, because each entry of a batch may wait for its own fsync. */
const REFILL_TIMEOUT_MS = 60_000;
const RESTORING = 'Being restored from a backup';

/** One connection to a server, from connect to disconnect. */
export interface Session {
  nats: NatsConnection;
  ended: AbortSignal;
  /** Whether the connection is in a caller's own account, which imports the log from the control plane's account. */
  imported: boolean;
}

/**
 * Stops a consumer that misses its heartbeats. A server forgets a pull from another account once it has delivered an
 * empty message to it, and later messages are lost. The missed heartbeats may be the only sign of that.
 */
async function stopWhenSilent(messages: ConsumerMessages): Promise<void> {
  for await (const { type } of await messages.status())
    if (type === ConsumerEvents.HeartbeatsMissed) messages.stop();
}

/** Runs a write to the log, or throws a {@link BusError} that says why the write is not allowed. */
export type WriteGuard = <T>(write: () => Promise<T>) => Promise<T>;

export class NatsLog implements EventLog {
  guard: WriteGuard = (write) => write();
  readonly #session: () => Session;
  readonly #replicas: number;

  /** `session` throws while there is no connection. `replicas` applies only if the log has yet to be created. */
  constructor(session: () => Session, replicas = 1) {
    this.#session = session;
    this.#replicas = replicas;
  }

  async #call<T>(call: (client: JetStreamClient, manager: JetStreamManager) => Promise<T>): Promise<T> {
    try {
      const { nats } = this.#session();
      const options = { timeout: TIMING.requestTimeoutMs, checkAPI: false };
      return await call(nats.jetstream(options), await nats.jetstreamManager(options));
    } catch (error) {
      throw asBusError(error);
    }
  }

  #write<T>(call: (client: JetStreamClient, manager: JetStreamManager) => Promise<T>): Promise<T> {
    return this.guard(() => this.#call(call));
  }

  /** Throws if the log is replicated, no matter by whom, and the node's version is too old to replicate safely. */
  async #refuseIfUnsafe({ streams }: JetStreamManager): Promise<void> {
    const { info } = this.#session().nats;
    if (!info?.cluster || isSafeToReplicate(info.version)) return;
    if ((await streams.info(STREAM)).config.num_replicas <= 1) return;
    const refusal = replicasUnsafe(info.server_name, info.version, true);
    throw new BusError(refusal.message, { refusal });
  }

  create(): Promise<void> {
    return this.#call(async (_, manager) => {
      const { streams } = manager;
      try {
        await this.#refuseIfUnsafe(manager);
        await streams.info(STREAM);
      } catch (error) {
        if (jetStreamCode(error) !== NO_SUCH_STREAM) throw error;
        await this.#write(() =>
          streams.add({
            name: STREAM,
            subjects: [subjects.events],
            storage: StorageType.File,
            num_replicas: this.#replicas,
            // A full log must refuse new events, never drop old ones.
            discard: DiscardPolicy.New,
            max_msg_size: LIMITS.eventBytes,
            deny_delete: true,
            deny_purge: true,
          }),
        );
      }
    });
  }

  /** Raises the number of replicas, but never lowers it. Returns the previous number. */
  replicate(copies: number): Promise<number> {
    return this.#call(async (_, { streams }) => {
      const before = (await streams.info(STREAM)).config.num_replicas;
      if (before < copies) await streams.update(STREAM, { num_replicas: copies });
      return before;
    });
  }

  /** Whether a restore has begun to fill this log, and has yet to put its grants on hold. */
  isBeingRestored(): Promise<boolean> {
    return this.#call(
      async (_, { streams }) => (await streams.info(STREAM)).config.description === RESTORING,
    );
  }

  async setBeingRestored(restoring: boolean): Promise<void> {
    await this.#call((_, { streams }) => streams.update(STREAM, { description: restoring ? RESTORING : '' }));
  }

  /** Returns the state of the replicas as one node reports it, which may be out of date. */
  replication(): Promise<Replication> {
    return this.#call(async (_, { streams }) => parseReplication(await streams.info(STREAM)));
  }

  async lastSeq(): Promise<number> {
    const replication = await this.replication();
    const staleness = checkFreshness(replication);
    if (staleness) throw new BusError(staleness);
    return replication.lastSeq;
  }

  appendAfter(subject: string, value: unknown, lastSeq: number): Promise<number | 'conflict'> {
    return this.#write(async (client, manager) => {
      await this.#refuseIfUnsafe(manager);
      try {
        // No message id is sent, because with both an id and an expectation some servers acknowledge a lost race.
        const expect = { lastSubjectSequence: lastSeq };
        return (await client.publish(subject, JSON.stringify(value), { expect })).seq;
      } catch (error) {
        if (isAppendConflict(error)) return 'conflict';
        throw error;
      }
    });
  }

  appendOnce(subject: string, value: { id: string }): Promise<number> {
    return this.#write(
      async (client) => (await client.publish(subject, JSON.stringify(value), { msgID: value.id })).seq,
    );
  }

  /** Appends a backup's entries byte for byte and pipelined, each on condition that it gets its original sequence. */
  async refill(entries: Entry[]): Promise<'done' | 'conflict'> {
    const client = this.#session().nats.jetstream({ timeout: REFILL_TIMEOUT_MS });
    // nats.js omits an expectation of 0, and old servers ignore one, so the returned sequence is checked too.
    const append = async ({ seq, subject, body }: Entry) =>
      (await client.publish(subject, body, { expect: { lastSequence: seq - 1 } })).seq === seq;
    try {
      return (await Promise.all(entries.map(append))).every(Boolean) ? 'done' : 'conflict';
    } catch (error) {
      if (isAppendConflict(error)) return 'conflict';
      throw asBusError(error);
    }
  }

  get(which: { seq: number } | { subject: string }): Promise<Entry | undefined> {
    return this.#call(async (_, { streams }) => {
      try {
        // Unlike a direct get, this is answered by the stream's leader. Only a deposed leader is stale: see `lastSeq`.
        const stored = await streams.getMessage(
          STREAM,
          'seq' in which ? which : { last_by_subj: which.subject },
        );
        return { seq: stored.seq, subject: stored.subject, body: stored.string() };
      } catch (error) {
        if (jetStreamCode(error) === NO_SUCH_MESSAGE) return undefined;
        throw error;
      }
    });
  }

  /** Resolves when the log has unread entries and none arrives for an interval: the reader's node is behind. */
  async #untilStalled(nextSeq: () => number, signal: AbortSignal): Promise<void> {
    for (let missing: number | undefined; !signal.aborted; ) {
      await sleep(systemClock, TIMING.requestTimeoutMs, signal);
      const next = nextSeq();
      if (signal.aborted || next === missing) return;
      missing = (await this.lastSeq().catch(() => 0)) >= next ? next : undefined;
    }
  }

  /**
   * The ordered consumer of nats.js carries on across a server restart, and silently skips events if the stream was
   * recreated meanwhile. This read ends with its session instead, so that the caller can check the log.
   */
  async *read(fromSeq: number, signal: AbortSignal, filter?: string): AsyncIterable<Entry[]> {
    const session = this.#session();
    for (let seq = fromSeq; !signal.aborted; ) {
      if (session.ended.aborted) throw new BusError('the connection was lost');
      const batcher = new Batcher(seq);
      yield* this.#consume(session, batcher, signal, filter);
      seq = batcher.nextSeq;
    }
  }

  /** Runs one consumer. nats.js cannot pause it, so it ends if it gets too far ahead, and `read` starts another. */
  async *#consume(
    { nats, ended, imported }: Session,
    batcher: Batcher,
    signal: AbortSignal,
    filter?: string,
  ) {
    const clustered = Boolean(nats.info?.cluster);
    const { consumer, messages } = await this.#call(async (client, { consumers }) => {
      const info = await consumers.add(STREAM, {
        deliver_policy: DeliverPolicy.StartSequence,
        opt_start_seq: batcher.nextSeq,
        filter_subject: filter,
        ack_policy: AckPolicy.None,
        inactive_threshold: nanos(30_000),
        mem_storage: true,
        num_replicas: 1,
      });
      const consumer = client.consumers.getPullConsumerFor(info);
      return {
        consumer,
        messages: await consumer.consume({
          max_messages: PULL_BATCH,
          expires: PULL_MS[imported ? 'imported' : 'direct'],
          idle_heartbeat: HEARTBEAT_MS[clustered ? 'clustered' : 'single'],
          abort_on_missing_resource: true,
          callback: (message) => batcher.put(message),
        }),
      };
    });
    void stopWhenSilent(messages);
    const stop = () => messages.stop();
    const reading = childController(signal, ended);
    reading.signal.addEventListener('abort', stop);
    if (reading.signal.aborted) stop();
    if (clustered) void this.#untilStalled(() => batcher.nextSeq, reading.signal).then(stop);
    try {
      for await (const entries of batcher.until(messages.closed())) {
        if (signal.aborted) return;
        yield entries;
      }
      if (!signal.aborted && !batcher.overflowed) throw new BusError('the connection was lost');
    } catch (error) {
      throw asBusError(error);
    } finally {
      reading.abort();
      // A failure is harmless, because the server deletes an idle consumer by itself.
      if (!ended.aborted) consumer.delete().catch(() => false);
    }
  }
}
