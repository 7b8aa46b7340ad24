import { memberPeerUrl } from '../../../contracts/address.ts';
import type { Pki } from '../../../contracts/pki.ts';
import { newMember } from '../new-cluster.ts';
import { type Cluster, type Member, pickTuning } from '../state.ts';
import { type EventAbout, type EventContext, endMembers, NO_TASKS } from './members.ts';

export function evolveSnapshots(
  cluster: Cluster,
  event: Exclude<EventAbout<'snapshot'>, { type: 'snapshot.downloaded' | 'snapshot.deleted' }>,
  context: EventContext,
): Cluster {
  const without = (id: string) => cluster.orders.filter((order) => order.id !== id);
  switch (event.type) {
    case 'snapshot.scheduled':
      return { ...cluster, spec: { ...cluster.spec, snapshots: event.schedule } };
    case 'snapshot.ordered':
      return { ...cluster, orders: [...cluster.orders, { ...event.order, operation: context.operation }] };
    case 'snapshot.called-off':
      return { ...cluster, orders: without(event.snapshot) };
    case 'snapshot.saved': {
      const { snapshot } = event;
      const orderedBy = cluster.orders.find(({ id }) => id === snapshot.id)?.operation;
      const open = cluster.open.map((it) => (it.id === orderedBy ? { ...it, snapshot } : it));
      return { ...cluster, orders: without(snapshot.id), open };
    }
  }
}

export function evolveRestore(
  cluster: Cluster,
  event: EventAbout<'restore'>,
  context: EventContext,
): Cluster {
  const { successor } = cluster;
  switch (event.type) {
    case 'restore.requested': {
      const { incarnation, spec, clusterId, survivor, rewinds } = event;
      const members = event.founders.map(
        ({ memberId: id, witness, placement, version, ...ref }): Member => ({
          ...newMember(ref, incarnation),
          ...{ id, witness, placement, placedAtSeq: context.seq, registeredUrl: memberPeerUrl(placement) },
          role: 'voter',
          founder: true,
          operation: context.operation,
          launch: version ? { ...pickTuning(spec), id: incarnation, etcdVersion: version } : undefined,
        }),
      );
      const founders = event.founders.map(({ host, placement }) => ({
        host,
        peerUrl: memberPeerUrl(placement),
      }));
      const { generation } = context;
      const bootstrap = { clusterId, founders };
      return {
        ...cluster,
        successor: { incarnation, spec, bootstrap, members, survivor, rewinds, generation },
      };
    }
    case 'restore.seeded':
      return {
        ...cluster,
        successor: successor && { ...successor, bootstrap: { ...successor.bootstrap, seed: event.seed } },
      };
    case 'restore.called-off':
      return endMembers({ ...cluster, successor: undefined }, successor?.members ?? [], context);
  }
}

/**
 * A successor keeps all that has been revoked or rotated up to the cut-over. Only its peer CAs are new, so that no old
 * member can reach it.
 */
function successorPki(current: Pki | undefined, planned: Pki | undefined): Pki | undefined {
  if (!current || !planned) return planned;
  const { peerCa } = planned;
  const { rotation } = current;
  return {
    ...current,
    peerCa,
    rotation: rotation && { ...rotation, other: { ...rotation.other, peerCa: `${peerCa}-other` } },
  };
}

/** Returns the cluster after its successor has replaced it. */
export function cutOverToSuccessor(cluster: Cluster, context: EventContext): Cluster {
  if (!cluster.successor) return cluster;
  const { incarnation, spec, bootstrap, members } = cluster.successor;
  return {
    ...endMembers(cluster, cluster.members, context),
    ...NO_TASKS,
    incarnation,
    spec: {
      ...spec,
      snapshots: cluster.spec.snapshots,
      policy: cluster.spec.policy,
      pki: successorPki(cluster.spec.pki, spec.pki),
    },
    bootstrap,
    seed: bootstrap.seed,
    members,
    membershipGeneration: context.generation,
  };
}
