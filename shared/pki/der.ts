import { isIPv4 } from 'node:net';

// As much of ASN.1's Distinguished Encoding Rules as it takes to write a certificate. Reading is left to OpenSSL.

function tagged(tag: number, ...parts: Buffer[]): Buffer {
  const content = Buffer.concat(parts);
  const digits: number[] = [];
  for (let left = content.length; left > 0; left >>= 8) digits.unshift(left & 0xff);
  const length = content.length < 0x80 ? [content.length] : [0x80 | digits.length, ...digits];
  return Buffer.concat([Buffer.from([tag, ...length]), content]);
}

export const TRUE = tagged(0x01, Buffer.from([0xff]));
/** The first byte must be below 0x80, and zero only if it is the only one. */
export const integer = (bytes: Buffer): Buffer => tagged(0x02, bytes);
export const bits = (bytes: Buffer, unused = 0): Buffer => tagged(0x03, Buffer.from([unused]), bytes);
export const octets = (bytes: Buffer): Buffer => tagged(0x04, bytes);
export const text = (value: string): Buffer => tagged(0x0c, Buffer.from(value));
export const sequence = (...parts: Buffer[]): Buffer => tagged(0x30, ...parts);
export const setOf = (only: Buffer): Buffer => tagged(0x31, only);
/** A field that is known by its number and wraps a whole value. */
export const explicit = (field: number, value: Buffer): Buffer => tagged(0xa0 | field, value);
/** A field whose number stands in place of its type. */
export const implicit = (field: number, bytes: Buffer): Buffer => tagged(0x80 | field, bytes);

export function oid(dotted: string): Buffer {
  const [first = 0, second = 0, ...rest] = dotted.split('.').map(Number);
  const base128 = (value: number, more = 0): number[] => [
    ...(value > 0x7f ? base128(value >> 7, 0x80) : []),
    (value & 0x7f) | more,
  ];
  return tagged(0x06, Buffer.from([first * 40 + second, ...rest].flatMap((it) => base128(it))));
}

/** To the second. RFC 5280 wants years before 2050 in two digits, and later ones in four. */
export function time(date: Date): Buffer {
  const stamp = date.toISOString().replace(/[-:T]|\.\d+/g, '');
  return date.getUTCFullYear() < 2050
    ? tagged(0x17, Buffer.from(stamp.slice(2)))
    : tagged(0x18, Buffer.from(stamp));
}

export function ipBytes(ip: string): Buffer {
  if (isIPv4(ip)) return Buffer.from(ip.split('.').map(Number));
  // A URL has every IPv6 address in hex groups alone.
  const [head = '', tail = ''] = new URL(`http://[${ip}]`).hostname
    .slice(1, -1)
    .split('::')
    .map((half) => half.replace(/(\w+):?/g, (_, group: string) => group.padStart(4, '0')));
  return Buffer.from(head.padEnd(32 - tail.length, '0') + tail, 'hex');
}

export const pem = (label: string, value: Buffer): string =>
  `-----BEGIN ${label}-----\n${value.toString('base64').replace(/.{1,64}/g, '$&\n')}-----END ${label}-----\n`;
