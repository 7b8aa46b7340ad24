/** What Quorate accepts and remembers. Input past a limit is refused before anything is decided. */
export const LIMITS = {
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
} as const;
