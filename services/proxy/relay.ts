import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { urlAddress } from '../../shared/contracts/address.ts';

/** A member that takes longer than this to connect, or to answer a TLS handshake, is frozen or has no quorum yet. */
const ANSWER_MS = 1000;
/** The proxy cannot read calls inside TLS. It takes this much silence after an answer to mean that none is open. */
const QUIET_MS = 250;
/** A member that is being left and has owed an answer for this long is not waited for. */
const OVERDUE_MS = 2000;
const TLS_HANDSHAKE = 0x16;
/** Keep-alive probes find a host that has lost its power under an idle connection. */
export const SOCKET_OPTIONS = {
  noDelay: true,
  keepAlive: true,
  keepAliveInitialDelay: 15_000,
  allowHalfOpen: true,
};

/**
 * Connects to a member, and sends it a client's first bytes. The start of a TLS handshake has no effect on etcd, so it may
 * be sent to one member after another until one answers. Plain text may hold a call, and is sent only once.
 */
export async function dial(url: string, first: Buffer, isLastResort: boolean): Promise<Socket> {
  const { port } = new URL(url);
  const socket = connect({
    ...SOCKET_OPTIONS,
    host: urlAddress(url),
    port: Number(port || (url.startsWith('https:') ? 443 : 80)),
  });
  // A slow member is better than none, so the last one gets longer.
  const signal = AbortSignal.timeout(isLastResort ? 10 * ANSWER_MS : ANSWER_MS);
  try {
    await once(socket.on('error', Boolean), 'connect', { signal });
    socket.write(first);
    if (first[0] !== TLS_HANDSHAKE) return socket;
    await once(socket, 'readable', { signal });
    if (socket.readableLength === 0) throw new Error('it closed the connection');
    return socket;
  } catch (error) {
    socket.destroy();
    throw signal.aborted ? new Error('it did not answer in time') : error;
  }
}

/** Passes bytes between a client and one member. */
export class Relay {
  readonly url: string;
  readonly #client: Socket;
  readonly #member: Socket;
  #answeredAt = performance.now();
  /** When the client first sent something that the member has not yet followed with anything. */
  #askedAt: number | undefined;

  constructor(url: string, client: Socket, member: Socket) {
    this.url = url;
    this.#client = client;
    this.#member = member;
    client.on('data', () => {
      this.#askedAt ??= performance.now();
    });
    member.on('data', () => {
      this.#answeredAt = performance.now();
      this.#askedAt = undefined;
    });
    client.pipe(member).pipe(client);
    client.on('close', () => member.destroySoon());
    member.on('close', () => client.destroySoon());
  }

  /** Closes the connection if no call seems to be open on it, so that the client dials again and loses nothing. */
  closeIfQuiet(): void {
    const now = performance.now();
    const isQuiet =
      this.#askedAt === undefined ? now - this.#answeredAt > QUIET_MS : now - this.#askedAt > OVERDUE_MS;
    // Silence also comes from a client that reads slowly, and has not had all of its answer yet.
    if (!isQuiet || this.#client.writableLength > 0) return;
    this.#member.destroy();
  }
}
