/** Every interval that the services share or that shapes a verdict. None of them limits an operation. */
export const TIMING = {
  /** An agent reports at once when something changes, and this often otherwise. */
  heartbeatMs: 2000,
  /** A report holds all of a host's members, and all of them cause reports. So each further one spaces those out. */
  reportGap: { perMemberMs: 10, maxMs: 250 },
  /** Three missed heartbeats: a report this old is no evidence, and its agent is silent. */
  silenceMs: 6500,
  /** How long a service that has just called the roll waits for answers before it judges anything. */
  rollCallMs: 500,
  /** After an outage, a hundred agents a second come back. Thousands of handshakes at once would all time out. */
  redialMsPerHost: 10,

  /** With two greetings that time out, this notices a frozen peer within 2 s. */
  probeIntervalMs: 500,
  /** Probes cost the agent and etcd alike. Beyond this many members a host spaces them out, up to `most` times as far. */
  slowdown: { beyondMembers: 5, most: 4 },
  /** The peer port answers from memory, whatever raft and the disk are doing. */
  greetTimeoutMs: 750,
  /** A read takes a round trip to the quorum. */
  probeTimeoutMs: 1000,
  /** One failed probe may be a lost packet or a busy host. */
  failuresForDown: 2,
  /** The tightest probe of the local etcd while a stage is pending, shared by a host's members. It eases off as the wait goes on. */
  pendingProbeMs: 5,
  /** Reads fail during an election. This covers one with a split vote, at etcd's default timeouts. */
  electionGraceMs: 5000,
  /** A verdict or a broken link must last this long to be logged or warned of. */
  steadyMs: 1500,

  /**
   * Founders that start in the same instant probe each other before either serves, and stall for seconds.
   * Each waits until the one before it answers, but for no longer than this for each founder ahead of it.
   */
  founderTurnMs: 400,
  /** How many new members of one host boot at a time, and for how long one that has not answered keeps the next waiting. */
  firstStarts: { atOnce: 4, holdMs: 3000 },
  /**
   * How long a member that is started from disk waits to hear that it has been superseded: with no bus, and with a bus
   * on which no controller answers yet. The agents of a successor send their notice several times in that while.
   */
  admissionWait: { withoutBusMs: 3000, withBusMs: 6500 },
  /** In an ordinary restore the old members stop within this time. One that serves for longer is fenced, and reported. */
  standDownMs: 2000,
  /** How often a member that serves without the control plane's word writes that down. */
  noteServiceMs: 10_000,
  /** Between restarts of an etcd that keeps exiting. */
  restartBackoff: { firstMs: 250, maxMs: 15_000 },
  /** An etcd that ran this long has left its crash loop. */
  stableMs: 3000,
  /** Between empty entries for a member that has started and does not serve. Most members serve before the first. */
  flushIntervalMs: 2000,
  /** An agent reports for this long a message that it did not understand and that is not repeated, so that a person sees it. */
  notUnderstoodMs: 60 * 60_000,
  /** How often a blocked member's host checks run again. */
  recheckMs: 1000,
  /** etcd can take 8 s to hand over and close its watches. */
  stopGraceMs: 10_000,
  /** When all members stop together, the leader would spend those seconds looking for a successor. */
  teardownGraceMs: 1000,

  /** A membership call commits through raft, so it may have to outwait an election. */
  callTimeoutMs: 3000,
  /** How often an agent may log in to one etcd cluster, which costs that a bcrypt hash and two raft entries. */
  loginRate: { perSecond: 0.5, burst: 5 },
  /** Before an agent tries a login again that etcd has turned down. A new login is tried at once. */
  refusedLoginMs: 15_000,
  /** Between attempts at a step. The cap is low because etcd's own refusals end within seconds. */
  stepBackoff: { firstMs: 10, maxMs: 150 },
  /** Between attempts while etcd or the bus does not answer at all. */
  outageBackoff: { firstMs: 50, maxMs: 2000 },
  /** An executor that has not heard of its step for this long leaves it: another may have been chosen. */
  stepLeaseMs: 5000,
  /** A learner that has been dead this long gives way to the next one. It doubles for each turn lost. */
  learnerGoneMs: 5000,
  /** How many times as long a learner gets whose process is there but has stopped answering. */
  frozenLearnerPatience: 6,
  /** Automatic repairs of one cluster: more than this points to a cause that rebuilding does not cure. */
  repairs: { most: 3, withinMs: 10 * 60_000 },
  /**
   * Between comparisons of the members' data. A member serves no client while it hashes, so the interval is
   * `timesCost` times as long as that took, within bounds. One that settles nothing is repeated after `retryMs`.
   */
  hashChecks: { leastMs: 60_000, mostMs: 24 * 60 * 60_000, timesCost: 10_000, retryMs: 500 },

  /** Events wake every loop; this tick catches lost messages and evidence that has aged. */
  sweepMs: 1000,
  /** When a whole fleet dials at once a handshake takes seconds, and one that is given up has cost the bus as much. */
  dialMs: 10_000,
  /** A link is dead if a ping has no answer by the next. The client's default takes minutes, and more would load a large fleet's bus. */
  pingMs: 5000,
  /** One request on the bus, which is then repeated. */
  requestTimeoutMs: 2000,
  /** How long a command outwaits an outage, in the controller and in the SDK, before its caller is told. */
  commandPatienceMs: 5000,
  /** A host's checks may have to outwait a DNS server, or an etcd that hangs on `--version`. */
  checkUpMs: 15_000,
  /** How long a change of access may take to come into force. With 3,000 hosts the bus needs seconds. */
  reconfigureMs: 20_000,
  /** Certificates and people reading logs start to suffer at about this offset between clocks. */
  clockOffsetMs: 5000,
  /** A certificate that seems to have been issued further in the future than this shows that a clock is or was wrong. */
  futureDatedMs: 24 * 60 * 60_000,
  /** How long such a certificate, which works, is kept. A clock that is behind for a moment then replaces no good one. */
  futureDatedGraceMs: 10_000,
  /** Between requests for a certificate while the clocks of host and server disagree, so that it comes soon after they agree. */
  clockRecheckMs: 5000,
  /** Between renewals that each leave a certificate without a name that it needs, so that they cannot flood the log. */
  recertifyMs: 10 * 60_000,
} as const;
