import { connect, type Msg, type NatsConnection } from 'nats';
import type { Caller } from '../../contracts/access.ts';
import { LIMITS } from '../../contracts/limits.ts';
import { subjects } from '../../contracts/subjects.ts';
import { TIMING } from '../../contracts/timing.ts';
import { onAbort } from '../../runtime/abort.ts';
import { sleep, systemClock } from '../../runtime/clock.ts';
import { RateLimiter } from '../../runtime/rate.ts';
import { nameOf } from '../allowance.ts';
import { BusError } from '../bus.ts';
import { asBusError } from './errors.ts';
import { type Destination, loginOptions } from './login.ts';

/** NATS picks a member of a queue group at random, so this many leave the usual connection one message in 257. */
const MEMBERS = 256;
/** A caller that has kept to the rate for this long goes back to the usual connection. */
const CALM_MS = 10_000;
/** A large message takes as long to read as several small ones. */
const BYTES_AS_ONE = 4096;

/** Two connections would not keep the order in which an operator has sent its commands. */
const isOrdered = ({ role }: Caller, subject: string): boolean =>
  role === 'operator' && subject !== subjects.queries;

/** A subscription of a queue group to what callers send. */
export interface Intake {
  subject: string;
  queue: string;
  deliver(message: Msg, via: NatsConnection): void;
}

interface Options {
  name: string;
  /** The node that the service is connected to, and how to get onto it. */
  node: string | undefined;
  destination: Destination;
  onTrouble: ((error: BusError) => void) | undefined;
  /** Aborts with the service's own connection. */
  ended: AbortSignal;
}

/**
 * NATS cannot hold a publisher to a rate, and all that waits for one connection is read in order, so a flood would
 * keep everybody's queries and reports waiting behind it. This moves floods to a second connection, where they are
 * handled as ever and only their senders wait.
 */
export class Overflow {
  readonly #options: Options;
  readonly #rate = new RateLimiter(LIMITS.sharedConnectionRate, systemClock, () => undefined);
  /** The patterns that are diverted, and whether their caller has exceeded the rate since the last look. */
  #flooding = new Map<string, boolean>();
  #nats: NatsConnection | undefined;
  #begun = false;

  constructor(options: Options) {
    this.#options = options;
  }

  /** Connects before there is a need, since a handshake takes seconds in a process that is being flooded. */
  open(): void {
    if (!this.#begun) void this.#stayConnected();
    this.#begun = true;
  }

  async #stayConnected(): Promise<void> {
    const { name, node, destination, onTrouble, ended } = this.#options;
    for (let told = false; !ended.aborted; await sleep(systemClock, TIMING.sweepMs, ended)) {
      try {
        // It keeps the client's rare pings, whose answers wait behind the flood.
        const nats = await connect({
          servers: node,
          ...loginOptions(destination),
          name: `${name} overflow`,
          timeout: TIMING.dialMs,
          reconnect: false,
          noAsyncTraces: true,
        });
        if (ended.aborted) return await nats.close();
        [this.#nats, this.#flooding] = [nats, new Map()];
        await nats.closed().finally(onAbort(ended, () => void nats.close()));
      } catch (error) {
        if (!told && !ended.aborted)
          onTrouble?.(new BusError(`no second connection for floods (${asBusError(error).message})`));
        told = true;
      }
    }
  }

  /** Call this with each message of a caller. */
  note(caller: Caller, bytes: number, intake: Intake): void {
    if (!this.#nats || this.#nats.isClosed() || isOrdered(caller, intake.subject)) return;
    if (this.#rate.admits(nameOf(caller), 1 + bytes / BYTES_AS_ONE)) return;
    const pattern = subjects.from(caller.role, caller.name, intake.subject);
    const isNew = !this.#flooding.has(pattern);
    this.#flooding.set(pattern, true);
    if (isNew) void this.#divert(this.#nats, pattern, intake);
  }

  async #divert(nats: NatsConnection, pattern: string, { queue, deliver }: Intake): Promise<void> {
    const flooding = this.#flooding;
    const members = Array.from({ length: MEMBERS }, () =>
      nats.subscribe(pattern, { queue, callback: (error, message) => error ?? deliver(message, nats) }),
    );
    while (flooding.get(pattern) && !nats.isClosed()) {
      flooding.set(pattern, false);
      await sleep(systemClock, CALM_MS, this.#options.ended);
    }
    flooding.delete(pattern);
    // A drain fails only if the connection has ended, and the subscriptions with it.
    await Promise.allSettled(members.map((member) => member.drain()));
  }
}
