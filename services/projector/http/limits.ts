/** How many of something one caller, all callers at one address, and all callers together may hold. */
export interface QuotaLimits {
  caller: number;
  address: number;
  all: number;
}

/** Limits on what the HTTP server holds for its readers. Together they bound its memory, whatever readers do. */
export const HTTP_LIMITS = {
  /** Each exceeds the sum of the streams, requests and checks below, so that some connection can always be closed. */
  connections: { address: 1000, all: 2000 },
  /** Streams of events and of views together. Each visible tab of the dashboard holds one. */
  streams: { caller: 100, address: 300, all: 500 },
  /** Requests that are being answered, other than streams and checks. */
  requests: { caller: 200, address: 500, all: 1000 },
  /** Scrapes and health checks have their own quota, so that other readers cannot crowd out monitoring. */
  checks: { caller: 100, address: 150, all: 400 },
  /** Past views and operations, which may have to be folded from the log. */
  pastViews: { caller: 64, address: 128, all: 256 },
  /** Requests that one connection may send ahead of the answers that it has read. */
  pipelined: 8,
  /** The default and the maximum number of events in one page. */
  page: { usual: 100, most: 1000 },
  /** How many sign-outs are remembered. A session that began before all of them is refused. */
  signOuts: 1000,
  /** Sign-ins of one person. A session's time allows fewer than `signOuts`, so nobody can end the others' sessions. */
  signInRate: { perSecond: 1 / 120, burst: 30 },
} as const;

export const HTTP_TIMING = {
  /** A connection on which no byte has moved for this long is closed. So is one whose request takes this long. */
  stalledMs: 30_000,
  /** A connection is closed if the headers of its request take this long. */
  headersMs: 10_000,
  /** A request whose answer is still unread after this long is dropped if a new request needs its place. */
  unreadMs: 2000,
  /** How often slow requests and the sessions of open streams are checked. */
  sweepMs: 1000,
  /** How long a request waits for a projector that is not current: enough for agents to report, not for an outage. */
  currentMs: 1000,
  /** A quiet stream of events sends a comment this often, which keeps proxies from closing it. */
  keepAliveMs: 10_000,
  /** A quiet stream of views sends an empty update this often, so that its reader knows that it is still connected. */
  beatMs: 1000,
  /** The shortest time between two updates of views. */
  updateGapMs: 100,
  /** How long a browser waits before it resumes a stream. */
  reconnectMs: 1000,
  /** How long a browser stays signed in. */
  sessionMs: 12 * 60 * 60_000,
  /** How far the clock of the server that set a cookie may be ahead of the clock of the one that reads it. */
  clockSkewMs: 10 * 60_000,
  /** Servers tell each other of a sign-out at once. They repeat it this often, in case a message was lost. */
  signOutsMs: 30_000,
} as const;
