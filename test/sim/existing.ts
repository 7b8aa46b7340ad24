import { memberPeerUrl } from '../../shared/contracts/address.ts';
import type { JoinedAssignment } from '../../shared/contracts/assignment.ts';
import { deriveClusterId, deriveFounderId } from '../../shared/etcd/ids.ts';
import { OLD_MEMBER, OldSupervisor } from './fakes/old-supervisor.ts';
import { onLog } from './judges/truth.ts';
import type { World } from './world.ts';

const TOKEN = 'existing';
/** etcd adds no member until its voters have been connected for 5 s. */
const CONNECTED_MS = 5500;
const FORMED_MS = 1500;

export interface ExistingOptions {
  cluster?: string;
  voters: string[];
  learner?: string | undefined;
  tls?: boolean;
  needsRoot?: boolean;
}

/** The fields with which `import` is given the key of the cluster's CA. */
export const CA_FIELDS = {
  caCert: '-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n',
  caKey: '-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n',
};

/** Starts a cluster under old supervisors on hosts that are on, and returns those supervisors once it serves. */
export async function startExisting(world: World, options: ExistingOptions) {
  const { cluster = 'x', voters, learner, tls, needsRoot = false } = options;
  const placementOf = (host: string) => {
    const { address, agentId: agent } = world.hosts.get(host);
    return { agent, address, clientPort: 2379, peerPort: 2380, tls: tls || undefined };
  };
  const peerOf = (host: string) => ({ host, peerUrl: memberPeerUrl(placementOf(host)) });
  const clusterId = deriveClusterId(voters.map((host) => deriveFounderId(peerOf(host).peerUrl, TOKEN)));
  const supervise = (host: string, members: string[]) => {
    const identity = { clusterId, founder: host !== learner, initialCluster: members.map(peerOf) };
    const unit = {
      ...{ cluster: 'the old supervisor', incarnation: TOKEN, host, member: OLD_MEMBER, identity },
      placement: placementOf(host),
      spec: { settings: {} },
    };
    return Object.assign(new OldSupervisor(world.hosts.get(host), unit as JoinedAssignment), { needsRoot });
  };

  const supervisors = voters.map((host) => supervise(host, voters));
  await world.time.run(FORMED_MS);
  const group = world.network.groups.get(clusterId);
  if (learner) {
    await world.time.run(CONNECTED_MS);
    group.addLearner(group.leader, peerOf(learner).peerUrl);
    supervisors.push(supervise(learner, [...voters, learner]));
    await world.time.run(FORMED_MS);
  }
  // The judges find a cluster's etcd by the incarnation that it was founded under, or here imported under.
  onLog(world, ({ cluster: name, incarnation, events = [] }) => {
    const found = events.find(({ type }) => type === 'import.surveyed' || type === 'cluster.adopted');
    if (name === cluster && (found?.clusterId ?? found?.bootstrap?.clusterId) === clusterId)
      Object.assign(group, { token: found.incarnation ?? incarnation });
  });
  return { group, supervisors, hosts: supervisors.map(({ host }) => host.name) };
}

export type Existing = Awaited<ReturnType<typeof startExisting>>;
