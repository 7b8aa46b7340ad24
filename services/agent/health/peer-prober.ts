import type { Reason } from '../../../shared/contracts/errors.ts';
import type { ProbeResult } from '../../../shared/contracts/report.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { type Endpoint, EtcdError, orError } from '../../../shared/etcd/client.ts';
import { Notifier } from '../../../shared/runtime/notifier.ts';
import type { AgentDeps } from '../deps.ts';

interface Track {
  failures: number;
  /** The start time of the last successful probe or, while probes fail, of the first that failed. */
  at: number;
  /** When the peer last changed between answering and failing. */
  since: number;
  hasAnswered: boolean;
  error?: EtcdError;
}

const keyOf = ({ id, peerUrl }: Endpoint) => `${id} ${peerUrl}`;

/** Probes the peer ports of a cluster's members independently, so that a frozen member delays no other. */
export class PeerProber {
  readonly #deps: AgentDeps;
  readonly #targets: () => Endpoint[];
  readonly #onNews: () => void;
  readonly #tracks = new Map<string, Track>();
  readonly #probing = new Set<string>();

  constructor(deps: AgentDeps, targets: () => Endpoint[], onNews: () => void) {
    this.#deps = deps;
    this.#targets = targets;
    this.#onNews = onNews;
  }

  /** Returns the results of probes that began at or after `since`. */
  sightings(since = -Infinity): ProbeResult[] {
    const now = this.#deps.clock.now();
    const sightings: ProbeResult[] = [];
    for (const target of this.#targets()) {
      const track = this.#tracks.get(keyOf(target));
      if (!track || (track.failures === 0 && track.at < since)) continue;
      // A caller that asks for fresh results gets only one probe, so a single failure must count as down.
      const failures =
        since > -Infinity && track.failures > 0
          ? Math.max(track.failures, TIMING.failuresForDown)
          : track.failures;
      // A low failure count is read as alive, which would be wrong for a peer that has never answered.
      if (!track.hasAnswered && failures < TIMING.failuresForDown) continue;
      const steady = now - track.since >= TIMING.steadyMs;
      sightings.push({ id: target.id, failures, ageMs: now - track.at, steady });
    }
    return sightings;
  }

  get allAnswer(): boolean {
    return this.#targets().every((target) => this.#tracks.get(keyOf(target))?.failures === 0);
  }

  /** Returns a warning for each peer whose name does not resolve, which is not the fault of the peer's etcd. */
  warnings(): Reason[] {
    const { host } = this.#deps.machine;
    const isUnresolved = (target: Endpoint) => {
      const track = this.#tracks.get(keyOf(target));
      return track?.error?.kind === 'unresolved' && track.failures >= TIMING.failuresForDown;
    };
    return this.#targets()
      .filter(isUnresolved)
      .map((target) => unresolved(host, target));
  }

  /** Probes one member at once. Returns whether it answered as the expected member. */
  async probe(target: Endpoint): Promise<boolean> {
    const { clock, etcd } = this.#deps;
    const at = clock.now();
    const answer = await orError(etcd.probePeer(target));
    const error = answer instanceof EtcdError ? answer : undefined;
    const last = this.#tracks.get(keyOf(target));
    const same = last !== undefined && last.failures > 0 === (error !== undefined);
    // A slow probe must not overwrite the result of a later one.
    if (!last || at >= last.at) {
      this.#tracks.set(keyOf(target), {
        failures: error ? (last?.failures ?? 0) + 1 : 0,
        at: same && error ? last.at : at,
        since: same ? last.since : at,
        hasAnswered: !error || (last?.hasAnswered ?? false),
        error,
      });
    }
    return !error;
  }

  async probeAll(): Promise<void> {
    await Promise.all(this.#targets().map((target) => this.probe(target)));
  }

  async run(signal: AbortSignal, slowdown: () => number): Promise<void> {
    const { clock, etcd } = this.#deps;
    const hangUp = new Notifier(clock);
    const stopListening = etcd.onHangUp(() => hangUp.notify());
    while (!signal.aborted) {
      const next = hangUp.listen();
      const targets = this.#targets();
      const keys = targets.map(keyOf);
      for (const key of this.#tracks.keys()) if (!keys.includes(key)) this.#tracks.delete(key);
      for (const target of targets) void this.#follow(target);
      await next(TIMING.probeIntervalMs * slowdown(), signal);
    }
    stopListening();
  }

  /** Probes a member, and repeats the probe at once after a first failure, without waiting for the next round. */
  async #follow(target: Endpoint): Promise<void> {
    const key = keyOf(target);
    if (this.#probing.has(key)) return;
    this.#probing.add(key);
    try {
      if (!(await this.probe(target)) && this.#tracks.get(key)?.failures === 1) {
        this.#onNews();
        await this.probe(target);
      }
      this.#onNews();
    } finally {
      this.#probing.delete(key);
    }
  }
}

export function unresolved(host: string, peer: Pick<Endpoint, 'host' | 'peerUrl'>): Reason {
  const name = new URL(peer.peerUrl).hostname;
  return {
    code: 'name-unresolved',
    host,
    message: `${host} cannot resolve ${name}, the address of ${peer.host}`,
    hint: `Add ${name} to the DNS or to /etc/hosts on ${host}.`,
  };
}
