import { createHash } from 'node:crypto';
import { QuorateError } from '../contracts/errors.ts';

// A snapshot is a bbolt database followed by its SHA-256. The database's first page says how long the database is.
const TRAILER_BYTES = 32;
const BBOLT = { magic: 0xed0cdaed, version: 2, magicAt: 16, versionAt: 20, pageBytesAt: 24, pagesAt: 56 };
export const HEAD_BYTES = 64;

const SAVE_AGAIN = 'Copy it again, or make a new one with: etcdctl snapshot save FILE';

/**
 * Throws unless a file that begins with `head` and has this length can be a snapshot. `what` names the file in errors.
 */
export function checkShape(what: string, head: Buffer, bytes: number): void {
  if (
    head.length < HEAD_BYTES ||
    head.readUInt32LE(BBOLT.magicAt) !== BBOLT.magic ||
    head.readUInt32LE(BBOLT.versionAt) !== BBOLT.version
  ) {
    throw new QuorateError({
      code: 'snapshot-invalid',
      message: `${what} is not an etcd snapshot: ${bytes === 0 ? 'it is empty' : 'it does not begin as a bbolt database does'}`,
      hint: 'Give a file as "etcdctl snapshot save" wrote it. Unpack one that is compressed or encrypted.',
    });
  }
  const databaseBytes = Number(head.readBigUInt64LE(BBOLT.pagesAt)) * head.readUInt32LE(BBOLT.pageBytesAt);
  if (bytes >= databaseBytes && bytes % 512 === 0) {
    throw new QuorateError({
      code: 'snapshot-unhashed',
      message: `${what} is a database with no SHA-256 at its end, like a "db" file copied from a data folder`,
      hint: 'Such a copy can lack acknowledged writes, and cannot be verified. Start etcd on that folder, and run: etcdctl snapshot save FILE',
    });
  }
  if (bytes < databaseBytes + TRAILER_BYTES) {
    throw new QuorateError({
      code: 'snapshot-truncated',
      message: `${what} is cut short: it has ${bytes} of ${databaseBytes + TRAILER_BYTES} bytes`,
      hint: SAVE_AGAIN,
    });
  }
}

/** Verifies a snapshot as it is streamed, in one pass and in constant memory. */
export class Verifier {
  readonly #hash = createHash('sha256');
  #head = Buffer.alloc(0);
  /** The last bytes so far, which are held back from the hash since they may be the trailer. */
  #tail = Buffer.alloc(0);
  #bytes = 0;

  update(chunk: Uint8Array): void {
    this.#bytes += chunk.length;
    if (this.#head.length < HEAD_BYTES)
      this.#head = Buffer.concat([this.#head, chunk.subarray(0, HEAD_BYTES)]);
    const long = chunk.length >= TRAILER_BYTES;
    if (long) this.#hash.update(this.#tail);
    const rest = long ? chunk : Buffer.concat([this.#tail, chunk]);
    this.#hash.update(rest.subarray(0, -TRAILER_BYTES));
    this.#tail = Buffer.from(rest.subarray(-TRAILER_BYTES));
  }

  /**
   * Returns the length and the SHA-256 of the whole file, or throws a {@link QuorateError} that says what is wrong with
   * it.
   */
  finish(what: string): { bytes: number; sha256: string } {
    checkShape(what, this.#head, this.#bytes);
    if (!this.#hash.copy().digest().equals(this.#tail)) {
      throw new QuorateError({
        code: 'snapshot-damaged',
        message: `${what} is damaged: it does not match the SHA-256 that etcd put at its end`,
        hint: SAVE_AGAIN,
      });
    }
    return { bytes: this.#bytes, sha256: this.#hash.update(this.#tail).digest('hex') };
  }
}

/** An upload is named after its content, so that uploading a file again stores nothing new. */
export const deriveUploadId = (sha256: string): string => sha256.slice(0, 16);
