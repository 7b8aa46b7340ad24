import { InvalidArgumentError } from 'commander';
import { parseDuration } from '../../shared/contracts/duration.ts';
import { At } from '../../shared/contracts/queries.ts';

const TIME = /^(?:(\d{4}-\d\d-\d\d)[T ])?(\d\d:\d\d)(:\d\d(?:\.\d+)?)? ?(Z|UTC|[+-]\d\d:?\d\d)?$/i;

function parseTimeText(text: string, now: Date): Date | undefined {
  const ago = parseDuration(/^-?(\d.*?)(?: ago)?$/.exec(text)?.[1] ?? '');
  if (ago !== undefined) return new Date(now.getTime() - ago);
  const [, day, minute, second = ':00', zone] = TIME.exec(text) ?? [];
  // A zone needs a day, since "today" may differ between that zone and the local one.
  if (minute === undefined || (zone && !day)) return undefined;
  const today = new Date(now.getTime() - now.getTimezoneOffset() * 60_000).toISOString().slice(0, 10);
  const local = `${day ?? today}T${minute}${second}`;
  // `Date` alone would accept 30 February as a day in March.
  if (!At.safeParse(`${local}Z`).success) return undefined;
  return new Date(`${local}${zone?.replace(/^(utc|z)$/i, 'Z') ?? ''}`);
}

/** Parses a log sequence, a time or "10m ago". A time defaults to the local zone and to today. */
export function parsePointInTime(text: string, now: Date): At {
  const given = text.trim();
  const point = At.safeParse(/^\d+$/.test(given) ? Number(given) : parseTimeText(given, now)?.toJSON()).data;
  if (point !== undefined) return point;
  throw new InvalidArgumentError(
    'Give a sequence from "quorate events", a time such as 2026-03-01T14:05Z or 14:05, or "10m ago".',
  );
}
