import { appendFile, rename, stat } from 'node:fs/promises';
import type { Readable } from 'node:stream';
import { ifExists } from '../../shared/runtime/files.ts';
import { ignore } from '../../shared/runtime/ignore.ts';

/** At this size the log file is renamed to `.1`, replacing the previous one. */
const MAX_FILE_BYTES = 10 * 1024 ** 2;

/**
 * Reads a nats-server's log from a pipe, and copies it to a file. On a full disk, a log file alone could not show that
 * the server is ready, has reloaded or has failed to store an event.
 */
export class NatsOutput {
  /** Whether more lines may follow. */
  open = true;
  lastLine = '';
  readonly #listeners = new Set<(line: string | undefined) => void>();

  constructor(stream: Readable, file: string) {
    void this.#follow(stream, file).finally(() => {
      this.open = false;
      for (const listener of this.#listeners) listener(undefined);
    });
  }

  /** Resolves with the next matching line, or with undefined if the server exits or `signal` aborts first. */
  waitForLine(pattern: RegExp, signal?: AbortSignal): Promise<string | undefined> {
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
      // The copy is only for people to read, so a failed write must not stop the bus.
      await appendToLog(file, chunk).catch(ignore);
      for (const line of lines.filter(Boolean)) {
        this.lastLine = line;
        for (const listener of this.#listeners) listener(line);
      }
    }
  }
}

async function appendToLog(file: string, text: string): Promise<void> {
  if (((await ifExists(stat(file)))?.size ?? 0) >= MAX_FILE_BYTES) await rename(file, `${file}.1`);
  await appendFile(file, text, { mode: 0o600 });
}
