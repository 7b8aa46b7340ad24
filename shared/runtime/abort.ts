import { setMaxListeners } from 'node:events';

/** For a signal that many loops or requests listen to, which Node would otherwise warn of as a leak. */
export function newAbortController(): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  return controller;
}

const listenersOf = new WeakMap<AbortSignal, Set<() => void>>();

/**
 * Calls `listener` when a signal aborts that has not yet, unless the returned function is called first. Node walks a
 * signal's whole list to add or remove one, and a server's signal has thousands.
 */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): () => void {
  const listeners = signal && (listenersOf.get(signal) ?? listenTo(signal));
  listeners?.add(listener);
  return () => void listeners?.delete(listener);
}

function listenTo(signal: AbortSignal): Set<() => void> {
  const listeners = new Set<() => void>();
  listenersOf.set(signal, listeners);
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

/** A controller that also aborts with any of `parents`. Abort it when done, which lets go of them. */
export function childOf(...parents: (AbortSignal | undefined)[]): AbortController {
  const child = newAbortController();
  for (const parent of parents) {
    const follow = () => child.abort(parent?.reason);
    if (parent?.aborted) follow();
    if (child.signal.aborted) break;
    onAbort(child.signal, onAbort(parent, follow));
  }
  return child;
}
