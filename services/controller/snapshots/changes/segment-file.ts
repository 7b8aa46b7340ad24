// A stored segment is the encoded changes and then a SHA-256, which also covers the time at which they were saved.

import { createHash } from 'node:crypto';
import type { Segment } from '../../../../shared/contracts/changes.ts';
import { hasCode, QuorateError } from '../../../../shared/contracts/errors.ts';
import { type Changes, decodeChanges } from '../../../../shared/etcd/changes.ts';
import { changesDamaged } from '../../../../shared/reasons/changes.ts';
import type { ChangeStore } from '../store.ts';

const DIGEST_BYTES = 32;

const digest = (encoded: Uint8Array, { savedAtMs }: Segment): Buffer =>
  createHash('sha256').update(encoded).update(`${savedAtMs}`).digest();

export const sealSegment = (encoded: Uint8Array, segment: Segment): Buffer =>
  Buffer.concat([encoded, digest(encoded, segment)]);

/** Reads a segment, and throws unless it is whole and holds exactly the revisions that its name says. */
export async function readSegment(store: ChangeStore, cluster: string, segment: Segment): Promise<Changes> {
  const damaged = (how: string) => new QuorateError(changesDamaged(cluster, segment, how));
  const content = await store.read(cluster, segment).catch((error) => {
    throw hasCode(error, 'object-unreadable') ? damaged(`are damaged: ${error.message}`) : error;
  });
  if (!content) throw damaged('have been deleted');
  const encoded = content.subarray(0, -DIGEST_BYTES);
  if (!digest(encoded, segment).equals(content.subarray(-DIGEST_BYTES)))
    throw damaged('are damaged: they do not match their SHA-256');
  const changes = decodeChanges(encoded);
  const { incarnation, first, last } = segment;
  const isAsNamed =
    changes.incarnation === incarnation &&
    changes.revisions.length === last - first + 1 &&
    changes.revisions.every(({ revision }, index) => revision === first + index);
  if (!isAsNamed) throw damaged('are not the ones that their name says');
  return changes;
}
