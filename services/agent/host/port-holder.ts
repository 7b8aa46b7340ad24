import { readdir, readlink } from 'node:fs/promises';
import { BlockList, isIPv6 } from 'node:net';
import { endianness } from 'node:os';
import { isWildcard } from '../../../shared/contracts/address.ts';
import { ifReadable, textIfReadable } from './mounts/paths.ts';

const LISTENING = /^\s*\d+: ([0-9A-F]{8}|[0-9A-F]{32}):([0-9A-F]{4}) \S+ 0A(?: +\S+){5} +(\d+)/gm;

/** The kernel prints an address as 32-bit words in the machine's own byte order. */
function parseHexAddress(hex: string): string {
  const raw = Buffer.from(hex, 'hex');
  if (endianness() === 'LE') raw.swap32();
  return raw.length === 4 ? raw.join('.') : raw.toString('hex').replace(/.{4}(?!$)/g, '$&:');
}

/** Returns the inodes of the sockets in /proc/net/tcp or tcp6 that prevent listening on `ip` and `port`. */
export function findListeners(table: string, ip: string, port: number): string[] {
  const ipFamily = (address: string) => (isIPv6(address) ? 'ipv6' : 'ipv4');
  // A BlockList compares addresses by value, however they are written.
  const wanted = new BlockList();
  wanted.addAddress(ip, ipFamily(ip));
  return [...table.matchAll(LISTENING)].flatMap(([, hex = '', hexPort = '', inode = '']) => {
    if (Number.parseInt(hexPort, 16) !== port) return [];
    const address = parseHexAddress(hex);
    return isWildcard(ip) || /^0+$/.test(hex) || wanted.check(address, ipFamily(address)) ? inode : [];
  });
}

async function findSocketOwner(inode: string): Promise<string | undefined> {
  for (const pid of (await readdir('/proc')).filter((name) => /^\d+$/.test(name))) {
    const descriptors = (await ifReadable(readdir(`/proc/${pid}/fd`))) ?? [];
    const targets = await Promise.all(descriptors.map((fd) => ifReadable(readlink(`/proc/${pid}/fd/${fd}`))));
    if (!targets.includes(`socket:[${inode}]`)) continue;
    const program = (await textIfReadable(`/proc/${pid}/comm`))?.trim();
    return program && `${program} (pid ${pid})`;
  }
  return undefined;
}

/** The holder of each port is cached: a blocked member asks every second, and a search reads every process. */
const known = new Map<number, { inode: string; holder: string | undefined }>();

/** Finds the program that listens on a port, such as `etcd (pid 812)`. Only root can see another user's programs. */
export async function findPortHolder(ip: string, port: number): Promise<string | undefined> {
  const tables = await Promise.all(['tcp', 'tcp6'].map((name) => textIfReadable(`/proc/net/${name}`)));
  const [inode] = findListeners(tables.join('\n'), ip, port);
  if (inode === undefined) return undefined;
  if (known.get(port)?.inode !== inode) known.set(port, { inode, holder: await findSocketOwner(inode) });
  return known.get(port)?.holder;
}
