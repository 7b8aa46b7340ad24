import { once } from 'node:events';
import type { SecureContext } from 'node:tls';
import {
  type Channel,
  type ClientDuplexStream,
  type ClientReadableStream,
  connectivityState,
  type ServiceError,
} from '@grpc/grpc-js';
import type { ISnapshotResponse, IWatchRequest, IWatchResponse } from 'etcd3';
import type { Watched } from '../../../shared/etcd/client.ts';
import { ignore } from '../../../shared/runtime/ignore.ts';
import { type ChannelUse, openChannel } from './channel.ts';
import { type CallOptions, describeFailure, Etcd3Client } from './etcd3.ts';
import { watchAllKeys } from './watch.ts';

/** One call to etcd, which is made with the client and the options that it is given. */
export type Call<T> = (client: Etcd3Client, options: CallOptions) => Promise<T>;

const LIVE_STATES = [connectivityState.CONNECTING, connectivityState.READY];

/**
 * One connection to a client port. It is not used again once it has failed or been lost. The next call opens a new one
 * at once, where gRPC would wait out a backoff before it reached an etcd that has just started.
 */
export class Connection {
  /** When the connection was opened, or last answered a call. */
  lastAnswerAt = performance.now();
  readonly #closing = new AbortController();
  readonly #channel: Channel;
  readonly #client: Etcd3Client;
  #openCalls = 0;
  #isDraining = false;

  constructor(url: string, tls: SecureContext | undefined, use?: ChannelUse) {
    this.#channel = openChannel(url, tls, this.#closing.signal, use);
    this.#client = new Etcd3Client(this.#channel);
    void this.#drainWhenLost(this.#channel);
  }

  get isUsable(): boolean {
    return !this.#isDraining;
  }

  async #drainWhenLost(channel: Channel): Promise<void> {
    // The argument makes the channel connect.
    channel.getConnectivityState(true);
    const state = () => channel.getConnectivityState(false);
    while (LIVE_STATES.includes(state()))
      await new Promise((changed) => channel.watchConnectivityState(state(), Infinity, changed));
    this.drain();
  }

  async call<T>(call: Call<T>, options: CallOptions): Promise<T> {
    this.#openCalls++;
    try {
      const response = await call(this.#client, options);
      this.lastAnswerAt = performance.now();
      return response;
    } finally {
      this.#endCall();
    }
  }

  /** Yields the chunks of a snapshot, and reads them no faster than they are consumed. */
  async *snapshot(options: CallOptions): AsyncGenerator<Buffer, void> {
    this.#openCalls++;
    try {
      // etcd3 returns gRPC's own stream, and declares only a part of it.
      const stream = (await this.#client.maintenance.snapshot(
        options,
      )) as ClientReadableStream<ISnapshotResponse>;
      for await (const { blob } of stream as AsyncIterable<ISnapshotResponse>) {
        // An etcd that cannot read its database reports no error, and sends empty chunks without end.
        if (blob.length === 0) throw new Error('etcd cannot read its own database file');
        yield blob;
      }
    } catch (error) {
      throw isServiceError(error) ? new Error(describeFailure(error)) : error;
    } finally {
      this.#endCall();
    }
  }

  /**
   * This does not count as an open call, so the connection closes as soon as a stopping etcd sends its clients away.
   * etcd would otherwise wait 7 seconds for the watch to end.
   */
  async *watchAllKeys(revision: number, token: string | undefined): AsyncGenerator<Watched[], void> {
    try {
      yield* watchAllKeys(this.#channel, revision, token);
    } catch (error) {
      throw isServiceError(error) ? new Error(describeFailure(error)) : error;
    }
  }

  /** Opens a watch that lasts until the connection is closed. A refusal by etcd's auth also leaves its stream open. */
  async watch(signal: AbortSignal): Promise<void> {
    this.#openCalls++;
    // etcd3 returns gRPC's own stream, and declares only a part of it.
    const stream = (await this.#client.openWatchStream()) as ClientDuplexStream<
      IWatchRequest,
      IWatchResponse
    >;
    // The stream ends with an error when the member stops, which is expected.
    stream.on('error', ignore).write({ create_request: { key: Buffer.from('health') } });
    await once(stream, 'data', { signal });
  }

  #endCall(): void {
    if (--this.#openCalls === 0 && this.#isDraining) this.close();
  }

  /** Closes the connection as soon as its open calls have ended. */
  drain(): void {
    this.#isDraining = true;
    if (this.#openCalls === 0) this.close();
  }

  /** Closes the connection at once, which fails its open calls. */
  close(): void {
    this.#isDraining = true;
    this.#closing.abort();
  }
}

const isServiceError = (error: unknown): error is ServiceError =>
  error instanceof Error && 'details' in error;
