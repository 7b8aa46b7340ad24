import type { ClusterView, HostView } from '../../shared/contracts/views.ts';
import { REJECTED_FLAG } from './fakes/programs.ts';
import type { Operator } from './operator.ts';
import type { World } from './world.ts';

/** Every reason that a view gives, wherever it gives it. */
export const reasonsIn = (view: ClusterView | null | undefined) =>
  view
    ? [
        ...view.warnings,
        ...view.operations.flatMap(({ waitingFor }) => waitingFor),
        ...view.members.flatMap(({ reason }) => reason ?? []),
      ]
    : [];

async function adopt(world: World, operator: Operator, cluster: string) {
  if (await operator.send(cluster, 'adopt')) return;
  const held = [...world.hosts.values()].flatMap(({ records }) => [...records.values()]);
  const twin = held.find(
    ({ assignment, retired }) => assignment.cluster === cluster && assignment.identity && !retired,
  );
  if (twin) await operator.send(cluster, 'adopt', { keep: twin.assignment.identity.clusterId });
}

function removeByHand(world: World, clusterId: string, id: string) {
  const group = world.network.groups.get(clusterId);
  if (group?.leader)
    world.note('operator', `etcdctl member remove ${id}: ${group.remove(group.leader, id) ?? 'ok'}`);
}

interface Sight {
  cluster: string;
  view: ClusterView | null | undefined;
  hosts: HostView[];
}

/** Does for one cluster what a person would, after the storm. */
export async function followHints(world: World, operator: Operator, { cluster, view, hosts }: Sight) {
  const reasons = [
    ...hosts
      .flatMap(({ warnings }) => warnings)
      .filter(({ message }) => message.includes(` of ${cluster} `) || message.includes(` in ${cluster} `)),
    ...reasonsIn(view),
  ];
  const withCode = (code: string) => reasons.filter((reason) => reason.code === code);
  if (withCode('log-behind').length > 0) {
    await adopt(world, operator, cluster);
    return;
  }
  // A member may have been given the ports of one that the log did not know of, or of one that was released.
  const mayClash =
    (operator.used.has('adopt') && operator.clusters.length > 1) || operator.used.has('release');
  const clash = mayClash ? ['port-busy'] : [];
  const stillborn = !view?.available && clash.flatMap(withCode).length > 0;
  const deserted =
    ['unknown', 'forming'].includes(view?.health) &&
    (withCode('member-retired').length > 0 ||
      withCode('name-taken').some(({ hint }) => hint.includes(`destroy ${cluster}`)));
  const dataless = ({ id }) =>
    ![...world.hosts.values()].some(({ volume }) =>
      [...volume.values()].some(({ wal }) => wal?.memberId === id),
    );
  const neverServed = () =>
    world.network.groups.get(view.clusterId)?.history.every(({ inTouch }) => inTouch.length === 0);
  const isBeyondReach = (member) => dataless(member) || member.stage === 'released';
  if (((deserted || stillborn) && view.members.every(isBeyondReach)) || (stillborn && neverServed()))
    await operator.send(cluster, 'destroy', { confirm: view.incarnation });
  if (view?.summary.includes('NOSPACE') && !view.operation)
    await operator.send(cluster, 'defrag', { compact: true, allowDowntime: view.members.length < 3 });
  if (operator.theme && withCode('needs-recovery').length > 0)
    await operator.send(cluster, 'recover', { confirm: view.incarnation });
  // The cluster has shrunk under a rollout, and can no longer spare a member.
  if (
    view?.members.length < 3 &&
    withCode('quorum-at-risk').some(({ hint }) => hint.includes('--allow-downtime'))
  )
    await operator.send(cluster, 'cancel');
  // A rollout that the log has lost puts nobody back, and a new one ends the trial of one that was cancelled.
  const orphaned =
    ['cancel', 'adopt'].some((verb) => operator.used.has(verb)) &&
    !view?.operations.some(({ kind }) => kind === 'restart');
  if (orphaned && withCode('setting-rejected').length > 0) {
    if (view.operations.some(({ kind }) => kind === 'upgrade' || kind === 'defrag'))
      await operator.send(cluster, 'cancel');
    const unset = REJECTED_FLAG in view.settings ? [REJECTED_FLAG] : [];
    await operator.send(cluster, 'restart', { unset, allowDowntime: true });
  }
  if (withCode('application-pending').some(({ message }) => message.includes('yet to renew'))) {
    await operator.renew(cluster);
    // Two renewals at once may each have made a key, of which the application keeps one.
    for (const { name, key } of view.certificates.slice(0, -1))
      await operator.send(cluster, 'cert-forget', { name, key });
  }
  if (view?.members.length < 3 && withCode('restart-pending').length > 0)
    await operator.send(cluster, 'restart', {
      allowDowntime: true,
      ...(view.members.some(({ peerUrl }) => peerUrl?.startsWith('http:')) && { tls: 'on' }),
    });
  for (const { host } of withCode('root-needed')) world.hosts.get(host).old.runRoot();
  if (view?.paused) await operator.send(cluster, 'resume');
  // While one member is down, the cluster may be unable to spare another.
  const isUp = ({ host }) => Number(view.members.some((it) => it.host === host && it.health === 'up'));
  for (const { code, host } of ['repairs-limited', 'drift-missing-member', 'member-retired', ...clash]
    .flatMap((code) => withCode(code).sort((a, b) => isUp(a) - isUp(b)))
    .slice(0, 1)) {
    // A cluster with no quorum cannot replace its member, so the one that has its ports must give way.
    const rival = operator.clusters.find((other) => other !== cluster);
    const yielding = code === 'port-busy' && !view.available ? (rival ?? cluster) : cluster;
    // One that has yet to join has nothing to rebuild, and keeps its ports.
    const isWaiting =
      code === 'port-busy' && view.members.some((it) => it.host === host && it.role === 'none');
    if (isWaiting && yielding === cluster) await operator.send(cluster, 'remove', { hosts: [host] });
    else await operator.send(yielding, 'replace', { old: host, new: host });
  }
  for (const { hint } of withCode('drift-foreign-member').slice(0, 1))
    removeByHand(world, view.clusterId, hint.split(' ').at(-1));
  for (const { host } of view?.members.filter(({ drained }) => drained) ?? [])
    await operator.send(host, 'undrain');
}
