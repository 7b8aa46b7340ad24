import type { FleetUpdate } from '../../../../../shared/contracts/queries.ts';
import { type Fleet, updated } from '../model/fleet.ts';
import { parseInert } from '../model/text.ts';
import { get } from './api.ts';

const TIMING = {
  /** The server speaks at least every 2 s, so this is three messages missed. */
  silenceMs: 6500,
  /** A silent stream is kept this long, since a large fleet's first message may be on a slow link. */
  patienceMs: 20_000,
  retryMs: 1500,
};

/**
 * `behind`: the server answers, but cannot read the log. `locked`: it wants a token.
 * Only while `live` is the fleet known to be as it is shown.
 */
export type Link = 'connecting' | 'live' | 'behind' | 'lost' | 'locked';

export interface FeedState {
  link: Link;
  fleet?: Fleet;
  /** Where the log ended. */
  seq: number;
  /** When the fleet was last known to be current: on the server's clock, and on this one. */
  heard?: { serverAt: number; localAt: number };
}

/** Keeps a copy of the fleet from the server's stream of views, and knows whether that copy can be trusted. */
export class Feed {
  state: FeedState = { link: 'connecting', seq: 0 };
  readonly #onChange: (state: FeedState) => void;
  #source: EventSource | undefined;
  #timers: number[] = [];

  constructor(onChange: (state: FeedState) => void) {
    this.#onChange = onChange;
  }

  /** Starts, or starts afresh. */
  start(): void {
    this.stop();
    this.#open();
  }

  stop(): void {
    this.#close();
    if (this.state.link === 'live') this.#set({ link: 'connecting' });
  }

  #open(): void {
    this.#close();
    const source = new EventSource('v1/views/stream');
    this.#source = source;
    source.onmessage = ({ data }) => this.#hear(parseInert<FleetUpdate>(data));
    source.onerror = () => void this.#fail(source);
    this.#watch();
  }

  #hear(update: FleetUpdate): void {
    this.#watch();
    const heard = { serverAt: Date.parse(update.now), localAt: Date.now() };
    if (!update.current) this.#set({ link: 'behind' });
    else this.#set({ link: 'live', fleet: updated(this.state.fleet, update), seq: update.seq, heard });
  }

  /** An EventSource does not say why it failed, so the server is asked. */
  async #fail(source: EventSource): Promise<void> {
    source.close();
    if (this.state.fleet) this.#set({ link: 'lost' });
    const session = await get('v1/session');
    if (this.#source !== source) return;
    this.#close();
    if (!session.ok && session.status === 401)
      return this.#set({ link: 'locked', fleet: undefined, heard: undefined });
    this.#set({ link: 'lost' });
    this.#timers = [window.setTimeout(() => this.#open(), TIMING.retryMs)];
  }

  /** A connection that is cut silently raises no error. */
  #watch(): void {
    for (const timer of this.#timers) window.clearTimeout(timer);
    this.#timers = [
      window.setTimeout(() => this.#set({ link: 'lost' }), TIMING.silenceMs),
      window.setTimeout(() => this.#open(), TIMING.patienceMs),
    ];
  }

  #close(): void {
    for (const timer of this.#timers) window.clearTimeout(timer);
    this.#source?.close();
    this.#source = undefined;
  }

  #set(change: Partial<FeedState>): void {
    this.state = { ...this.state, ...change };
    this.#onChange(this.state);
  }
}
