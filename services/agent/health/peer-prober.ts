import type { Reason } from '../../../shared/contracts/errors.ts';
import type { ProbeResult } from '../../../shared/contracts/report.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { addOccurrence, findRecurrence } from '../../../shared/domain/health/recurrence.ts';
import { type Endpoint, EtcdError, orError } from '../../../shared/etcd/client.ts';
import { Notifier } from '../../../shared/runtime/notifier.ts';
import type { AgentDeps } from '../deps.ts';

interface PeerState {
  failures: number;
  /** The start time of the last successful probe or, while probes fail, of the first that failed. */
  at: number;
  /** When the peer last changed between answering and failing. */
  since: number;
  hasAnswered: boolean;
  error?: EtcdError;
  /** How long the latest successful probes took. */
  roundTripsMs: number[];
  /** When the peer fell silent after it had been answering. */
  dropouts: number[];
  /** The first of the present failures was a silence, and not a refusal. */
  fellSilent: boolean;
}

const ROUND_TRIPS_KEPT = 7;

/** Returns the median round trip if it is slow. A few slow probes, such as those with a handshake, do not count. */
function slowRoundTripMs({ roundTripsMs }: PeerState): number | undefined {
  const slow = roundTripsMs.filter((ms) => ms >= TIMING.slowProbeMs).sort((a, b) => b - a);
  return slow[ROUND_TRIPS_KEPT >> 1];
}

const peerKey = ({ id, peerUrl }: Endpoint) => `${id} ${peerUrl}`;

/** Probes the peer ports of a cluster's members independently, so that a frozen member delays no other. */
export class PeerProber {
  readonly #deps: AgentDeps;
  readonly #targets: () => Endpoint[];
  readonly #onChange: () => void;
  readonly #states = new Map<string, PeerState>();
  readonly #probing = new Set<string>();

  constructor(deps: AgentDeps, targets: () => Endpoint[], onChange: () => void) {
    this.#deps = deps;
    this.#targets = targets;
    this.#onChange = onChange;
  }

  /** Returns the results of probes that began at or after `since`. */
  results(since = -Infinity): ProbeResult[] {
    const now = this.#deps.clock.now();
    const results: ProbeResult[] = [];
    for (const target of this.#targets()) {
      const state = this.#states.get(peerKey(target));
      if (!state || (state.failures === 0 && state.at < since)) continue;
      // A caller that asks for fresh results gets only one probe, so a single failure must count as down.
      const failures =
        since > -Infinity && state.failures > 0
          ? Math.max(state.failures, TIMING.failuresForDown)
          : state.failures;
      // A low failure count is read as alive, which would be wrong for a peer that has never answered.
      if (!state.hasAnswered && failures < TIMING.failuresForDown) continue;
      const steady = now - state.since >= TIMING.steadyMs;
      results.push({
        id: target.id,
        failures,
        ageMs: now - state.at,
        steady,
        roundTripMs: slowRoundTripMs(state),
        dropouts: findRecurrence(state.dropouts, now),
      });
    }
    return results;
  }

  /** Whether the latest probe of a member succeeded. */
  answers(target: Endpoint): boolean {
    return this.#states.get(peerKey(target))?.failures === 0;
  }

  /** For how long every probe of a member has succeeded, or 0. */
  answeringMs(target: Endpoint): number {
    const state = this.#states.get(peerKey(target));
    return state?.failures === 0 ? this.#deps.clock.now() - state.since : 0;
  }

  get allAnswer(): boolean {
    return this.#targets().every((target) => this.answers(target));
  }

  /** Returns a warning for each peer whose name does not resolve, which is not the fault of the peer's etcd. */
  warnings(): Reason[] {
    const { host } = this.#deps.machine;
    const isUnresolved = (target: Endpoint) => {
      const state = this.#states.get(peerKey(target));
      return state?.error?.kind === 'unresolved' && state.failures >= TIMING.failuresForDown;
    };
    return this.#targets()
      .filter(isUnresolved)
      .map((target) => nameUnresolved(host, target));
  }

  /** Probes one member at once. Returns whether it answered as the expected member. */
  async probe(target: Endpoint): Promise<boolean> {
    const { clock, etcd } = this.#deps;
    const at = clock.now();
    const answer = await orError(etcd.probePeer(target));
    const error = answer instanceof EtcdError ? answer : undefined;
    const last = this.#states.get(peerKey(target));
    const same = last !== undefined && last.failures > 0 === (error !== undefined);
    // A slow probe must not overwrite the result of a later one.
    if (!last || at >= last.at) {
      const failures = error ? (last?.failures ?? 0) + 1 : 0;
      const fellSilent = same
        ? last.fellSilent
        : last !== undefined && error !== undefined && clock.now() - at >= TIMING.slowProbeMs;
      const dropouts = last?.dropouts ?? [];
      this.#states.set(peerKey(target), {
        failures,
        fellSilent,
        dropouts: fellSilent && failures === TIMING.failuresForDown ? addOccurrence(dropouts, at) : dropouts,
        at: same && error ? last.at : at,
        since: same ? last.since : at,
        hasAnswered: !error || (last?.hasAnswered ?? false),
        error,
        roundTripsMs: [...(last?.roundTripsMs ?? []), ...(error ? [] : [clock.now() - at])].slice(
          -ROUND_TRIPS_KEPT,
        ),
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
      const keys = targets.map(peerKey);
      for (const key of this.#states.keys()) if (!keys.includes(key)) this.#states.delete(key);
      for (const target of targets) void this.#probeAndConfirm(target);
      await next(TIMING.probeIntervalMs * slowdown(), signal);
    }
    stopListening();
  }

  /** Probes a member, and repeats the probe at once after a first failure, without waiting for the next round. */
  async #probeAndConfirm(target: Endpoint): Promise<void> {
    const key = peerKey(target);
    if (this.#probing.has(key)) return;
    this.#probing.add(key);
    try {
      if (!(await this.probe(target)) && this.#states.get(key)?.failures === 1) {
        this.#onChange();
        await this.probe(target);
      }
      this.#onChange();
    } finally {
      this.#probing.delete(key);
    }
  }
}

export function nameUnresolved(host: string, peer: Pick<Endpoint, 'host' | 'peerUrl'>): Reason {
  const name = new URL(peer.peerUrl).hostname;
  return {
    code: 'name-unresolved',
    host,
    message: `${host} cannot resolve ${name}, the address of ${peer.host}`,
    hint: `Add ${name} to the DNS or to /etc/hosts on ${host}.`,
  };
}
