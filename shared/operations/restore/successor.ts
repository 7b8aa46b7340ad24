import { memberPeerUrl } from '../../contracts/address.ts';
import { type Reason, type Refusal, refuse } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import { oldestVersion } from '../../domain/engine/assignments.ts';
import { endOperations } from '../../domain/engine/goals.ts';
import type { DecisionContext, OperationRequest } from '../../domain/engine/request.ts';
import { unknownHosts } from '../../domain/engine/unknown-names.ts';
import type { PlannerInput } from '../../domain/model/planner-input.ts';
import { noFreePorts, portPicker } from '../../domain/model/ports.ts';
import { type Cluster, quorumSize, type Successor, wantedMemberOn } from '../../domain/model/state.ts';
import { deriveClusterId, deriveFounderId } from '../../etcd/ids.ts';
import { hostDrained } from '../../reasons/hosts.ts';
import { are } from '../../runtime/words.ts';
import { checkRestoreTools } from './tools.ts';
import {
  chooseFounderVersion,
  type DataSource,
  successorSpecVersion,
  versionWarnings,
  withSubstitute,
} from './versions.ts';

type Requested = ClusterEvent & { type: 'restore.requested' };

export const REWIND_WARNING: Reason = {
  code: 'revision-rewinds',
  message: 'the revision goes back to that of the snapshot, and watchers are not told',
  hint: 'Restart every client that watches or caches, such as kube-apiserver.',
};

/** Plans the cluster that is to replace this one. It has the same endpoints and client CA, and shares nothing else. */
export function requestSuccessor(
  hosts: string[],
  cluster: Cluster,
  origin: DataSource,
  acceptRewind: boolean,
  { input, newId }: DecisionContext,
): Requested | Refusal {
  const incarnation = newId();
  const spec = {
    ...cluster.spec,
    pki: cluster.spec.pki && {
      ...cluster.spec.pki,
      peerCa: newId(),
      peerTrust: undefined,
      inheritsPeerCertificates: undefined,
      revoked: undefined,
    },
  };
  const pick = portPicker(input, spec);
  const isWitness = (name: string) => wantedMemberOn(cluster, name)?.witness ?? false;
  const chosen: Requested['founders'] = [];
  // As when a cluster is formed, witnesses start last.
  for (const name of hosts.toSorted((a, b) => Number(isWitness(a)) - Number(isWitness(b)))) {
    const host = input.fleet.hosts.get(name);
    if (!host) return unknownHosts([name], input, 'Start its agent, or choose the hosts with --hosts.');
    if (host.drained) return refuse(hostDrained(name));
    const old = cluster.members.find((member) => member.host === name && member.placement)?.placement;
    const { agent, address, ports } = host;
    const stays = old && old.clientPort >= ports.first && old.peerPort <= ports.last;
    const placement = stays ? { ...old, agent, address } : pick(host);
    if (!placement) return refuse(noFreePorts(host));
    const founder = chooseFounderVersion(name, cluster, origin, input);
    if ('code' in founder) return refuse(founder);
    chosen.push({
      member: newId(),
      host: name,
      memberId: deriveFounderId(memberPeerUrl(placement), incarnation),
      // A cluster needs an endpoint, even if only its witness is left.
      witness: isWitness(name) && !hosts.every(isWitness),
      placement,
      version: founder.version,
    });
  }
  const founders = withSubstitute(chosen, origin, cluster, input);
  spec.etcdVersion = successorSpecVersion(cluster, founders);
  // A host that has yet to get its etcd will run the cluster's.
  const usual = spec.etcdVersion ?? oldestVersion(cluster);
  const restoring = founders.map(({ host, version = usual }) => ({ host, version }));
  const rewinds = checkRestoreTools(restoring, acceptRewind, input);
  if (typeof rewinds !== 'boolean') return rewinds;
  const clusterId = deriveClusterId(founders.map(({ memberId }) => memberId));
  return { type: 'restore.requested', incarnation, spec, clusterId, founders, rewinds };
}

export const isOnHosts = ({ members }: Successor, hosts: string[]): boolean =>
  members.length === hosts.length && members.every(({ host }) => hosts.includes(host));

/** Answers a repeat of the open restore or recovery, unless the repeat differs in whether the revision goes back. */
export function followOpenRestore(
  successor: Successor,
  acceptRewind: boolean,
  input: PlannerInput,
): OperationRequest | undefined {
  const { incarnation, members, rewinds } = successor;
  const founders = members.map(({ host, launch }) => ({ host, version: launch?.etcdVersion }));
  const differs = rewinds ? !acceptRewind : checkRestoreTools(founders, acceptRewind, input) === true;
  return differs ? undefined : { ok: true, events: [], goals: [{ until: 'restored', task: incarnation }] };
}

/** Warns of old members on silent hosts, which Quorate cannot stop. */
function warnOfSilentHosts({ name, members }: Cluster, hosts: string[]): Reason[] {
  if (hosts.length === 0) return [];
  const voters = members.filter(({ role }) => role === 'voter');
  const majority = voters.filter(({ host }) => hosts.includes(host)).length >= quorumSize(voters.length);
  return [
    {
      code: 'old-members-may-run',
      host: hosts[0],
      message: `${are(hosts, 'silent')}${majority ? `: that is a majority of the old ${name}, which goes on serving the clients that reach it if it is cut off from both the bus and the new members` : ''}`,
      hint: `${majority ? 'Make sure that they are off, or that no client reaches them. ' : ''}An old member stops serving as soon as its host reaches the bus or a new member.`,
    },
  ];
}

/** Returns the warnings that a restore and a recovery share. `silent` are the old members' hosts that do not report. */
export const successorWarnings = (
  cluster: Cluster,
  { founders, rewinds }: Requested,
  silent: string[],
): Reason[] => [
  ...warnOfSilentHosts(cluster, silent),
  ...versionWarnings(cluster, founders),
  ...(rewinds ? [REWIND_WARNING] : []),
];

/** Returns the events that end an open restore or recovery as failed. */
export const failRestore = (cluster: Cluster, { incarnation }: Successor, reason: Reason): ClusterEvent[] => [
  { type: 'restore.called-off' },
  ...cluster.orders.flatMap(({ id, salvage }): ClusterEvent[] =>
    salvage ? [{ type: 'snapshot.called-off', snapshot: id }] : [],
  ),
  ...endOperations(cluster, 'operation.failed', reason, [incarnation]),
];
