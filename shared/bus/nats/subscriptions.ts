import type { Msg, NatsConnection, Subscription } from 'nats';
import { refuse } from '../../contracts/errors.ts';
import { subjects } from '../../contracts/subjects.ts';
import { authorize } from '../../domain/access/authorize.ts';
import { identifyCaller, type Login } from '../../domain/access/callers.ts';
import { ignore } from '../../runtime/ignore.ts';
import type { Bus, BusError, Message } from '../bus.ts';
import { findInbox, parseCallerSubject, toMessage } from './callers.ts';
import { asBusError, tooLarge } from './errors.ts';
import type { Overflow } from './overflow.ts';

export interface DeliveryOptions {
  /** Returns a sender with its limits, or refuses it although the bus has let it in. */
  identify?: ((login: Login) => ReturnType<typeof identifyCaller>) | undefined;
  /** Is called when the connection is lost or cannot be made. */
  onTrouble?: (error: BusError) => void;
}

interface Subscriber {
  subject: string;
  /** Whether this is for the messages of callers, which arrive on subjects that carry the caller's name. */
  fromCallers: boolean;
  handler: (message: Message) => void;
  queue: string | undefined;
  subscription?: Subscription | undefined;
}

interface Connection {
  nats: NatsConnection;
  overflow: Overflow;
  receivesCallers: boolean;
}

const identifyWithoutGrants = (login: Login) => identifyCaller(login, new Map(), 0);

export const encode = (value: unknown) => (value instanceof Uint8Array ? value : JSON.stringify(value));

/** Keeps the subscriptions of a bus across reconnections, and delivers their messages. */
export class Subscriptions {
  readonly #options: DeliveryOptions;
  readonly #publish: Bus['publish'];
  readonly #subscribers = new Set<Subscriber>();
  #connection: Connection | undefined;

  constructor(options: DeliveryOptions, publish: Bus['publish']) {
    this.#options = options;
    this.#publish = publish;
  }

  /** Returns the function that unsubscribes. */
  add(subscriber: Subscriber): () => void {
    this.#subscribers.add(subscriber);
    this.#attach(subscriber);
    return () => {
      this.#subscribers.delete(subscriber);
      subscriber.subscription?.unsubscribe();
    };
  }

  /** Call this with each new connection. */
  attachAll(connection: Connection): void {
    this.#connection = connection;
    for (const subscriber of this.#subscribers) this.#attach(subscriber);
  }

  /** Replaces each subscription to the callers' messages on `subject` with a new one, and loses no message. */
  renew(subject: string): void {
    for (const subscriber of this.#subscribers) {
      if (!subscriber.fromCallers || subscriber.subject !== subject) continue;
      const earlier = subscriber.subscription;
      this.#attach(subscriber);
      // A drain fails only if the connection has ended, which also ends the subscription.
      earlier?.drain().catch(ignore);
    }
  }

  #attach(subscriber: Subscriber): void {
    if (!this.#connection) return;
    const { nats, overflow, receivesCallers } = this.#connection;
    const { subject, fromCallers, queue } = subscriber;
    if (nats.isClosed() || (fromCallers && !receivesCallers)) return;
    if (fromCallers && queue) overflow.open();
    subscriber.subscription = nats.subscribe(fromCallers ? subjects.from('*', '*', subject) : subject, {
      queue,
      callback: (error, message) =>
        error ? this.#options.onTrouble?.(asBusError(error)) : this.#deliver(subscriber, message),
    });
  }

  /** Checks each caller's permission, so that a handler never sees a message that its sender had no right to send. */
  #deliver(subscriber: Subscriber, message: Msg, via?: NatsConnection): void {
    const { subject, queue, fromCallers, handler } = subscriber;
    const from = fromCallers ? parseCallerSubject(message.subject) : undefined;
    // A held query retains `reply`, so `reply` must not retain the message and its underlying buffer.
    const inbox = from ? findInbox(from, message.reply) : message.reply;
    const reply = (value: unknown) => inbox && this.#reply(inbox, value, via);
    if (!fromCallers) {
      handler(toMessage(message, { subject: message.subject }, reply));
      return;
    }
    if (!from) return;
    if (queue) {
      const deliver = this.#deliver.bind(this, subscriber);
      this.#connection?.overflow.note(from.caller, message.data.length, { subject, queue, deliver });
    }
    const sender = (this.#options.identify ?? identifyWithoutGrants)(from.caller);
    const reason = sender.ok
      ? authorize(sender.caller, { kind: 'subject', subject: from.subject })
      : sender.error;
    if (reason) reply(refuse(reason));
    else if (sender.ok)
      handler(toMessage(message, { subject: from.subject, caller: sender.caller, inbox }, reply));
  }

  /** Refuses in place of an oversized answer. nats.js would drop it, and the caller would assume an outage. */
  #reply(subject: string, value: unknown, via: NatsConnection | undefined): void {
    const payload = value instanceof Uint8Array ? value : Buffer.from(JSON.stringify(value) ?? '');
    const limit = this.#connection?.nats.info?.max_payload ?? Infinity;
    const answer = payload.length > limit ? refuse(tooLarge(payload.length, limit)) : payload;
    if (via && !via.isClosed()) via.publish(subject, encode(answer));
    else this.#publish(subject, answer);
  }
}
