import { stat } from 'node:fs/promises';

/** Returns a value that changes whenever the file is replaced or written to. */
export async function readFileStamp(path: string): Promise<string> {
  const { ino, size, ctimeMs } = await stat(path);
  return `${ino}/${size}/${ctimeMs}`;
}

/** Caches a costly result about a file until that file changes. Failures are not cached. */
export class FileMemo<T> {
  readonly #examine: (path: string) => Promise<T>;
  readonly #known = new Map<string, { stamp: string; finding: Promise<T> }>();

  constructor(examine: (path: string) => Promise<T>) {
    this.#examine = examine;
  }

  async get(path: string): Promise<T> {
    try {
      const stamp = await readFileStamp(path);
      const known = this.#known.get(path);
      const finding = known?.stamp === stamp ? known.finding : this.#examine(path);
      this.#known.set(path, { stamp, finding });
      return await finding;
    } catch (error) {
      this.forget(path);
      throw error;
    }
  }

  /** Caches the result for a file that the caller has just written, so that it need not be examined. */
  async set(path: string, finding: T): Promise<void> {
    this.#known.set(path, { stamp: await readFileStamp(path), finding: Promise.resolve(finding) });
  }

  forget(path: string): void {
    this.#known.delete(path);
  }
}
