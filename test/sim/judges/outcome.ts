import { isDeepStrictEqual } from 'node:util';
import type { ClusterView } from '../../../shared/contracts/views.ts';
import { OLD_MEMBER } from '../fakes/old-supervisor.ts';
import { reasonsIn } from '../hints.ts';
import type { Operator } from '../operator.ts';
import type { World } from '../world.ts';
import { checkCertificate } from './certificates.ts';
import { checkChangesSaved } from './snapshots.ts';
import { findRegisteredAgent, isReleased, majority } from './truth.ts';

/** This is far longer than a queue of joins takes, although each waits for etcd's 5 s rule. */
const SETTLE_WITHIN_MS = 180_000;
const LOOK_EVERY_MS = 2000;
/** This is long enough for a heartbeat, a sweep and a steady verdict. */
const IDLE_MS = 4000;
const NEEDS_A_PERSON = ['needs-recovery', 'all-moved', 'member-retired', 'drift-missing-member'];

/** Returns whether etcd would lack a quorum even if every member that still has its data were started. */
function isQuorumImpossible(world: World, view: ClusterView) {
  const group = world.network.groups.get(view.clusterId);
  const hosts = [...world.hosts.values()];
  const findHostWithData = (id: string) =>
    hosts.find(({ volume, records }) =>
      // A member that retired while its volume was missing still has its data, but never starts again.
      [...volume].some(([member, { wal }]) => wal?.memberId === id && !records.get(member)?.retired),
    );
  const ids = group?.voters.map(({ id }) => id) ?? view.members.map(({ id }) => id);
  const running = ids.filter((id) => group?.nodeOf(id));
  const findable = running.some((id) => group.entryOf(id).peerUrl === group.nodeOf(id).peerUrl);
  const idle = ids.filter(
    (id) => !running.includes(id) && findHostWithData(id) && view.members.some((member) => member.id === id),
  );
  return (
    running.length + idle.length < majority(ids.length) || (ids.length > 1 && running.length > 0 && !findable)
  );
}

/** Returns why a cluster has not reached its final state, or undefined if it has. */
function checkSettled(world: World, view: ClusterView | null | undefined) {
  if (view === undefined) return 'no view';
  if (view === null) return undefined;
  if (
    !view.available &&
    reasonsIn(view).some(({ code }) => NEEDS_A_PERSON.includes(code)) &&
    isQuorumImpossible(world, view)
  )
    return undefined;
  if (view.health !== 'healthy' || !view.settled)
    return `${view.summary} ${reasonsIn(view)
      .map(({ code, message }) => `[${code}] ${message}`)
      .join('; ')}`;
  const group = world.network.groups.get(view.clusterId);
  const real = group.members
    .map(({ id, name, peerUrl }) => `${name} ${id} ${peerUrl} ${group.inTouch(group.nodeOf(id))}`)
    .sort();
  const shown = view.members.map(({ id, host, peerUrl }) => `${host} ${id} ${peerUrl} true`).sort();
  return isDeepStrictEqual(real, shown)
    ? checkChangesSaved(world, view)
    : `the view has ${shown}, and etcd has ${real}`;
}

async function findProblems(world: World, operator: Operator) {
  const views = await world.time.drive(Promise.all(operator.clusters.map((name) => operator.view(name))));
  const hosts = await world.time.drive(world.quorate.hosts().catch(() => undefined));
  const serving = views.filter((view) => view?.settled);
  const stray = [...world.hosts.values()].flatMap(({ name, running }) =>
    [...running.values()].flatMap(({ assignment: { cluster, incarnation, identity, member } }) => {
      // `judgeSupervisors` checks the etcd of an old supervisor.
      if (member === OLD_MEMBER) return [];
      const view = views[operator.clusters.indexOf(cluster)];
      const accounted =
        view && (!serving.includes(view) || view.members.some(({ id }) => id === identity.memberId));
      return accounted || isReleased(world, incarnation) ? [] : `etcd of ${cluster} still runs on ${name}`;
    }),
  );
  const uncertified = [...world.hosts.values()].flatMap((host) =>
    [...host.running.values()].flatMap(({ assignment: { spec, member, incarnation } }) => {
      // After a cancelled switch to TLS, an etcd may keep running with certificates that it never presents.
      const usesTls = spec.pki && (host.records.get(member)?.assignment.spec ?? spec).pki;
      if (!usesTls || isReleased(world, incarnation)) return [];
      const flaw =
        checkCertificate(world, host, member) ??
        (host.certificates.get(member).covers(host.address) || 'a certificate for another address');
      return flaw === true ? [] : `etcd on ${host.name} runs with ${flaw}`;
    }),
  );
  const problems = [
    ...uncertified,
    ...views.flatMap((view) => checkSettled(world, view) ?? []),
    // Until a replacement machine has registered, the old machine's last report makes the host look online.
    ...(hosts?.length === world.hosts.size &&
    hosts.every(
      ({ name, online }) => online && findRegisteredAgent(world, name) === world.hosts.get(name).agentId,
    )
      ? []
      : ['some host is not online']),
    ...(hosts?.flatMap(({ warnings }) =>
      warnings.filter(({ code }) => code === 'log-behind').map(({ message }) => message),
    ) ?? []),
    ...stray,
    ...[...operator.unanswered].map(({ verb, target }) => `${verb} ${target} has no answer yet`),
    ...(views.every((view) => !view || view.settled)
      ? [...operator.awaited].map(({ verb, target }) => `${verb} ${target} is still awaited`)
      : []),
  ];
  return { views, problems };
}

function differences(was, is, path = ''): string[] {
  if (isDeepStrictEqual(was, is)) return [];
  if (!(was instanceof Object && is instanceof Object))
    return [`${path} was ${JSON.stringify(was)}, and became ${JSON.stringify(is)}`];
  return Object.keys({ ...was, ...is }).flatMap((key) => differences(was[key], is[key], `${path}/${key}`));
}

/**
 * Checks the state after the faults stop. Every cluster must settle or really need a person, the log must stop growing,
 * and a replay must give the same views.
 */
export async function judgeOutcome(world: World, operator: Operator) {
  const deadline = world.time.now + SETTLE_WITHIN_MS;
  // Short-lived certificates are renewed for ever.
  const isRenewal = ({ body }) =>
    'certTtlMs' in operator.security &&
    JSON.parse(body).events?.every(
      ({ type }) => type === 'certificate.installed' || type === 'certificate.signed',
    );
  const entries = () => world.broker.entries?.filter((entry) => !isRenewal(entry)).length;
  for (;;) {
    await world.run(LOOK_EVERY_MS);
    await world.time.drive(operator.tidy(), SETTLE_WITHIN_MS);
    let { problems } = await findProblems(world, operator);
    if (problems.length === 0) {
      const before = entries();
      await world.run(IDLE_MS);
      ({ problems } = await findProblems(world, operator));
      if (entries() !== before) problems.push('the log grows although nothing happens');
    }
    if (world.violations.length > 0) return [];
    if (problems.length === 0) break;
    if (world.time.now > deadline) return world.violate('every cluster settles', problems.join(' | ')) ?? [];
  }

  let live: ClusterView[];
  let replayed: ClusterView[];
  for (let tries = 0, length = -1; length !== world.broker.entries.length && tries < 20; tries++) {
    length = world.broker.entries.length;
    live = (await findProblems(world, operator)).views;
    world.processes.get('projector').kill();
    world.checkpoints.delete('projector');
    world.start('projector');
    replayed = (await findProblems(world, operator)).views;
  }
  // Some of a view does not come from the log, and is left out: clock offsets, how long a host has been silent,
  // snapshot status, and the autopilot's next acts.
  const withoutSnapshotWaits = (operation) =>
    operation && {
      ...operation,
      waitingFor: operation.waitingFor.filter(({ code }) => !code.startsWith('snapshot-')),
    };
  const logged = (views: typeof live) =>
    views.map(
      (view) =>
        view && {
          ...view,
          warnings: [],
          autopilot: { ...view.autopilot, next: [] },
          snapshots: view.snapshots.schedule,
          operation: withoutSnapshotWaits(view.operation),
          operations: view.operations.map(withoutSnapshotWaits),
        },
    );
  const [difference] = differences(logged(live), logged(replayed));
  if (difference) world.violate('replay gives the live state', difference);
  return live;
}
