import * as z from 'zod';
import { Allowance } from '../../../shared/bus/allowance.ts';
import { type Bus, BusError } from '../../../shared/bus/bus.ts';
import { Departures } from '../../../shared/bus/departures.ts';
import type { Caller } from '../../../shared/contracts/access.ts';
import { QUOTAS } from '../../../shared/contracts/limits.ts';
import { STREAM } from '../../../shared/contracts/subjects.ts';
import type { Runtime } from '../../../shared/runtime/runtime.ts';
import { type ConsumerApi, isNotFound } from './api.ts';

const DELETED = `$JS.EVENT.ADVISORY.CONSUMER.DELETED.${STREAM}.*`;

/** A client that reconnects has one to two of these intervals to resume pulling from its old consumer. */
const ABANDONED_REVIEW_MS = 3000;
/** Every consumer is reviewed this often, in case the advisory of its deletion was lost. */
const REVIEW_MS = 60_000;

const Info = z.object({
  name: z.string(),
  num_waiting: z.number(),
  push_bound: z.boolean().optional(),
  delivered: z.object({ consumer_seq: z.number() }),
});

interface Consumer {
  name: string;
  owner: string;
  /** Whether the connection that created the consumer has ended, or may have. */
  abandoned: boolean;
  /** How many messages the consumer had delivered at its last review since it was abandoned. */
  delivered?: number | undefined;
  cancelReview?: () => void;
  release(): void;
}

/** Counts the ephemeral consumers that callers have created through one gateway, and deletes the abandoned ones. */
export class EphemeralConsumers {
  readonly #api: ConsumerApi;
  readonly #runtime: Runtime;
  readonly #allowance: Allowance;
  readonly #departures: Departures;
  readonly #byName = new Map<string, Consumer>();
  readonly #unsubscribe: () => void;

  constructor(bus: Bus, api: ConsumerApi, runtime: Runtime) {
    this.#api = api;
    this.#runtime = runtime;
    this.#allowance = new Allowance('consumers', QUOTAS.consumers, runtime);
    this.#departures = new Departures(bus);
    // A consumer can also be deleted for being idle, or through another gateway.
    this.#unsubscribe = bus.subscribe(DELETED, ({ subject }) => {
      const consumer = this.#byName.get(subject.split('.').at(-1) ?? '');
      if (consumer) this.#reviewAfter(0, consumer);
    });
  }

  /** Sends `request` and returns JetStream's answer, or refuses if the caller has too many consumers. */
  async create(
    sender: { caller: Caller; connection?: string | undefined },
    request: () => Promise<unknown>,
  ): Promise<unknown> {
    const { caller } = sender;
    if (!this.#allowance.hasRoomFor(caller)) this.#deleteOneAbandoned(caller);
    const reservation = this.#allowance.take(caller);
    if (!reservation.ok) return reservation;

    let consumer: Consumer | undefined;
    let hasLeft = false;
    const unwatch = this.#departures.watch(sender, () => {
      hasLeft = true;
      if (consumer) this.#onDeparture(consumer);
    });
    const release = () => {
      unwatch();
      reservation.release();
    };
    try {
      const answer = await request();
      const name = Info.safeParse(answer).data?.name;
      if (name === undefined) return answer;
      // Creating a consumer that already exists updates it, so it must not be counted twice.
      this.forget(name);
      consumer = { name, owner: caller.name, abandoned: false, release };
      this.#byName.set(name, consumer);
      if (hasLeft) this.#onDeparture(consumer);
      else this.#reviewAfter(REVIEW_MS, consumer);
      return answer;
    } finally {
      if (!consumer) release();
    }
  }

  /** Stops counting a consumer that has been deleted. */
  forget(name: string): void {
    const consumer = this.#byName.get(name);
    this.#byName.delete(name);
    consumer?.cancelReview?.();
    consumer?.release();
  }

  #onDeparture(consumer: Consumer): void {
    consumer.abandoned = true;
    this.#reviewAfter(ABANDONED_REVIEW_MS, consumer);
  }

  /** Frees a place, so that a script that repeatedly reads and exits is not refused because of its earlier runs. */
  #deleteOneAbandoned(caller: Caller): void {
    for (const consumer of this.#byName.values()) {
      if (consumer.owner !== caller.name || !consumer.abandoned) continue;
      this.#delete(consumer);
      return;
    }
  }

  #delete({ name }: Consumer): void {
    this.forget(name);
    void this.#call('DELETE', name);
  }

  #reviewAfter(ms: number, consumer: Consumer): void {
    consumer.cancelReview?.();
    if (this.#runtime.signal.aborted) return;
    consumer.cancelReview = this.#runtime.clock.after(ms, () => void this.#review(consumer));
  }

  async #review(consumer: Consumer): Promise<void> {
    const answer = await this.#call('INFO', consumer.name);
    if (this.#byName.get(consumer.name) !== consumer) return;
    const info = Info.safeParse(answer).data;
    const unused =
      info?.num_waiting === 0 && !info.push_bound && info.delivered.consumer_seq === consumer.delivered;
    if (isNotFound(answer)) this.forget(consumer.name);
    else if (unused) this.#delete(consumer);
    else {
      if (consumer.abandoned) consumer.delivered = info?.delivered.consumer_seq;
      this.#reviewAfter(consumer.abandoned ? ABANDONED_REVIEW_MS : REVIEW_MS, consumer);
    }
  }

  /** Returns undefined during an outage. JetStream deletes an idle consumer by itself within five minutes. */
  async #call(verb: 'INFO' | 'DELETE', name: string): Promise<unknown> {
    try {
      return await this.#api.call(verb, name);
    } catch (error) {
      if (!(error instanceof BusError)) this.#runtime.log.error({ err: error }, 'the gateway met a bug');
      return undefined;
    }
  }

  close(): void {
    this.#unsubscribe();
    this.#departures.close();
    for (const name of [...this.#byName.keys()]) this.forget(name);
  }
}
