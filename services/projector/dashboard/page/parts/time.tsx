import { useNow, useTense } from '../live/use-now.ts';
import { duration, formatDateTime, formatTime } from '../model/time.ts';

/** Synchronised clocks differ by less than this. */
const SKEW_MS = 5000;

/** Shows how long before the displayed moment `at` was. A later time, from a wrong clock, is shown as a date. */
export function Ago({ at }: { at: string }) {
  const ms = useNow() - Date.parse(at);
  const tense = useTense();
  if (ms < -SKEW_MS) return <time dateTime={at}>dated {formatDateTime(at)}</time>;
  return (
    <time dateTime={at} title={formatDateTime(at)}>
      {duration(ms - (ms % 1000))} {tense === 'live' ? 'ago' : 'earlier'}
    </time>
  );
}

/** Counts down to `at`. A stale page cannot know whether that still holds, and shows only the time. */
export function Due({ at }: { at: string }) {
  const ms = Date.parse(at) - useNow();
  const live = useTense() === 'live';
  const countdown = ms < 1000 ? 'now' : `in ${duration(ms - (ms % 1000))}, at ${formatTime(at)}`;
  return (
    <time dateTime={at} title={formatDateTime(at)}>
      {live ? countdown : `was due at ${formatTime(at)}`}
    </time>
  );
}
