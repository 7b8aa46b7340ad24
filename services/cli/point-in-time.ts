import { type Command, InvalidArgumentError, Option } from 'commander';
import { parseDuration } from '../../shared/contracts/duration.ts';
import { At } from '../../shared/contracts/queries.ts';
import { wholeNumber } from './flags.ts';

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

function parseTime(text: string): string {
  const time = At.safeParse(parseTimeText(text.trim(), new Date())?.toJSON()).data;
  if (typeof time === 'string') return time;
  throw new InvalidArgumentError('Give a time such as 2026-03-01T14:05:30Z or 14:05, or "10m ago".');
}

const parseRevision = (text: string) => (text === 'latest' ? text : wholeNumber(1)(text));

/** Adds the flags that name a point in a cluster's saved changes. */
export const withPointOptions = (command: Command): Command =>
  command
    .addOption(
      new Option(
        '--to-revision <number|latest>',
        'the data as it was at this revision, or at the last that was saved',
      )
        .argParser(parseRevision)
        .conflicts('toTime'),
    )
    .option(
      '--to-time <time>',
      'the data as it was at a time such as 2026-03-01T14:05:30Z, 14:05 or "10m ago"',
      parseTime,
    );
