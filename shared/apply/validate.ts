import type { PlannedStep } from '../contracts/commands.ts';
import { QuorateError, type Reason } from '../contracts/errors.ts';
import type { ClusterView, HostView } from '../contracts/views.ts';
import { quorumSize } from '../domain/model/state.ts';
import { isVersion } from '../etcd/version.ts';
import { chooseVersion } from '../operations/upgrade/target-version.ts';
import { agentSilent, hostDrained } from '../reasons/hosts.ts';
import { are, list } from '../runtime/words.ts';
import { type Change, isRolling } from './diff.ts';

/** This is a cluster with the hosts that it is to have. `hosts` lacks those that have not registered. */
interface Target {
  view: ClusterView;
  names: string[];
  hosts: HostView[];
}

/** Checks that every online host has this version of etcd. A new cluster would otherwise wait for it for ever. */
export function checkVersionInstalled(version: string, hosts: HostView[]): Reason | undefined {
  const lacking = hosts.filter(
    (host) => host.online && !host.etcdVersions.some((it) => isVersion(it, version)),
  );
  if (lacking.length === 0) return undefined;
  const offers = lacking.map(({ name, etcdVersions }) => `${name} has ${list(etcdVersions) || 'none'}`);
  return {
    code: 'version-missing',
    message: `no etcd ${version} is on every host: ${offers.join('; ')}`,
    hint: 'Install it there, and name it to the agent with a further --etcd-bin.',
  };
}

function checkUpgrade(to: string, { view, hosts }: Target): Reason | undefined {
  const offers = hosts.flatMap((host) =>
    host.online ? { host: host.name, versions: host.etcdVersions } : [],
  );
  const version = chooseVersion(
    { cluster: view.name, direction: 'upgrade', wanted: to },
    offers,
    view.members.flatMap((member) => member.version ?? []),
  );
  return typeof version === 'string' ? undefined : version;
}

function checkHosts({ view, hosts }: Target): Reason | undefined {
  const staying = hosts.filter(({ name }) =>
    view.members.some((it) => it.host === name && it.role === 'voter'),
  );
  const silent = staying.find(({ online }) => !online);
  if (silent) return agentSilent(silent.name, ', so its member could not take its turn');
  const drained = staying.find((host) => host.drained);
  return drained && hostDrained(drained.name);
}

/**
 * Plans a rolling change that must wait for another change, and throws if the controller would refuse it by then. A
 * dry run cannot tell that, because it sees only the present members.
 */
export function validatePlan(change: Change, target: Target, allowDowntime: boolean): PlannedStep {
  const { view, names } = target;
  // While a cluster forms or rolls, a member that is down is expected to come back.
  const isChanging = view.operations.some(({ kind }) => kind === 'form' || isRolling(kind));
  const down = view.members
    .filter(
      (it) =>
        !isChanging && names.includes(it.host) && !it.leaving && it.role === 'voter' && it.health === 'down',
    )
    .map(({ host }) => host);
  const failureTolerance = Math.max(0, names.length - down.length - quorumSize(names.length));
  const risk: Reason = {
    code: 'quorum-at-risk',
    message: `${down.length > 0 ? `${are(down, 'down')}, and ` : ''}on ${list(names)} it could spare no member, so the ${change.verb} would interrupt service`,
    hint: 'Pass --allow-downtime to accept that.',
  };
  const to = change.verb === 'upgrade' ? change.body.to : undefined;
  const refusal =
    checkHosts(target) ??
    (to === undefined ? undefined : checkUpgrade(to, target)) ??
    (failureTolerance === 0 && !allowDowntime ? risk : undefined);
  if (refusal) throw new QuorateError(refusal);

  const description = `then ${to ? `upgrade each member to ${to}` : 'restart each member'}, one at a time`;
  return { cluster: view.name, kind: change.verb, description, voters: names.length, failureTolerance };
}
