/** Runs tasks one at a time for each key, and tasks of different keys side by side. */
export class KeyedMutex {
  readonly #tails = new Map<string, Promise<unknown>>();

  run<T>(key: string, task: () => Promise<T>): Promise<T> {
    const result = (this.#tails.get(key) ?? Promise.resolve()).then(task);
    const release = () => this.#tails.get(key) === tail && this.#tails.delete(key);
    const tail: Promise<unknown> = result.then(release, release);
    this.#tails.set(key, tail);
    return result;
  }

  /** Resolves once every task that has been queued so far has run. */
  async idle(): Promise<void> {
    await Promise.all(this.#tails.values());
  }
}
