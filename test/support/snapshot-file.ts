import { createCipheriv, createHash } from 'node:crypto';

const PAGE_BYTES = 4096;

export const sha256Hex = (bytes: Uint8Array) => createHash('sha256').update(bytes).digest('hex');

/** Returns the same bytes for the same seed, with no pattern that would hide a misplaced chunk. */
export const noise = (length: number, seed = 0) =>
  createCipheriv('aes-128-ctr', Buffer.alloc(16, seed), Buffer.alloc(16)).update(Buffer.alloc(length));

/**
 * Returns a file that looks like a snapshot until etcd opens it: bbolt's first page, noise, and the SHA-256 of both.
 */
export function snapshotFile(pages = 4, seed = 0) {
  const database = noise(pages * PAGE_BYTES, seed);
  database.writeUInt32LE(0xed0cdaed, 16);
  database.writeUInt32LE(2, 20);
  database.writeUInt32LE(PAGE_BYTES, 24);
  database.writeBigUInt64LE(BigInt(pages), 56);
  return Buffer.concat([database, createHash('sha256').update(database).digest()]);
}

export function withBitFlipped(bytes: Uint8Array, at: number) {
  const copy = Buffer.from(bytes);
  copy[at] ^= 1;
  return copy;
}
