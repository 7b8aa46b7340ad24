import { setMaxListeners } from 'node:events';

/** Returns a controller whose signal may have any number of listeners, without Node's warning of a leak. */
export function newAbortController(): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  return controller;
}

const listenersBySignal = new WeakMap<AbortSignal, Set<() => void>>();

/**
 * Calls `listener` when the signal aborts, unless the returned function is called first. It does nothing if the signal
 * has already aborted. All listeners share one event listener, because Node scans a signal's whole list on each
 * change, and warns if a caller's own signal has more than ten.
 */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): () => void {
  const listeners = signal && (listenersBySignal.get(signal) ?? addDispatcher(signal));
  listeners?.add(listener);
  return () => void listeners?.delete(listener);
}

function addDispatcher(signal: AbortSignal): Set<() => void> {
  const listeners = new Set<() => void>();
  listenersBySignal.set(signal, listeners);
  signal.addEventListener('abort', () => {
    for (const listener of listeners) listener();
  });
  return listeners;
}

/** Settles as `work` does, or rejects with the signal's reason as soon as that aborts. */
export function abortable<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal.reason);
    if (signal.aborted) abort();
    work.then(resolve, reject).finally(onAbort(signal, abort));
  });
}

/** Returns a controller that also aborts when any of `parents` does. Abort it when done, to stop listening to them. */
export function childController(...parents: (AbortSignal | undefined)[]): AbortController {
  const child = newAbortController();
  for (const parent of parents) {
    const follow = () => child.abort(parent?.reason);
    if (parent?.aborted) follow();
    if (child.signal.aborted) break;
    onAbort(child.signal, onAbort(parent, follow));
  }
  return child;
}
