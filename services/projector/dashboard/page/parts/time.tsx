import { useNow, useTense } from '../live/use-now.ts';
import { duration, formatDateTime } from '../model/time.ts';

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
