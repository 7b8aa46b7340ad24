/** What Quorate accepts and remembers. Input past a limit is refused before anything is decided. */
export const LIMITS = {
  /** Clusters that have not been destroyed or released. */
  clusters: 1024,
  /** Hosts that have registered and have not been forgotten. */
  hosts: 4096,
  /** Size of a command or query body. */
  requestBytes: 64 * 1024,
  /** Size of one message in the event log. */
  eventBytes: 256 * 1024,
  /** Wanted members of one cluster: each further voter slows every write. */
  members: 7,
  /** Entries of `--set`. */
  settings: 64,
  /** Characters in the value of one setting. */
  settingChars: 1024,
  /** Entries of `--san`. */
  sans: 32,
  /** Applications' certificates of one cluster. */
  certificates: 500,
  /** The certificates of `env` and of the SDK that a cluster's view lists. The log has them all. */
  transientCertificates: 16,
  /** Snapshots of one cluster that wait to be taken. */
  snapshotOrders: 8,
  /** Conditions of one gate. */
  conditions: 32,
  /** Command ids and finished operations that a cluster remembers. */
  remembered: 1000,
  /** Commands that one controller has in hand at a time. */
  openCommands: 1000,
  /** Queries that one projector holds open at a time. */
  openQueries: 10_000,
  /** Views in one page of a list. */
  pageViews: 1000,
  /** A page ends before the view that would make it larger than this, unless that is its first. */
  pageBytes: 256 * 1024,
  /** Commands on one cluster or host, at one controller. */
  commandRate: { perSecond: 20, burst: 600 },
  /** Events that one host appends, through one server. A burst empties a member's full outbox. */
  eventRate: { perSecond: 20, burst: 400 },
  /** Reports of one host that are read. Each holds all that the host knows, so the next makes up for one that is not. */
  reportRate: { perSecond: 100, burst: 1000 },
  /** Characters of one host's reports that are read. Twenty members make up to 200,000 a second. */
  reportVolume: { perSecond: 2 * 1024 ** 2, burst: 16 * 1024 ** 2 },
  /** Characters that a report has for its host, and for each member. A member of seven takes about 2,500. */
  observationChars: 32 * 1024,
} as const;
