import { mkdirSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';

const PRELOAD = pathToFileURL(join(process.cwd(), 'test/support/stepping-clock-preload.mjs'));

/** A wall clock for each of Quorate's processes. The machine's own, which etcd and nats-server read, is never changed. */
export class Clocks {
  readonly #folder: string;

  constructor(folder: string, names: string[]) {
    this.#folder = folder;
    mkdirSync(folder);
    this.set(names, 0);
  }

  /** Returns the variables that make a process use the clock with this name. */
  env(name: string) {
    return { NODE_OPTIONS: `--import=${PRELOAD}`, CLOCK_SKEW_FILE: join(this.#folder, name) };
  }

  set(names: string[], skewMs: number) {
    for (const file of names.map((name) => join(this.#folder, name))) {
      writeFileSync(`${file}.next`, String(skewMs));
      renameSync(`${file}.next`, file);
    }
  }
}
