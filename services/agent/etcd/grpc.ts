// As much of gRPC as etcd's calls need. A full client would cost the agent far more memory and time.
import { once } from 'node:events';
import { type ClientHttp2Session, type ClientHttp2Stream, connect, constants } from 'node:http2';
import { unescape as unescapeText } from 'node:querystring';
import type { SecureContext } from 'node:tls';
import { abortable } from '../../../shared/runtime/abort.ts';
import { Frames, framed } from './grpc-frames.ts';
import { dial } from './https.ts';

/** With the default of 64 KiB, etcd and this client take turns, and a snapshot costs both twice the work. */
const WINDOW_BYTES = 4 * 1024 ** 2;

const TOO_LATE = 'no answer in time';

export interface Request {
  /** Such as `KV/Range`. */
  method: string;
  message: Buffer;
  /** The token of a login to etcd's own auth. */
  token?: string | undefined;
}

/** Resolves as the stream closes: with why its call failed, or with nothing. */
function failureOf(stream: ClientHttp2Stream): Promise<Error | undefined> {
  let failure: Error | undefined = new Error('the connection was lost');
  // A call that fails at once has its status in the headers.
  const note = ({ 'grpc-status': status, 'grpc-message': message }: Record<string, unknown>) => {
    if (status === undefined) return;
    failure = status === '0' ? undefined : new Error(unescapeText(`${message || `gRPC status ${status}`}`));
  };
  stream.on('response', note).on('trailers', note);
  // The status, or the lack of one, says more.
  stream.on('error', Boolean);
  return new Promise((resolve) => stream.on('close', () => resolve(failure)));
}

/** One connection to a client port. It sends no call twice, and does not reconnect. */
export class Connection {
  /** When it was dialled, or last answered a call. */
  heardAt = performance.now();
  readonly #ending = new AbortController();
  readonly #opened: Promise<ClientHttp2Session>;
  #session: ClientHttp2Session | undefined;
  #calls = 0;
  #retired = false;

  constructor(url: string, tls: SecureContext | undefined) {
    this.#opened = this.#open(url, tls);
    this.#opened.catch(() => this.close());
  }

  get usable(): boolean {
    return !this.#retired && !this.#session?.closed && !this.#session?.destroyed;
  }

  async #open(url: string, tls: SecureContext | undefined): Promise<ClientHttp2Session> {
    const { signal } = this.#ending;
    const socket = await dial(url, tls, signal);
    const session = connect(url, {
      createConnection: () => socket,
      settings: { initialWindowSize: WINDOW_BYTES },
    });
    session.on('error', Boolean).on('close', () => this.close());
    signal.addEventListener('abort', () => session.destroy());
    // Until etcd has a quorum it leaves the socket unread. A call written now would run whenever that ends.
    await once(session, 'remoteSettings', { signal });
    session.setLocalWindowSize(WINDOW_BYTES);
    this.#session = session;
    return session;
  }

  /** Sends one message and gives the answer. `signal` ends only the waiting. */
  async call(request: Request, timeoutMs: number, signal?: AbortSignal): Promise<Buffer> {
    const deadline = performance.now() + timeoutMs;
    this.#calls++;
    try {
      const session = this.#session ?? (await abortable(this.#openedWithin(timeoutMs), signal));
      const leftMs = Math.max(1, Math.round(deadline - performance.now()));
      const answer = await abortable(exchange(session, request, leftMs), signal);
      this.heardAt = performance.now();
      return answer;
    } finally {
      if (--this.#calls === 0 && this.#retired) this.close();
    }
  }

  #openedWithin(timeoutMs: number): Promise<ClientHttp2Session> {
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => reject(new Error(TOO_LATE)), timeoutMs);
      this.#opened.then(resolve, reject).finally(() => clearTimeout(timer));
    });
  }

  /** The messages of a streamed answer, read no faster than they are consumed. Closing the connection ends them. */
  async *stream(request: Request): AsyncGenerator<Buffer, void> {
    const stream = (await this.#opened).request(headersOf(request));
    const failure = failureOf(stream);
    const frames = new Frames();
    for await (const chunk of stream.end(framed(request.message))) yield* frames.push(chunk);
    const error = await failure;
    if (error) throw error;
  }

  /** Closes it as soon as the calls under way have ended. */
  retire(): void {
    this.#retired = true;
    if (this.#calls === 0) this.close();
  }

  close(): void {
    this.#retired = true;
    this.#ending.abort();
  }
}

const headersOf = ({ method, token }: Request) => ({
  ':method': 'POST',
  ':path': `/etcdserverpb.${method}`,
  'content-type': 'application/grpc',
  te: 'trailers',
  ...(token !== undefined && { token }),
});

function exchange(session: ClientHttp2Session, request: Request, timeoutMs: number): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const stream = session.request({ ...headersOf(request), 'grpc-timeout': `${timeoutMs}m` });
    const frames = new Frames();
    let answer: Buffer | undefined;
    const giveUp = (error: unknown) => {
      reject(error);
      stream.close(constants.NGHTTP2_CANCEL);
    };
    void failureOf(stream).then((error) =>
      answer && !error ? resolve(answer) : reject(error ?? new Error('the answer is empty')),
    );
    stream.on('data', (chunk: Buffer) => {
      try {
        answer = frames.push(chunk)[0] ?? answer;
      } catch (error) {
        giveUp(error);
      }
    });
    stream.setTimeout(timeoutMs, () => giveUp(new Error(TOO_LATE)));
    stream.end(framed(request.message));
  });
}
