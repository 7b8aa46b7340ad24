import { useNow, useTense } from '../live/use-now.ts';
import { duration, momentOf } from '../model/time.ts';

/** How long before the moment that is shown. */
export function Ago({ at }: { at: string }) {
  const ms = useNow() - Date.parse(at);
  return (
    <time dateTime={at} title={momentOf(at)}>
      {duration(ms - (ms % 1000))} {useTense() === 'live' ? 'ago' : 'earlier'}
    </time>
  );
}
