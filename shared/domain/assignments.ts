import type { Assignment, Identity, Peer } from '../contracts/assignment.ts';
import { minorOf } from '../contracts/settings.ts';
import { type Cluster, isWanted, type Member } from './state.ts';

const peersOf = ({ members }: Cluster): Peer[] =>
  members.flatMap((member) => {
    const { id, placement, registeredUrl, witness, founder, hasStarted, role, drain } = member;
    if (id === undefined || !placement || registeredUrl === undefined) return [];
    return {
      member: member.incarnation,
      host: member.host,
      id,
      placement,
      registeredUrl,
      witness,
      founder,
      hasStarted,
      learner: role === 'learner',
      leaving: !isWanted(member),
      drain: drain && { allowDowntime: drain.allowDowntime },
    };
  });

function identityOf(
  { id, founder, role, hasStarted }: Member,
  { bootstrap, members }: Cluster,
): Identity | undefined {
  if (id === undefined || !bootstrap) return undefined;
  // A founder must name the original founders however late it starts, since the cluster's id comes from them.
  // A joiner must name exactly those that etcd lists now.
  const initialCluster = founder
    ? bootstrap.founders
    : members.flatMap(({ host, registeredUrl }) => (registeredUrl ? { host, peerUrl: registeredUrl } : []));
  return {
    clusterId: bootstrap.clusterId,
    memberId: id,
    founder,
    learner: role === 'learner',
    initialCluster,
    hasStarted,
  };
}

function intentOf(member: Member): Assignment['intent'] {
  if (member.role === 'none') return 'prepare';
  return member.drain?.halted ? 'stop' : 'run';
}

/** What each agent is to do for a cluster. Those that free ports come before those that may need them. */
export function assignmentsOf(cluster: Cluster): Assignment[] {
  const decision = cluster.lineage.at(-1);
  if (!decision) return [];
  const base = ({ incarnation, clusterIncarnation, host, witness, operation, placement }: Member) =>
    placement && {
      v: 1 as const,
      cluster: cluster.name,
      incarnation: clusterIncarnation,
      host,
      member: incarnation,
      witness,
      placement,
      spec: cluster.spec,
      operation,
    };

  const retiring = cluster.departed.flatMap((member): Assignment[] => {
    const common = member.retired ? undefined : base(member);
    return common
      ? [
          {
            ...common,
            decision: member.decision,
            intent: 'retire',
            leaving: true,
            memberId: member.id,
            peers: [],
          },
        ]
      : [];
  });
  const peers = peersOf(cluster);
  const [clusterVersion] = cluster.members
    .flatMap(({ version }) => version ?? [])
    .sort((a, b) => minorOf(a) - minorOf(b));
  const current = cluster.members.flatMap((member): Assignment[] => {
    const common = base(member);
    if (!common) return [];
    return [
      {
        ...common,
        decision,
        operation: cluster.open.some(({ id }) => id === member.operation) ? member.operation : undefined,
        intent: intentOf(member),
        leaving: !isWanted(member),
        clusterVersion,
        bootstrap: cluster.bootstrap,
        adoption: cluster.adoption?.id,
        identity: identityOf(member, cluster),
        peers,
        step: cluster.step?.executor === member.incarnation ? cluster.step : undefined,
      },
    ];
  });
  return [...retiring, ...current];
}
