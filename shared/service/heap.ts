import { setFlagsFromString } from 'node:v8';

/**
 * Lets the heap triple between full collections, where V8 picks a factor from 1.1 to 4. V8 counts buffers against that
 * limit, so with a small heap it collects all of it for every few MiB of a snapshot, and spends more time on that than
 * on the transfer.
 */
export const allowForBuffers = (): void => setFlagsFromString('--heap-growing-percent=200');
