/** A process that is never idle still stops waiting after this many times the timeout. */
const MAX_STRETCH = 8;

/**
 * Calls `fire` once this process has been idle for `ms` in total, unless the returned function is called first. Busy
 * time does not count, because a timeout then says nothing about the other side, and repeating the handshake would
 * make this process busier still.
 */
export function afterIdle(ms: number, fire: () => void): () => void {
  const idleMs = () => performance.nodeTiming.idleTime;
  const [dueAt, latest] = [idleMs() + ms, performance.now() + ms * MAX_STRETCH];
  const check = () => {
    const leftMs = Math.min(dueAt - idleMs(), latest - performance.now());
    if (leftMs < 1) fire();
    else timer = setTimeout(check, leftMs);
  };
  let timer = setTimeout(check, ms);
  return () => clearTimeout(timer);
}
