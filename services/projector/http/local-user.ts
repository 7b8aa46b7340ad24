import { readFile } from 'node:fs/promises';
import { isIPv4, type Socket } from 'node:net';
import { endianness } from 'node:os';
import { ifExists } from '../../../shared/runtime/files.ts';

/** The kernel's socket tables are read in pieces, so a read can miss a socket while others open and close. */
const ATTEMPTS = 3;
const ESTABLISHED = '01';

type Table = 'tcp' | 'tcp6';

/** Formats one end of a loopback connection as the kernel's table does: in hex, with words in native byte order. */
function formatEndpoint(table: Table, address: string, port: number): string {
  const mapping = table === 'tcp6' ? [...Array(10).fill(0), 255, 255] : [];
  const bytes = Buffer.from(
    isIPv4(address) ? [...mapping, ...address.split('.').map(Number)] : [...Array(15).fill(0), 1],
  );
  if (endianness() === 'LE') bytes.swap32();
  return `${bytes.toString('hex')}:${port.toString(16).padStart(4, '0')}`.toUpperCase();
}

/** Returns the uid of the socket with these two ends, if it is open. The kernel lists a closed socket as root's. */
export function parseUid(text: string, ends: string): number | undefined {
  const [, uid] = new RegExp(`: ${ends} ${ESTABLISHED} \\S+ \\S+ \\S+ +(\\d+) `).exec(text) ?? [];
  return uid === undefined ? undefined : Number(uid);
}

/** Finds out which user of this Linux machine is at the other end of a connection on loopback. */
export class LocalUsers {
  readonly #known = new WeakMap<Socket, Promise<number | undefined>>();
  readonly #readings = new Map<Table, Promise<string | undefined>>();

  /** Returns the uid of the socket's peer, or undefined if the kernel does not list it. */
  findPeerUid(socket: Socket): Promise<number | undefined> {
    const uid = this.#known.get(socket) ?? this.#find(socket);
    this.#known.set(socket, uid);
    return uid;
  }

  async #find(socket: Socket): Promise<number | undefined> {
    const { remoteAddress = '', remotePort = 0, localAddress = '', localPort = 0 } = socket;
    // Some clients, such as Java, reach an IPv4 address through an IPv6 socket.
    const tables: Table[] = isIPv4(remoteAddress) ? ['tcp', 'tcp6'] : ['tcp6'];
    for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
      for (const table of tables) {
        if (socket.destroyed) return undefined;
        const ends = `${formatEndpoint(table, remoteAddress, remotePort)} ${formatEndpoint(table, localAddress, localPort)}`;
        const uid = parseUid((await this.#read(table)) ?? '', ends);
        if (uid !== undefined) return uid;
      }
    }
    return undefined;
  }

  /** Waiting callers share the next read. One that has already begun might show an earlier user of the same port. */
  async #read(table: Table): Promise<string | undefined> {
    await this.#readings.get(table);
    const reading =
      this.#readings.get(table) ??
      ifExists(readFile(`/proc/self/net/${table}`, 'latin1')).finally(() => this.#readings.delete(table));
    this.#readings.set(table, reading);
    return reading;
  }
}
