/** A process that is never idle must still come to an end of its waiting. */
const LONGEST_STRETCH = 8;

/**
 * Calls `fire` once this process has spent `ms` with nothing to do, unless the returned function is called first.
 * Time in which it was too busy to take its turn in a conversation says nothing about the other side. And a
 * handshake that is given up for that has to be made again, which keeps it busy.
 */
export function afterIdle(ms: number, fire: () => void): () => void {
  const idleMs = () => performance.nodeTiming.idleTime;
  const [dueAt, latest] = [idleMs() + ms, performance.now() + ms * LONGEST_STRETCH];
  const look = () => {
    const leftMs = Math.min(dueAt - idleMs(), latest - performance.now());
    if (leftMs < 1) fire();
    else timer = setTimeout(look, leftMs);
  };
  let timer = setTimeout(look, ms);
  return () => clearTimeout(timer);
}
