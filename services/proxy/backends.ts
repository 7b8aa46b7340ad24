import type { Clock } from '../../shared/runtime/clock.ts';

/** A member that did not answer is tried after the others for this long. */
const AVOIDED_MS = 5000;

/** The members that a proxy may use. `serving` is a subset of `endpoints`. */
export interface Targets {
  endpoints: string[];
  serving: string[];
}

/** Chooses the member for each new connection. It does no I/O. */
export class Backends {
  readonly #clock: Pick<Clock, 'now'>;
  readonly #failedAt = new Map<string, number>();
  #targets: Targets = { endpoints: [], serving: [] };
  #turn = 0;

  constructor(clock: Pick<Clock, 'now'>) {
    this.#clock = clock;
  }

  update(targets: Targets): void {
    this.#targets = targets;
    for (const url of this.#failedAt.keys()) if (!targets.endpoints.includes(url)) this.#failedAt.delete(url);
  }

  /** Returns whether this is the member's first failure since it last answered. */
  noteFailure(url: string): boolean {
    const isFirst = !this.#failedAt.has(url);
    this.#failedAt.set(url, this.#clock.now());
    return isFirst;
  }

  noteSuccess(url: string): void {
    this.#failedAt.delete(url);
  }

  #hasJustFailed(url: string): boolean {
    return this.#clock.now() - (this.#failedAt.get(url) ?? -Infinity) < AVOIDED_MS;
  }

  /**
   * Returns all endpoints, in the order in which a new connection tries them. Those that do not serve come last and are
   * not left out, because their state may date from before an outage of the control plane.
   */
  rank(): string[] {
    const { endpoints, serving } = this.#targets;
    const turn = this.#turn++;
    const answering = endpoints.filter((url) => !this.#hasJustFailed(url));
    const failed = endpoints.filter((url) => !answering.includes(url));
    const groups = [answering, failed].flatMap((urls) => [
      urls.filter((url) => serving.includes(url)),
      urls.filter((url) => !serving.includes(url)),
    ]);
    return groups.flatMap((urls) => [
      ...urls.slice(turn % urls.length),
      ...urls.slice(0, turn % urls.length),
    ]);
  }

  /** Whether the clients of this member would be better off with another. */
  shouldLeave(url: string): boolean {
    const { endpoints, serving } = this.#targets;
    // No working connection is closed for the sake of a member that has not answered since it failed.
    const good = serving.filter((it) => !this.#failedAt.has(it));
    return !endpoints.includes(url) || (good.length > 0 && !good.includes(url));
  }
}
