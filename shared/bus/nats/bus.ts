import { type Msg, type NatsConnection, RequestStrategy, type Subscription } from 'nats';
import type { Caller, Credentials } from '../../contracts/access.ts';
import { type Reason, refuse } from '../../contracts/errors.ts';
import type { Entry } from '../../contracts/log.ts';
import { subjects } from '../../contracts/subjects.ts';
import { TIMING } from '../../contracts/timing.ts';
import { objectionTo } from '../../domain/access/permit.ts';
import { abortable, newAbortController } from '../../runtime/abort.ts';
import { sleep, systemClock } from '../../runtime/clock.ts';
import { backoffMs, systemRandom } from '../../runtime/random.ts';
import { type Bus, BusError, type Message } from '../bus.ts';
import { askHost, callerIn, deliveryOf, hostBehind } from './callers.ts';
import { CutOffWatch } from './cut-off.ts';
import { Dialler } from './dialler.ts';
import { asBusError, tooLarge } from './errors.ts';
import { NatsLog, type Session } from './log.ts';
import { type Destination, TOO_MANY_CONNECTIONS } from './login.ts';
import { Overflow } from './overflow.ts';
import { refill } from './refill.ts';
import { type Greeting, greetingOf } from './server-info.ts';

export interface BusOptions {
  /** Asked before each attempt to connect, so that new credentials need no restart. */
  locate: () => Promise<Destination>;
  /** Shown in the server's list of connections. */
  name: string;
  /** How many copies the log gets, if it is created through this connection. */
  replicas?: number | undefined;
  /** Why a caller that the bus has let in is not to be served, if there is a reason. */
  screen?: ((caller: Caller) => Reason | undefined) | undefined;
  /** Told when the connection is lost or cannot be made. */
  onTrouble?: (error: BusError) => void;
}

export type CallerMessage = Message & { caller: Caller };

interface Interest {
  subject: string;
  /** Whether it is for the messages of callers, which arrive on subjects of their own. */
  ofCallers: boolean;
  handler: (message: Message) => void;
  queue: string | undefined;
  subscription?: Subscription | undefined;
}

const REDIAL_BACKOFF = { firstMs: 50, maxMs: 500 };
/** Each refusal is a line in the server's log. */
const REFUSED_BACKOFF = { firstMs: 50, maxMs: 2000 };

const payloadOf = (value: unknown) => (value instanceof Uint8Array ? value : JSON.stringify(value));

export class NatsBus implements Bus {
  readonly log: NatsLog;
  redialSpreadMs = 0;
  readonly #cutOff: CutOffWatch;
  readonly #dialler: Dialler;
  readonly #options: BusOptions;
  readonly #interests = new Set<Interest>();
  readonly #listeners = new Set<() => void>();
  readonly #closing = new AbortController();
  #nats: NatsConnection | undefined;
  #live: AbortController | undefined;
  #overflow: Overflow | undefined;
  /** That of this connection's credentials. An open bus has none. */
  #role: Credentials['role'] | undefined;
  /** Why the last attempt to connect failed. */
  #failure: BusError | undefined;

  private constructor(options: BusOptions) {
    this.#options = options;
    this.#dialler = new Dialler(options.name);
    this.log = new NatsLog(() => this.#session(), options.replicas);
    this.#cutOff = new CutOffWatch(this.log);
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

  /** Whether this connection is in the control plane's account of a secured bus. Anywhere else, anyone could pose as a caller. */
  get #hearsCallers(): boolean {
    return this.#role === 'server';
  }

  get clustered(): boolean {
    return Boolean(this.#nats?.info?.cluster);
  }

  /** The nodes that this client knows of and can reach, its own first. */
  async greetings(): Promise<Greeting[]> {
    const { info } = this.#session().nats;
    const others = this.#dialler.known.filter((url) => url !== this.#dialler.current);
    const greeted = await Promise.all(others.map((url) => greetingOf(url).catch(() => undefined)));
    const nodes = [info, ...greeted].filter((node) => node !== undefined);
    return [...new Map(nodes.map((node) => [node.server_name, node])).values()];
  }

  /** The answers to one request: by default one for each known node, or as many as come in time. */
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
      imported: this.#role !== undefined && !this.#hearsCallers,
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
    this.#live = newAbortController();
    const { name, onTrouble } = this.#options;
    const node = this.#dialler.current;
    this.#overflow = new Overflow({ name, node, destination, onTrouble, ended: this.#live.signal });
    for (const interest of this.#interests) this.#attach(interest);
    for (const listener of this.#listeners) listener();
    if (this.clustered && this.#dialler.known.length !== 1)
      void this.#leaveIfCutOff(nats, this.#role === 'host', this.#live.signal);
  }

  async #leaveIfCutOff(nats: NatsConnection, asHost: boolean, ended: AbortSignal): Promise<void> {
    const trouble = await this.#cutOff.watch(asHost, ended);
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
      const turnMs = failures > 0 ? this.redialSpreadMs * systemRandom.fraction() : 0;
      await sleep(systemClock, backoffMs(backoff, failures, systemRandom) + turnMs, signal);
    }
  }

  #end(trouble?: BusError): void {
    if (this.#live && trouble) this.#options.onTrouble?.(trouble);
    this.#live?.abort(new BusError('the connection was lost'));
    this.#live = undefined;
  }

  #attach(interest: Interest): void {
    const { subject, ofCallers, queue } = interest;
    if (this.#nats?.isClosed() || (ofCallers && !this.#hearsCallers)) return;
    if (ofCallers && queue) this.#overflow?.open();
    interest.subscription = this.#nats?.subscribe(ofCallers ? subjects.from('*', '*', subject) : subject, {
      queue,
      callback: (error, message) =>
        error ? this.#options.onTrouble?.(asBusError(error)) : this.#deliver(interest, message),
    });
  }

  /** Every caller's message passes here, so a handler never sees one that its sender had no right to send. */
  #deliver(interest: Interest, message: Msg, via?: NatsConnection): void {
    const { subject, queue, ofCallers, handler } = interest;
    // A held query keeps this function, which must not keep the message and the buffer that it lies in.
    const inbox = message.reply;
    const reply = (value: unknown) => inbox && this.#reply(inbox, value, via);
    const from = ofCallers ? callerIn(message.subject) : { subject: message.subject, caller: undefined };
    if (from?.caller && queue) {
      const deliver = this.#deliver.bind(this, interest);
      this.#overflow?.note(from.caller, message.data.length, { subject, queue, deliver });
    }
    const objection =
      from?.caller && (this.#options.screen?.(from.caller) ?? objectionTo(from.caller, from.subject));
    if (objection) reply(refuse(objection));
    else if (from) handler(deliveryOf(message, from, reply));
  }

  /** The client would drop an answer that the bus cannot carry, and its caller would take that for an outage. */
  #reply(subject: string, value: unknown, via: NatsConnection | undefined): void {
    const payload = value instanceof Uint8Array ? value : Buffer.from(JSON.stringify(value) ?? '');
    const limit = this.#nats?.info?.max_payload ?? Infinity;
    const answer = payload.length > limit ? refuse(tooLarge(payload.length, limit)) : payload;
    if (via && !via.isClosed()) via.publish(subject, payloadOf(answer));
    else this.publish(subject, answer);
  }

  onConnect(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  publish(subject: string, value: unknown): void {
    if (!this.connected) return;
    try {
      this.#nats?.publish(subject, payloadOf(value));
    } catch (error) {
      this.#options.onTrouble?.(asBusError(error));
    }
  }

  async request(subject: string, value: unknown, timeoutMs: number): Promise<string> {
    return (await this.#ask(subject, value, timeoutMs)).string();
  }

  async requestBytes(subject: string, value: unknown, timeoutMs: number): Promise<Uint8Array> {
    return (await this.#ask(subject, value, timeoutMs)).data;
  }

  async #ask(subject: string, value: unknown, timeoutMs: number): Promise<Msg> {
    const { nats, ended } = this.#session();
    const host = this.#hearsCallers ? hostBehind(subject) : undefined;
    try {
      if (host) return await askHost(nats, host, subject, payloadOf(value), timeoutMs, ended);
      // Whoever was to answer has lost the request with the connection, so waiting out the timeout is no use.
      return await abortable(nats.request(subject, payloadOf(value), { timeout: timeoutMs }), ended);
    } catch (error) {
      // As it closes, the client times out every open request.
      throw nats.isClosed() ? new BusError('the connection was lost') : asBusError(error);
    }
  }

  subscribe(subject: string, handler: (message: Message) => void, queue?: string): () => void {
    const ends = [false, true].map((ofCallers) => this.#listen({ subject, ofCallers, handler, queue }));
    return () => {
      for (const end of ends) end();
    };
  }

  /** As {@link subscribe}, but deaf to what the control plane itself sends on the subject. */
  serveCallers(subject: string, handler: (message: CallerMessage) => void, queue: string): () => void {
    return this.#listen({
      subject,
      ofCallers: true,
      handler: ({ caller, ...message }) => caller && handler({ ...message, caller }),
      queue,
    });
  }

  #listen(interest: Interest): () => void {
    this.#interests.add(interest);
    this.#attach(interest);
    return () => {
      this.#interests.delete(interest);
      interest.subscription?.unsubscribe();
    };
  }

  /** For a restore: puts entries into the log under the sequences that they had. */
  async refill(entries: Entry[]): Promise<'done' | 'conflict'> {
    return refill(this.#session().nats, entries);
  }

  async close(): Promise<void> {
    this.#closing.abort();
    // Ends the readers first: an open consumer would keep the process alive.
    this.#end();
    await this.#nats?.close();
  }
}
