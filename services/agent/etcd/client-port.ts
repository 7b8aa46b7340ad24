import type { SecureContext } from 'node:tls';
import { errnoCode, errorMessage } from '../../../shared/contracts/errors.ts';
import { type Endpoint, EtcdError } from '../../../shared/etcd/client.ts';
import type { ChannelUse } from './channel.ts';
import { type Call, Connection } from './connection.ts';
import type { CallOptions } from './etcd3.ts';
import { fetchText } from './https.ts';

/** A connection that has not been used for this long leads to a member that has left, and is closed. */
const IDLE_MS = 60_000;

/** A connection is given up when a call fails after this much silence. TCP would take minutes to retry a dead link. */
const SILENT_MS = 5000;

/** These are the refusals of etcd's own auth. Before 3.6, some of them have the prefix `auth`. */
const DENIAL =
  /(etcdserver|auth): (user name is empty|permission denied|user (name )?not found|invalid auth token|revision .* is old)/;

export function toEtcdError(error: unknown, { clientUrl }: Endpoint): EtcdError {
  if (error instanceof EtcdError) return error;
  const denial = DENIAL.exec(errorMessage(error))?.[0];
  if (denial) return new EtcdError('denied', denial);
  // Every refusal by etcd itself has one of these prefixes.
  const refusal = /(etcdserver|^auth): .*/.exec(errorMessage(error))?.[0];
  return refusal
    ? new EtcdError('refused', refusal)
    : new EtcdError('unreachable', `${clientUrl}: ${errorMessage(error) || errnoCode(error)}`);
}

export const strangerError = ({ id, clusterId, clientUrl }: Endpoint): EtcdError =>
  new EtcdError('stranger', `${clientUrl} answers, but not as member ${id} of cluster ${clusterId}`);

/** Keeps one connection to the client port of each member that is called. */
export class ClientPorts {
  readonly #connections = new Map<
    string,
    { connection: Connection; tls: SecureContext | undefined; usedAt: number }
  >();
  /** A long call can outlast its connection's entry in the map, and `close` must still end it. */
  readonly #openCalls = new Set<{ connection: Connection }>();
  readonly #identified = new WeakSet<Connection>();
  readonly #getTls: (to: Endpoint) => SecureContext | undefined;
  readonly #route: (url: string) => string;

  constructor(getTls: (to: Endpoint) => SecureContext | undefined, route: (url: string) => string) {
    this.#getTls = getTls;
    this.#route = route;
  }

  /** Opens a connection that no other call shares. The caller closes it. */
  open(to: Endpoint, use?: ChannelUse): Connection {
    return new Connection(this.#route(to.clientUrl), this.#getTls(to), use);
  }

  #getConnection(to: Endpoint): Connection {
    const tls = this.#getTls(to);
    const now = performance.now();
    for (const [key, { connection, usedAt }] of this.#connections) {
      if (now - usedAt > IDLE_MS && this.#connections.delete(key)) connection.drain();
    }
    const key = `${to.id} ${to.clientUrl}`;
    const known = this.#connections.get(key);
    // The keyring gives a new context once the agent's certificate has been renewed.
    if (known?.tls !== tls) known?.connection.drain();
    const connection = known?.connection.isUsable ? known.connection : this.open(to);
    this.#connections.set(key, { connection, tls, usedAt: now });
    return connection;
  }

  async call<T>(to: Endpoint, call: Call<T>, timeoutMs: number, options: CallOptions): Promise<T> {
    const connection = this.#getConnection(to);
    const openCall = { connection };
    this.#openCalls.add(openCall);
    try {
      return await connection.call(call, { ...options, deadline: Date.now() + timeoutMs });
    } catch (cause) {
      const error = toEtcdError(cause, to);
      if (error.kind === 'unreachable' && performance.now() - connection.lastAnswerAt > SILENT_MS)
        connection.drain();
      throw error;
    } finally {
      this.#openCalls.delete(openCall);
    }
  }

  /** etcd gives its metrics to anyone who can connect, even with its auth on. */
  async fetchMetrics(member: Endpoint): Promise<string> {
    return fetchText(`${this.#route(member.clientUrl)}/metrics`, this.#getTls(member)).catch((error) => {
      throw toEtcdError(error, member);
    });
  }

  /**
   * Throws unless the expected member listens on the client port. A refusal, unlike an answer, does not say who sent
   * it, so this reads the member's id from its metrics. The result holds for as long as the connection lasts.
   */
  async assertIdentity(member: Endpoint): Promise<void> {
    const connection = this.#getConnection(member);
    if (this.#identified.has(connection)) return;
    const metrics = await this.fetchMetrics(member);
    if (!metrics.includes(`\netcd_server_id{server_id="${member.id}"} `)) throw strangerError(member);
    this.#identified.add(connection);
  }

  close(): void {
    for (const { connection } of [...this.#connections.values(), ...this.#openCalls]) connection.close();
  }
}
