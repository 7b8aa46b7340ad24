import { createHash } from 'node:crypto';

/** Returns a short digest of a value's JSON, which tells whether the value has changed. */
export const computeDigest = (value: unknown): string =>
  createHash('sha256').update(JSON.stringify(value)).digest('hex').slice(0, 16);
