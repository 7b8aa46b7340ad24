import { type ClientHttp2Session, connect, type SecureClientSessionOptions } from 'node:http2';
import { systemClock } from '../runtime/clock.ts';
import { Notifier } from '../runtime/notifier.ts';

/** An endpoint that refused a connection is dialled again by the first call after this long. */
const REDIAL_MS = 100;
/** A handshake that takes longer is given up. It is also the longest that a call waits for the first one. */
const HANDSHAKE_MS = 2000;
/** etcd3 does not say when its client is closed, so a connection ends once no call has needed it for this long. */
const IDLE_MS = 30_000;
/** A member that has said that it has no leader is passed over for this long, if another serves. */
const LEADERLESS_MS = 1000;

/** Tracks whether one endpoint serves clients. */
class Endpoint {
  state: 'closed' | 'connecting' | 'ready' = 'closed';
  leaderlessAt = -Infinity;
  readonly #open: () => ClientHttp2Session;
  readonly #onChange: () => void;
  #current: { session: ClientHttp2Session; idle: NodeJS.Timeout } | undefined;
  #dialledAt = -Infinity;

  constructor(open: () => ClientHttp2Session, onChange: () => void) {
    this.#open = open;
    this.#onChange = onChange;
  }

  /** Keeps the connection open, or dials it if there is none. */
  use(): void {
    if (this.#current) this.#current.idle.refresh();
    else if (systemClock.now() - this.#dialledAt >= REDIAL_MS) this.#dial();
  }

  close(): void {
    if (!this.#current) return;
    clearTimeout(this.#current.idle);
    this.#current.session.destroy();
    this.#current = undefined;
    this.state = 'closed';
    this.#onChange();
  }

  #dial(): void {
    this.#dialledAt = systemClock.now();
    const session = this.#open();
    const isCurrent = () => this.#current?.session === session;
    const close = () => isCurrent() && this.close();
    const handshake = setTimeout(close, HANDSHAKE_MS).unref();
    this.#current = { session, idle: setTimeout(close, IDLE_MS).unref() };
    this.state = 'connecting';
    session.unref();
    session.on('goaway', close).on('error', close).on('close', close);
    session.once('remoteSettings', () => {
      clearTimeout(handshake);
      if (!isCurrent()) return;
      this.state = 'ready';
      this.#onChange();
    });
  }
}

/**
 * Knows which of a cluster's endpoints serve, from one idle HTTP/2 connection to each. An etcd that is starting
 * accepts TCP connections long before it answers on them, and etcd3 would queue calls there. It completes the HTTP/2
 * handshake only once it serves, and ends the connection as soon as it begins to stop. No connection or timer of
 * this class keeps the process alive.
 */
export class Readiness {
  readonly #tls: SecureClientSessionOptions | undefined;
  readonly #endpoints = new Map<string, Endpoint>();
  readonly #changed = new Notifier(systemClock);

  constructor(tls: SecureClientSessionOptions | undefined) {
    this.#tls = tls;
  }

  /** Adds an endpoint, as etcd3 names it: with or without a scheme. Nothing is dialled before the first call. */
  add(host: string): void {
    if (this.#endpoints.has(host)) return;
    const url = `${this.#tls ? 'https' : 'http'}://${host.replace(/^https?:\/\//, '')}`;
    const open = () => connect(url, this.#tls);
    this.#endpoints.set(host, new Endpoint(open, () => this.#changed.notify()));
  }

  /**
   * Says whether a call should go to another endpoint. If none serves, the call goes ahead and gets gRPC's own error.
   */
  async shouldAvoid(host: string): Promise<boolean> {
    const all = [...this.#endpoints.values()];
    const some = (state: Endpoint['state']) => all.some((endpoint) => endpoint.state === state);
    for (const endpoint of all) endpoint.use();
    await this.#changed.until(() => some('ready') || !some('connecting'), HANDSHAKE_MS);
    const ready = all.filter(({ state }) => state === 'ready');
    const led = ready.filter(({ leaderlessAt }) => systemClock.now() - leaderlessAt >= LEADERLESS_MS);
    const best = led.length > 0 ? led : ready;
    return best.length > 0 && !best.some((endpoint) => endpoint === this.#endpoints.get(host));
  }

  noteNoLeader(host: string): void {
    const endpoint = this.#endpoints.get(host);
    if (endpoint) endpoint.leaderlessAt = systemClock.now();
  }

  /** A frozen member keeps its connections open, so after a failed call it has to complete a new handshake. */
  disconnect(host: string): void {
    this.#endpoints.get(host)?.close();
  }
}
