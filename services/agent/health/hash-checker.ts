import { isJoined, type JoinedAssignment } from '../../../shared/contracts/assignment.ts';
import type { Reason } from '../../../shared/contracts/errors.ts';
import type { Comparison, Observation } from '../../../shared/contracts/report.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { isUnanimous } from '../../../shared/domain/health/integrity.ts';
import { quorumSize } from '../../../shared/domain/model/state.ts';
import type { Endpoint } from '../../../shared/etcd/client.ts';
import { peerEndpoints } from '../../../shared/execution/endpoints.ts';
import { Notifier } from '../../../shared/runtime/notifier.ts';
import type { AgentDeps } from '../deps.ts';
import type { MemberRecord } from '../member/record.ts';
import { type ComparisonOutcome, compareHashes } from './compare-hashes.ts';
import type { HealthMonitor } from './monitor.ts';
import type { StatusProber } from './status-prober.ts';

/** The placeholder hash of a member that etcd's own check, if a user has enabled it, does not let start. */
const REFUSED_TO_START = 'refused-to-start';
/** How many rounds must fail in a row before a warning. Fewer may be due to an election, restart or compaction. */
const FAILURES_FOR_WARNING = 5;
/** After this many inconclusive rounds a learner is promoted anyway. A difference is reported after two. */
const ROUNDS_FOR_LEARNER = 3;

type Result = NonNullable<ComparisonOutcome['comparison']>;

/** Returns a key for which members agree with which, independent of the revision. */
const agreementKey = ({ hashes }: Result): string =>
  hashes.map(({ hash }) => hashes.find((first) => first.hash === hash)?.id).join();

/**
 * Compares the voters' data when this agent's member joins or starts, and regularly while it leads. etcd's own checks
 * stay off: one stops all writes, and the other keeps down a member that may be the only one with correct data.
 */
export class HashChecker {
  readonly #deps: AgentDeps;
  readonly #record: () => MemberRecord;
  readonly #monitor: HealthMonitor;
  readonly #onChange: () => void;
  readonly #wake: Notifier;
  #reported: { result: Result; at: number } | undefined;
  /** The last round. Its prober identifies the etcd process that was running at the time. */
  #last: (ComparisonOutcome & { at: number; prober: StatusProber | undefined }) | undefined;
  /** How many rounds in a row have failed to get one and the same hash from a majority that includes this member. */
  #inconclusiveRounds = 0;
  #hasComparedAsLearner = false;

  constructor(deps: AgentDeps, record: () => MemberRecord, monitor: HealthMonitor, onChange: () => void) {
    this.#deps = deps;
    this.#record = record;
    this.#monitor = monitor;
    this.#onChange = onChange;
    this.#wake = new Notifier(deps.clock);
  }

  get comparison(): Observation['comparison'] {
    return this.#reported && { ...this.#reported.result, ageMs: this.#deps.clock.now() - this.#reported.at };
  }

  /**
   * Whether the member is a learner whose promotion must wait for a comparison. A learner copies the leader's data,
   * right or wrong, and as a voter it could give wrong data a majority.
   */
  get comparing(): true | undefined {
    const { identity, peers } = this.#record().assignment;
    const isLearner = identity?.learner && !this.#monitor.statusProber?.isVoter;
    const hasChoice = peers.filter(({ learner }) => !learner).length > 1;
    return (isLearner && hasChoice && !this.#hasComparedAsLearner) || undefined;
  }

  warnings(): Reason[] {
    const failure = this.#last?.failure;
    const { statusProber: prober } = this.#monitor;
    if (!failure || this.#inconclusiveRounds < FAILURES_FOR_WARNING || !prober?.isStable || prober.denial)
      return [];
    const { host } = this.#record().assignment;
    return [
      {
        code: 'comparison-failing',
        host,
        message: `the agent on ${host} cannot compare the members' data (${failure})`,
        hint: 'It keeps trying. Agents must be able to reach the client ports of the other members.',
      },
    ];
  }

  async run(signal: AbortSignal): Promise<void> {
    const stopListening = this.#monitor.onProbe(() => this.#isDue() && this.#wake.notify());
    while (!signal.aborted) {
      const next = this.#wake.listen();
      const { assignment } = this.#record();
      if (isJoined(assignment) && this.#isDue()) await this.compare(assignment, signal);
      else await next(Infinity, signal);
    }
    stopListening();
  }

  get #refusedToStart(): boolean {
    return !this.#monitor.statusProber && this.#record().reason?.code === 'start-check-failed';
  }

  #isDue(): boolean {
    const { statusProber: prober } = this.#monitor;
    const last = this.#last;
    const { leastMs, mostMs, timesCost, retryMs } = TIMING.hashChecks;
    if (this.comparing) return !last || this.#deps.clock.now() - last.at >= retryMs;
    // A cluster that has never been written to has nothing to compare.
    if (!this.#refusedToStart && !(prober?.isVoter && (prober.status?.revision ?? 0) > 1)) return false;
    if (!last || last.prober !== prober) return true;

    const regularMs = Math.min(mostMs, Math.max(leastMs, last.costMs * timesCost));
    const sinceMs = this.#deps.clock.now() - last.at;
    if (this.#inconclusiveRounds > 0)
      return (
        sinceMs >= Math.min(regularMs, Math.max(retryMs, last.costMs) * 2 ** (this.#inconclusiveRounds - 1))
      );
    // The first voter to see an alarm may be the only one whose agent runs.
    const alarmed = prober?.status?.alarms.some(({ kind }) => kind === 'CORRUPT') ?? false;
    if (alarmed && !last.comparison?.alarmed) return true;
    return sinceMs >= regularMs && (alarmed || prober?.status?.leader === prober?.endpoint.id);
  }

  async compare(assignment: JoinedAssignment, signal: AbortSignal): Promise<ComparisonOutcome> {
    const { clock } = this.#deps;
    const { statusProber: prober } = this.#monitor;
    const { memberId } = assignment.identity;
    const refused = this.#refusedToStart;
    const asLearner = this.comparing;
    // A member that was just promoted may learn that from etcd before its assignment says so.
    const learners = assignment.peers.filter(({ id, learner }) => learner && (asLearner || id !== memberId));
    const voters = peerEndpoints(assignment).filter(({ id }) => !learners.some((it) => it.id === id));
    const begunAt = clock.now();
    const outcome = await compareHashes(voters, this.#deps, signal);
    const result = outcome.comparison;
    if (result && refused && !result.hashes.some(({ id }) => id === memberId))
      result.hashes.push({ id: memberId, hash: REFUSED_TO_START });

    if (result && this.#shouldReport(result, voters)) this.#reported = { result, at: begunAt };
    const settled =
      result !== undefined &&
      isUnanimous(result) &&
      result.hashes.length >= quorumSize(result.voters) &&
      (asLearner || result.hashes.some(({ id }) => id === memberId));
    this.#inconclusiveRounds = settled ? 0 : this.#inconclusiveRounds + 1;
    if (asLearner) this.#hasComparedAsLearner = settled || this.#inconclusiveRounds >= ROUNDS_FOR_LEARNER;
    // The learner's own data was left out, so it is compared again once it is a voter.
    this.#last = { ...outcome, at: clock.now(), prober: asLearner ? undefined : prober };
    this.#onChange();
    return outcome;
  }

  #shouldReport(result: Result, voters: Endpoint[]): boolean {
    // Equal data can have different hashes during a compaction, so a difference must appear twice.
    const before = this.#last?.comparison;
    if (!isUnanimous(result) && !(before && agreementKey(before) === agreementKey(result))) return false;
    // A member whose data differs is not cleared just because it fails to answer.
    const known = this.#reported?.result;
    const isAbsent = ({ id }: Comparison['hashes'][number]) =>
      voters.some((voter) => voter.id === id) && !result.hashes.some((entry) => entry.id === id);
    return !known || isUnanimous(known) || !known.hashes.some(isAbsent);
  }
}
