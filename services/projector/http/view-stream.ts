import type { FleetUpdate } from '../../../shared/contracts/queries.ts';
import type { ClusterView, HostView } from '../../../shared/contracts/views.ts';
import type { Reader } from '../../../shared/domain/access/scope.ts';
import { isConfined, isInScope } from '../../../shared/domain/access/scope.ts';
import { confineCluster, confineHost } from '../../../shared/domain/views/confine.ts';
import { sleep } from '../../../shared/runtime/clock.ts';
import type { Runtime } from '../../../shared/runtime/runtime.ts';
import type { StateCache } from '../../../shared/state/state-cache.ts';
import { allClusters, allHosts, pauseAfter } from '../lists.ts';
import { HTTP_TIMING } from './limits.ts';
import { becomesCurrent } from './replies.ts';
import type { Source } from './streams.ts';

/** Views by name, each with the JSON by which it is compared. */
type Views<V> = Map<string, { view: V; text: string }>;

/** All views of the fleet at one moment. */
interface Frame {
  clusters: Views<ClusterView>;
  hosts: Views<HostView>;
  /** The update from each earlier frame to this one. The full update is stored under this frame itself. */
  updates: WeakMap<Frame, Update>;
  /** This frame as confined readers see it, by their clusters. */
  confined: Map<string, Frame>;
}

interface Update {
  hasChanges: boolean;
  message: Buffer;
}

const byName = <V extends { name: string }>(views: V[]): Views<V> =>
  new Map(views.map((view) => [view.name, { view, text: JSON.stringify(view) }]));

const toFrame = (clusters: ClusterView[], hosts: HostView[]): Frame => ({
  clusters: byName(clusters),
  hosts: byName(hosts),
  updates: new WeakMap(),
  confined: new Map(),
});

function confineFrame(frame: Frame, reader: Reader): Frame {
  if (!isConfined(reader)) return frame;
  const key = String(reader?.clusters);
  const confined =
    frame.confined.get(key) ??
    toFrame(
      [...frame.clusters].flatMap(([name, { view }]) =>
        isInScope(reader, name) ? confineCluster(reader, view) : [],
      ),
      [...frame.hosts.values()].map(({ view }) => confineHost(reader, view)),
    );
  frame.confined.set(key, confined);
  return confined;
}

function difference<V>(before: Views<V> = new Map(), after = before) {
  return {
    changed: [...after].flatMap(([name, { view, text }]) => (before.get(name)?.text === text ? [] : [view])),
    gone: [...before.keys()].filter((name) => !after.has(name)),
  };
}

/** Sends each reader the views that changed since its last update, so a slow reader skips the states in between. */
export class ViewFeed {
  readonly #state: StateCache;
  readonly #runtime: Runtime;
  #next: Promise<Frame | undefined> | undefined;
  #pauseUntil = 0;

  constructor(state: StateCache, runtime: Runtime) {
    this.#state = state;
    this.#runtime = runtime;
  }

  source(reader: Reader): Source {
    return (signal) => this.#updates(reader, signal);
  }

  async *#updates(reader: Reader, signal: AbortSignal): AsyncGenerator<Buffer> {
    const { clock } = this.#runtime;
    let sent: Frame | undefined;
    let heartbeatAt = 0;
    while (!signal.aborted) {
      const change = this.#state.changed.listen();
      this.#next ??= this.#buildFrame();
      const whole = await this.#next;
      const frame = whole && confineFrame(whole, reader);
      const { hasChanges, message } = this.#buildUpdate(sent, frame);
      sent = frame ?? sent;
      if (hasChanges || clock.now() >= heartbeatAt) {
        heartbeatAt = clock.now() + HTTP_TIMING.beatMs;
        yield message;
      }
      await change(Math.max(0, heartbeatAt - clock.now()), signal);
    }
  }

  /** Readers that were last sent the same frame share one update, so that many readers cost little more than one. */
  #buildUpdate(sent: Frame | undefined, frame: Frame | undefined): Update {
    const shared = frame?.updates.get(sent ?? frame);
    if (shared) return shared;
    const clusters = difference(sent?.clusters, frame?.clusters);
    const hosts = difference(sent?.hosts, frame?.hosts);
    const body: FleetUpdate = {
      now: this.#runtime.clock.wall().toISOString(),
      seq: this.#state.fleet.seq,
      current: frame !== undefined,
      full: sent === undefined && frame !== undefined,
      clusters: clusters.changed,
      hosts: hosts.changed,
      gone: { clusters: clusters.gone, hosts: hosts.gone },
    };
    const differs = [clusters, hosts].some(({ changed, gone }) => changed.length + gone.length > 0);
    const update: Update = {
      hasChanges: body.full || differs,
      message: Buffer.from(`data: ${JSON.stringify(body)}\n\n`),
    };
    frame?.updates.set(sent ?? frame, update);
    return update;
  }

  /** Builds one frame for all waiting readers. Returns undefined while the projector is not current. */
  async #buildFrame(): Promise<Frame | undefined> {
    const { clock, signal } = this.#runtime;
    await sleep(clock, Math.max(0, this.#pauseUntil - clock.now()), signal);
    const current = await becomesCurrent(this.#state, signal);
    this.#next = undefined;
    if (!current) return undefined;
    const input = this.#state.input();
    const frame = toFrame(allClusters(input, undefined), allHosts(input, undefined));
    this.#pauseUntil = clock.now() + Math.max(HTTP_TIMING.updateGapMs, pauseAfter(clock.now() - input.now));
    return frame;
  }
}
