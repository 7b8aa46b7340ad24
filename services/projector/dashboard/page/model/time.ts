const UNITS = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['min', 60_000],
  ['s', 1000],
] as const;

/** Formats a duration as `0.4 s`, `31 s`, `2 min 5 s` or `3 d 4 h`. */
export function duration(ms: number): string {
  if (ms < 10_000) return `${Math.floor(Math.max(0, ms) / 100) / 10} s`;
  const largest = UNITS.findIndex(([, size]) => ms >= size);
  return UNITS.slice(largest, largest + 2)
    .flatMap(([unit, size], index) => {
      const above = index === 0 ? Number.POSITIVE_INFINITY : (UNITS[largest]?.[1] ?? size);
      const amount = Math.floor((ms % above) / size);
      return amount > 0 ? `${amount} ${unit}` : [];
    })
    .join(' ');
}

const two = (n: number) => String(n).padStart(2, '0');

/** Formats the time of day. Like {@link formatDate}, it uses the reader's time zone. */
export function formatTime(at: string | number): string {
  const date = new Date(at);
  return [date.getHours(), date.getMinutes(), date.getSeconds()].map(two).join(':');
}

export function formatDate(at: string | number): string {
  const date = new Date(at);
  return [date.getFullYear(), date.getMonth() + 1, date.getDate()].map(two).join('-');
}

/** Formats the reader's offset at that moment, such as `UTC+05:30`. Abbreviations are ambiguous, and offsets change. */
export function formatZone(at: string | number): string {
  const minutes = -new Date(at).getTimezoneOffset();
  const size = Math.abs(minutes);
  return minutes === 0
    ? 'UTC'
    : `UTC${minutes < 0 ? '-' : '+'}${two(Math.floor(size / 60))}:${two(size % 60)}`;
}

export const formatDateTime = (at: string | number): string =>
  `${formatDate(at)} ${formatTime(at)} ${formatZone(at)}`;

const STEPS_MS = [
  ...[0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30].map((seconds) => seconds * 1000),
  ...[1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720].map((minutes) => minutes * 60_000),
];
const MAX_STEPS = 5;

/** Returns round marks from 0 to a little past `ms`, so that a growing axis is redrawn only occasionally. */
export function buildAxis(ms: number): { spanMs: number; marks: number[] } {
  const needed = Math.max(ms * 1.1, 500);
  const dayMs = UNITS[0][1];
  const step =
    STEPS_MS.find((it) => it * MAX_STEPS >= needed) ?? Math.ceil(needed / MAX_STEPS / dayMs) * dayMs;
  const steps = Math.ceil(needed / step);
  return { spanMs: steps * step, marks: Array.from({ length: steps }, (_, index) => index * step) };
}
