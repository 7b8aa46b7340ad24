import { unescape as percentDecode } from 'node:querystring';
import { connect, Events, type NatsConnection, type Subscription } from 'nats';
import { TIMING } from '../contracts/timing.ts';
import { abortable, newAbortController } from '../runtime/abort.ts';
import { sleep, systemClock } from '../runtime/clock.ts';
import { backoffMs, systemRandom } from '../runtime/random.ts';
import { type Bus, BusError, type Message } from './bus.ts';
import { asBusError } from './nats-errors.ts';
import { NatsLog, type Session } from './nats-log.ts';

export interface BusOptions {
  /** One URL, or several separated by commas. */
  url: string;
  /** Shown in the server's list of connections. */
  name: string;
  /** Told when the connection is lost or cannot be made. */
  onTrouble?: (error: BusError) => void;
}

interface Interest {
  subject: string;
  handler: (message: Message) => void;
  queue: string | undefined;
  subscription?: Subscription;
}

/** The client drops what a URL has before its `@`: a user and a password, or a token. */
function credentialsIn(url: string): { user?: string; pass?: string; token?: string } {
  const [, first, second] = /^(?:\w+:\/\/)?([^:@/,]+)(?::([^@/,]*))?@/.exec(url) ?? [];
  if (first === undefined) return {};
  return second === undefined
    ? { token: percentDecode(first) }
    : { user: percentDecode(first), pass: percentDecode(second) };
}

export class NatsBus implements Bus {
  readonly log = new NatsLog(() => this.#session());
  readonly #options: BusOptions;
  readonly #interests = new Set<Interest>();
  readonly #listeners = new Set<() => void>();
  readonly #closing = new AbortController();
  #nats: NatsConnection | undefined;
  #live: AbortController | undefined;

  private constructor(options: BusOptions) {
    this.#options = options;
  }

  /** For clients, which should say at once that nothing is there. Once connected it reconnects for ever. */
  static async connect(options: BusOptions): Promise<NatsBus> {
    const bus = new NatsBus(options);
    await bus.#dial();
    void bus.#stayConnected();
    return bus;
  }

  /** For services, which start without the bus and connect whenever it appears. */
  static open(options: BusOptions): NatsBus {
    const bus = new NatsBus(options);
    void bus.#stayConnected();
    return bus;
  }

  get connected(): boolean {
    return this.#live !== undefined;
  }

  get serverVersion(): string | undefined {
    return this.#nats?.info?.version;
  }

  #session(): Session {
    if (!this.#nats || !this.#live) throw new BusError('not connected');
    return { nats: this.#nats, ended: this.#live.signal };
  }

  async #dial(): Promise<void> {
    const nats = await connect({
      servers: this.#options.url.split(','),
      ...credentialsIn(this.#options.url),
      name: this.#options.name,
      timeout: TIMING.requestTimeoutMs,
      // By default the client gives up after 20 s, and takes minutes to notice a dead link.
      maxReconnectAttempts: -1,
      reconnectTimeWait: 100,
      reconnectJitter: 200,
      pingInterval: TIMING.heartbeatMs,
      maxPingOut: 3,
      noAsyncTraces: true,
    }).catch((error) => Promise.reject(asBusError(error)));
    if (this.#closing.signal.aborted) return nats.close();
    this.#nats = nats;
    for (const interest of this.#interests) this.#attach(interest);
    void this.#watch(nats);
    this.#begin();
  }

  /** The client reconnects by itself; this covers the first connection, and a server that closed it for good. */
  async #stayConnected(): Promise<void> {
    const { signal } = this.#closing;
    for (let failures = 0; !signal.aborted; ) {
      try {
        if (!this.#nats) await this.#dial();
        failures = 0;
        const error = await this.#nats?.closed();
        this.#nats = undefined;
        this.#end(error ? asBusError(error) : undefined);
      } catch (error) {
        if (failures++ === 0) this.#options.onTrouble?.(asBusError(error));
      }
      await sleep(systemClock, backoffMs({ firstMs: 50, maxMs: 500 }, failures, systemRandom), signal);
    }
  }

  async #watch(nats: NatsConnection): Promise<void> {
    for await (const { type } of nats.status()) {
      if (type === Events.Disconnect) this.#end(new BusError('the connection was lost'));
      if (type === Events.Reconnect) this.#begin();
    }
  }

  #begin(): void {
    this.#end();
    this.#live = newAbortController();
    for (const listener of this.#listeners) listener();
  }

  #end(trouble?: BusError): void {
    if (this.#live && trouble) this.#options.onTrouble?.(trouble);
    this.#live?.abort(new BusError('the connection was lost'));
    this.#live = undefined;
  }

  #attach(interest: Interest): void {
    interest.subscription = this.#nats?.subscribe(interest.subject, {
      queue: interest.queue,
      callback: (error, message) => {
        if (error) return this.#options.onTrouble?.(asBusError(error));
        interest.handler({
          subject: message.subject,
          body: message.string(),
          reply: (value) => message.reply && this.publish(message.reply, value),
        });
      },
    });
  }

  onConnect(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  publish(subject: string, value: unknown): void {
    if (!this.connected) return;
    try {
      this.#nats?.publish(subject, JSON.stringify(value));
    } catch (error) {
      this.#options.onTrouble?.(asBusError(error));
    }
  }

  async request(subject: string, value: unknown, timeoutMs: number): Promise<string> {
    const { nats, ended } = this.#session();
    try {
      // Whoever was to answer has lost the request with the connection, so waiting out the timeout is no use.
      const answer = await abortable(
        nats.request(subject, JSON.stringify(value), { timeout: timeoutMs }),
        ended,
      );
      return answer.string();
    } catch (error) {
      throw asBusError(error);
    }
  }

  subscribe(subject: string, handler: (message: Message) => void, queue?: string): () => void {
    const interest: Interest = { subject, handler, queue };
    this.#interests.add(interest);
    this.#attach(interest);
    return () => {
      this.#interests.delete(interest);
      interest.subscription?.unsubscribe();
    };
  }

  async close(): Promise<void> {
    this.#closing.abort();
    // Ends the readers first: an open consumer would keep the process alive.
    this.#end();
    await this.#nats?.close();
  }
}
