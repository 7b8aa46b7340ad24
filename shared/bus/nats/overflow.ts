import { connect, type Msg, type NatsConnection } from 'nats';
import type { Caller } from '../../contracts/access.ts';
import { LIMITS } from '../../contracts/limits.ts';
import { subjects } from '../../contracts/subjects.ts';
import { TIMING } from '../../contracts/timing.ts';
import { onAbort } from '../../runtime/abort.ts';
import { sleep, systemClock } from '../../runtime/clock.ts';
import { RateLimiter } from '../../runtime/rate.ts';
import { callerLabel } from '../allowance.ts';
import { BusError } from '../bus.ts';
import { asBusError } from './errors.ts';
import { type Destination, loginOptions } from './login.ts';

/** NATS picks a member of a queue group at random, so this many leave the main connection one message in 257. */
const MEMBERS = 256;
/** A caller that has stayed within the rate for this long goes back to the main connection. */
const CALM_MS = 10_000;
/** Each this many bytes count as one more message, because a large message takes longer to read. */
const BYTES_PER_MESSAGE = 4096;

/** An operator's commands are never diverted, because two connections would not keep them in order. */
const isOrdered = ({ role }: Caller, subject: string): boolean =>
  role === 'operator' && subject !== subjects.queries;

/** A queue group's subscription to the messages of callers. */
interface QueueSubscription {
  subject: string;
  queue: string;
  deliver(message: Msg, via: NatsConnection): void;
}

interface Options {
  name: string;
  /** The URL of the node that the service's main connection uses. */
  node: string | undefined;
  destination: Destination;
  onTrouble: ((error: BusError) => void) | undefined;
  /** Aborts when the service's main connection ends. */
  ended: AbortSignal;
}

/**
 * Diverts a caller that floods a service to a second connection. Its messages are handled as usual there, and only it
 * has to wait. NATS cannot limit a publisher's rate, and a connection is read in order, so a flood would otherwise
 * delay everybody's queries and reports.
 */
export class Overflow {
  readonly #options: Options;
  readonly #rate = new RateLimiter(LIMITS.sharedConnectionRate, systemClock, () => undefined);
  /** The diverted subject patterns, and whether each one's caller has exceeded the rate since the last check. */
  #flooding = new Map<string, boolean>();
  #nats: NatsConnection | undefined;
  #begun = false;

  constructor(options: Options) {
    this.#options = options;
  }

  /** Connects ahead of need, because a handshake takes seconds in a process that is being flooded. */
  open(): void {
    if (!this.#begun) void this.#stayConnected();
    this.#begun = true;
  }

  async #stayConnected(): Promise<void> {
    const { name, node, destination, onTrouble, ended } = this.#options;
    for (let reported = false; !ended.aborted; await sleep(systemClock, TIMING.sweepMs, ended)) {
      try {
        // This keeps the long default ping interval, because the answers to pings wait behind the flood.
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
        if (!reported && !ended.aborted)
          onTrouble?.(new BusError(`no second connection for floods (${asBusError(error).message})`));
        reported = true;
      }
    }
  }

  /** Counts a caller's message, and diverts the caller if it is over the rate. Call this for every message. */
  note(caller: Pick<Caller, 'role' | 'name'>, bytes: number, subscription: QueueSubscription): void {
    if (!this.#nats || this.#nats.isClosed() || isOrdered(caller, subscription.subject)) return;
    if (this.#rate.admits(callerLabel(caller), 1 + bytes / BYTES_PER_MESSAGE)) return;
    const pattern = subjects.from('*', caller.name, subscription.subject);
    const isNew = !this.#flooding.has(pattern);
    this.#flooding.set(pattern, true);
    if (isNew) void this.#divert(this.#nats, pattern, subscription);
  }

  async #divert(nats: NatsConnection, pattern: string, { queue, deliver }: QueueSubscription): Promise<void> {
    const flooding = this.#flooding;
    const members = Array.from({ length: MEMBERS }, () =>
      nats.subscribe(pattern, { queue, callback: (error, message) => error ?? deliver(message, nats) }),
    );
    while (flooding.get(pattern) && !nats.isClosed()) {
      flooding.set(pattern, false);
      await sleep(systemClock, CALM_MS, this.#options.ended);
    }
    flooding.delete(pattern);
    // A drain fails only if the connection has ended, which also ends the subscriptions.
    await Promise.allSettled(members.map((member) => member.drain()));
  }
}
