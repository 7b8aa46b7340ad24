import type { Comparison } from '../../../shared/contracts/report.ts';
import { quorumSize } from '../../../shared/domain/model/state.ts';
import { type Endpoint, type Etcd, EtcdError, orError } from '../../../shared/etcd/client.ts';
import type { AgentDeps } from '../deps.ts';

/** The placeholder hash of a member that has applied everything committed and still lacks the revision. */
const BEHIND = 'behind';

export interface ComparisonOutcome {
  /** Absent if no majority answered, or the hashes were not taken under the same conditions. */
  comparison?: Omit<Comparison, 'ageMs'>;
  /** The error of the first member that gave no hash. */
  failure?: string;
  /** The longest time that any member took to compute its hash. */
  costMs: number;
}

type Hashed = { hash: string; compactRevision?: number };

async function readHash(
  etcd: Etcd,
  member: Endpoint,
  revision: number,
  signal: AbortSignal,
): Promise<Hashed> {
  await etcd.read(member);
  const { revision: newest = 0 } = await etcd.status(member);
  if (newest < revision) return { hash: BEHIND };
  // A quiet cluster is soon compacted to its newest revision. If that revision is requested by number, etcd 3.4
  // refuses, and 3.5 returns a hash that it cached before the compaction.
  const current = newest === revision ? await etcd.hash(member, 0, signal) : undefined;
  return current?.revision === revision ? current : etcd.hash(member, revision, signal);
}

/** Has the voters hash their keys and values at one revision, one at a time, since hashing blocks their clients. */
export async function compareHashes(
  voters: Endpoint[],
  { etcd, clock }: Pick<AgentDeps, 'etcd' | 'clock'>,
  signal: AbortSignal,
): Promise<ComparisonOutcome> {
  const outcome: ComparisonOutcome = { costMs: 0 };
  async function ask<T>(voter: Endpoint, call: Promise<T>): Promise<T | undefined> {
    const answer = await orError(call);
    if (!(answer instanceof EtcdError)) return answer;
    outcome.failure ??= `${voter.host}: ${answer.message}`;
    return undefined;
  }

  const readStatus = (voter: Endpoint) => etcd.read(voter).then(() => etcd.status(voter));
  const statuses = await Promise.all(voters.map((voter) => ask(voter, readStatus(voter))));
  const revisions = statuses.flatMap((status) => status?.revision ?? []).sort((a, b) => b - a);
  // A majority has reached this revision, so one member with a wrong revision cannot determine it.
  const revision = revisions[quorumSize(voters.length) - 1];
  if (revision === undefined) return outcome;

  const answers: (Hashed & { id: string })[] = [];
  for (const voter of voters.filter((_, index) => statuses[index])) {
    const askedAt = clock.now();
    const answer = await ask(voter, readHash(etcd, voter, revision, signal));
    if (!answer) continue;
    answers.push({ ...answer, id: voter.id });
    outcome.costMs = Math.max(outcome.costMs, clock.now() - askedAt);
  }
  // A hash covers the history since the last compaction, so a compaction in between makes equal data differ.
  if (new Set(answers.flatMap(({ compactRevision }) => compactRevision ?? [])).size > 1)
    return { ...outcome, failure: 'the members have compacted their history to different revisions' };
  const comparison = {
    revision,
    voters: voters.length,
    alarmed: statuses.some((status) => status?.alarms.some(({ kind }) => kind === 'CORRUPT')),
    hashes: answers.map(({ id, hash }) => ({ id, hash })),
  };
  return { ...outcome, comparison };
}
