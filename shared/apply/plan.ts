import type { PlannedStep } from '../contracts/commands.ts';
import { hasCode, QuorateError, type Reason } from '../contracts/errors.ts';
import type { ClusterView, HostView, OperationSummary } from '../contracts/views.ts';
import type { Quorate } from '../sdk/client.ts';
import type { Receipt } from '../sdk/options.ts';
import { type Change, type Diff, type Difference, diff, hasSetting, isAlive, isRolling } from './diff.ts';
import { doubtAbout, isKnown } from './doubtful-settings.ts';
import { crowded, hideContestedPorts, sharedMetricsPorts } from './ports.ts';
import { located, PROBLEMS_SHOWN, type Problem } from './problem.ts';
import type { Declared } from './read.ts';
import { objectionToVersion, validatePlan } from './validate.ts';

export interface Plan extends Declared, Diff {
  view: ClusterView | undefined;
  /** Open operations that are taking the cluster to what is wanted of it now, such as those of an earlier apply. */
  underWay: OperationSummary[];
  steps: PlannedStep[];
  warnings: Reason[];
}

export interface Session {
  quorate: Quorate;
  signal: AbortSignal;
  by: string;
  allowDowntime: boolean;
}

const isMembership = (verb: string) => ['form', 'members', 'add', 'remove', 'replace'].includes(verb);

export function send(
  session: Session,
  name: string,
  { verb, body }: Change,
  dryRun = false,
): Promise<Receipt> {
  const { quorate, signal, by, allowDowntime } = session;
  return quorate.send(
    name,
    verb,
    { ...body, by, dryRun, ...(isRolling(verb) && { allowDowntime }) },
    { signal },
  );
}

export async function viewOf({ quorate, signal }: Session, name: string): Promise<ClusterView | undefined> {
  try {
    const view = await quorate.cluster(name, { signal });
    return isAlive(view) ? view : undefined;
  } catch (error) {
    if (hasCode(error, 'unknown-cluster')) return undefined;
    throw error;
  }
}

const objectionToFixed = (name: string, { key, from, to }: Difference): Reason => ({
  code: 'cluster-differs',
  message: `what was fixed when it was formed cannot change: ${key} is ${from ?? 'none'}, and the file says ${to ?? 'none'}`,
  hint: `Leave that out of the file, or form a new cluster from a snapshot of ${name}.`,
});

/** The key of the file at which the refusal of a command points. */
const KEY_OF: Record<Change['verb'], string> = {
  form: 'hosts',
  members: 'hosts',
  'snapshot-schedule': 'snapshots',
  upgrade: 'version',
  restart: 'settings',
};

/** These would meet every cluster alike. */
const NOT_ABOUT_THE_FILE = ['unreachable', 'interrupted', 'forbidden'];

/** Fills in the plan's steps and warnings, or says what would be refused. */
async function rehearse(session: Session, plan: Plan, allHosts: HostView[]): Promise<Problem[]> {
  const { view, wanted, fixed, placeOf } = plan;
  const refusal = (key: string, reason: Reason) =>
    located(placeOf(key), { ...reason, message: `${wanted.name}: ${reason.message}` });
  if (fixed.length > 0) return fixed.map((it) => refusal(it.key, objectionToFixed(wanted.name, it)));
  const hosts = allHosts.filter(({ name }) => wanted.hosts.includes(name));
  const lacking = !view && wanted.version && objectionToVersion(wanted.version, hosts);
  if (lacking) return [refusal('version', lacking)];

  let queued = plan.underWay.length > 0;
  for (const change of plan.changes) {
    try {
      if (view && queued && isRolling(change.verb)) {
        plan.steps.push(validatePlan(change, { view, names: wanted.hosts, hosts }, session.allowDowntime));
        continue;
      }
      const { steps = [], warnings } = await send(session, wanted.name, change, true);
      // A schedule takes no step, and its dry run lists those of whatever else is under way.
      if (change.verb === 'snapshot-schedule') continue;
      plan.steps.push(...steps);
      plan.warnings.push(...warnings);
      queued = true;
    } catch (error) {
      if (!(error instanceof QuorateError) || NOT_ABOUT_THE_FILE.includes(error.code)) throw error;
      return [refusal(KEY_OF[change.verb], error.toJSON())];
    }
  }
  return [];
}

/** Of the settings that the cluster does not have yet. One that it runs with is beyond doubt. */
function doubtsAbout({ wanted, view, placeOf }: Plan, hosts: HostView[]): Problem[] {
  const versions = wanted.version
    ? [wanted.version]
    : hosts.flatMap(({ name, etcdVersions }) => (wanted.hosts.includes(name) ? etcdVersions : []));
  return Object.entries(wanted.settings ?? {}).flatMap(([flag, value]) => {
    const doubt =
      !hasSetting(view?.settings ?? {}, flag, value) && doubtAbout(wanted.name, flag, value, versions);
    const isSet = Object.hasOwn(view?.settings ?? {}, flag);
    return doubt && (!isSet || isKnown(flag)) ? located(placeOf('settings', flag), doubt) : [];
  });
}

/** Works out every cluster's changes and has the controller rehearse them. It changes nothing. */
export async function planAll(
  session: Session,
  clusters: Declared[],
): Promise<{ plans: Plan[]; problems: Problem[] }> {
  const { quorate, signal } = session;
  const hosts = await quorate.hosts({ signal });
  const plans: Plan[] = [];
  const problems: Problem[] = [];
  for (const cluster of clusters) {
    const view = await viewOf(session, cluster.wanted.name);
    const underWay = view?.operations.filter(({ kind }) => isMembership(kind) || isRolling(kind)) ?? [];
    const plan: Plan = { ...cluster, ...diff(cluster.wanted, view), view, underWay, steps: [], warnings: [] };
    for (const doubt of doubtsAbout(plan, hosts))
      (doubt.code === 'unknown-setting' ? plan.warnings : problems).push(doubt);
    const refusals = await rehearse(session, plan, hosts);
    problems.push(...refusals);
    if (refusals.length === 0) plans.push(plan);
  }
  hideContestedPorts(plans);
  problems.push(...crowded(plans, hosts));
  if (
    plans.some(({ changes, wanted, view }) => changes.length > 0 && (wanted.metricsPort ?? view?.metricsPort))
  )
    problems.push(...sharedMetricsPorts(plans, await quorate.clusters({ signal }), hosts));
  return { plans, problems: problems.slice(0, PROBLEMS_SHOWN) };
}
