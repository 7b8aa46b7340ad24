import type { PlannedStep } from '../contracts/commands.ts';
import { hasCode, QuorateError, type Reason } from '../contracts/errors.ts';
import type { ClusterView, HostView, OperationSummary } from '../contracts/views.ts';
import type { Quorate } from '../sdk/client.ts';
import type { Receipt } from '../sdk/options.ts';
import { type Change, type Diff, type Difference, diff, hasSetting, isAlive, isRolling } from './diff.ts';
import { doubtAbout, isKnown } from './doubtful-settings.ts';
import { standInNotes, withStandIns } from './hosts.ts';
import { checkMetricsPorts, checkPortRanges, hideContestedPorts } from './ports.ts';
import { PROBLEMS_SHOWN, type Problem, withPlace } from './problem.ts';
import type { DeclaredCluster } from './read.ts';
import { checkVersionInstalled, validatePlan } from './validate.ts';

export interface Plan extends DeclaredCluster, Diff {
  view: ClusterView | undefined;
  /** These open operations, such as those of an earlier apply, are taking the cluster to its present desired state. */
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

export function send(session: Session, name: string, change: Change, dryRun = false): Promise<Receipt> {
  const { quorate, signal, by, allowDowntime } = session;
  const body = { ...change.body, by, dryRun, ...(isRolling(change.verb) && { allowDowntime }) };
  return quorate.send(name, change.verb, body, { signal });
}

export async function fetchView(
  { quorate, signal }: Session,
  name: string,
): Promise<ClusterView | undefined> {
  try {
    const view = await quorate.cluster(name, { signal });
    return isAlive(view) ? view : undefined;
  } catch (error) {
    if (hasCode(error, 'unknown-cluster')) return undefined;
    throw error;
  }
}

const describeFixedDifference = (name: string, { key, from, to }: Difference): Reason => ({
  code: 'cluster-differs',
  message: `what was fixed when it was formed cannot change: ${key} is ${from ?? 'none'}, and the file says ${to ?? 'none'}`,
  hint:
    key === 'size'
      ? `To resize it, name its hosts in the file. This prints them: quorate status ${name} --spec`
      : `Leave that out of the file, or form a new cluster from a snapshot of ${name}.`,
});

/** The refusal of a command points at this key of the file. */
const KEY_BY_VERB: Record<Change['verb'], string> = {
  form: 'hosts',
  members: 'hosts',
  policy: 'policy',
  'snapshot-schedule': 'snapshots',
  upgrade: 'version',
  restart: 'settings',
};

/** These errors would be the same for every cluster, so they end the whole apply. */
const NOT_ABOUT_THE_FILE = ['unreachable', 'interrupted', 'forbidden'];

/** Fills in the plan's steps and warnings, and returns the problems for which it would be refused. */
async function dryRunPlan(session: Session, plan: Plan, allHosts: HostView[]): Promise<Problem[]> {
  const { view, fixed, locate } = plan;
  const wanted = withStandIns(plan.wanted, view);
  const refusal = (key: string, reason: Reason) =>
    withPlace(locate(key), { ...reason, message: `${wanted.name}: ${reason.message}` });
  if (fixed.length > 0) return fixed.map((it) => refusal(it.key, describeFixedDifference(wanted.name, it)));
  const hosts = allHosts.filter(({ name }) => wanted.hosts.includes(name));
  const lacking = !view && wanted.version && checkVersionInstalled(wanted.version, hosts);
  if (lacking) return [refusal('version', lacking)];

  let queued = plan.underWay.length > 0;
  for (const change of plan.changes) {
    try {
      if (view && queued && isRolling(change.verb)) {
        plan.steps.push(validatePlan(change, { view, names: wanted.hosts, hosts }, session.allowDowntime));
        continue;
      }
      const { steps = [], warnings } = await send(session, wanted.name, change, true);
      // These take no step, and their dry runs list those of whatever else is under way.
      if (change.verb === 'snapshot-schedule' || change.verb === 'policy') continue;
      plan.steps.push(...steps);
      plan.warnings.push(...warnings);
      queued = true;
    } catch (error) {
      if (!(error instanceof QuorateError) || NOT_ABOUT_THE_FILE.includes(error.code)) throw error;
      return [refusal(KEY_BY_VERB[change.verb], error.toJSON())];
    }
  }
  return [];
}

/** Checks only the settings that the cluster does not have yet, since etcd has accepted the others. */
function checkNewSettings({ wanted, view, locate }: Plan, hosts: HostView[]): Problem[] {
  const versions = wanted.version
    ? [wanted.version]
    : hosts.flatMap(({ name, etcdVersions }) => (wanted.hosts.includes(name) ? etcdVersions : []));
  return Object.entries(wanted.settings ?? {}).flatMap(([flag, value]) => {
    const doubt =
      !hasSetting(view?.settings ?? {}, flag, value) && doubtAbout(wanted.name, flag, value, versions);
    const isSet = Object.hasOwn(view?.settings ?? {}, flag);
    return doubt && (!isSet || isKnown(flag)) ? withPlace(locate('settings', flag), doubt) : [];
  });
}

/** Works out every cluster's changes, and has the controller dry-run them. It changes nothing. */
export async function planAll(
  session: Session,
  clusters: DeclaredCluster[],
): Promise<{ plans: Plan[]; problems: Problem[] }> {
  const { quorate, signal } = session;
  const hosts = await quorate.hosts({ signal });
  const plans: Plan[] = [];
  const problems: Problem[] = [];
  for (const cluster of clusters) {
    const view = await fetchView(session, cluster.wanted.name);
    const underWay = view?.operations.filter(({ kind }) => isMembership(kind) || isRolling(kind)) ?? [];
    const plan: Plan = {
      ...cluster,
      ...diff(cluster.wanted, view),
      view,
      underWay,
      steps: [],
      warnings: standInNotes(cluster.wanted, view),
    };
    for (const doubt of checkNewSettings(plan, hosts))
      (doubt.code === 'unknown-setting' ? plan.warnings : problems).push(doubt);
    const refusals = await dryRunPlan(session, plan, hosts);
    problems.push(...refusals);
    if (refusals.length === 0) plans.push(plan);
  }
  hideContestedPorts(plans);
  const placed = plans.map((plan) => ({ ...plan, wanted: withStandIns(plan.wanted, plan.view) }));
  problems.push(...checkPortRanges(placed, hosts));
  if (
    plans.some(({ changes, wanted, view }) => changes.length > 0 && (wanted.metricsPort ?? view?.metricsPort))
  )
    problems.push(...checkMetricsPorts(placed, await quorate.clusters({ signal }), hosts));
  return { plans, problems: problems.slice(0, PROBLEMS_SHOWN) };
}
