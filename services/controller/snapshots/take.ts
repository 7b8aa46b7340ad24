import { QuorateError, type Reason } from '../../../shared/contracts/errors.ts';
import type { Snapshot, SnapshotOrder } from '../../../shared/contracts/snapshots.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { type SnapshotEstimate, TakeOpened, type TakeRequest } from '../../../shared/contracts/transfer.ts';
import { assess } from '../../../shared/domain/health/assess.ts';
import type { ObservedMember } from '../../../shared/domain/health/assessment.ts';
import { findMismatches, hasCorruptAlarm } from '../../../shared/domain/health/integrity.ts';
import type { PlannerInput } from '../../../shared/domain/model/planner-input.ts';
import { type Cluster, isWanted } from '../../../shared/domain/model/state.ts';
import { interrupts } from '../../../shared/operations/steps.ts';
import { bytes } from '../../../shared/runtime/words.ts';
import { ask, pull, type TransferContext, type TransferTarget } from '../../../shared/transfer/chunks.ts';
import type { SnapshotStore } from './store.ts';

/** The agent process that is asked for a snapshot, and the member that it takes it from. */
interface Source {
  host: string;
  boot: string;
  member: string;
}

const agentSilent = (host: string, why: string): Reason => ({
  code: 'snapshot-failed',
  host,
  message: `the agent on ${host} does not answer for the snapshot (${why})`,
  hint: `It is tried again. Check that "quorate agent" runs on ${host}, and its link to the bus.`,
});

/** Whether an open step is about to stop or defragment this member. A snapshot in progress would delay that step. */
export const isInterrupted = ({ step }: Cluster, member: string): boolean =>
  step?.action.member === member && interrupts(step.action);

/** Lists the voters that can give a snapshot, best first. The leader ranks low, since it is the busiest. */
function votersToAsk(cluster: Cluster, input: PlannerInput, { cause }: SnapshotOrder): ObservedMember[] {
  const assessment = assess(cluster, input);
  const { members, leader } = assessment;
  // If no majority agrees on the data, scheduled snapshots stop, since retention would delete the good ones. A
  // person may still want a snapshot before deciding what to do.
  const suspect = findMismatches(assessment)
    .filter(({ majority }) => majority.length > 0 || cause === 'schedule')
    .map(({ member }) => member);
  const unchecked = cause === 'schedule' && hasCorruptAlarm(assessment);
  const burden = (member: ObservedMember) =>
    (member.drain || !isWanted(member) ? 3 : 0) + (member.id === leader ? 2 : member.witness ? 1 : 0);
  return members
    .filter(({ role, health, own }) => role === 'voter' && health === 'up' && own?.quorum)
    .filter(
      ({ id, own }) =>
        !own?.status?.alarms.some(({ kind, memberId }) => kind === 'CORRUPT' && memberId === id),
    )
    .filter((member) => !unchecked && !suspect.includes(member))
    .filter(({ incarnation }) => !isInterrupted(cluster, incarnation))
    .sort((a, b) => burden(a) - burden(b));
}

/** Chooses the member to take a snapshot from. Each failure moves on to the next voter. */
export function chooseSource(
  order: SnapshotOrder,
  cluster: Cluster,
  input: PlannerInput,
  failures: number,
): Source {
  const voters = order.salvage ? [] : votersToAsk(cluster, input, order);
  const voter = voters[failures % voters.length];
  const chosen = order.salvage ?? (voter && { host: voter.host, member: voter.incarnation });
  if (!chosen) {
    throw new QuorateError({
      code: 'snapshot-no-source',
      message: `no voter of ${cluster.name} has a quorum, an agent that answers, and data that is not in doubt`,
      hint: `It is tried again. See what is wrong with: quorate status ${cluster.name}`,
    });
  }
  const agentStatus = input.host(chosen.host);
  if (agentStatus.presence !== 'online') throw new QuorateError(agentSilent(chosen.host, 'it is silent'));
  return { ...chosen, boot: agentStatus.report.boot };
}

interface TakeOptions {
  cluster: Cluster;
  order: SnapshotOrder;
  /** The snapshot's position among the cluster's other snapshots. */
  place: Pick<Snapshot, 'serial' | 'day'>;
  source: Source;
  onProgress(progress: Reason): void;
}

/** Pulls one snapshot from an agent into the store. */
export async function pullSnapshot(
  context: TransferContext,
  store: SnapshotStore,
  options: TakeOptions,
): Promise<Snapshot> {
  const { cluster, order, place, source } = options;
  const { host, member } = source;
  const transfer = context.random.id();
  const takenAt = context.clock.wall().toISOString();
  const agent: TransferTarget = {
    subject: subjects.takeSnapshot(host, source.boot),
    silent: (why) => agentSilent(host, why),
    // Another voter can be asked, so there is no need to wait long for an agent that may have restarted.
    patienceMs: order.salvage ? undefined : TIMING.silenceMs,
  };
  const reportProgress = (news: Pick<Reason, 'code' | 'message'>) =>
    options.onProgress({ ...news, host, hint: 'Nothing to do.' });

  try {
    reportProgress({
      code: 'snapshot-asked',
      message: order.salvage
        ? `${host} is making a snapshot from its member's data`
        : `asking ${host} for a snapshot`,
    });
    const open: TakeRequest = { do: 'open', transfer, member, salvage: order.salvage !== undefined };
    let estimate: SnapshotEstimate | undefined;
    while (!estimate) ({ outlook: estimate } = await ask(context, agent, open, TakeOpened));
    const { bytes: expected = 0, ...origin } = estimate;

    const urgent = order.salvage !== undefined || order.cause === 'repair';
    const draft = await store.begin(cluster.name, expected, `the snapshot from ${host}`, { urgent });
    try {
      let received = 0;
      const read = (chunk: number, from: number): TakeRequest => ({ do: 'read', transfer, chunk, from });
      for await (const chunk of pull(context, agent, read)) {
        await draft.append(chunk);
        received += chunk.length;
        const total = expected > 0 ? ` of ${bytes(Math.max(expected, received))}` : '';
        reportProgress({
          code: 'snapshot-receiving',
          message: `receiving a snapshot from ${host}: ${bytes(received)}${total}`,
        });
      }
      const { id, cause } = order;
      return await draft.commit(() => ({
        id,
        cause,
        takenAt,
        ...place,
        incarnation: cluster.incarnation,
        host,
        ...origin,
      }));
    } finally {
      await draft.discard();
    }
  } finally {
    context.bus.publish(agent.subject, { do: 'close', transfer } satisfies TakeRequest);
  }
}
