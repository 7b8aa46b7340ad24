import { noop } from 'cockatiel';
import { Etcd3, type IResponseHeader } from 'etcd3';
import { MEMBER_NAME } from '../../../shared/contracts/certificates.ts';
import { messageOf } from '../../../shared/contracts/errors.ts';
import type { EtcdStatus, RosterMember } from '../../../shared/contracts/report.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { abortable } from '../../../shared/runtime/abort.ts';
import { type Endpoint, type Etcd, EtcdError } from '../etcd.ts';
import { streamSnapshot } from '../snapshots/etcd-stream.ts';
import { isSecure } from './https.ts';
import type { Credentials } from './keyring.ts';
import { hexId, PeerPorts } from './peer-port.ts';

/** A client that has not been used for this long belongs to a member that has left, or has an old certificate. */
const IDLE_MS = 60_000;

/** A large database takes minutes. This ends only a call whose connection has died without a sign. */
const UPKEEP_TIMEOUT_MS = 60 * 60_000;

/** With etcd's own auth on, a read is refused only after it has been confirmed with the quorum. */
const READ_REFUSED_BY_AUTH = /user name is empty|permission denied/;

const decimalId = (hex: string): string => BigInt(`0x${hex}`).toString();

const newClient = (url: string, tls: Credentials['client'] | undefined): Etcd3 =>
  new Etcd3({
    hosts: url,
    credentials: tls && {
      rootCertificate: Buffer.from(tls.ca),
      certChain: Buffer.from(tls.cert),
      privateKey: Buffer.from(tls.key),
    },
    // By default a failed call is sent three times, member adds too, and then a breaker shuts the client for 5 s.
    faultHandling: { global: noop, host: () => noop },
    grpcOptions: {
      // http_proxy would capture even loopback.
      'grpc.enable_http_proxy': 0,
      // A pool shared between clients would carry one's reconnect backoff over to the next.
      'grpc.use_local_subchannel_pool': 1,
      'grpc.initial_reconnect_backoff_ms': 20,
      'grpc.max_reconnect_backoff_ms': 200,
      'grpc.ssl_target_name_override': MEMBER_NAME,
      // With the default of 64 KiB, etcd and this client take turns, and a snapshot costs both twice the work.
      'grpc-node.flow_control_window': 4 * 1024 ** 2,
      'grpc.enable_channelz': 0,
      'grpc.enable_retries': 0,
      'grpc.service_config_disable_resolution': 1,
    },
  });

function assertSender(header: IResponseHeader, { id, clusterId, clientUrl }: Endpoint): void {
  if (hexId(header.cluster_id) === clusterId && hexId(header.member_id) === id) return;
  throw new EtcdError('stranger', `${clientUrl} answers, but not as member ${id} of cluster ${clusterId}`);
}

/** The real etcd, through `etcd3` on client ports and HTTP on peer ports. */
export class Etcd3Client implements Etcd {
  readonly #peerPorts = new PeerPorts();
  readonly #clients = new Map<string, { client: Etcd3; usedAt: number }>();

  readonly #credentialsOf: (member: string) => Credentials | undefined;
  readonly #route: (url: string) => string;

  /** `route` gives the URL to dial for one that a member advertises. */
  constructor(credentialsOf: (member: string) => Credentials | undefined, route = (url: string) => url) {
    this.#credentialsOf = credentialsOf;
    this.#route = route;
  }

  #credentialsFor(url: string, { caller }: Endpoint): Credentials | undefined {
    if (!isSecure(url)) return undefined;
    const credentials = this.#credentialsOf(caller);
    if (!credentials) throw new EtcdError('unreachable', 'this host has no certificate yet');
    return credentials;
  }

  greet = async (to: Endpoint) =>
    this.#peerPorts.greet(
      { ...to, peerUrl: this.#route(to.peerUrl) },
      this.#credentialsFor(to.peerUrl, to)?.peer,
    );
  onHangUp = (listener: () => void) => this.#peerPorts.onHangUp(listener);

  #clientFor(to: Endpoint): Etcd3 {
    const { id, clientUrl } = to;
    const tls = this.#credentialsFor(clientUrl, to)?.client;
    const now = performance.now();
    for (const [key, { client, usedAt }] of this.#clients) {
      if (now - usedAt > IDLE_MS && this.#clients.delete(key)) client.close();
    }
    const key = `${id} ${clientUrl} ${tls?.cert}`;
    const client = this.#clients.get(key)?.client ?? newClient(this.#route(clientUrl), tls);
    this.#clients.set(key, { client, usedAt: now });
    return client;
  }

  /** `dialTimeout` does nothing in etcd3, so the deadline is all that bounds a call. */
  async #call<T>(
    to: Endpoint,
    timeoutMs: number,
    call: (client: Etcd3, options: { deadline: number }) => Promise<T>,
  ): Promise<T> {
    try {
      return await call(this.#clientFor(to), { deadline: Date.now() + timeoutMs });
    } catch (error) {
      // The errors have lost their gRPC codes by now. What etcd itself says has its prefix.
      const said = /etcdserver: .*/.exec(messageOf(error))?.[0];
      throw new EtcdError(
        said ? 'refused' : 'unreachable',
        said ?? `${to.clientUrl}: ${messageOf(error).split(/ after |\. /)[0]}`,
      );
    }
  }

  async status(of: Endpoint): Promise<EtcdStatus> {
    const status = await this.#call(of, TIMING.probeTimeoutMs, ({ maintenance }, options) =>
      maintenance.status(options),
    );
    assertSender(status.header, of);
    return {
      version: status.version,
      leader: status.leader === '0' ? undefined : hexId(status.leader),
      learner: status.isLearner,
      term: Number(status.raftTerm),
      raftIndex: Number(status.raftIndex),
      dbBytes: Number(status.dbSize),
      dbBytesInUse: Number(status.dbSizeInUse),
      revision: Number(status.header.revision),
      alarms: status.errors.flatMap((text) => {
        const kind = /alarm:(\w+)/.exec(text)?.[1];
        return kind ? { kind, memberId: hexId(/memberID:(\d+)/.exec(text)?.[1] ?? '0') } : [];
      }),
    };
  }

  async read(through: Endpoint): Promise<void> {
    try {
      const request = { key: Buffer.from('health'), count_only: true };
      const { header } = await this.#call(through, TIMING.probeTimeoutMs, ({ kv }, options) =>
        kv.range(request, options),
      );
      assertSender(header, through);
    } catch (error) {
      if (!READ_REFUSED_BY_AUTH.test(messageOf(error))) throw error;
      await this.status(through);
    }
  }

  async members(through: Endpoint): Promise<RosterMember[]> {
    const { header, members } = await this.#call(through, TIMING.probeTimeoutMs, ({ cluster }, options) =>
      cluster.memberList({}, options),
    );
    assertSender(header, through);
    return members.map(({ ID, name, peerURLs, clientURLs, isLearner }) => ({
      id: hexId(ID),
      name,
      peerUrl: peerURLs[0] ?? '',
      clientUrl: clientURLs[0],
      learner: isLearner,
    }));
  }

  async #change(
    through: Endpoint,
    call: (client: Etcd3, options: { deadline: number }) => Promise<unknown>,
  ): Promise<void> {
    await this.#call(through, TIMING.callTimeoutMs, call);
  }

  addLearner(through: Endpoint, peerUrl: string): Promise<void> {
    return this.#change(through, ({ cluster }, options) =>
      cluster.memberAdd({ peerURLs: [peerUrl], isLearner: true }, options),
    );
  }

  promote(through: Endpoint, id: string): Promise<void> {
    return this.#change(through, ({ cluster }, options) =>
      cluster.memberPromote({ ID: decimalId(id) }, options),
    );
  }

  remove(through: Endpoint, id: string): Promise<void> {
    return this.#change(through, ({ cluster }, options) =>
      cluster.memberRemove({ ID: decimalId(id) }, options),
    );
  }

  updatePeer(through: Endpoint, id: string, peerUrl: string): Promise<void> {
    return this.#change(through, ({ cluster }, options) =>
      cluster.memberUpdate({ ID: decimalId(id), peerURLs: [peerUrl] }, options),
    );
  }

  moveLeader(leader: Endpoint, toId: string): Promise<void> {
    return this.#change(leader, ({ maintenance }, options) =>
      maintenance.moveLeader({ targetID: decimalId(toId) }, options),
    );
  }

  snapshot(of: Endpoint, signal: AbortSignal): AsyncIterable<Uint8Array> {
    const { clientUrl } = of;
    return streamSnapshot(
      () => newClient(this.#route(clientUrl), this.#credentialsFor(clientUrl, of)?.client),
      signal,
    );
  }

  async compact(through: Endpoint, revision: number, signal: AbortSignal): Promise<void> {
    try {
      await this.#call(through, UPKEEP_TIMEOUT_MS, ({ kv }, options) =>
        // Without `physical` the answer comes before the pages are free, and a defragmentation would copy them all.
        abortable(kv.compact({ revision, physical: true }, options), signal),
      );
    } catch (error) {
      if (!messageOf(error).includes('has been compacted')) throw error;
    }
  }

  async defragment(member: Endpoint, signal: AbortSignal): Promise<void> {
    await this.#call(member, UPKEEP_TIMEOUT_MS, ({ maintenance }, options) =>
      abortable(maintenance.defragment(options), signal),
    );
  }

  disarm(through: Endpoint, id: string): Promise<void> {
    return this.#change(through, ({ maintenance }, options) =>
      // etcd3 takes these names in no other spelling: in upper case the call succeeds, and does nothing.
      maintenance.alarm({ action: 'Deactivate', alarm: 'Nospace', memberID: decimalId(id) }, options),
    );
  }

  close(): void {
    this.#peerPorts.close();
    for (const { client } of this.#clients.values()) client.close();
  }
}
