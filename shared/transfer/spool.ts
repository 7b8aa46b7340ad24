import { CHUNK_MARK, TRANSFER } from '../contracts/transfer.ts';

/** Cuts a stream into framed chunks. The last chunk is always short, and may be empty. */
async function* splitIntoChunks(stream: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array, void> {
  const fresh = () => Buffer.allocUnsafe(1 + TRANSFER.chunkBytes).fill(CHUNK_MARK, 0, 1);
  let chunk = fresh();
  let filled = 1;
  for await (let piece of stream) {
    while (piece.length > 0) {
      const part = piece.subarray(0, chunk.length - filled);
      chunk.set(part, filled);
      filled += part.length;
      piece = piece.subarray(part.length);
      if (filled < chunk.length) break;
      yield chunk;
      chunk = fresh();
      filled = 1;
    }
  }
  yield chunk.subarray(0, filled);
}

/** Lets a stream be read by chunk, out of order and repeatedly, while holding only one window of it in memory. */
export class Spool {
  readonly #chunks: AsyncGenerator<Uint8Array, void>;
  readonly #held = new Map<number, Promise<Uint8Array>>();
  #last: Promise<unknown> = Promise.resolve();
  #from = 0;

  constructor(stream: AsyncIterable<Uint8Array>) {
    this.#chunks = splitIntoChunks(stream);
  }

  /** Drops the chunks before `from`. Returns undefined for a chunk outside the window, as a late request may ask. */
  read(chunk: number, from: number): Promise<Uint8Array> | undefined {
    while (this.#from < from && this.#held.delete(this.#from)) this.#from++;
    if (chunk >= this.#from + TRANSFER.window) return undefined;
    for (let next = this.#from + this.#held.size; next <= chunk; next++) {
      // Chaining makes every chunk after a failure fail too. The generator alone would appear to have ended.
      const cut = this.#last.then(async () => (await this.#chunks.next()).value ?? Uint8Array.of(CHUNK_MARK));
      this.#held.set(next, cut);
      this.#last = cut;
    }
    return this.#held.get(chunk);
  }

  /** Works like {@link read}, for a reader that acknowledges nothing. It never has more than a window in flight. */
  readAhead(chunk: number): Promise<Uint8Array> | undefined {
    return this.read(chunk, chunk + 1 - TRANSFER.window);
  }

  /** Lets the stream clean up after itself. */
  async close(): Promise<void> {
    await this.#chunks.return();
  }
}
