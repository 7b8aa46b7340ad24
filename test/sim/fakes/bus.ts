import { type Bus, BusError, type EventLog, type Message } from '../../../shared/bus/bus.ts';
import { LIMITS } from '../../../shared/contracts/limits.ts';
import type { Entry } from '../../../shared/contracts/log.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { type Broker, createMatcher, type Payload } from './broker.ts';
import type { Process } from './process.ts';

const toEntry = (stored: Entry | undefined) =>
  stored && { seq: stored.seq, subject: stored.subject, body: stored.body };

const toPayload = (value: unknown): Payload => (value instanceof Uint8Array ? value : JSON.stringify(value));
const toText = (payload: Payload) =>
  typeof payload === 'string' ? payload : new TextDecoder().decode(payload);
const toBytes = (payload: Payload) => (typeof payload === 'string' ? Buffer.from(payload) : payload);

class Delivery implements Message {
  readonly subject: string;
  readonly reply: Message['reply'];
  readonly body: string;
  readonly #payload: Payload;

  constructor(subject: string, payload: Payload, reply: Message['reply']) {
    this.subject = subject;
    this.reply = reply;
    this.body = toText(payload);
    this.#payload = payload;
  }

  get bytes() {
    return toBytes(this.#payload);
  }
}

/** One process's connection to the in-memory broker. */
export class MemoryBus implements Bus {
  connected = false;
  readonly #broker: Broker;
  readonly #process: Process;
  readonly #reachable: () => boolean;
  readonly #listeners = new Set<() => void>();
  readonly #onLoss = new Set<() => void>();
  /** Numbers the connections, so that messages in flight are lost with the connection that carries them. */
  #session = 0;
  #closed = false;
  readonly #lastArrival = { up: 0, down: 0 };

  constructor(broker: Broker, process: Process, reachable = () => true) {
    this.#broker = broker;
    this.#process = process;
    this.#reachable = reachable;
    broker.clients.add(this);
    process.onDeath(() => this.close());
    this.#dial(1);
  }

  #dial(afterMs: number) {
    this.#process.after(afterMs, () => {
      if (this.#closed) return;
      if (!this.#broker.up || !this.#reachable()) return this.#dial(this.#broker.dice.between(100, 300));
      this.connected = true;
      for (const listener of this.#listeners) listener();
    });
  }

  disconnect() {
    if (!this.connected) return;
    this.connected = false;
    this.#session++;
    for (const fail of [...this.#onLoss]) fail();
    this.#dial(this.#broker.dice.between(100, 300));
  }

  #carry(direction: 'up' | 'down', arrive: () => void, kind: 'reliable' | 'unreliable') {
    const { dice, time, turbulence } = this.#broker;
    const session = this.#session;
    // What a dying process has sent still arrives.
    const deliver = () =>
      (session === this.#session || (direction === 'up' && this.#closed && this.#broker.up)) && arrive();
    const troubled = dice.chance(turbulence);
    const fate = troubled
      ? dice.pick(kind === 'reliable' ? ['held'] : ['lost', 'doubled', 'overtaken', 'held'])
      : 'prompt';
    if (fate === 'doubled' || fate === 'overtaken') time.after(dice.between(1, 3000), deliver);
    if (fate === 'lost' || fate === 'overtaken') return;
    const arrival = Math.max(
      this.#lastArrival[direction],
      time.now + (fate === 'held' ? dice.between(1, 800) : dice.between(0.2, 1)),
    );
    this.#lastArrival[direction] = arrival + 1e-6;
    time.after(arrival - time.now, deliver);
  }

  downstream(receive: () => void, kind: 'reliable' | 'unreliable') {
    this.#carry('down', () => this.#process.wake(receive), kind);
  }

  #send(arrive: () => void, kind: 'reliable' | 'unreliable') {
    if (this.connected) this.#process.effect(() => this.#carry('up', arrive, kind));
  }

  /** Makes a request that `serve` answers on the broker's side. The request or its answer may be lost. */
  #call<T>(
    timeoutMs: number,
    serve: (answer: (result: T | BusError) => void) => void,
    kind: 'reliable' | 'unreliable' = 'reliable',
  ) {
    const { dice, time, turbulence } = this.#broker;
    if (!this.connected) return Promise.reject(new BusError('not connected'));
    return this.#process.pending<T>((resolve, reject) => {
      const finish = (result: T | BusError) => {
        if (!this.#onLoss.delete(lose)) return;
        cancel();
        if (result instanceof BusError) reject(result);
        else resolve(result);
      };
      const lose = () => finish(new BusError('the connection was lost'));
      const cancel = time.after(timeoutMs, () => finish(new BusError('no answer in time')));
      this.#onLoss.add(lose);
      const answer = (result: T | BusError) =>
        dice.chance(turbulence / 2) || this.#carry('down', () => finish(result), 'reliable');
      this.#send(() => serve(answer), kind);
    });
  }

  #onLog<T>(serve: () => T | BusError) {
    return this.#call<T>(TIMING.requestTimeoutMs, (answer) =>
      answer(this.#broker.entries ? serve() : new BusError('stream not found')),
    );
  }

  #append(subject: string, value: unknown, id?: string) {
    const body = JSON.stringify(value);
    return Buffer.byteLength(body) > LIMITS.eventBytes
      ? new BusError('message size exceeds maximum allowed')
      : this.#broker.append(subject, body, id);
  }

  readonly log: EventLog = {
    create: () =>
      this.#call<void>(TIMING.requestTimeoutMs, (answer) => {
        this.#broker.entries ??= [];
        answer();
      }),
    lastSeq: () => this.#onLog(() => this.#broker.entries.length),
    appendAfter: (subject, value, lastSeq) =>
      this.#onLog(() =>
        (this.#broker.lastOn(subject)?.seq ?? 0) === lastSeq ? this.#append(subject, value) : 'conflict',
      ),
    appendOnce: (subject, value) => this.#onLog(() => this.#append(subject, value, value.id)),
    get: (which) =>
      this.#onLog(() =>
        toEntry('seq' in which ? this.#broker.entries[which.seq - 1] : this.#broker.lastOn(which.subject)),
      ),
    read: (fromSeq, signal, filter = '>') => this.#read(fromSeq, signal, createMatcher(filter)),
  };

  async *#read(fromSeq: number, signal: AbortSignal, matches: (subject: string) => boolean) {
    const session = this.#session;
    const queue: Entry[] = [];
    let wake: (() => void) | undefined;
    const notify = () => this.#process.wake(() => wake?.());
    const push = (entry: Entry) => {
      if (session !== this.#session) return void this.#broker.onAppend.delete(push);
      if (entry.seq < fromSeq || !matches(entry.subject)) return;
      this.downstream(() => {
        queue.push(toEntry(entry));
        wake?.();
      }, 'reliable');
    };
    this.#onLoss.add(notify);
    signal.addEventListener('abort', notify);
    try {
      await this.#onLog(() => {
        for (const entry of this.#broker.entries) push(entry);
        this.#broker.onAppend.add(push);
      });
      while (!signal.aborted) {
        if (session !== this.#session) throw new BusError('the connection was lost');
        if (queue.length > 0) yield queue.splice(0);
        else {
          await new Promise<void>((resolve) => {
            wake = resolve;
          });
        }
      }
    } finally {
      this.#broker.onAppend.delete(push);
      this.#onLoss.delete(notify);
      signal.removeEventListener('abort', notify);
    }
  }

  redialSpreadMs = 0;

  onConnect(listener: () => void) {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  publish(subject: string, value: unknown) {
    const body = toPayload(value);
    this.#send(() => this.#broker.route(subject, body), 'unreliable');
  }

  request(subject: string, value: unknown, timeoutMs: number) {
    return this.#ask(subject, value, timeoutMs).then(toText);
  }

  requestBytes(subject: string, value: unknown, timeoutMs: number) {
    return this.#ask(subject, value, timeoutMs).then(toBytes);
  }

  #ask(subject: string, value: unknown, timeoutMs: number) {
    const body = toPayload(value);
    const serve = (answer: (result: Payload | BusError) => void) =>
      this.#broker.route(subject, body, answer) || answer(new BusError('nothing is listening'));
    return this.#call<Payload>(timeoutMs, serve, 'unreliable');
  }

  subscribe(subject: string, handler: (message: Message) => void, queue?: string) {
    const receive = (subject: string, body: Payload, answer: ((body: Payload) => void) | undefined) => {
      const reply = (value: unknown) => {
        const payload = toPayload(value);
        if (answer) this.#send(() => answer(payload), 'reliable');
      };
      handler(new Delivery(subject, body, reply));
    };
    const subscription = { bus: this, matches: createMatcher(subject), queue, receive };
    this.#broker.subscriptions.add(subscription);
    return () => void this.#broker.subscriptions.delete(subscription);
  }

  async close() {
    this.#closed = true;
    this.disconnect();
    this.#broker.clients.delete(this);
    for (const subscription of this.#broker.subscriptions)
      if (subscription.bus === this) this.#broker.subscriptions.delete(subscription);
  }
}
