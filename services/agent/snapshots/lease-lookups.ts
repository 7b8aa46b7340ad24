import type { Lease } from '../../../shared/etcd/changes.ts';
import { type Endpoint, EtcdError, orError } from '../../../shared/etcd/client.ts';
import { sleep } from '../../../shared/runtime/clock.ts';
import { Notifier } from '../../../shared/runtime/notifier.ts';
import type { AgentDeps } from '../deps.ts';

const AT_ONCE = 32;
const RETRY_MS = 200;

/** Finds out for how long leases were granted, which a watch does not say. A lookup needs a leader, so it is retried. */
export class LeaseLookups {
  readonly #deps: Pick<AgentDeps, 'etcd' | 'clock' | 'signal'>;
  readonly #own: Endpoint;
  readonly #changed: Notifier;
  readonly #unknown = new Set<string>();
  /** The time to live of each lease, which is undefined for one that has ended. */
  readonly #known = new Map<string, number | undefined>();

  constructor(deps: Pick<AgentDeps, 'etcd' | 'clock' | 'signal'>, own: Endpoint) {
    this.#deps = deps;
    this.#own = own;
    this.#changed = new Notifier(deps.clock);
  }

  add(id: string): void {
    if (this.#known.has(id) || this.#unknown.has(id)) return;
    this.#unknown.add(id);
    this.#changed.notify();
  }

  async run(): Promise<void> {
    const { etcd, clock, signal } = this.#deps;
    const lookUp = async (id: string) => {
      const ttl = await orError(etcd.leaseTtl(this.#own, id));
      if (ttl instanceof EtcdError) return false;
      this.#known.set(id, ttl);
      return this.#unknown.delete(id);
    };
    while (await this.#changed.until(() => this.#unknown.size > 0 && !signal.aborted, Infinity, signal)) {
      const lookups: Promise<boolean>[] = [];
      for (const id of this.#unknown) {
        lookups.push(lookUp(id));
        if (lookups.length === AT_ONCE) break;
      }
      if ((await Promise.all(lookups)).includes(false)) await sleep(clock, RETRY_MS, signal);
      this.#changed.notify();
    }
  }

  /** Waits up to `ms` for the open lookups. */
  settle = (ms: number): Promise<boolean> =>
    this.#changed.until(() => this.#unknown.size === 0, ms, this.#deps.signal);

  /** Returns what has been found since the last call. The rest is given by a later one. */
  take(): Lease[] {
    const leases = [...this.#known].flatMap(([id, ttl]) => (ttl === undefined ? [] : { id, ttl }));
    this.#known.clear();
    return leases;
  }
}
