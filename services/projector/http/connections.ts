import type { Server } from 'node:http';
import type { Socket } from 'node:net';
import type { FastifyReply } from 'fastify';
import { childController, newAbortController } from '../../../shared/runtime/abort.ts';
import { HTTP_LIMITS } from './limits.ts';

interface Connection {
  address: string;
  closed: AbortController;
  /** How many requests have arrived whose answers the peer has yet to take. */
  unanswered: number;
  /** How many of those count against a caller's quota. */
  admitted: number;
}

const addressesOf = ({ remoteAddress, remotePort, localAddress }: Socket): string =>
  `${remoteAddress} ${remotePort} ${localAddress}`;

/**
 * Limits the open connections without refusing a new one, which might be a health probe. Past a limit, it closes the
 * connection that has waited longest with no admitted request, at the address that has the most connections.
 */
export class Connections {
  /** The connections, in the order in which they were opened or last answered. */
  readonly #open = new Map<Socket, Connection>();
  readonly #countAt = new Map<string, number>();

  /** With TLS, a request has another socket than the one that was accepted. The two share only their addresses. */
  readonly #byAddresses = new Map<string, Socket>();

  constructor(server: Server) {
    server.on('connection', (socket) => this.#add(socket));
  }

  #findAccepted(socket: Socket): Socket {
    return this.#open.has(socket) ? socket : (this.#byAddresses.get(addressesOf(socket)) ?? socket);
  }

  get open(): number {
    return this.#open.size;
  }

  /**
   * Tracks a request, and returns a signal that aborts when it is answered or its caller leaves. Returns undefined if
   * the connection is closed, as it is after too many pipelined requests: Node would buffer every unread answer.
   */
  begin({ request, raw: response }: FastifyReply): AbortSignal | undefined {
    const socket = this.#findAccepted(request.raw.socket);
    const connection = this.#open.get(socket);
    if (!connection || connection.unanswered >= HTTP_LIMITS.pipelined) {
      this.#close(socket);
      return undefined;
    }
    connection.unanswered += 1;
    // A response that is queued behind another gets no event when its connection is lost.
    const over = childController(connection.closed.signal);
    response.once('close', () => {
      connection.unanswered -= 1;
      if (this.#open.delete(socket)) this.#open.set(socket, connection);
      over.abort();
    });
    return over.signal;
  }

  /** Protects a connection from eviction until the returned function is called. */
  protect(socket: Socket): () => void {
    const connection = this.#open.get(this.#findAccepted(socket)) ?? { admitted: 0 };
    connection.admitted += 1;
    return () => {
      connection.admitted -= 1;
    };
  }

  #add(socket: Socket): void {
    const address = socket.remoteAddress ?? '';
    const count = (this.#countAt.get(address) ?? 0) + 1;
    this.#countAt.set(address, count);
    this.#open.set(socket, { address, closed: newAbortController(), unanswered: 0, admitted: 0 });
    const addresses = addressesOf(socket);
    this.#byAddresses.set(addresses, socket);
    socket.once('close', () => {
      if (this.#byAddresses.get(addresses) === socket) this.#byAddresses.delete(addresses);
      this.#close(socket);
    });
    if (count > HTTP_LIMITS.connections.address) this.#evictOne(address);
    else if (this.#open.size > HTTP_LIMITS.connections.all) this.#evictOne();
  }

  #evictOne(onlyAt?: string): void {
    let chosen: { socket: Socket; count: number } | undefined;
    for (const [socket, { address, admitted }] of this.#open) {
      if (admitted > 0 || address !== (onlyAt ?? address)) continue;
      const count = this.#countAt.get(address) ?? 0;
      if (count > (chosen?.count ?? 0)) chosen = { socket, count };
    }
    if (chosen) this.#close(chosen.socket);
  }

  #close(socket: Socket): void {
    socket.destroy();
    const connection = this.#open.get(socket);
    if (!connection) return;
    this.#open.delete(socket);
    const left = (this.#countAt.get(connection.address) ?? 0) - 1;
    if (left > 0) this.#countAt.set(connection.address, left);
    else this.#countAt.delete(connection.address);
    connection.closed.abort();
  }
}
