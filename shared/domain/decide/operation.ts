import { HostCommands, type PlannedStep } from '../../contracts/commands.ts';
import { type Reason, type Refusal, refuse } from '../../contracts/errors.ts';
import type { ClusterEvent, CommandKey, Decision } from '../../contracts/events.ts';
import type { Goal } from '../../contracts/steps.ts';
import { assess } from '../assess.ts';
import { applyDecision } from '../evolve.ts';
import { holds, isContradicted, sameGoal } from '../goals.ts';
import { guard } from '../guard.ts';
import { stepDownOf } from '../plan/drain.ts';
import { hopefulLayout, rehearse } from '../plan/rehearse.ts';
import { type Cluster, generationOf, isWanted, type Operation, operationsOf } from '../state.ts';
import { decisionOn } from './decision.ts';
import { type Context, evenSize, objectionToShape, type Request } from './request.ts';

/** Who asks, and under which names the request is recorded. */
export interface Origin {
  kind: string;
  by: string;
  operation: string;
  command: CommandKey | undefined;
}

/** What a command that is not refused comes to for one cluster. */
export interface Outcome {
  ok: true;
  /** To append. Absent if the command changes nothing. */
  decision?: Decision;
  operation: string | undefined;
  done: boolean;
  warnings: Reason[];
  steps: PlannedStep[];
  /** Where the log has this very command already. */
  repeatOfSeq?: number;
}

export const unchanged = (operation: Operation | undefined): Outcome => ({
  ok: true,
  operation: operation?.id,
  done: operation === undefined || operation.outcome === 'done',
  warnings: [],
  steps: [],
});

/** The answer to a command whose key the cluster has seen before. */
export function repeatOf(
  cluster: Cluster | undefined,
  key: CommandKey | undefined,
): Outcome | Refusal | undefined {
  const first = cluster && key && operationsOf(cluster).find(({ command }) => command?.id === key.id);
  if (!first || first.command?.digest === key.digest)
    return first && { ...unchanged(first), repeatOfSeq: first.seq };
  return refuse({
    code: 'id-reused',
    message: `id: this id was used for a different command (${first.kind}, at ${first.startedAt})`,
    hint: 'Give each command an id of its own, and reuse one only to repeat that command.',
  });
}

/** Ends the operations that can no longer finish. What else they asked for goes on, under a successor. */
function supersede(after: Cluster, origin: Origin, context: Context): ClusterEvent[] {
  return after.open.flatMap(({ id, kind, goals }): ClusterEvent[] => {
    const lost = goals.find((goal) => (after.destroyed ? kind !== 'destroy' : isContradicted(goal, after)));
    if (!lost || id === origin.operation) return [];
    const covered = (goal: Goal) =>
      after.open.some(
        (other) => other.id === origin.operation && other.goals.some((it) => sameGoal(it, goal)),
      );
    const rest = goals.filter(
      (goal) =>
        !after.destroyed &&
        !isContradicted(goal, after) &&
        !covered(goal) &&
        !holds(goal, 0, assess(after, context.world)),
    );
    const heir = rest.length > 0 ? context.newId() : undefined;
    const reason = {
      code: 'superseded',
      host: lost.host,
      message: `this ${kind} was superseded by a later ${origin.kind} (${origin.operation}, by ${origin.by}) that wants otherwise of ${lost.host}`,
      hint: `${heir ? `The rest of it goes on as operation ${heir}. ` : ''}"quorate status ${after.name}" shows what is wanted now.`,
    };
    const superseded: ClusterEvent = { type: 'operation.superseded', operation: id, reason };
    return heir
      ? [superseded, { type: 'operation.opened', operation: heir, kind, goals: rest }]
      : [superseded];
  });
}

/** Turns a request into the decision that opens its operation, unless it is unsafe or there is nothing to do. */
export function open(
  name: string,
  cluster: Cluster | undefined,
  request: Request,
  origin: Origin,
  context: Context,
): Outcome | Refusal {
  const { events, goals } = request;
  const { kind, operation, by, command } = origin;
  if (cluster && events.length === 0) {
    const assessment = assess(cluster, context.world);
    const unmet = goals.filter((goal) => !holds(goal, generationOf(cluster), assessment));
    const covers = (it: Operation) => unmet.every((goal) => it.goals.some((other) => sameGoal(goal, other)));
    const running = cluster.open.find(
      (it) => covers(it) && (unmet.length > 0 || (it.kind === kind && kind === 'form')),
    );
    // A command on a host spans clusters, and its caller can follow only one operation, so it gets its own.
    if (running && !Object.hasOwn(HostCommands, kind))
      return { ...unchanged(running), ...foresee(cluster, context) };
    if (unmet.length === 0) {
      const done = cluster.finished.filter(({ outcome }) => outcome === 'done');
      return unchanged(done.findLast((it) => it.kind === kind) ?? done.at(-1));
    }
  }

  const opening: ClusterEvent[] = [...events, { type: 'operation.opened', operation, kind, goals }];
  const draft = decisionOn(name, cluster, opening, { by, operation, command }, context);
  const after = applyDecision(cluster, draft, context.world.fleet.seq + 1);
  if (!after) throw new Error(`a ${kind} of ${name} does not follow from its state`);
  const wanted = after.members.filter(isWanted);
  const misshapen = after.destroyed || kind === 'adopt' ? undefined : objectionToShape(name, wanted);
  if (misshapen) return refuse(misshapen);

  const { steps, warnings } = foresee(after, context);
  // Only what this command itself takes away is held against it, so that a stuck change can always be undone.
  const taken = events.flatMap((event) =>
    event.type === 'membership.unwanted' || event.type === 'membership.drained' ? event.host : [],
  );
  const risksBefore = cluster && taken.length > 0 ? foresee(cluster, context).warnings.filter(isRisk) : [];
  const unsafe =
    taken.flatMap((host) => objectionToStopping(host, after, context) ?? []).at(0) ??
    warnings
      .filter(isRisk)
      .find(({ host = '' }) => taken.includes(host) || (taken.length > 0 && risksBefore.length === 0));
  if (unsafe) return refuse(unsafe);

  const done = goals.length === 0;
  const ending: ClusterEvent[] = done ? [{ type: 'operation.done', operation }] : [];
  const resized = wanted.length !== cluster?.members.filter(isWanted).length;
  return {
    ok: true,
    decision: { ...draft, events: [...opening, ...supersede(after, origin, context), ...ending] },
    operation,
    done,
    steps,
    warnings: [...(request.warnings ?? []), ...(resized ? evenSize(name, wanted.length) : []), ...warnings],
  };
}

function foresee(cluster: Cluster, { world }: Context): Pick<Outcome, 'steps' | 'warnings'> {
  const { steps, stuck } = rehearse(assess(cluster, world));
  return { steps, warnings: stuck };
}

const isRisk = ({ code }: Reason): boolean => code === 'quorum-at-risk';

/** The rehearsal stops at the first drain that it cannot make, so one that queues behind it is checked here. */
function objectionToStopping(host: string, cluster: Cluster, { world }: Context): Reason | undefined {
  const layout = hopefulLayout(assess(cluster, world));
  const seat = layout.seats.find((it) => it.host === host && it.drain && !it.drain.halted && isWanted(it));
  const action = seat && stepDownOf(seat);
  return action && seat.because !== 'not-running' ? guard(action, layout) : undefined;
}
