import { useNow, useTense } from '../live/use-now.ts';
import { duration, momentOf } from '../model/time.ts';

/** Clocks that are kept in step differ by less. */
const SKEW_MS = 5000;

/** How long before the moment that is shown. A time that a wrong clock has put after it is given as it is. */
export function Ago({ at }: { at: string }) {
  const ms = useNow() - Date.parse(at);
  const tense = useTense();
  if (ms < -SKEW_MS) return <time dateTime={at}>dated {momentOf(at)}</time>;
  return (
    <time dateTime={at} title={momentOf(at)}>
      {duration(ms - (ms % 1000))} {tense === 'live' ? 'ago' : 'earlier'}
    </time>
  );
}
