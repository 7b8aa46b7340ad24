/** How much Quorate accepts and remembers. Input beyond a limit is refused before anything is decided. */
export const LIMITS = {
  /** Clusters that have not been destroyed or released. */
  clusters: 1024,
  /** Hosts that have registered and have not been forgotten. */
  hosts: 4096,
  /** Size of a command or query body. */
  requestBytes: 64 * 1024,
  /** Size of one message in the event log. */
  eventBytes: 256 * 1024,
  /** Wanted members of one cluster. Each further voter slows every write. */
  members: 7,
  /** Entries of `--set`. */
  settings: 64,
  /** Characters in the value of one setting. */
  settingChars: 1024,
  /** Entries of `--san`. */
  sans: 32,
  /** Applications' certificates of one cluster. */
  certificates: 500,
  /** Certificates from `env` and the SDK that a cluster's view lists. The log has all of them. */
  transientCertificates: 16,
  /** Snapshots of one cluster that wait to be taken. */
  snapshotOrders: 8,
  /** Conditions of one gate. */
  conditions: 32,
  /** Command ids and finished operations that a cluster remembers. */
  remembered: 1000,
  /** Characters of a grant's list of clusters. Its password holds the list, and must fit into a NATS login. */
  grantClusterChars: 1024,
  /** Characters of the proof of such a password. */
  proofChars: 1200,
  /** Names, revoked ones included, within the clusters of a confined operator who grants another. */
  namesPerScope: 256,
  /** Keys of one app that have a tracked certificate, so that it cannot use up those of its cluster. */
  appKeys: 64,
  /** The most that a confined operator may ask of the disks that it shares with other clusters. */
  confined: { quotaBytes: 8 * 1024 ** 3, keptFiles: 20, snapshotEveryMs: 5 * 60_000, snapshotsKept: 100 },
  /** Events in one page of a query. */
  pageEvents: 500,
  /** Commands of one caller that one controller handles at a time. */
  openCommands: 1000,
  /** If a caller is at its limit, a query that has been held open for longer than this gives way to a new one. */
  heldQueryMs: 60_000,
  /** Connections of one caller, and subscriptions per connection. Programs often share a person's credentials. */
  connections: { person: 256, host: 64 },
  subscriptions: { person: 1024, host: 256 },
  /** Messages from one caller that a service reads on its shared connection. More go to a second connection. */
  sharedConnectionRate: { perSecond: 500, burst: 1000 },
  /** Waiting pulls on one consumer of a caller. A standard NATS client keeps two or three. */
  waitingPulls: 32,
  /** Durable consumers of one caller. Each has files, and on a replicated bus a raft group. */
  durableConsumers: 32,
  /** Deliveries of one consumer that await their acknowledgement. */
  pendingAcks: 10_000,
  /** Views in one page of a list. */
  pageViews: 1000,
  /** A page ends before the view that would make it larger than this, but always holds at least one view. */
  pageBytes: 256 * 1024,
  /** Bytes of etcd's log in one page. JSON can make them six times as long, which still fits into a message. */
  logPageBytes: 128 * 1024,
  /** Lines that a reader of etcd's log can ask for by their number. */
  logLines: 100_000,
  /** Set-aside folders in one page. */
  pageFolders: 100,
  /** Commands of one caller on one cluster or host, at one controller. */
  commandRate: { perSecond: 20, burst: 600 },
  /** Events that one host appends through one server. The burst is enough to empty a member's full outbox. */
  eventRate: { perSecond: 20, burst: 400 },
  /** Characters of those events. The log is never trimmed, and a usual event has about 400. */
  eventVolume: { perSecond: 2 * 1024, burst: 32 * 1024 ** 2 },
  /** Characters of a host's event, and of each text in it. A member's view repeats its last 16 events. */
  hostEventChars: 16 * 1024,
  eventTextChars: 4000,
  /** Reports that are read from one host. Each is complete, so the next makes up for one that is skipped. */
  reportRate: { perSecond: 100, burst: 1000 },
  /** Characters of one host's reports that are read. Twenty members make up to 200,000 a second. */
  reportVolume: { perSecond: 2 * 1024 ** 2, burst: 16 * 1024 ** 2 },
  /** Characters that a report has for its host, and for each member. A member usually takes 2,500, and its revocation list up to 200,000. */
  observationChars: 256 * 1024,
} as const;

/** How much of a shared resource one caller may hold at a time, at one server. */
export interface Quota {
  /** The limit for each operator, viewer and app. */
  person: number;
  host: number;
  /** The limit for all callers together. It is the only one on an open bus, which cannot tell them apart. */
  all: number;
  /** What a caller can still have when the others have used up `all`. */
  reserved: number;
}

export const QUOTAS = {
  /** Waiting queries and other queries each have this quota. It lets a person watch every cluster twice. */
  queries: { person: 2 * LIMITS.clusters, host: 256, all: 10_000, reserved: 16 },
  commands: { person: LIMITS.openCommands, host: 0, all: 4000, reserved: 16 },
  /** A replay of one cluster uses two consumers. */
  consumers: { person: 256, host: 0, all: 4096, reserved: 8 },
  /** Calls to JetStream share a queue with the calls that the controller makes for each command. */
  jetStreamCalls: { person: 256, host: 256, all: 4096, reserved: 8 },
  /** `doctor` runs 100 check-ups at a time. */
  checkUps: { person: 1000, host: 0, all: 4000, reserved: 100 },
  /** Requests for etcd's logs and set-aside data. Each `logs --follow` has one open, and a list of the fleet has 32. */
  hostFiles: { person: 128, host: 0, all: 1024, reserved: 32 },
  /** Grants and revocations. A fleet is granted in parallel, so that its hosts share reloads of the bus. */
  accessRequests: { person: LIMITS.hosts, host: 0, all: 2 * LIMITS.hosts, reserved: 16 },
} as const satisfies Record<string, Quota>;
