import type { PlannedStep } from '../../../shared/contracts/commands.ts';
import { hasCode, QuorateError, type Reason } from '../../../shared/contracts/errors.ts';
import type { ClusterView, HostView, OperationSummary } from '../../../shared/contracts/views.ts';
import { list } from '../../../shared/domain/words.ts';
import type { Quorate, Receipt } from '../../../shared/sdk/client.ts';
import { type Change, type Diff, diff, isRolling } from './diff.ts';
import { foresee, objectionToVersion } from './foresee.ts';
import { located, PROBLEMS_SHOWN, type Problem } from './problem.ts';
import type { Declared } from './read.ts';
import { doubtAbout } from './settings.ts';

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

export const underWayIn = (view: ClusterView | undefined): OperationSummary[] =>
  view?.operations.filter(({ kind }) => isMembership(kind) || isRolling(kind)) ?? [];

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

/** One that is being destroyed counts as none. */
export async function viewOf({ quorate, signal }: Session, name: string): Promise<ClusterView | undefined> {
  try {
    const view = await quorate.cluster(name, { signal });
    return view.operations.some(({ kind }) => kind === 'destroy') ? undefined : view;
  } catch (error) {
    if (hasCode(error, 'unknown-cluster')) return undefined;
    throw error;
  }
}

function objectionToFixed({ wanted, fixed }: Plan): Reason | undefined {
  if (fixed.length === 0) return undefined;
  const terms = fixed.map(
    ({ key, from, to }) => `${key} is ${from ?? 'none'}, and the file says ${to ?? 'none'}`,
  );
  return {
    code: 'cluster-differs',
    message: `what was fixed when it was formed cannot change: ${terms.join('; ')}`,
    hint: `Leave that out of the file, or form a new cluster from a snapshot of ${wanted.name}.`,
  };
}

async function rehearse(session: Session, plan: Plan, allHosts: HostView[]): Promise<void> {
  const { view, wanted } = plan;
  const hosts = allHosts.filter(({ name }) => wanted.hosts.includes(name));
  const objection = view
    ? objectionToFixed(plan)
    : wanted.version && objectionToVersion(wanted.version, hosts);
  if (objection) throw new QuorateError(objection);
  let queued = plan.underWay.length > 0;
  for (const change of plan.changes) {
    if (view && queued && isRolling(change.verb)) {
      plan.steps.push(foresee(change, { view, names: wanted.hosts, hosts }, session.allowDowntime));
      continue;
    }
    const { steps = [], warnings } = await send(session, wanted.name, change, true);
    // A schedule takes no step, and its dry run lists those of whatever else is under way.
    if (change.verb === 'snapshot-schedule') continue;
    plan.steps.push(...steps);
    plan.warnings.push(...warnings);
    queued = true;
  }
}

/** Of the settings that the cluster does not have yet. One that it runs with is beyond doubt. */
const doubtsAbout = ({ wanted, view, placeOfSetting }: Plan) =>
  Object.keys(wanted.settings ?? {})
    .filter((flag) => !Object.hasOwn(view?.settings ?? {}, flag))
    .flatMap((flag) => {
      const doubt = doubtAbout(wanted.name, flag);
      return doubt ? located(placeOfSetting(flag), doubt) : [];
    });

/** Each dry run sees the ports that are free now, so two clusters may count on the same. */
export function crowded(plans: Plan[], hosts: HostView[]): Problem[] {
  const poolOf = ({ address, ports }: HostView) => `${address} ${ports.first}-${ports.last}`;
  const taken = new Map<string, string[]>();
  const take = (host: HostView, clusters: string[]) => {
    const all = [...(taken.get(poolOf(host)) ?? []), ...clusters];
    taken.set(poolOf(host), all);
    return all;
  };
  for (const host of hosts) take(host, host.clusters);
  return plans.flatMap(({ wanted: { name, hosts: names }, at }) =>
    hosts
      .filter((host) => names.includes(host.name) && !host.clusters.includes(name))
      .flatMap((host) => {
        const { first, last } = host.ports;
        const clusters = take(host, [name]);
        if (clusters.length * 2 <= last - first + 1) return [];
        return located(at, {
          code: 'no-free-ports',
          host: host.name,
          message: `${name}: the ports ${first}-${last} of ${host.name} are too few for ${list([...new Set(clusters)])}`,
          hint: `Each member takes two. Restart the agent on ${host.name} with a wider --ports range.`,
        });
      })
      .slice(0, 1),
  );
}

/** These would meet every cluster alike. */
const NOT_ABOUT_THE_FILE = ['unreachable', 'interrupted', 'forbidden'];

/** Works out every cluster's changes and has the controller rehearse them. It changes nothing. */
export async function planAll(
  session: Session,
  clusters: Declared[],
): Promise<{ plans: Plan[]; problems: Problem[] }> {
  const hosts = await session.quorate.hosts({ signal: session.signal });
  const plans: Plan[] = [];
  const problems: Problem[] = [];
  for (const cluster of clusters) {
    const { wanted, at } = cluster;
    try {
      const view = await viewOf(session, wanted.name);
      const plan: Plan = {
        ...cluster,
        ...diff(wanted, view),
        view,
        underWay: underWayIn(view),
        steps: [],
        warnings: [],
      };
      for (const doubt of doubtsAbout(plan))
        (doubt.code === 'unknown-setting' ? plan.warnings : problems).push(doubt);
      await rehearse(session, plan, hosts);
      plans.push(plan);
    } catch (error) {
      if (!(error instanceof QuorateError) || NOT_ABOUT_THE_FILE.includes(error.code)) throw error;
      problems.push(located(at, { ...error.toJSON(), message: `${wanted.name}: ${error.message}` }));
    }
  }
  return { plans, problems: [...problems, ...crowded(plans, hosts)].slice(0, PROBLEMS_SHOWN) };
}
