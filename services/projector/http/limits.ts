/** What the HTTP server holds for its readers. Together these bound its memory, whatever the readers do. */
export const HTTP_LIMITS = {
  connections: 500,
  /** Requests that one connection may send ahead of the answers that it has read. */
  pipelined: 8,
  /** Of events and of views, together. */
  streams: 100,
  /** Events in one page, unless the caller says otherwise, and at most. */
  page: { usual: 100, most: 1000 },
} as const;

export const HTTP_TIMING = {
  /** A connection on which no byte has moved for this long is closed. So is one whose request takes this long. */
  stalledMs: 30_000,
  /** How long a request waits for a projector that is not current. That covers a roll call, but no outage. */
  currentMs: 1000,
  /** A quiet stream of events sends a comment this often, which keeps proxies from closing it. */
  keepAliveMs: 10_000,
  /** A quiet stream of views sends an empty update this often, so that its reader can tell quiet from lost. */
  beatMs: 1000,
  /** The least time between two updates of views. */
  updateGapMs: 100,
  /** How long a browser waits before it resumes a stream. */
  reconnectMs: 1000,
  /** How long a browser stays logged in. */
  sessionMs: 12 * 60 * 60_000,
} as const;
