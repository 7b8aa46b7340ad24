import { type Change, diff, isRolling } from '../../../shared/apply/diff.ts';
import { fetchView, type Plan, type Session, send } from '../../../shared/apply/plan.ts';
import { hasCode, QuorateError, type Reason } from '../../../shared/contracts/errors.ts';
import type { ClusterView } from '../../../shared/contracts/views.ts';
import { list } from '../../../shared/runtime/words.ts';
import { follow } from '../../../shared/terminal/follow.ts';
import { escapeControls, printToStderr, printWarnings } from '../../../shared/terminal/print.ts';

/** A run records how far one cluster's plan has got. */
export interface Run {
  plan: Plan;
  /** These commands have not been sent. Nothing will send them if this process ends. */
  unsent: Change[];
  /** The run waits for these operations in order. It shows the progress of each from after `seq` in the log. */
  awaited: { id: string; kind: string; seq: number }[];
  /** These are the ids of all the operations that the run has started or joined. */
  operations: string[];
  /** This is true once the run has appended to the log. */
  changed: boolean;
  notes: Reason[];
  /** This is the cluster once it matches the file. */
  after?: ClusterView;
}

export const newRun = (plan: Plan): Run => ({
  plan,
  unsent: plan.changes,
  awaited: plan.underWay.map(({ id, kind }) => ({ id, kind, seq: 0 })),
  operations: plan.underWay.map(({ id }) => id),
  changed: false,
  notes: [],
});

async function sendChange(session: Session, run: Run, change: Change): Promise<void> {
  const { changed, done, operation: id, seq } = await send(session, run.plan.wanted.name, change);
  run.unsent = run.unsent.filter(({ verb }) => verb !== change.verb);
  run.changed ||= changed;
  // `members` states the whole membership, so earlier operations on it are superseded or become part of this one.
  if (change.verb === 'members') run.awaited = run.awaited.filter(({ kind }) => isRolling(kind));
  if (id === undefined || (done && !changed)) return;
  if (!run.operations.includes(id)) run.operations.push(id);
  if (!done) run.awaited.push({ id, kind: change.verb, seq: changed ? seq : 0 });
}

/** Gives `--allow-downtime` to the open rollout that is doing what the file asks, by repeating its command. */
async function allowDowntimeUnderWay(session: Session, run: Run): Promise<void> {
  const { view, underWay, changes, wanted } = run.plan;
  const verb = underWay.find(({ kind }) => isRolling(kind))?.kind;
  if (!session.allowDowntime || !view || !verb || changes.some((it) => it.verb === verb)) return;
  // The command is rebuilt from the view. If the rollout has ended since, a repeat would begin another one.
  const now = await fetchView(session, wanted.name);
  if (!now?.operations.some(({ id, kind }) => kind === verb && run.operations.includes(id))) return;
  const repeat: Change =
    verb === 'upgrade'
      ? { verb, body: { to: view.etcdVersion ?? '' } }
      : { verb: 'restart', body: { set: view.settings, metricsPort: view.metricsPort ?? 0 } };
  try {
    await sendChange(session, run, repeat);
  } catch (error) {
    // The view does not tell which settings a restart removes, so such a restart cannot be repeated from here.
    if (!hasCode(error, 'rollout-running')) throw error;
    printWarnings([
      { ...error.toJSON(), message: `--allow-downtime does not apply to the open ${verb} of ${wanted.name}` },
    ]);
  }
}

/**
 * Sends every cluster's commands that need not wait, so that one slow host holds up no other cluster. With `rolling`,
 * it also sends a rolling change that has nothing before it.
 */
export async function start(session: Session, runs: Run[], rolling: boolean): Promise<void> {
  for (const run of runs) {
    await allowDowntimeUnderWay(session, run);
    for (const change of run.unsent) {
      if (!isRolling(change.verb) || (rolling && run.awaited.length === 0))
        await sendChange(session, run, change);
    }
  }
}

const changedMeanwhile = (name: string, what: string): QuorateError =>
  new QuorateError({
    code: 'changed-meanwhile',
    message: `${name} was changed meanwhile, and ${what}`,
    hint: `"quorate events ${name}" shows by whom. To make it match the file, apply again.`,
  });

/** Waits for one cluster's operations and sends each further change in its turn, until the cluster matches. */
export async function finish(
  session: Session,
  run: Run,
  timeoutMs: number,
  spentMs: () => number,
): Promise<void> {
  const { quorate, signal } = session;
  const { wanted } = run.plan;
  for (;;) {
    for (const { id, kind, seq } of run.awaited) {
      printToStderr(`${wanted.name}: following operation ${id} (${escapeControls(kind)})`);
      const receipt = {
        changed: true,
        seq,
        operation: id,
        wait: (options = {}) => quorate.follow(id, options),
      };
      const { notes = [] } = (await follow(receipt, timeoutMs, signal, spentMs())) ?? {};
      printWarnings(notes, 'note');
      run.notes.push(...notes);
    }
    run.awaited = [];
    // Much time may have passed, and another apply of the same file may have got further.
    const view = await fetchView(session, wanted.name);
    if (!view) throw changedMeanwhile(wanted.name, 'is gone');
    const { changes, differences, fixed } = diff(wanted, view);
    const isPlanned = ({ verb }: Change) => run.unsent.some((it) => it.verb === verb);
    if (fixed.length > 0 || !changes.every(isPlanned)) {
      const keys = [...new Set([...fixed, ...differences].map(({ key }) => key))];
      throw changedMeanwhile(wanted.name, `differs from the file in ${list(keys)}`);
    }
    run.unsent = changes;
    const [next] = changes;
    const rollout = view.operations.find(({ id, kind }) => isRolling(kind) && !run.operations.includes(id));
    if (rollout) {
      run.operations.push(rollout.id);
      run.awaited.push({ id: rollout.id, kind: rollout.kind, seq: 0 });
    } else if (next) await sendChange(session, run, next);
    else {
      run.after = view;
      return;
    }
  }
}
