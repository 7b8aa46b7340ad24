import { useNow } from '../live/use-now.ts';
import { duration, momentOf } from '../model/time.ts';

/** How long it has been since `at`. */
export function Since({ at }: { at: string }) {
  const ms = useNow() - Date.parse(at);
  return (
    <time dateTime={at} title={momentOf(at)}>
      {duration(ms - (ms % 1000))}
    </time>
  );
}
