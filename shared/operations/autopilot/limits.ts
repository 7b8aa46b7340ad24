const MINUTE_MS = 60_000;

/** The thresholds and limits of the autopilot. docs/autopilot.md gives them to users. */
export const AUTOPILOT = {
  /** An act that is older than this limits no later one. */
  memoryMs: 6 * 60 * MINUTE_MS,
  /** The least gap between an act and its first repeat. Each further repeat waits `backoffFactor` times as long. */
  firstGapMs: {
    defrag: 5 * MINUTE_MS,
    clearNoSpace: 10_000,
    moveLeader: MINUTE_MS,
    calledOffReplacement: 10_000,
    failedSpare: MINUTE_MS,
  },
  backoffFactor: 4,

  /** In this time every cluster that an outage has hit logs it, so that the brake sees them all. */
  outageSpreadMs: 5000,
  /** A spare that would narrow the spread of zones is used only after this many times the policy's wait. */
  narrowingFactor: 4,
  /** How long a spare may take to pass its host checks and get its certificates. */
  prepareMs: MINUTE_MS,
  /** More replacements than this, or than the cluster has members, point to a cause that other hosts do not cure. */
  mostReplacements: 3,

  /** These are OpenShift's thresholds. */
  worthDefrag: { dbBytes: 100e6, unusedShare: 0.45 },
  /** A NOSPACE alarm is worth clearing if the data in use takes less than this share of the quota. */
  fittingShare: 0.9,
  longestDefragMs: 30 * MINUTE_MS,

  /** A link must have been broken for this long, since a move of leadership fails the writes that are in flight. */
  brokenLinkMs: 5000,
  longestMoveMs: 30_000,
} as const;
