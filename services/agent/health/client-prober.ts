import type { Reason } from '../../../shared/contracts/errors.ts';
import type { ClientFailure } from '../../../shared/contracts/report.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import type { ClientFailureCause, Endpoint } from '../../../shared/etcd/client.ts';
import { sleep } from '../../../shared/runtime/clock.ts';
import type { AgentDeps } from '../deps.ts';
import { nameUnresolved } from './peer-prober.ts';

interface Failing {
  target: Endpoint;
  cause: ClientFailureCause;
  /** Whether each of the latest probes has failed, newest last. At least one has. */
  failed: boolean[];
}

/**
 * A port that refuses only some connections fails clients too, and must not look well after each success. An etcd that
 * has left requests unanswered was busy or without a quorum, which is over at its first answer.
 */
function isConfirmed({ failed, cause }: Failing): boolean {
  const { failures, kept } = TIMING.clientProbe;
  const countOfLast = (probes: number) => failed.slice(-probes).filter(Boolean).length;
  if (countOfLast(failures) === failures) return true;
  return cause !== 'unanswered' && countOfLast(failures) > 0 && countOfLast(kept) >= kept / 2;
}

const clientKey = ({ id, clientUrl }: Endpoint) => `${id} ${clientUrl}`;

/**
 * Connects to members' client ports as a new client would. The other probes keep their connections open, and so notice
 * no new firewall rule, lost name, expired certificate or lack of file descriptors.
 */
export class ClientProber {
  readonly #deps: AgentDeps;
  readonly #targets: () => Endpoint[];
  readonly #onChange: () => void;
  #failing = new Map<string, Failing>();

  constructor(deps: AgentDeps, targets: () => Endpoint[], onChange: () => void) {
    this.#deps = deps;
    this.#targets = targets;
    this.#onChange = onChange;
  }

  #confirmed(): Failing[] {
    return [...this.#failing.values()].filter(isConfirmed);
  }

  failures(): ClientFailure[] | undefined {
    const found = this.#confirmed().map(({ target, cause }) => ({
      id: target.id,
      url: target.clientUrl,
      cause,
    }));
    return found.length > 0 ? found : undefined;
  }

  /** Warns of peers whose names no longer resolve. The host checks do that for the host's own name. */
  warnings(): Reason[] {
    const { host } = this.#deps.machine;
    return this.#confirmed()
      .filter(({ target, cause }) => cause === 'unresolved' && target.host !== host)
      .map(({ target }) => nameUnresolved(host, { host: target.host, peerUrl: target.clientUrl }));
  }

  async #probe(target: Endpoint): Promise<[string, Failing][]> {
    const key = clientKey(target);
    const cause = await this.#deps.etcd.probeClient(target);
    // A member that has stopped meanwhile is no longer a target, and its count starts again when it is back.
    if (!this.#targets().some((it) => clientKey(it) === key)) return [];
    const earlier = this.#failing.get(key);
    const failed = [...(earlier?.failed ?? []), cause !== undefined].slice(-TIMING.clientProbe.kept);
    const lastCause = cause ?? earlier?.cause;
    return lastCause && failed.includes(true) ? [[key, { target, cause: lastCause, failed }]] : [];
  }

  async run(signal: AbortSignal, slowdown: () => number): Promise<void> {
    const { intervalMs, retryMs } = TIMING.clientProbe;
    while (!signal.aborted) {
      const wasFailing = this.#failing.size > 0;
      const results = await Promise.all(this.#targets().map((target) => this.#probe(target)));
      this.#failing = new Map(results.flat());
      if (wasFailing) this.#onChange();
      await sleep(this.#deps.clock, this.#failing.size > 0 ? retryMs : intervalMs * slowdown(), signal);
    }
  }
}
