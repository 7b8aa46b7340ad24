import type { Etcd3 } from 'etcd3';
import { toHexId } from '../../../shared/etcd/ids.ts';
import type { Site } from '../../support/site.ts';
import { etcdClient } from '../../support/writer.ts';
import { type BareEtcd, type BareMember, readThrough, retry, startBare } from './bare.ts';

/** Uses a new client, since one that was refused waits a second before it dials again. */
function statusOf({ clientUrl }: BareMember) {
  const client = etcdClient(clientUrl);
  return client.maintenance.status().finally(() => client.close());
}

/** What a tight script would do to change the members of a cluster that is run without Quorate. */
export class BareCluster {
  etcds: BareEtcd[];
  /** The leader, and a connection to it that is open before any clock starts, as an agent's is. */
  readonly leader: BareEtcd;
  readonly #client: Etcd3;
  readonly #ids: Map<string, string>;

  private constructor(etcds: BareEtcd[], ids: Map<string, string>, leader: BareEtcd) {
    this.etcds = etcds;
    this.leader = leader;
    this.#ids = ids;
    this.#client = etcdClient(leader.clientUrl);
  }

  static async of(etcds: BareEtcd[]) {
    const statuses = await Promise.all(etcds.map(statusOf));
    const ids = new Map(etcds.map(({ host }, index) => [host, statuses[index].header.member_id]));
    const leader = etcds.find(({ host }) => ids.get(host) === statuses[0].leader);
    const cluster = new BareCluster(etcds, ids, leader);
    await cluster.#client.get('probe').string();
    return cluster;
  }

  get followers() {
    return this.etcds.filter((etcd) => etcd !== this.leader);
  }

  /** Adds each as a learner, starts it and promotes it, and resolves when all serve reads. */
  async add(members: BareMember[]) {
    const { cluster } = this.#client;
    const reads: Promise<void>[] = [];
    for (const member of members) {
      const added = await retry(() => cluster.memberAdd({ peerURLs: [member.peerUrl], isLearner: true }));
      this.etcds.push(startBare(member, [...this.etcds, member], { founder: false }));
      // Older versions of etcd would promote a learner that has not started.
      await retry(() => statusOf(member));
      await retry(() => cluster.memberPromote({ ID: added.member.ID }));
      reads.push(readThrough(member.clientUrl));
    }
    await Promise.all(reads);
  }

  async remove(etcd: BareEtcd) {
    await retry(() => this.#client.cluster.memberRemove({ ID: this.#ids.get(etcd.host) }));
    this.etcds = this.etcds.filter((it) => it !== etcd);
  }

  /** A plain `etcdctl member remove` of the leader. Resolves when the others have elected a new one. */
  async removeLeader(site: Site) {
    const id = this.#ids.get(this.leader.host);
    const [follower] = this.followers;
    const { code, stderr } = await site.etcdctl([follower.clientUrl], 'member', 'remove', toHexId(id));
    if (code !== 0) throw new Error(`etcdctl member remove failed: ${stderr}`);
    await readThrough(follower.clientUrl);
  }

  close() {
    this.#client.close();
  }
}
