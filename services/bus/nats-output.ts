import { appendFile, rename, stat } from 'node:fs/promises';
import type { Readable } from 'node:stream';
import { ifExists } from '../../shared/runtime/files.ts';

/** At this size the file moves to `.1`, and replaces the one that was there. */
const FILE_BYTES = 10 * 1024 ** 2;

/**
 * What a nats-server logs. It comes through a pipe and is copied to a file, since on a full disk the server could not
 * tell a file that it is ready, has reloaded or has failed to store an event.
 */
export class NatsOutput {
  /** Whether the server may still say more. */
  open = true;
  /** The last line. */
  last = '';
  readonly #listeners = new Set<(line: string | undefined) => void>();

  constructor(stream: Readable, file: string) {
    void this.#follow(stream, file).finally(() => {
      this.open = false;
      for (const listener of this.#listeners) listener(undefined);
    });
  }

  /** Resolves with the next line that fits, or with undefined if the server exits or `signal` aborts before. */
  next(pattern: RegExp, signal?: AbortSignal): Promise<string | undefined> {
    return new Promise((resolve) => {
      const finish = (line?: string) => {
        this.#listeners.delete(listener);
        resolve(line);
      };
      const listener = (line: string | undefined) =>
        (line === undefined || pattern.test(line)) && finish(line);
      this.#listeners.add(listener);
      signal?.addEventListener('abort', () => finish(), { once: true });
      if (!this.open) finish();
    });
  }

  async #follow(stream: Readable, file: string): Promise<void> {
    let rest = '';
    for await (const chunk of stream.setEncoding('utf8')) {
      const lines = `${rest}${chunk}`.split('\n');
      rest = lines.pop() ?? '';
      // The copy is only for people, and the bus must run without it.
      await copyTo(file, chunk).catch(Boolean);
      for (const line of lines.filter(Boolean)) {
        this.last = line;
        for (const listener of this.#listeners) listener(line);
      }
    }
  }
}

async function copyTo(file: string, text: string): Promise<void> {
  if (((await ifExists(stat(file)))?.size ?? 0) >= FILE_BYTES) await rename(file, `${file}.1`);
  await appendFile(file, text, { mode: 0o600 });
}
