import { once } from 'node:events';
import { type AddressInfo, connect, isIPv4, type Socket } from 'node:net';
import { urlAddress } from '../../shared/contracts/address.ts';
import { systemClock } from '../../shared/runtime/clock.ts';
import { ignore } from '../../shared/runtime/ignore.ts';

/** A member that takes longer than this to connect, or to answer a TLS handshake, is frozen or has no quorum yet. */
const ANSWER_MS = 1000;
/** The proxy cannot read calls inside TLS. It takes this much silence after an answer to mean that none is open. */
const QUIET_MS = 250;
/** A member that is being left and has owed an answer for this long is not waited for. */
const OVERDUE_MS = 2000;
/** If the client keeps sending, the proxy waits this long for an answer after it has begun to leave the member. */
const SILENT_MS = 5000;
/** A client that sends nothing for this long is a port scan or a health check. */
const FIRST_BYTES_MS = 30_000;
const TLS_HANDSHAKE = 0x16;
const TLS_HEADER_BYTES = 5;
/** Keep-alive probes find a host that has lost its power under an idle connection. */
export const SOCKET_OPTIONS = {
  noDelay: true,
  keepAlive: true,
  keepAliveInitialDelay: 15_000,
  allowHalfOpen: true,
};

const isPartOfHello = (bytes: Buffer): boolean =>
  bytes[0] === TLS_HANDSHAKE &&
  (bytes.length < TLS_HEADER_BYTES || bytes.length < TLS_HEADER_BYTES + bytes.readUInt16BE(3));

/** Whether a connection is gRPC's, from HTTP/2's preface or from a TLS hello that offers no other protocol. */
export const isGrpc = (first: Buffer): boolean =>
  first[0] === TLS_HANDSHAKE
    ? first.includes('\x02h2') && !first.includes('\x08http/1.1')
    : first.includes('PRI * HTTP/2');

/** Reads what a client sends first. A member answers a TLS hello only once it is whole, and it may come in pieces. */
export async function readFirstBytes(client: Socket): Promise<Buffer> {
  const cancel = systemClock.after(FIRST_BYTES_MS, () => client.destroy());
  let bytes = Buffer.alloc(0);
  try {
    for await (const chunk of client.iterator({ destroyOnReturn: false })) {
      bytes = Buffer.concat([bytes, chunk]);
      if (!isPartOfHello(bytes)) return bytes;
    }
  } finally {
    cancel();
  }
  throw new Error('the client has closed its connection');
}

/** Whether a connection has reached the proxy's own socket, as it does if the proxy has the port of a member that is down. */
function isConnectedTo(own: AddressInfo, { remoteAddress = '', remotePort, localAddress }: Socket): boolean {
  if (remotePort !== own.port) return false;
  const isThisMachine = remoteAddress === localAddress || remoteAddress.startsWith('127.');
  if (own.address === '::') return isThisMachine;
  return own.address === '0.0.0.0' ? isThisMachine && isIPv4(remoteAddress) : remoteAddress === own.address;
}

/**
 * Connects to a member, and sends it a client's first bytes. The start of a TLS handshake has no effect on etcd, so it may
 * be sent to one member after another until one answers. Plain text may hold a call, and is sent only once.
 */
export async function dial(
  url: string,
  first: Buffer,
  { own, isLastResort }: { own: AddressInfo; isLastResort: boolean },
): Promise<Socket> {
  const { port } = new URL(url);
  const socket = connect({
    ...SOCKET_OPTIONS,
    host: urlAddress(url),
    port: Number(port || (url.startsWith('https:') ? 443 : 80)),
  });
  // A slow member is better than none, so the last one gets longer.
  const signal = AbortSignal.timeout(isLastResort ? 10 * ANSWER_MS : ANSWER_MS);
  try {
    await once(socket.on('error', ignore), 'connect', { signal });
    if (isConnectedTo(own, socket)) throw new Error('the proxy itself listens at that address');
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
  readonly isGrpc: boolean;
  readonly #client: Socket;
  readonly #member: Socket;
  #answeredAt = -Infinity;
  /** A relay begins with the client's first bytes, which are sent but not answered yet. */
  #askedAt = performance.now();
  #leavingSince: number | undefined;

  constructor(url: string, client: Socket, member: Socket, isGrpc: boolean) {
    this.url = url;
    this.isGrpc = isGrpc;
    this.#client = client;
    this.#member = member;
    client.on('data', () => {
      this.#askedAt = performance.now();
    });
    member.on('data', () => {
      this.#answeredAt = performance.now();
    });
    client.pipe(member).pipe(client);
    // A frozen member would never take the last bytes.
    client.on('close', () => member.setTimeout(OVERDUE_MS, () => member.destroy()).destroySoon());
    member.on('close', () => client.destroySoon());
  }

  /** Keeps what the client sends from the member, or passes it on again. Answers reach the client either way. */
  hold(isOn: boolean): void {
    if (isOn) {
      this.#member.cork();
      return;
    }
    if (this.#member.writableLength > 0) this.#askedAt = performance.now();
    this.#member.uncork();
  }

  stay(): void {
    this.#leavingSince = undefined;
  }

  /** Closes the connection if no call seems to be open on it, so that the client dials again and loses nothing. */
  leaveIfQuiet(): void {
    const now = performance.now();
    this.#leavingSince ??= now;
    const isQuiet =
      this.#answeredAt >= this.#askedAt
        ? now - this.#answeredAt > QUIET_MS
        : now - this.#askedAt > OVERDUE_MS ||
          now - Math.max(this.#answeredAt, this.#leavingSince) > SILENT_MS;
    // Silence also comes from a client that reads slowly, and has not had all of its answer yet.
    if (!isQuiet || this.#client.writableLength > 0) return;
    this.#member.destroy();
  }
}
