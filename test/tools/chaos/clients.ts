import { startWriter } from '../../support/writer.ts';
import { type Arena, HOSTS } from './arena.ts';

/** The clients that write throughout a campaign, and the writes that the cluster owes them. */
export class Clients {
  /** The values that every member must hold, by key. */
  readonly owed: Record<string, string> = {};
  /** How many writes have been collected, owed or not. */
  count = 0;
  readonly #arena: Arena;
  #writers: ReturnType<typeof startWriter>[];

  constructor(arena: Arena) {
    this.#arena = arena;
    this.#writers = this.#start();
  }

  /** One client for each host, which starts there and moves on when a write fails. */
  #start() {
    const { credentials } = this.#arena;
    const endpoints = HOSTS.map((host) => this.#arena.endpoint(host));
    return endpoints.map((_, n) =>
      startWriter([...endpoints.slice(n), ...endpoints.slice(0, n)], { pauseMs: 100, credentials }),
    );
  }

  /**
   * The keys that have been acknowledged since the last call. New clients take over, since gRPC waits ever longer before
   * it dials a host that had no member.
   */
  async collect() {
    const retiring = this.#writers;
    this.#writers = this.#start();
    await Promise.all(retiring.map((writer) => writer.stop()));
    const keys = retiring.flatMap((writer) => writer.acknowledged.map(({ key }) => key));
    this.count += keys.length;
    return keys;
  }

  /** Makes these keys owed from now on. A writer's key ends in its value. */
  demand(keys: string[]) {
    for (const key of keys) this.owed[key] = key.split('/').at(-1);
  }

  get hasWritten() {
    return this.#writers.some(({ acknowledged }) => acknowledged.length > 0);
  }

  async stop() {
    await Promise.all(this.#writers.map((writer) => writer.stop()));
  }
}
