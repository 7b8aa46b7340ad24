import { setFlagsFromString } from 'node:v8';

/**
 * Lets the heap triple between full collections, where V8 picks a factor from 1.1 to 4. V8 counts buffers against that
 * limit, so with a small heap it collects all of it for every few MiB of a snapshot, and spends more time on that than
 * on the transfer.
 */
export const allowForBuffers = (): void => setFlagsFromString('--heap-growing-percent=200');

let transfers = 0;

/**
 * Passes chunks on, and allows for buffers only meanwhile. Each probe leaves garbage that only a full collection frees, so
 * an idle agent's heap would otherwise triple too.
 */
export async function* allowingForBuffers<T>(chunks: AsyncIterable<T>): AsyncGenerator<T, void> {
  transfers += 1;
  allowForBuffers();
  try {
    yield* chunks;
  } finally {
    transfers -= 1;
    if (transfers === 0) setFlagsFromString('--heap-growing-percent=0');
  }
}

/**
 * Stops the young generation from growing. Loading a service's modules would grow it to 32 MiB, and V8 does not shrink it
 * while a process allocates steadily. The flag for its size has no effect once V8 runs, so this sets its growth.
 */
export const keepYoungGenerationSmall = (): void => setFlagsFromString('--semi-space-growth-factor=1');
