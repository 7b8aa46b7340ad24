/** Maps each key to the sorted names of the clusters or hosts that have it. */
export class NameIndex {
  readonly #names = new Map<string, string[]>();

  of(key: string): string[] {
    return this.#names.get(key) ?? [];
  }

  update(name: string, keysBefore: string[], keys: string[]): void {
    for (const key of keysBefore) {
      if (keys.includes(key)) continue;
      const others = this.of(key).filter((other) => other !== name);
      if (others.length > 0) this.#names.set(key, others);
      else this.#names.delete(key);
    }
    for (const key of keys) {
      if (keysBefore.includes(key) || this.of(key).includes(name)) continue;
      this.#names.set(key, [...this.of(key), name].sort());
    }
  }
}
