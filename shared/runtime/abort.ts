import { setMaxListeners } from 'node:events';

/** For a signal that many loops or requests listen to, which Node would otherwise warn of as a leak. */
export function newAbortController(): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  return controller;
}

/** Settles as `work` does, or rejects with the signal's reason as soon as that aborts. */
export function abortable<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal.reason);
    if (signal.aborted) abort();
    else signal.addEventListener('abort', abort);
    work.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
  });
}

/** A controller that also aborts with any of `parents`. Abort it when done, which lets go of them. */
export function childOf(...parents: (AbortSignal | undefined)[]): AbortController {
  const child = newAbortController();
  for (const parent of parents) {
    const follow = () => child.abort(parent?.reason);
    if (parent?.aborted) follow();
    if (child.signal.aborted) break;
    // With the `signal` option instead, Node would keep a pair that is never aborted from being collected.
    parent?.addEventListener('abort', follow);
    child.signal.addEventListener('abort', () => parent?.removeEventListener('abort', follow));
  }
  return child;
}
