// A segment's name says all that a listing needs, so that no segment is read to find the ranges that can be restored.

import type { Segment } from '../../../../shared/contracts/changes.ts';

const NAME = /^([\w-]+)\/(\d{16})-(\d{16})-(\d+)-(\d+)\.changes\b/;

const pad = (revision: number): string => `${revision}`.padStart(16, '0');

/** The names of the segments that end at this revision or later sort after this text. */
export const segmentsFrom = (incarnation: string, revision: number): string =>
  `${incarnation}/${pad(revision)}`;

export const segmentName = ({ incarnation, first, last, savedAtMs, bytes }: Segment): string =>
  `${segmentsFrom(incarnation, last)}-${pad(first)}-${savedAtMs}-${bytes}.changes`;

/** Returns undefined for any other file. */
export function parseSegmentName(name: string): Segment | undefined {
  const [, incarnation, ...numbers] = NAME.exec(name) ?? [];
  const [last = 0, first = 0, savedAtMs = 0, bytes = 0] = numbers.map(Number);
  return incarnation === undefined ? undefined : { incarnation, first, last, savedAtMs, bytes };
}
