import type { Caller } from '../contracts/access.ts';
import type { Reason } from '../contracts/errors.ts';
import type { Entry } from '../contracts/log.ts';

/** The bus did not answer. Whatever was sent may or may not have taken effect. */
export class BusError extends Error {
  override readonly name = 'BusError';
  /** Set if the bus has turned this client away, which asking again will not change. */
  readonly refusal: Reason | undefined;

  constructor(message: string, options?: ErrorOptions & { refusal?: Reason | undefined }) {
    super(message, options);
    this.refusal = options?.refusal;
  }
}

export interface Message {
  subject: string;
  body: string;
  /** The body as it was sent, for one that is not text. */
  bytes: Uint8Array;
  /** Who sent it, and may: the bus has checked. There is none on an open bus, or within the control plane. */
  caller?: Caller | undefined;
  /** Which of the caller's connections sent it. The bus says so for queries and new consumers. */
  connection?: string | undefined;
  /** Does nothing if the sender wants no answer. */
  reply(value: unknown): void;
}

/** The event log. Every method throws {@link BusError} when it cannot be reached. */
export interface EventLog {
  /** Creates the log unless it exists. */
  create(): Promise<void>;
  lastSeq(): Promise<number>;
  /** Appends if the subject's last message is still `lastSeq` (0: it has none). */
  appendAfter(subject: string, value: unknown, lastSeq: number): Promise<number | 'conflict'>;
  /** Appends unless a message with this id was appended in the last two minutes. Gives the sequence of either. */
  appendOnce(subject: string, value: { id: string }): Promise<number>;
  /** The entry with this sequence, or the last one on this subject, which may have wildcards. */
  get(which: { seq: number } | { subject: string }): Promise<Entry | undefined>;
  /**
   * Entries in order and without a gap, for as long as one connection lasts or until `signal` aborts. They come in
   * batches, none of them empty. With a `filter`, the server leaves out those on other subjects.
   */
  read(fromSeq: number, signal: AbortSignal, filter?: string): AsyncIterable<Entry[]>;
}

/** All that Quorate asks of NATS. Values travel as JSON, but for a `Uint8Array`, which travels as it is. */
export interface Bus {
  readonly log: EventLog;
  readonly connected: boolean;
  /** After a failed attempt to connect, it waits for a random part of this as well. */
  redialSpreadMs: number;
  /** Calls back after each connect and reconnect, until the returned function is called. */
  onConnect(listener: () => void): () => void;
  /** At most once: it is dropped while there is no connection. */
  publish(subject: string, value: unknown): void;
  request(subject: string, value: unknown, timeoutMs: number): Promise<string>;
  /** As {@link request}, for an answer that may not be text. */
  requestBytes(subject: string, value: unknown, timeoutMs: number): Promise<Uint8Array>;
  /** Of the subscribers that share a `queue`, one gets each message. Returns the function that unsubscribes. */
  subscribe(subject: string, handler: (message: Message) => void, queue?: string): () => void;
  close(): Promise<void>;
}
