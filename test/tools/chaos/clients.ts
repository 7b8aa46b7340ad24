import { startWriter } from '../../support/writer.ts';
import { HOSTS, type Testbed } from './arena.ts';

/** The clients that write throughout a campaign, and the writes that the cluster must keep. */
export class Clients {
  /** The values that every member must hold, by key. */
  readonly owed: Record<string, string> = {};
  /** How many writes have been collected, whether or not they must be kept. */
  count = 0;
  readonly #arena: Testbed;
  #writers: ReturnType<typeof startWriter>[];

  constructor(arena: Testbed) {
    this.#arena = arena;
    this.#writers = this.#start();
  }

  /** Starts one client for each host. Each writes there first, and moves on when a write fails. */
  #start() {
    const { credentials } = this.#arena;
    const endpoints = HOSTS.map((host) => this.#arena.endpoint(host));
    return endpoints.map((_, n) =>
      startWriter([...endpoints.slice(n), ...endpoints.slice(0, n)], { pauseMs: 100, credentials }),
    );
  }

  /**
   * Returns the keys that have been acknowledged since the last call. It also replaces the clients, since gRPC waits
   * ever longer before it dials a host that had no member.
   */
  async collect() {
    const retiring = this.#writers;
    this.#writers = this.#start();
    await Promise.all(retiring.map((writer) => writer.stop()));
    const keys = retiring.flatMap((writer) => writer.acknowledged.map(({ key }) => key));
    this.count += keys.length;
    return keys;
  }

  /** Requires the cluster to keep these keys from now on. A writer's key ends in its value. */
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
