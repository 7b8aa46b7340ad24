import { useEffect, useMemo, useState } from 'preact/hooks';
import type { FleetUpdate } from '../../../../../shared/contracts/queries.ts';
import { applyUpdate, type Fleet } from '../model/fleet.ts';
import { parseEscaped } from '../model/text.ts';
import {
  type Answer,
  type BrowserSession,
  type Failure,
  hasSession,
  isTransient,
  send,
  whenUnauthorized,
} from './api.ts';

const STREAM = 'v1/views/stream';

const TIMING = {
  /** The server sends a message at least every 2 s, so this means that three were missed. */
  silenceMs: 6500,
  /** A silent stream is kept open this long, because a large fleet's first message may be crossing a slow link. */
  patienceMs: 20_000,
  retryMs: 1500,
};

/**
 * The state of the connection. Only while it is `live` is the fleet known to be as shown.
 * - `behind`: the server answers, but cannot read the log.
 * - `refused`: the server or a proxy refuses the stream.
 * - `stalled`: the server answers, but the stream delivers nothing.
 * - `lost`: nothing answers.
 * - `locked`: the server wants a token.
 */
export type LinkStatus = 'connecting' | 'live' | 'behind' | 'refused' | 'stalled' | 'lost' | 'locked';

export interface FeedState {
  link: LinkStatus;
  /** Why the link is `refused` or `locked`. */
  refusal?: Failure;
  /** Set if the browser has a session that it can end. */
  signedIn?: BrowserSession;
  fleet?: Fleet;
  /** The last sequence of the log at the latest update. */
  seq: number;
  /** When the fleet was last known to be current, on the server's clock and on the browser's. */
  lastUpdate?: { serverAt: number; localAt: number };
}

const FORGOTTEN: Partial<FeedState> = { signedIn: undefined, fleet: undefined, lastUpdate: undefined };

/** Status 0 means no answer, and a proxy answers 502 or 504 when the server behind it does not. */
const isUnanswered = (status: number): boolean => [0, 502, 504].includes(status);

/** Keeps a copy of the fleet from the server's stream of views, and knows whether that copy can be trusted. */
export class Feed {
  state: FeedState = { link: 'connecting', seq: 0 };
  readonly #onChange: (state: FeedState) => void;
  #source: EventSource | undefined;
  /** Whether the current stream has delivered anything. */
  #hasReceived = false;
  #timers: number[] = [];

  constructor(onChange: (state: FeedState) => void) {
    this.#onChange = onChange;
  }

  /** Opens the stream, after closing any that is open. */
  start(): void {
    this.stop();
    this.#open();
  }

  stop(): void {
    this.#close();
    if (this.state.link === 'live') this.#set({ link: 'connecting' });
  }

  /** Forgets the fleet at once, and then reconnects to learn whether the server wants a token. */
  signedOut(): void {
    this.#set({ link: 'connecting', ...FORGOTTEN });
    this.#open();
  }

  /** Shows the sign-in if the server no longer accepts this browser. */
  async checkSession(): Promise<void> {
    const source = this.#source;
    const answer = await hasSession();
    if (this.#source === source) this.#lockIfUnauthorized(answer);
  }

  #lockIfUnauthorized(answer: Answer<unknown>): boolean {
    if (answer.ok || answer.status !== 401) return false;
    this.#close();
    this.#set({ link: 'locked', refusal: answer.error, ...FORGOTTEN });
    return true;
  }

  #open(): void {
    this.#close();
    const source = new EventSource(STREAM);
    this.#source = source;
    this.#hasReceived = false;
    source.onopen = () => void this.#loadSession(source);
    source.onmessage = ({ data }) => this.#receive(parseEscaped<FleetUpdate>(data));
    source.onerror = () => void this.#handleError(source);
    this.#resetTimers();
  }

  #receive(update: FleetUpdate): void {
    this.#resetTimers();
    this.#hasReceived = true;
    const lastUpdate = { serverAt: Date.parse(update.now), localAt: Date.now() };
    if (!update.current) this.#set({ link: 'behind' });
    else
      this.#set({ link: 'live', fleet: applyUpdate(this.state.fleet, update), seq: update.seq, lastUpdate });
  }

  async #loadSession(source: EventSource): Promise<void> {
    const session = await hasSession();
    if (this.#source !== source) return;
    if (session.ok) this.#set({ signedIn: session.value });
    else if (isTransient(session)) window.setTimeout(() => void this.#loadSession(source), TIMING.retryMs);
  }

  /** An EventSource does not say why it failed, so this fetches the same URL to find out. */
  async #handleError(source: EventSource): Promise<void> {
    source.close();
    if (this.state.link === 'live') this.#set({ link: 'connecting' });
    const answer = await send(STREAM, {}, ({ body }) => body?.cancel());
    if (this.#source !== source) return;
    this.#close();
    if (this.#lockIfUnauthorized(answer)) return;
    // A stream that ends after it has delivered updates was only interrupted.
    if (answer.ok) this.#set({ link: this.#hasReceived ? 'connecting' : 'stalled' });
    else this.#set({ link: isUnanswered(answer.status) ? 'lost' : 'refused', refusal: answer.error });
    this.#timers = [window.setTimeout(() => this.#open(), TIMING.retryMs)];
  }

  /** Restarts the timers that detect silence, because a connection that is cut silently raises no error. */
  #resetTimers(): void {
    for (const timer of this.#timers) window.clearTimeout(timer);
    this.#timers = [
      window.setTimeout(() => void this.#handleSilence(), TIMING.silenceMs),
      window.setTimeout(() => this.#open(), TIMING.patienceMs),
    ];
  }

  async #handleSilence(): Promise<void> {
    const timers = this.#timers;
    if (this.state.link !== 'stalled') this.#set({ link: 'lost' });
    const answer = await hasSession();
    if (this.#timers === timers && !this.#lockIfUnauthorized(answer))
      this.#set({ link: !answer.ok && isUnanswered(answer.status) ? 'lost' : 'stalled' });
  }

  #close(): void {
    for (const timer of this.#timers) window.clearTimeout(timer);
    this.#timers = [];
    this.#source?.close();
    this.#source = undefined;
  }

  #set(change: Partial<FeedState>): void {
    this.state = { ...this.state, ...change };
    this.#onChange(this.state);
  }
}

/** Returns the latest state of the fleet, and the feed that keeps it up to date. */
export function useFeed(): [FeedState, Feed] {
  const [state, setState] = useState<FeedState>();
  const feed = useMemo(() => new Feed(setState), []);
  useEffect(() => {
    // A browser allows six connections to a server, and tabs in the background must not use them up.
    const follow = () => (document.hidden ? feed.stop() : feed.start());
    follow();
    document.addEventListener('visibilitychange', follow);
    // A browser can drop its cookie while the stream that it opened with it stays open.
    const forget = whenUnauthorized(() => void feed.checkSession());
    return () => {
      forget();
      document.removeEventListener('visibilitychange', follow);
      feed.stop();
    };
  }, [feed]);
  return [state ?? feed.state, feed];
}
