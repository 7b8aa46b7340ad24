// A driver is a small program around one SDK. It reads calls from stdin, as lines of JSON with a number in `call` and
// a `method`, and runs them concurrently. For each it prints any number of `item` lines, and then a `result` or an
// `error`, all with that number. It prints what the SDK's own types hold, and exits at the end of its input.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { PYTHON_ENV, tools } from './client-tools.ts';
import type { Site } from './site.ts';
import { until } from './until.ts';

const PROGRAMS = {
  typescript: [process.execPath, 'test/clients/node/driver.mjs'],
  go: [tools.goProgram('driver')],
  python: [tools.python, 'test/clients/python/driver.py'],
};
export type Language = keyof typeof PROGRAMS;
export const LANGUAGES = Object.keys(PROGRAMS) as Language[];

/** A call in progress. `result` rejects with an error that has the SDK's `code`, `message` and `hint`. */
export class Call {
  readonly items = [];
  readonly result: Promise<unknown>;
  ended = false;
  settle: (line: { result?: unknown; error?: object }) => void;

  constructor() {
    this.result = new Promise((resolve, reject) => {
      this.settle = ({ result, error }) => {
        this.ended = true;
        return error ? reject(Object.assign(new Error(), error)) : resolve(result);
      };
    });
    // A test may look at a call only after it has failed.
    this.result.catch(Boolean);
  }

  /** Waits for the first item that satisfies `matches`. It fails if the call ends without one. */
  async item(matches = (_item) => true) {
    await until(`a call yields ${matches}`, () => this.ended || this.items.some(matches), 90_000);
    const item = this.items.find(matches);
    if (item) return item;
    throw new Error(`the call ended with ${JSON.stringify(await this.result)} before it yielded ${matches}`);
  }
}

export class Driver {
  readonly #child;
  readonly #exited: Promise<unknown[]>;
  readonly #calls: Call[] = [];
  #stderr = '';

  /** The driver gets none of the site's variables, so it has only the bus and the credentials that a test names. */
  constructor(site: Site, language: Language, env: NodeJS.ProcessEnv = {}) {
    const [program, ...args] = PROGRAMS[language];
    this.#child = spawn(program, args, { env: { HOME: join(site.dir, 'empty'), ...PYTHON_ENV, ...env } });
    this.#child.stderr.on('data', (text) => {
      this.#stderr += text;
    });
    createInterface({ input: this.#child.stdout }).on('line', (text) => {
      const { call, ...line } = JSON.parse(text);
      if ('item' in line) this.#calls[call].items.push(line.item);
      else this.#calls[call].settle(line);
    });
    this.#exited = once(this.#child, 'close').finally(() => {
      const error = { message: `the driver for ${language} has exited: ${this.#stderr}` };
      for (const call of this.#calls) call.settle({ error });
    });
    site.onClose(() => this.#child.kill('SIGKILL') && this.#exited);
  }

  static async connect(site: Site, language: Language, choice: { credentials?: string; url?: string }) {
    const driver = new Driver(site, language);
    await driver.call('connect', choice);
    return driver;
  }

  start(method: string, args: object = {}) {
    const call = this.#calls.push(new Call()) - 1;
    this.#child.stdin.write(`${JSON.stringify({ call, method, ...args })}\n`);
    return this.#calls[call];
  }

  call(method: string, args?: object) {
    return this.start(method, args).result;
  }

  /** Returns all items of a call that ends by itself. */
  async collect(method: string, args?: object) {
    const call = this.start(method, args);
    await call.result;
    return call.items;
  }

  /** Ends the input. The driver then exits by itself, unless its SDK has left something running. */
  async finish() {
    this.#child.stdin.end();
    const [code] = await this.#exited;
    return { code, stderr: this.#stderr };
  }
}
