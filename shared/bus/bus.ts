import type { Caller } from '../contracts/access.ts';
import type { Reason } from '../contracts/errors.ts';
import type { Entry } from '../contracts/log.ts';

/** The bus did not answer. Whatever was sent may or may not have taken effect. */
export class BusError extends Error {
  override readonly name = 'BusError';
  /** Set if the bus has refused this client, in which case a retry will not help. */
  readonly refusal: Reason | undefined;

  constructor(message: string, options?: ErrorOptions & { refusal?: Reason | undefined }) {
    super(message, options);
    this.refusal = options?.refusal;
  }
}

/** Returns a handler for `catch` that turns a {@link BusError} into a value, and throws any other error again. */
export function onOutage<T>(fallback: (error: BusError) => T): (error: unknown) => T {
  return (error) => {
    if (error instanceof BusError) return fallback(error);
    throw error;
  };
}

/** Joins functions that each end a subscription into one that ends them all, in order. */
export function stopAll(...stops: (() => void)[]): () => void {
  return () => {
    for (const stop of stops) stop();
  };
}

export interface Message {
  subject: string;
  body: string;
  /** The raw body, for a message that is not text. */
  bytes: Uint8Array;
  /** The sender, whose permission the bus has checked. It is absent on an open bus and within the control plane. */
  caller?: Caller | undefined;
  /** Which of the caller's connections sent the message. The bus reports this for queries and new consumers. */
  connection?: string | undefined;
  /** The subject on which the sender expects its answer. */
  inbox?: string | undefined;
  /** Answers the request. Does nothing if the sender expects no answer. */
  reply(value: unknown): void;
}

/** The event log. Every method throws {@link BusError} when it cannot be reached. */
export interface EventLog {
  /** Creates the log unless it exists. */
  create(): Promise<void>;
  lastSeq(): Promise<number>;
  /** Appends only if the subject's last entry is still `lastSeq`, where 0 means that it has none. */
  appendAfter(subject: string, value: unknown, lastSeq: number): Promise<number | 'conflict'>;
  /** Appends unless an entry with this id was appended in the last two minutes. Returns the entry's sequence. */
  appendOnce(subject: string, value: { id: string }): Promise<number>;
  /** Returns the entry with this sequence, or the last entry on this subject, which may contain wildcards. */
  get(which: { seq: number } | { subject: string }): Promise<Entry | undefined>;
  /**
   * Yields entries in order and without gaps, in non-empty batches, until the connection ends or `signal` aborts. With
   * a `filter`, the server leaves out the entries on other subjects.
   */
  read(fromSeq: number, signal: AbortSignal, filter?: string): AsyncIterable<Entry[]>;
}

/** Everything that Quorate needs from NATS. Values are sent as JSON, except that a `Uint8Array` is sent as it is. */
export interface Bus {
  readonly log: EventLog;
  readonly connected: boolean;
  /** The name in this connection's credentials, if they are an app's. */
  readonly appName?: string | undefined;
  /** After a failed attempt to connect, the bus waits a random fraction of this on top of its backoff. */
  redialSpreadMs: number;
  /** Calls back after each connect and reconnect, until the returned function is called. */
  onConnect(listener: () => void): () => void;
  /** Delivers at most once: the message is dropped while there is no connection. */
  publish(subject: string, value: unknown): void;
  request(subject: string, value: unknown, timeoutMs: number): Promise<string>;
  /** Works like {@link request}, for an answer that may not be text. */
  requestBytes(subject: string, value: unknown, timeoutMs: number): Promise<Uint8Array>;
  /** Returns the function that unsubscribes. Among subscribers that share a `queue`, only one gets each message. */
  subscribe(subject: string, handler: (message: Message) => void, queue?: string): () => void;
  close(): Promise<void>;
}
