import { once } from 'node:events';
import { createServer } from 'node:net';

const BLOCK_SIZE = 200;
// The blocks lie below the range from which the kernel gives out ports for outgoing connections.
const FIRST = 10_000;
const BLOCKS = 100;

/** Reserves a block of ports against other test processes, by listening on its first port. */
export async function reservePorts() {
  const start = Math.floor(Math.random() * BLOCKS);
  for (let offset = 0; offset < BLOCKS; offset++) {
    const base = FIRST + ((start + offset) % BLOCKS) * BLOCK_SIZE;
    const lock = createServer().listen(base, '127.0.0.1');
    const taken = await once(lock, 'listening').then(() => false, Boolean);
    if (taken) continue;
    let next = base + 1;
    return {
      /** Takes `count` unused ports in a row, and returns the first. */
      take(count = 1) {
        if (next + count > base + BLOCK_SIZE) throw new Error('this test has used up its block of ports');
        next += count;
        return next - count;
      },
      release: () => lock.close(),
    };
  }
  throw new Error('no block of ports is free');
}
