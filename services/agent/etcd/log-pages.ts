// Reads a member's log a page at a time. The agent keeps nothing about a reader: a cursor holds the bytes before its
// position, by which that position is found again in `<log>.1` after a trim.

import { stat } from 'node:fs/promises';
import type { AgentLogPage, AgentLogRequest } from '../../../shared/contracts/etcd-log.ts';
import { LIMITS } from '../../../shared/contracts/limits.ts';
import { bytesAt, ifExists, withFile } from '../../../shared/runtime/files.ts';
import { LOG_CAP_BYTES } from './log.ts';

/** This spans several of etcd's lines with their timestamps, so it occurs only once in a log. */
const ANCHOR_BYTES = 1024;
const NEWLINE = 0x0a;

export interface Position {
  offset: number;
  /** The bytes just before `offset`. */
  anchor: Buffer;
}

export type Page = Pick<AgentLogPage, 'lines' | 'more' | 'gap'> & { next: Position };

export const formatCursor = (member: string, { offset, anchor }: Position): string =>
  `${member}.${offset}.${anchor.toString('base64url')}`;

export function parseCursor(cursor: string): Position & { member: string } {
  const [member = '', offset, anchor = ''] = cursor.split('.');
  return { member, offset: Number(offset), anchor: Buffer.from(anchor, 'base64url') };
}

const sizeOf = async (path: string): Promise<number> => (await ifExists(stat(path)))?.size ?? 0;

const readRange = async (path: string, from: number, to: number): Promise<Buffer> =>
  (await ifExists(withFile(path, (file) => bytesAt(file, from, to - from)))) ?? Buffer.alloc(0);

/**
 * Reads the lines from `offset` on, and returns the bytes before it as `before`. One read gets both, so that a trim
 * cannot come between them. Unless `isComplete`, a last line with no newline is left for the next page.
 */
async function readLines(path: string, offset: number, isComplete: boolean) {
  const from = Math.max(0, offset - ANCHOR_BYTES);
  const bytes = await readRange(path, from, offset + LIMITS.logPageBytes);
  const rest = bytes.subarray(offset - from);
  const more = rest.length === LIMITS.logPageBytes;
  const finished = rest.lastIndexOf(NEWLINE) + 1;
  // A line that is longer than a page is returned in pieces.
  const includesUnfinished = more ? finished === 0 : isComplete;
  const length = includesUnfinished ? rest.length : finished;
  const text = rest.toString('utf8', 0, length);
  return {
    before: bytes.subarray(0, offset - from),
    lines: text === '' ? [] : text.replace(/\n$/, '').split('\n'),
    next: {
      offset: offset + length,
      anchor: bytes.subarray(0, offset - from + length).subarray(-ANCHOR_BYTES),
    },
    more,
    gap: false,
  };
}

/** Reads `<log>.1` from `offset`, or the log from its start if `<log>.1` ends there. */
async function readFromTrimmed(path: string, offset: number, follow: boolean): Promise<Page> {
  const old = await readLines(`${path}.1`, offset, true);
  if (old.lines.length > 0) return { ...old, more: true };
  const current = await readLines(path, 0, !follow);
  // The start of an empty log has no anchor, so the cursor stays at the end of the old lines.
  return current.lines.length > 0 ? current : old;
}

/** Returns where a position lies in `<log>.1`. A trim may drop the first lines, which moves it towards the start. */
async function findInTrimmed(path: string, { offset, anchor }: Position): Promise<number | undefined> {
  const end = Math.min(offset, await sizeOf(`${path}.1`));
  for (const reach of [ANCHOR_BYTES, 2 * LOG_CAP_BYTES]) {
    const from = Math.max(0, end - reach);
    const index = (await readRange(`${path}.1`, from, end)).lastIndexOf(anchor);
    if (index >= 0) return from + index + anchor.length;
  }
  return undefined;
}

/** Reads the page that follows a position. */
export async function readAfter(path: string, position: Position, follow: boolean): Promise<Page> {
  const page = await readLines(path, position.offset, !follow);
  if (page.before.equals(position.anchor)) return page;
  const offset = await findInTrimmed(path, position);
  if (offset !== undefined) return readFromTrimmed(path, offset, follow);
  // Nothing says which lines of `<log>.1` the reader has had, and none is to be repeated.
  return { ...(await readLines(path, 0, !follow)), gap: true };
}

/** Finds where the last `count` lines of a file begin, and how many of them it lacks. It looks back a bounded way. */
async function findLastLines(path: string, count: number): Promise<{ offset: number; lacking: number }> {
  const size = await sizeOf(path);
  let [offset, lacking] = [size, count];
  // The file's last byte ends a line or is part of one, so it never begins one.
  for (let end = size - 1; end > 0 && lacking > 0; end -= LIMITS.logPageBytes) {
    if (size - end > 2 * LOG_CAP_BYTES) return { offset, lacking: 0 };
    const from = Math.max(0, end - LIMITS.logPageBytes);
    const bytes = await readRange(path, from, end);
    for (let index = bytes.length - 1; index >= 0 && lacking > 0; index--)
      if (bytes[index] === NEWLINE) [offset, lacking] = [from + index + 1, lacking - 1];
  }
  return lacking > 0 && size > 0 ? { offset: 0, lacking: lacking - 1 } : { offset, lacking };
}

/** Reads the first page of the last `lines` lines. */
export async function readLast(
  path: string,
  lines: AgentLogRequest['lines'],
  follow: boolean,
): Promise<Page> {
  if (lines === 'all') return readFromTrimmed(path, 0, follow);
  const { offset, lacking } = await findLastLines(path, lines);
  if (offset > 0) return readLines(path, offset, !follow);
  return readFromTrimmed(path, (await findLastLines(`${path}.1`, lacking)).offset, follow);
}
