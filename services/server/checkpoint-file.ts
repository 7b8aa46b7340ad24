import { createHash } from 'node:crypto';
import { open, readFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import * as z from 'zod';
import { parseBody } from '../../shared/contracts/parse.ts';
import { ifExists, makeFolder, replaceFile } from '../../shared/runtime/files.ts';
import type { CheckpointStore } from '../../shared/state/checkpoints.ts';

/** This many entries replay in about a tenth of a second. The interval limits writes during a flood of events. */
export const CHECKPOINT_EVERY = { entries: 5000, ms: 30_000 };
/** Files are read and written in chunks, so that other work can run in between. */
const CHUNK_BYTES = 256 * 1024;
const NEWLINE = 10;

const Header = z.object({ v: z.int(), build: z.string() });

export const checkpointPath = (dir: string, part: 'controller' | 'projector'): string =>
  join(dir, 'checkpoints', `${part}.jsonl`);

/** Yields a header, a line of JSON for each value, and the SHA-256 of all those lines. */
function* encodeChunks(values: unknown[]): Generator<string> {
  const hash = createHash('sha256');
  let chunk = '';
  for (const value of values) {
    chunk += `${JSON.stringify(value)}\n`;
    if (chunk.length < CHUNK_BYTES) continue;
    hash.update(chunk);
    yield chunk;
    chunk = '';
  }
  yield `${chunk}"${hash.update(chunk).digest('hex')}"\n`;
}

/** Yields each line with its newline. */
async function* splitLines(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let rest: Buffer = Buffer.alloc(0);
  for await (const chunk of chunks) {
    rest = Buffer.concat([rest, chunk]);
    for (let end = rest.indexOf(NEWLINE); end >= 0; end = rest.indexOf(NEWLINE)) {
      yield rest.subarray(0, end + 1);
      rest = rest.subarray(end + 1);
    }
  }
}

export class CheckpointFile implements CheckpointStore {
  readonly every = CHECKPOINT_EVERY;
  readonly #path: string;
  readonly #build: string;

  constructor(path: string, build: string) {
    this.#path = path;
    this.#build = build;
  }

  /**
   * The build is the hash of the running program, which includes the code that builds the state. Call this when the
   * process starts, since an upgrade may replace the program's file later.
   */
  static async forService(dir: string, part: 'controller' | 'projector'): Promise<CheckpointFile> {
    const program = await readFile(new URL(import.meta.url));
    return new CheckpointFile(checkpointPath(dir, part), createHash('sha256').update(program).digest('hex'));
  }

  async *read(): AsyncGenerator<unknown> {
    const file = await ifExists(open(this.#path));
    if (!file) return;
    const hash = createHash('sha256');
    let first = true;
    for await (const line of splitLines(file.createReadStream({ highWaterMark: CHUNK_BYTES }))) {
      const text = line.toString();
      if (text.startsWith('"')) {
        if (text === `"${hash.digest('hex')}"\n`) return;
        break;
      }
      hash.update(line);
      if (first) this.#validateHeader(text);
      else yield this.#parse(text);
      first = false;
    }
    throw this.#damaged();
  }

  async write(values: unknown[]): Promise<void> {
    await makeFolder(dirname(this.#path));
    await replaceFile(this.#path, encodeChunks([{ v: 1, build: this.#build }, ...values]));
  }

  #validateHeader(text: string): void {
    const header = parseBody(Header, text);
    if (!header.ok) throw this.#damaged();
    if (header.value.v !== 1 || header.value.build !== this.#build)
      throw new Error(`${this.#path} is from another build of Quorate`);
  }

  #parse(text: string): unknown {
    try {
      return JSON.parse(text);
    } catch (cause) {
      throw this.#damaged(cause);
    }
  }

  #damaged(cause?: unknown): Error {
    return new Error(`${this.#path} is damaged`, { cause });
  }
}
