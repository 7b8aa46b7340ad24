/** Every interval that the services share or that affects a health verdict. None of them is an operation's deadline. */
export const TIMING = {
  /** An agent reports at once when something changes, and this often otherwise. */
  heartbeatMs: 2000,
  /** The least gap between reports grows with a host's members, since each causes reports and makes them larger. */
  reportGap: { perMemberMs: 10, maxMs: 250 },
  /** A report this old (three missed heartbeats) is no longer used, and its agent counts as silent. */
  silenceMs: 6500,
  /** How long a service waits for the answers to its roll call before it judges anything. */
  rollCallMs: 500,
  /** After an outage, a hundred agents reconnect per second. Thousands of handshakes at once would all time out. */
  redialMsPerHost: 10,

  /** The interval between peer probes. With two timeouts, a frozen peer is noticed within 2 s. */
  probeIntervalMs: 500,
  /** Probes load the agent and etcd. A host with more members than this spaces them up to `most` times as far apart. */
  slowdown: { beyondMembers: 5, most: 4 },
  /** The timeout of a peer probe. The peer port answers from memory, whatever raft and the disk are doing. */
  greetTimeoutMs: 750,
  /** The timeout of a status probe, whose read takes a round trip to the quorum. */
  probeTimeoutMs: 1000,
  /** A peer is down after this many failed probes. One failure may be a lost packet or a busy host. */
  failuresForDown: 2,
  /**
   * The shortest interval between probes of a local etcd whose next stage is pending. A host's members share this rate,
   * and the interval grows as the wait goes on.
   */
  pendingProbeMs: 5,
  /** Reads fail during an election. This covers one with a split vote, at etcd's default timeouts. */
  electionGraceMs: 5000,
  /** A health verdict or a broken link must last this long before it is logged or causes a warning. */
  steadyMs: 1500,
  /** A peer probe that takes this long would also miss several of etcd's heartbeats, which are 100 ms apart. */
  slowProbeMs: 250,
  /**
   * Probes of client ports. Each costs a TLS handshake, so they are rare until one fails. A port counts as closed after
   * `failures` in a row, or if half of the last `kept` have failed, and only once its etcd has answered its own agent
   * for `settledMs`, which outlasts those retries. If the connection opens, the request gets `patienceMs`, because a
   * busy host answers late.
   */
  clientProbe: {
    intervalMs: 3000,
    retryMs: 500,
    timeoutMs: 1500,
    patienceMs: 5000,
    failures: 3,
    kept: 12,
    settledMs: 5000,
  },
  /** The time over which a member's rate of applying entries is measured. A slow link delivers them in batches. */
  progressWindowMs: 20_000,
  /**
   * A disk is slow once etcd's long waits for it add up to `slowMs` within the window, and it hangs once one wait has
   * lasted `hungMs`. A single pause of a second or two happens on any disk.
   */
  diskWaits: { windowMs: 20_000, slowMs: 2000, hungMs: 5000 },
  /**
   * A member keeps dying, or dropping out, once that has happened this often within the window. That is over when it has
   * been well for twice the usual time between those faults, within the bounds of `proofMs`.
   */
  recurrence: { times: 3, windowMs: 60 * 60_000, proofMs: { least: 20_000, most: 30 * 60_000 } },
  /** How often the host checks run for a member whose etcd is running. */
  runningCheckMs: 6000,

  /**
   * Founders that start at the same instant probe each other before either serves, and stall for seconds. So each waits
   * until the one before it answers, but at most this long for each founder ahead of it.
   */
  founderTurnMs: 400,
  /** How many new members of one host start at a time, and how long one that does not answer delays the next. */
  firstStarts: { atOnce: 4, holdMs: 3000 },
  /**
   * How long a member that starts from disk waits to hear whether it has been superseded: without a bus, and with a bus
   * on which no controller answers yet. A successor's agents send their notice several times within that wait.
   */
  admissionWait: { withoutBusMs: 3000, withBusMs: 6500 },
  /** In an ordinary restore the old members stop within this time. One that serves longer is fenced and reported. */
  standDownMs: 2000,
  /** How often an agent records on disk that its member is serving, while the control plane may not know of it. */
  noteServiceMs: 10_000,
  /** The backoff between restarts of an etcd that keeps exiting. */
  restartBackoff: { firstMs: 250, maxMs: 15_000 },
  /** An etcd that has run for this long is not in a crash loop. */
  stableMs: 3000,
  /** How often an empty raft entry is committed for a member that has started but does not serve. Most need none. */
  flushIntervalMs: 2000,
  /** How long an agent reports a one-off message that it did not understand, so that a person has time to see it. */
  notUnderstoodMs: 60 * 60_000,
  /** How often a blocked member's host checks run again. */
  recheckMs: 1000,
  /** How long etcd is given to stop. It can take 8 s to transfer leadership and close its watches. */
  stopGraceMs: 10_000,
  /** A restart begins this long after its step, so that the proxies have heard of it and closed their idle connections. */
  leaveMemberMs: 400,
  /** etcd refuses to remove a running voter until the voters have been connected for this long. */
  etcdSettlingMs: 5000,
  /** A member that is about to be removed gets this long to send its clients away, and to finish their open calls. */
  finishCallsMs: 250,
  /**
   * An announced move of leadership is made once no write has come for `quietMs`, in which the notice reaches the
   * proxies, or after `mostMs`, since direct clients go on writing. A proxy holds calls back for `holdMs` at most.
   * After a move has failed, its agent announces none for `afterFailureMs`, so that its retries delay no client.
   */
  leaderNotice: { quietMs: 100, mostMs: 500, holdMs: 1000, afterFailureMs: 30_000 },
  /** The grace is shorter when all members stop together, since the leader would spend it looking for a successor. */
  teardownGraceMs: 1000,

  /**
   * An imported member that neither exits nor serves under its agent goes back to its old supervisor after this long.
   * Its old etcd served a moment before, so it has only to replay its log.
   */
  takeoverPatienceMs: 2 * 60_000,

  /** A membership call commits through raft, so it may have to wait for an election. */
  callTimeoutMs: 3000,
  /** How often an agent may log in to one etcd cluster. Each login costs etcd a bcrypt hash and two raft entries. */
  loginRate: { perSecond: 0.5, burst: 5 },
  /** How long an agent waits before it retries a login that etcd rejected. A new login is tried at once. */
  refusedLoginMs: 15_000,
  /** The backoff between attempts at a step. The cap is low because etcd's own refusals end within seconds. */
  stepBackoff: { firstMs: 10, maxMs: 150 },
  /** The backoff between attempts while etcd or the bus does not answer at all. */
  outageBackoff: { firstMs: 50, maxMs: 2000 },
  /** An executor abandons a step that has not been resent for this long, since another may have been chosen. */
  stepLeaseMs: 5000,
  /** A learner that has been dead for this long gives way to the next one. The time doubles with each eviction. */
  learnerGoneMs: 5000,
  /** `learnerGoneMs` is multiplied by this for a learner whose process exists but has stopped answering. */
  frozenLearnerPatience: 6,
  /** The limit on automatic repairs of one cluster. More would point to a cause that rebuilding does not cure. */
  repairs: { most: 3, withinMs: 10 * 60_000 },
  /**
   * The interval between comparisons of the members' data. A member serves no client while it hashes, so the interval
   * is `timesCost` times the hashing time, within bounds. An inconclusive comparison is repeated after `retryMs`.
   */
  hashChecks: { leastMs: 60_000, mostMs: 24 * 60 * 60_000, timesCost: 10_000, retryMs: 500 },

  /** Events wake every loop. This tick also catches lost messages and observations that have expired. */
  sweepMs: 1000,
  /** When a whole fleet dials at once, a handshake takes seconds, and an abandoned one costs the bus just as much. */
  dialMs: 10_000,
  /**
   * A connection is dead if a ping is unanswered when the next is due. The client's default takes minutes, and more
   * frequent pings would load a large fleet's bus.
   */
  pingMs: 5000,
  /** The timeout of one request on the bus, after which it is repeated. */
  requestTimeoutMs: 2000,
  /** How long the controller and the SDK retry a command through an outage before they tell the caller. */
  commandPatienceMs: 5000,
  /** How long shell completion waits for names. A person who has pressed Tab cannot type meanwhile. */
  completionMs: 1000,
  /** A host's checks may have to wait for a DNS server, or for an etcd that hangs on `--version`. */
  checkUpMs: 15_000,
  /** How long an agent holds a follower's request while etcd writes nothing, and how long it has for the answer. */
  logHoldMs: 1000,
  logPageMs: 4000,
  /** How long an agent has to list or delete set-aside data. Freeing gigabytes can take seconds. */
  setAsideMs: 15_000,
  /** How long a change of access may take to come into force. With 3,000 hosts the bus needs seconds. */
  reconfigureMs: 20_000,
  /** The clock offset that causes a warning. At about this size it starts to affect certificates and confuse logs. */
  clockOffsetMs: 5000,
  /** A certificate that seems to have been issued further in the future than this shows that a clock is or was wrong. */
  futureDatedMs: 24 * 60 * 60_000,
  /** How long such a certificate is kept, since it works. A clock that is briefly behind then replaces no good one. */
  futureDatedGraceMs: 10_000,
  /** How often a certificate is requested while host and server clocks disagree, so it comes soon after they agree. */
  clockRecheckMs: 5000,
  /** The longest backoff between renewals that each lack a needed name. It keeps them from flooding the log. */
  recertifyMs: 10 * 60_000,
  /** After the last application has renewed, a CA rotation gives it this long to load its new files. */
  applicationReloadMs: 10_000,
} as const;
