import type { SecureContext } from 'node:tls';
import { errnoOf, messageOf } from '../../../shared/contracts/errors.ts';
import { type Endpoint, EtcdError } from '../../../shared/etcd/client.ts';
import { Connection, type Request } from './grpc.ts';
import { textAt } from './https.ts';

/** A connection that has not been used for this long leads to a member that has left. */
const IDLE_MS = 60_000;

/** A call that fails after this much silence gives its connection up: TCP would take minutes to retry a dead link. */
const SILENT_MS = 5000;

/** How etcd's own auth refuses a caller. Before 3.6, some calls pass on the words of its auth package as they are. */
const DENIAL =
  /(etcdserver|auth): (user name is empty|permission denied|user (name )?not found|invalid auth token|revision .* is old)/;

export function asEtcdError(error: unknown, { clientUrl }: Endpoint): EtcdError {
  if (error instanceof EtcdError) return error;
  const denial = DENIAL.exec(messageOf(error))?.[0];
  if (denial) return new EtcdError('denied', denial);
  // What etcd itself says has its prefix.
  const said = /(etcdserver|^auth): .*/.exec(messageOf(error))?.[0];
  return said
    ? new EtcdError('refused', said)
    : new EtcdError('unreachable', `${clientUrl}: ${messageOf(error) || errnoOf(error)}`);
}

export const strangerAt = ({ id, clusterId, clientUrl }: Endpoint): EtcdError =>
  new EtcdError('stranger', `${clientUrl} answers, but not as member ${id} of cluster ${clusterId}`);

/** The connections to members' client ports, one for each member. */
export class ClientPorts {
  readonly #connections = new Map<
    string,
    { connection: Connection; tls: SecureContext | undefined; usedAt: number }
  >();
  /** A long call outlasts its connection's place among those. */
  readonly #busy = new Set<{ connection: Connection }>();
  readonly #identified = new WeakSet<Connection>();
  readonly #tlsFor: (to: Endpoint) => SecureContext | undefined;
  readonly #route: (url: string) => string;

  constructor(tlsFor: (to: Endpoint) => SecureContext | undefined, route: (url: string) => string) {
    this.#tlsFor = tlsFor;
    this.#route = route;
  }

  /** A connection that no other call shares. The caller closes it. */
  open(to: Endpoint): Connection {
    return new Connection(this.#route(to.clientUrl), this.#tlsFor(to));
  }

  #connectionTo(to: Endpoint): Connection {
    const tls = this.#tlsFor(to);
    const now = performance.now();
    for (const [key, { connection, usedAt }] of this.#connections) {
      if (now - usedAt > IDLE_MS && this.#connections.delete(key)) connection.retire();
    }
    const key = `${to.id} ${to.clientUrl}`;
    const known = this.#connections.get(key);
    // Its certificate has been renewed.
    if (known?.tls !== tls) known?.connection.retire();
    const connection = known?.connection.usable ? known.connection : this.open(to);
    this.#connections.set(key, { connection, tls, usedAt: now });
    return connection;
  }

  async call(to: Endpoint, request: Request, timeoutMs: number, signal?: AbortSignal): Promise<Buffer> {
    const connection = this.#connectionTo(to);
    const call = { connection };
    this.#busy.add(call);
    try {
      return await connection.call(request, timeoutMs, signal);
    } catch (cause) {
      const error = asEtcdError(cause, to);
      if (error.kind === 'unreachable' && performance.now() - connection.heardAt > SILENT_MS)
        connection.retire();
      throw error;
    } finally {
      this.#busy.delete(call);
    }
  }

  /** etcd gives these to anyone who can connect, even with its auth on. */
  async metrics(of: Endpoint): Promise<string> {
    return textAt(`${this.#route(of.clientUrl)}/metrics`, this.#tlsFor(of)).catch((error) => {
      throw asEtcdError(error, of);
    });
  }

  /**
   * Throws unless it is that very member which listens on the client port. A refusal, unlike an answer, does not say
   * who sends it. The member's metrics do, and that holds for as long as the connection lasts.
   */
  async identify(member: Endpoint): Promise<void> {
    const connection = this.#connectionTo(member);
    if (this.#identified.has(connection)) return;
    const metrics = await this.metrics(member);
    if (!metrics.includes(`\netcd_server_id{server_id="${member.id}"} `)) throw strangerAt(member);
    this.#identified.add(connection);
  }

  close(): void {
    for (const { connection } of [...this.#connections.values(), ...this.#busy]) connection.close();
  }
}
