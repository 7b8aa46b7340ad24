import type { Reason } from '../../../shared/contracts/errors.ts';
import type { EtcdStatus, MemberListEntry, Observation } from '../../../shared/contracts/report.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { type Endpoint, EtcdError, orError } from '../../../shared/etcd/client.ts';
import type { AgentDeps } from '../deps.ts';
import { ProgressGauge } from './progress-gauge.ts';

/** Probes one running etcd on its client port. Each result is dated by the start of its probe. */
export class StatusProber {
  readonly endpoint: Endpoint;
  /** Why etcd's auth refuses the agent, if it does and an operator has to act. */
  denial: Reason | undefined;
  readonly #deps: AgentDeps;
  #status: { at: number; value: EtcdStatus | undefined } | undefined;
  #memberList: { at: number; generation: number; members: MemberListEntry[] } | undefined;
  readonly #progress = new ProgressGauge();
  #contactAt: number | undefined;
  /** When a probe last failed, or found an election or a learner. */
  #unstableAt = -Infinity;

  constructor(endpoint: Endpoint, deps: AgentDeps) {
    this.endpoint = endpoint;
    this.#deps = deps;
  }

  get status(): EtcdStatus | undefined {
    return this.#status?.value;
  }

  get listed(): MemberListEntry[] {
    return this.#memberList?.members ?? [];
  }

  /** Whether etcd lists the member as a voter, and a linearizable read through it has succeeded. */
  get isVoter(): boolean {
    return this.listed.some(({ id, learner }) => id === this.endpoint.id && !learner);
  }

  /** Whether the cluster has had only voters, one leader and a quorum for longer than an election takes. */
  get isStable(): boolean {
    return (this.#contactAt ?? -Infinity) - this.#unstableAt > TIMING.electionGraceMs;
  }

  /** Whether the latest probe is too old to count. */
  get isOverdue(): boolean {
    return this.#deps.clock.now() - (this.#status?.at ?? Infinity) > TIMING.electionGraceMs;
  }

  /** Probes once. `generation` is that of the assignment that the agent holds when the probe begins. */
  async probe(generation: number): Promise<void> {
    const { clock, etcd } = this.#deps;
    const at = clock.now();
    const isLatest = (known: { at: number } | undefined) => at >= (known?.at ?? at);
    const reading = etcd.read(this.endpoint);
    const [status, read, members] = await Promise.all([
      orError(etcd.status(this.endpoint)),
      orError(reading),
      orError(reading.then(() => etcd.members(this.endpoint))),
    ]);
    if (isLatest(this.#status))
      this.denial =
        read instanceof EtcdError ? (status instanceof EtcdError ? status.reason : undefined) : read;
    const value = status instanceof EtcdError ? undefined : status;
    const steady = value !== undefined && value.term === this.status?.term;
    if (!steady || members instanceof EtcdError || members.some(({ learner }) => learner))
      this.#unstableAt = clock.now();
    if (isLatest(this.#status)) {
      this.#status = { at, value };
      this.#progress.record(at, value && (value.appliedIndex ?? value.raftIndex));
    }
    if (!(members instanceof EtcdError) && isLatest(this.#memberList))
      this.#memberList = { at, generation, members };
    // A learner serves no linearizable reads, so knowing a leader is the best evidence that it can give.
    const hasContact = !(members instanceof EtcdError) || (value?.learner && value.leader !== undefined);
    if (hasContact) this.#contactAt = Math.max(at, this.#contactAt ?? at);
  }

  /** Returns the results of probes that began at or after `since`, which defaults to one election grace period ago. */
  observation(
    since?: number,
  ): Pick<Observation, 'quorum' | 'contactAgeMs' | 'status' | 'roster' | 'progress'> {
    const now = this.#deps.clock.now();
    const counts = (at: number | undefined) =>
      at !== undefined && at >= (since ?? now - TIMING.electionGraceMs);
    const memberList = this.#memberList;
    return {
      quorum: counts(this.#contactAt),
      contactAgeMs: this.#contactAt === undefined ? undefined : now - this.#contactAt,
      status: this.status,
      progress: this.#progress.read(now),
      roster:
        memberList && counts(memberList.at)
          ? { generation: memberList.generation, ageMs: now - memberList.at, members: memberList.members }
          : undefined,
    };
  }
}
