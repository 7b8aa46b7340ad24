import type { FleetUpdate } from '../../../shared/contracts/queries.ts';
import type { ClusterView, HostView } from '../../../shared/contracts/views.ts';
import { sleep } from '../../../shared/runtime/clock.ts';
import type { Runtime } from '../../../shared/runtime/runtime.ts';
import type { StateCache } from '../../../shared/state/state-cache.ts';
import { allClusters, allHosts, restAfter } from '../lists.ts';
import { HTTP_TIMING } from './limits.ts';
import { becomesCurrent } from './replies.ts';
import type { Source } from './streams.ts';

/** Views by name, each with the JSON by which it is compared. */
type Views<V> = Map<string, { view: V; text: string }>;

/** All views of the fleet at one moment. */
interface Picture {
  clusters: Views<ClusterView>;
  hosts: Views<HostView>;
  /** The update from each earlier frame to this one. The full update is stored under this frame itself. */
  updates: WeakMap<Picture, Update>;
}

interface Update {
  isNews: boolean;
  message: Buffer;
}

const byName = <V extends { name: string }>(views: V[]): Views<V> =>
  new Map(views.map((view) => [view.name, { view, text: JSON.stringify(view) }]));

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
  #next: Promise<Picture | undefined> | undefined;
  #restUntil = 0;

  constructor(state: StateCache, runtime: Runtime) {
    this.#state = state;
    this.#runtime = runtime;
  }

  readonly source: Source = (signal) => this.#updates(signal);

  async *#updates(signal: AbortSignal): AsyncGenerator<Buffer> {
    const { clock } = this.#runtime;
    let sent: Picture | undefined;
    let beatAt = 0;
    while (!signal.aborted) {
      const change = this.#state.changed.listen();
      this.#next ??= this.#draw();
      const picture = await this.#next;
      const { isNews, message } = this.#updateFor(sent, picture);
      sent = picture ?? sent;
      if (isNews || clock.now() >= beatAt) {
        beatAt = clock.now() + HTTP_TIMING.beatMs;
        yield message;
      }
      await change(Math.max(0, beatAt - clock.now()), signal);
    }
  }

  /** Readers that were last sent the same frame share one update, so that many readers cost little more than one. */
  #updateFor(sent: Picture | undefined, picture: Picture | undefined): Update {
    const shared = picture?.updates.get(sent ?? picture);
    if (shared) return shared;
    const clusters = difference(sent?.clusters, picture?.clusters);
    const hosts = difference(sent?.hosts, picture?.hosts);
    const body: FleetUpdate = {
      now: this.#runtime.clock.wall().toISOString(),
      seq: this.#state.fleet.seq,
      current: picture !== undefined,
      full: sent === undefined && picture !== undefined,
      clusters: clusters.changed,
      hosts: hosts.changed,
      gone: { clusters: clusters.gone, hosts: hosts.gone },
    };
    const differs = [clusters, hosts].some(({ changed, gone }) => changed.length + gone.length > 0);
    const update: Update = {
      isNews: body.full || differs,
      message: Buffer.from(`data: ${JSON.stringify(body)}\n\n`),
    };
    picture?.updates.set(sent ?? picture, update);
    return update;
  }

  /** Builds one frame for all waiting readers. Returns undefined while the projector is not current. */
  async #draw(): Promise<Picture | undefined> {
    const { clock, signal } = this.#runtime;
    await sleep(clock, Math.max(0, this.#restUntil - clock.now()), signal);
    const current = await becomesCurrent(this.#state, signal);
    this.#next = undefined;
    if (!current) return undefined;
    const input = this.#state.input();
    const picture = {
      clusters: byName(allClusters(input)),
      hosts: byName(allHosts(input)),
      updates: new WeakMap(),
    };
    this.#restUntil = clock.now() + Math.max(HTTP_TIMING.updateGapMs, restAfter(clock.now() - input.now));
    return picture;
  }
}
