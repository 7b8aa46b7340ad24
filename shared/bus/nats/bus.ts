import { type Msg, type NatsConnection, RequestStrategy } from 'nats';
import type { Caller, Credentials } from '../../contracts/access.ts';
import { TIMING } from '../../contracts/timing.ts';
import { abortable, newAbortController } from '../../runtime/abort.ts';
import { sleep, systemClock } from '../../runtime/clock.ts';
import { ignore } from '../../runtime/ignore.ts';
import { backoffMs, systemRandom } from '../../runtime/random.ts';
import { type Bus, BusError, type Message, stopAll } from '../bus.ts';
import { parseAgentSubject, requestFromAgent } from './callers.ts';
import { CutOffDetector } from './cut-off.ts';
import { Dialler } from './dialler.ts';
import { asBusError } from './errors.ts';
import { NatsLog, type Session } from './log.ts';
import { type Destination, TOO_MANY_CONNECTIONS } from './login.ts';
import { Overflow } from './overflow.ts';
import { readServerInfo, type ServerInfo } from './server-info.ts';
import { type DeliveryOptions, encode, Subscriptions } from './subscriptions.ts';

export interface BusOptions extends DeliveryOptions {
  /** Is called before each attempt to connect, so that new credentials need no restart. */
  locate: () => Promise<Destination>;
  /** The name that the server shows in its list of connections. */
  name: string;
  /** How many replicas the log gets, if it is created through this connection. */
  replicas?: number | undefined;
}

export type CallerMessage = Message & { caller: Caller };

const REDIAL_BACKOFF = { firstMs: 50, maxMs: 500 };
/** A refused client retries more slowly, because each refusal adds a line to the server's log. */
const REFUSED_BACKOFF = { firstMs: 50, maxMs: 2000 };

export class NatsBus implements Bus {
  readonly log: NatsLog;
  redialSpreadMs = 0;
  readonly #cutOff: CutOffDetector;
  readonly #dialler: Dialler;
  readonly #options: BusOptions;
  readonly #subscriptions: Subscriptions;
  readonly #listeners = new Set<() => void>();
  readonly #closing = new AbortController();
  #nats: NatsConnection | undefined;
  #live: AbortController | undefined;
  /** The role and the name in this connection's credentials. They are undefined on an open bus. */
  #role: Credentials['role'] | undefined;
  #name: string | undefined;
  /** Why the last attempt to connect failed. */
  #failure: BusError | undefined;

  private constructor(options: BusOptions) {
    this.#options = options;
    this.#dialler = new Dialler(options.name);
    this.#subscriptions = new Subscriptions(options, (subject, value) => this.publish(subject, value));
    this.log = new NatsLog(() => this.#session(), options.replicas);
    this.#cutOff = new CutOffDetector(this.log);
  }

  /** Throws if the first attempt fails, so that a client can say so at once. After that it reconnects for ever. */
  static async connect(options: BusOptions): Promise<NatsBus> {
    const bus = new NatsBus(options);
    await bus.#dial();
    void bus.#stayConnected();
    return bus;
  }

  /** Returns at once and connects in the background, so that a service can start without the bus. */
  static open(options: BusOptions): NatsBus {
    const bus = new NatsBus(options);
    void bus.#stayConnected();
    return bus;
  }

  get connected(): boolean {
    return this.#live !== undefined;
  }

  /** Only the control plane's account on a secured bus receives from callers. Elsewhere anyone could pose as one. */
  get #receivesCallers(): boolean {
    return this.#role === 'server';
  }

  get appName(): string | undefined {
    return this.#role === 'app' ? this.#name : undefined;
  }

  get clustered(): boolean {
    return Boolean(this.#nats?.info?.cluster);
  }

  /** Returns the INFO of each node that this client knows and can reach, beginning with its own node. */
  async serverInfos(): Promise<ServerInfo[]> {
    const { info } = this.#session().nats;
    const others = this.#dialler.known.filter((url) => url !== this.#dialler.current);
    const reached = await Promise.all(others.map((url) => readServerInfo(url).catch(ignore)));
    const nodes = [info, ...reached].filter((node) => node !== undefined);
    return [...new Map(nodes.map((node) => [node.server_name, node])).values()];
  }

  /** Collects the answers to one request, until `expected` have arrived or the request times out. */
  async gather(subject: string, expected = this.#dialler.known.length): Promise<string[]> {
    const options = {
      strategy: RequestStrategy.Count,
      maxMessages: expected,
      maxWait: TIMING.requestTimeoutMs,
    };
    const answers: string[] = [];
    try {
      for await (const answer of await this.#session().nats.requestMany(subject, '', options))
        answers.push(answer.string());
    } catch (error) {
      throw asBusError(error);
    }
    return answers;
  }

  #session(): Session {
    if (!this.#nats || !this.#live) {
      if (this.#failure?.refusal?.code === TOO_MANY_CONNECTIONS) throw new BusError(this.#failure.message);
      throw this.#failure?.refusal ? this.#failure : new BusError('not connected');
    }
    return {
      nats: this.#nats,
      ended: this.#live.signal,
      imported: this.#role !== undefined && !this.#receivesCallers,
    };
  }

  async #dial(): Promise<void> {
    const destination = await this.#options.locate();
    const { credentials } = destination;
    const nats = await this.#dialler.dial(destination);
    if (this.#closing.signal.aborted) return nats.close();
    this.#nats = nats;
    this.#failure = undefined;
    this.#role = credentials?.role;
    this.#name = credentials?.name;
    this.#live = newAbortController();
    const { name, onTrouble } = this.#options;
    const node = this.#dialler.current;
    const overflow = new Overflow({ name, node, destination, onTrouble, ended: this.#live.signal });
    this.#subscriptions.attachAll({ nats, overflow, receivesCallers: this.#receivesCallers });
    for (const listener of this.#listeners) listener();
    if (this.clustered && this.#dialler.known.length !== 1)
      void this.#leaveIfCutOff(nats, this.#role === 'host', this.#live.signal);
  }

  async #leaveIfCutOff(nats: NatsConnection, asHost: boolean, ended: AbortSignal): Promise<void> {
    const trouble = await this.#cutOff.untilCutOff(asHost, ended);
    if (!trouble) return;
    this.#end(
      new BusError(`the node ${nats.info?.server_name} does not lead to the log (${trouble.message})`),
    );
    await nats.close();
  }

  async #stayConnected(): Promise<void> {
    const { signal } = this.#closing;
    for (let failures = 0; !signal.aborted; ) {
      try {
        if (!this.#nats) await this.#dial();
        failures = 0;
        await this.#nats?.closed();
        this.#nats = undefined;
        this.#end(new BusError('the connection was lost'));
      } catch (error) {
        const failure = asBusError(error);
        if (failure.message !== this.#failure?.message) this.#options.onTrouble?.(failure);
        this.#failure = failure;
        failures += 1;
      }
      const backoff = this.#failure?.refusal ? REFUSED_BACKOFF : REDIAL_BACKOFF;
      const spreadMs = failures > 0 ? this.redialSpreadMs * systemRandom.fraction() : 0;
      await sleep(systemClock, backoffMs(backoff, failures, systemRandom) + spreadMs, signal);
    }
  }

  #end(trouble?: BusError): void {
    if (this.#live && trouble) this.#options.onTrouble?.(trouble);
    this.#live?.abort(new BusError('the connection was lost'));
    this.#live = undefined;
  }

  onConnect(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  /** With `reply`, whoever receives the message answers on that subject. */
  publish(subject: string, value: unknown, reply?: string): void {
    if (!this.connected) return;
    try {
      this.#nats?.publish(subject, encode(value), { reply });
    } catch (error) {
      this.#options.onTrouble?.(asBusError(error));
    }
  }

  async request(subject: string, value: unknown, timeoutMs: number): Promise<string> {
    return (await this.#request(subject, value, timeoutMs)).string();
  }

  async requestBytes(subject: string, value: unknown, timeoutMs: number): Promise<Uint8Array> {
    return (await this.#request(subject, value, timeoutMs)).data;
  }

  async #request(subject: string, value: unknown, timeoutMs: number): Promise<Msg> {
    const { nats, ended } = this.#session();
    const host = this.#receivesCallers ? parseAgentSubject(subject) : undefined;
    try {
      if (host) return await requestFromAgent(nats, host, subject, encode(value), timeoutMs, ended);
      // The request is lost with the connection, so there is no point in waiting for the timeout.
      return await abortable(nats.request(subject, encode(value), { timeout: timeoutMs }), ended);
    } catch (error) {
      // When a connection closes, nats.js reports every open request as timed out.
      throw nats.isClosed() ? new BusError('the connection was lost') : asBusError(error);
    }
  }

  subscribe(subject: string, handler: (message: Message) => void, queue?: string): () => void {
    const add = (fromCallers: boolean) => this.#subscriptions.add({ subject, fromCallers, handler, queue });
    return stopAll(add(false), add(true));
  }

  /** Works like {@link subscribe}, but ignores what callers send on the subject. */
  subscribeInternal(subject: string, handler: (message: Message) => void, queue: string): () => void {
    return this.#subscriptions.add({ subject, fromCallers: false, handler, queue });
  }

  /** Works like {@link subscribe}, but ignores what the control plane itself sends on the subject. */
  serveCallers(subject: string, handler: (message: CallerMessage) => void, queue: string): () => void {
    return this.#subscriptions.add({
      subject,
      fromCallers: true,
      handler: ({ caller, ...message }) => caller && handler({ ...message, caller }),
      queue,
    });
  }

  /** Has the other nodes of a NATS cluster learn anew of a subscription that {@link serveCallers} has made. */
  renewInterest(subject: string): void {
    if (this.connected && this.clustered) this.#subscriptions.renew(subject);
  }

  async close(): Promise<void> {
    this.#closing.abort();
    // The readers are ended first, because an open consumer would keep the process alive.
    this.#end();
    await this.#nats?.close();
  }
}
