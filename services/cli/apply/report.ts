import type { Difference } from '../../../shared/apply/diff.ts';
import type { Plan } from '../../../shared/apply/plan.ts';
import { count, list } from '../../../shared/runtime/words.ts';
import { type Colors, escapeControls, toned } from '../../../shared/terminal/print.ts';
import { endpointLines, stepLines } from '../output/wording.ts';
import type { Run } from './carry-out.ts';

export function classifyPlan({ view, changes, underWay }: Plan): 'form' | 'change' | 'follow' | 'none' {
  if (!view) return 'form';
  if (changes.length > 0) return 'change';
  return underWay.length > 0 ? 'follow' : 'none';
}

/** Quotes a value that is empty or has whitespace at either end. */
const valueText = (value: string): string =>
  escapeControls(/^\S(.*\S)?$/.test(value) ? value : JSON.stringify(value));

function differenceLine({ key, from, to }: Difference, colors: Colors): string {
  if (from === null) return colors.green(`  + ${key}: ${valueText(to ?? '')}`);
  if (to === null) return colors.red(`  - ${key}: ${valueText(from)}`);
  return colors.yellow(`  ~ ${key}: ${valueText(from)} -> ${valueText(to)}`);
}

function clusterLines(plan: Plan, colors: Colors): string[] {
  const { wanted, view, differences, kept, underWay } = plan;
  const action = classifyPlan(plan);
  const title = {
    form: 'does not exist yet',
    change: `has ${count(differences.length, 'difference')}`,
    follow: 'is on its way to what the file says',
    none: 'is unchanged',
  }[action];
  return [
    colors.bold(`${wanted.name} ${title}.`),
    ...differences.map((difference) => differenceLine(difference, colors)),
    ...underWay.map(
      ({ kind, id, by }) => `  under way: ${escapeControls(kind)} ${id}, asked by ${escapeControls(by)}`,
    ),
    ...(kept.length > 0 ? [`  not in the file, so left as it is: ${escapeControls(kept.join(', '))}`] : []),
    // A cluster can match the file and still be unhealthy.
    ...(action === 'none' && view && view.health !== 'healthy'
      ? [`  ${toned(view.health, colors, escapeControls(view.summary))}`]
      : []),
  ];
}

export function planLines(plans: Plan[], colors: Colors): string[] {
  const steps = plans.flatMap((plan) => plan.steps);
  return [
    ...plans.flatMap((plan) => clusterLines(plan, colors)),
    ...(steps.length > 0 ? ['', ...stepLines(steps), ''] : []),
  ];
}

export function outcomeLines({ plan, after }: Run, colors: Colors): string[] {
  if (!after) return [];
  return [
    toned(after.health, colors, escapeControls(after.summary)),
    ...endpointLines(plan.view, after, !plan.view),
  ];
}

/** Names the commands that have not been sent, as in `"upgrade" and "restart" of prod`. */
export const describeUnsent = (runs: Run[]): string =>
  runs
    .filter(({ unsent }) => unsent.length > 0)
    .map(({ plan, unsent }) => `${list(unsent.map(({ verb }) => `"${verb}"`))} of ${plan.wanted.name}`)
    .join('; ');

export const summarizeRuns = (runs: Run[]) => ({
  changed: runs.some(({ changed }) => changed),
  done: runs.every(({ after, unsent, awaited }) => after || unsent.length + awaited.length === 0),
  clusters: runs.map(({ plan, changed, operations, unsent, notes, after }) => ({
    name: plan.wanted.name,
    action: classifyPlan(plan),
    differences: plan.differences,
    steps: plan.steps,
    warnings: plan.warnings,
    changed,
    operations,
    unsent: unsent.map(({ verb }) => verb),
    notes,
    cluster: after,
  })),
});
