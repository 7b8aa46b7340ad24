import type { Bus } from '../../shared/bus/bus.ts';
import type { Assignment } from '../../shared/contracts/assignment.ts';
import { type Predecessor, summarizePredecessors } from '../../shared/contracts/predecessors.ts';
import type { Observation } from '../../shared/contracts/report.ts';
import { subjects } from '../../shared/contracts/subjects.ts';
import { TIMING } from '../../shared/contracts/timing.ts';
import { clusterAssignments } from '../../shared/domain/engine/assignments.ts';
import { checkAssignment, hasLostFields } from '../../shared/domain/engine/capabilities.ts';
import type { Assessment } from '../../shared/domain/health/assessment.ts';
import { endedAgoMs, listPredecessors } from '../../shared/domain/model/predecessors.ts';

interface Sent {
  /** Names the decision that was sent, and the agent process that it was sent to. */
  what: string;
  at: number;
}

/** Whether an agent reports this decision and these predecessors. Agents of 0.1.0 ignore the latter. */
const isHeld = (held: Observation | undefined, decision: string | undefined, predecessors: string): boolean =>
  held !== undefined && held.decision.id === decision && (held.predecessors ?? predecessors) === predecessors;

/** Adds the fields that depend on the fleet and the time, and not only on the cluster's decisions. */
function withFleetFields(
  assignment: Assignment,
  predecessors: Predecessor[],
  { cluster, input }: Assessment,
): Assignment {
  if (assignment.intent === 'retire')
    return { ...assignment, endedAgoMs: endedAgoMs(cluster, assignment.incarnation, input.wall) };
  return predecessors.length > 0 ? { ...assignment, predecessors } : assignment;
}

/** Detects the usual case, in which no assignment needs to be built. */
const isUpToDate = ({ cluster, members }: Assessment, predecessors: string): boolean =>
  !cluster.step &&
  !cluster.successor &&
  cluster.departed.every(({ retired }) => retired) &&
  members.every(
    (member) =>
      member.presence !== 'online' ||
      (isHeld(member.own, cluster.recentDecisions.at(-1)?.id, predecessors) &&
        !hasLostFields(member, cluster)),
  );

/**
 * Keeps the agents' assignments up to date. It waits for no reply: an agent's reports show what it holds, and whatever
 * it lacks is sent again. Sending again also renews the lease on an open step.
 */
export class Dispatcher {
  readonly #bus: Bus;
  /** The last assignment sent, by cluster and then by member. */
  readonly #sent = new Map<string, Map<string, Sent>>();

  constructor(bus: Bus) {
    this.#bus = bus;
  }

  dispatch(assessment: Assessment): void {
    const { cluster, input } = assessment;
    const before = this.#sent.get(cluster.name);
    const sent = new Map<string, Sent>();
    const predecessors = listPredecessors(cluster, input.fleet);
    const summary = summarizePredecessors(predecessors);
    for (const assignment of isUpToDate(assessment, summary) ? [] : clusterAssignments(cluster)) {
      const { host, member, decision, step, intent } = assignment;
      // An agent is sent nothing until its report has shown that it is not ahead of the log.
      const agentStatus = input.host(host);
      if (agentStatus.presence !== 'online') continue;
      // An agent that is too old would drop the fields it does not know, yet report that it holds this decision.
      if (checkAssignment(assignment, input)) continue;
      const { boot, members } = agentStatus.report;
      const held = members.find((observation) => observation.member === member);
      const isWhole = !assessment.members.some(
        (it) => it.incarnation === member && hasLostFields(it, cluster),
      );
      if (
        isHeld(held, decision.id, summary) &&
        isWhole &&
        !step &&
        intent !== 'retire' &&
        intent !== 'release'
      )
        continue;

      const what = `${decision.id} to ${boot}`;
      const last = before?.get(member);
      const due = last?.what !== what || input.now - last.at >= TIMING.sweepMs;
      sent.set(member, due ? { what, at: input.now } : last);
      if (due)
        this.#bus.publish(subjects.assign(host, boot), withFleetFields(assignment, predecessors, assessment));
    }
    if (sent.size > 0) this.#sent.set(cluster.name, sent);
    else this.#sent.delete(cluster.name);
  }
}
