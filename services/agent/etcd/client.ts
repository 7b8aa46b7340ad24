import type { IAlarmRequest, IDowngradeRequest, IResponseHeader } from 'etcd3';
import { errorMessage, type Reason } from '../../../shared/contracts/errors.ts';
import type { Login } from '../../../shared/contracts/login.ts';
import type { EtcdStatus, MemberListEntry } from '../../../shared/contracts/report.ts';
import type { Alarm } from '../../../shared/contracts/steps.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import type { ClientFailureCause } from '../../../shared/etcd/client.ts';
import {
  type Endpoint,
  type Etcd,
  EtcdError,
  type Hash,
  isDenied,
  type LoginSource,
  type Versions,
} from '../../../shared/etcd/client.ts';
import { toDecimalId, toHexId } from '../../../shared/etcd/ids.ts';
import { onAbort } from '../../../shared/runtime/abort.ts';
import { allowingForBuffers } from '../../../shared/service/heap.ts';
import { ClientPorts, strangerError, toEtcdError } from './client-port.ts';
import type { Call, Connection } from './connection.ts';
import type { Credentials } from './credentials.ts';
import { isSecure } from './https.ts';
import { Logins } from './logins.ts';
import { toHash, toMemberListEntry, toStatus } from './messages.ts';
import { probeAsNewClient } from './new-client.ts';
import { fetchVersions, PeerPorts } from './peer-port.ts';

/** Compacting or defragmenting a large database takes minutes. This only ends a call whose connection died silently. */
const MAINTENANCE_TIMEOUT_MS = 60 * 60_000;

/** The largest database is hashed far sooner. A member that freezes meanwhile holds up the comparison for this long. */
const HASH_TIMEOUT_MS = 2 * 60_000;

const ALARM_TYPES = { NOSPACE: 'Nospace', CORRUPT: 'Corrupt' } as const;

const ACTIVE_PEER = /^etcd_network_active_peers\{Local="(\w+)",Remote="(\w+)"\} [1-9]/gm;

const AUTH_REVISION = /^etcd_debugging_auth_revision (\S+)$/m;

interface Options {
  timeoutMs?: number;
  signal?: AbortSignal;
  /** The executor checks for a quorum just before such a call, so only the executor may repeat it after a login. */
  isGuarded?: boolean;
}

const GUARDED: Options = { isGuarded: true };

/** Returns a handler that ignores a refusal with this text, which says that the call's work is already done. */
const ignoreRefusal = (text: string) => (error: unknown) => {
  if (!errorMessage(error).includes(text)) throw error;
};

/** Calls real etcd members: through etcd3 on their client ports, and over HTTP on their peer ports. */
export class EtcdClient implements Etcd {
  readonly #peerPorts = new PeerPorts();
  readonly #clientPorts: ClientPorts;
  readonly #logins: Logins;
  readonly #getCredentials: (member: string) => Credentials | undefined;
  readonly #route: (url: string) => string;

  /** `route` turns a URL that a member advertises into the URL to dial. */
  constructor(getCredentials: (member: string) => Credentials | undefined, route = (url: string) => url) {
    this.#getCredentials = getCredentials;
    this.#route = route;
    this.#clientPorts = new ClientPorts((to) => this.#requireCredentials(to.clientUrl, to)?.client, route);
    this.#logins = new Logins(this.#clientPorts);
  }

  #requireCredentials(url: string, { caller }: Endpoint): Credentials | undefined {
    if (!isSecure(url)) return undefined;
    const credentials = this.#getCredentials(caller);
    if (!credentials) throw new EtcdError('unreachable', 'this host has no certificate yet');
    return credentials;
  }

  #listOnPeerPort(member: Endpoint, peerUrl = this.#route(member.peerUrl)): Promise<MemberListEntry[]> {
    const tls = this.#requireCredentials(member.peerUrl, member)?.peer;
    return this.#peerPorts.list({ ...member, peerUrl }, tls);
  }

  probePeer = async (to: Endpoint) => (await this.#listOnPeerPort(to)).map(({ id }) => id);
  onHangUp = (listener: () => void) => this.#peerPorts.onHangUp(listener);

  async probeClient(to: Endpoint): Promise<ClientFailureCause | undefined> {
    const tls = isSecure(to.clientUrl) ? this.#getCredentials(to.caller)?.client : undefined;
    // Without a certificate, a failure would say nothing about the member.
    if (isSecure(to.clientUrl) && !tls) return undefined;
    return probeAsNewClient(to, this.#route(to.clientUrl), tls);
  }

  async listedUrl(through: Endpoint, id: string): Promise<string | undefined> {
    const listed = await this.#listOnPeerPort(through, through.peerUrl);
    return listed.find((entry) => entry.id === id)?.peerUrl;
  }

  async versions(member: Endpoint): Promise<Versions> {
    try {
      const tls = this.#requireCredentials(member.peerUrl, member)?.peer;
      return await fetchVersions(this.#route(member.peerUrl), tls);
    } catch (error) {
      throw toEtcdError(error, member);
    }
  }

  async activePeers(member: Endpoint): Promise<string[]> {
    const metrics = await this.#clientPorts.fetchMetrics(member);
    return [...metrics.matchAll(ACTIVE_PEER)].flatMap(
      ([, local, remote]) => (local === member.id && remote) || [],
    );
  }

  useLogin = (caller: string, source: LoginSource) => this.#logins.use(caller, source);
  checkLogin = async (through: Endpoint, login: Login) =>
    (await this.#logins.authenticate(through, login)).verdict;

  #call<T>(to: Endpoint, call: Call<T>, options: Options = {}): Promise<T> {
    const { timeoutMs = TIMING.callTimeoutMs, signal, isGuarded } = options;
    const send = (token: string | undefined) =>
      this.#clientPorts.call(to, call, timeoutMs, { token, signal });
    const loginWaitMs = Math.min(timeoutMs, TIMING.callTimeoutMs);
    return this.#logins.withToken(to, loginWaitMs, send, isGuarded ? undefined : send);
  }

  /** Makes a call that changes nothing, and accepts the response only if it comes from the expected member. */
  async #probe<T extends { header: IResponseHeader | null }>(
    member: Endpoint,
    call: Call<T>,
    options: Options = { timeoutMs: TIMING.probeTimeoutMs },
  ): Promise<T> {
    const response = await this.#call(member, call, options);
    const { cluster_id = '0', member_id = '0' } = response.header ?? {};
    if (toHexId(cluster_id) !== member.clusterId || toHexId(member_id) !== member.id)
      throw strangerError(member);
    return response;
  }

  async status(member: Endpoint): Promise<EtcdStatus> {
    return toStatus(await this.#probe(member, (client, options) => client.status(options)));
  }

  async read(through: Endpoint): Promise<Reason | undefined> {
    const request = { key: Buffer.from('health'), count_only: true };
    try {
      await this.#probe(through, ({ kv }, options) => kv.range(request, options));
      return undefined;
    } catch (error) {
      if (isDenied(error)) return error.reason;
      throw error;
    }
  }

  async members(through: Endpoint): Promise<MemberListEntry[]> {
    try {
      const { members } = await this.#probe(through, ({ cluster }, options) =>
        cluster.memberList({}, options),
      );
      return members.map(toMemberListEntry);
    } catch (error) {
      if (!isDenied(error)) throw error;
      // From 3.5.28 and 3.6.9 on, the client port gives the list only to a user. The peer port gives it to any peer.
      return this.#listOnPeerPort(through);
    }
  }

  async addLearner(through: Endpoint, peerUrl: string): Promise<void> {
    const request = { peerURLs: [peerUrl], isLearner: true };
    await this.#call(through, ({ cluster }, options) => cluster.memberAdd(request, options), GUARDED);
  }

  async promote(through: Endpoint, id: string): Promise<void> {
    const request = { ID: toDecimalId(id) };
    await this.#call(through, ({ cluster }, options) => cluster.memberPromote(request, options), GUARDED);
  }

  async remove(through: Endpoint, id: string): Promise<void> {
    const request = { ID: toDecimalId(id) };
    await this.#call(through, ({ cluster }, options) => cluster.memberRemove(request, options), GUARDED);
  }

  async updatePeer(through: Endpoint, id: string, peerUrl: string): Promise<void> {
    const request = { ID: toDecimalId(id), peerURLs: [peerUrl] };
    await this.#call(through, ({ cluster }, options) => cluster.memberUpdate(request, options), GUARDED);
  }

  async moveLeader(leader: Endpoint, toId: string): Promise<void> {
    const request = { targetID: toDecimalId(toId) };
    await this.#call(leader, ({ maintenance }, options) => maintenance.moveLeader(request, options));
  }

  async openWatch(member: Endpoint): Promise<() => void> {
    const connection = this.#clientPorts.open(member);
    try {
      await connection.watch(AbortSignal.timeout(TIMING.probeTimeoutMs));
      return () => connection.close();
    } catch (error) {
      connection.close();
      throw toEtcdError(error, member);
    }
  }

  async #alarm(through: Endpoint, request: IAlarmRequest): Promise<void> {
    await this.#call(through, ({ maintenance }, options) => maintenance.alarm(request, options));
  }

  /** Even a listing of the alarms goes through the raft log, and it works under every alarm. */
  flush = (through: Endpoint) => this.#alarm(through, {});

  disarm = (through: Endpoint, id: string, alarm: Alarm = 'NOSPACE') =>
    this.#alarm(through, { action: 'Deactivate', memberID: toDecimalId(id), alarm: ALARM_TYPES[alarm] });

  fence = (through: Endpoint, id: string) =>
    this.#alarm(through, { action: 'Activate', memberID: toDecimalId(id), alarm: 'Corrupt' });

  async #downgrade(through: Endpoint, request: IDowngradeRequest): Promise<void> {
    await this.#call(through, ({ maintenance }, options) => maintenance.downgrade(request, options));
  }

  async enableDowngrade(through: Endpoint, minor: number): Promise<void> {
    const version = `3.${minor}`;
    await this.#downgrade(through, { action: 'Validate', version })
      .then(() => this.#downgrade(through, { action: 'Enable', version }))
      .catch(ignoreRefusal('downgrade job in progress'));
  }

  cancelDowngrade = (through: Endpoint) =>
    this.#downgrade(through, { action: 'Cancel' }).catch(ignoreRefusal('no inflight downgrade job'));

  /** A stream has a connection of its own, because probes would queue behind it on the shared one. */
  async *#stream<T>(
    member: Endpoint,
    signal: AbortSignal,
    open: (connection: Connection, token: string | undefined) => AsyncGenerator<T, void>,
  ): AsyncGenerator<T, void> {
    const connection = this.#clientPorts.open(member, 'streams');
    // A refusal by etcd's auth shows only when the first item is read.
    const begin = async (token: string | undefined) => {
      const rest = open(connection, token);
      const first = await rest.next().catch((error) => Promise.reject(toEtcdError(error, member)));
      return { first, rest };
    };
    const stopListening = onAbort(signal, () => connection.close());
    try {
      signal.throwIfAborted();
      const { first, rest } = await this.#logins.withToken(member, TIMING.callTimeoutMs, begin, begin);
      if (!first.done) yield first.value;
      yield* rest;
    } catch (error) {
      throw toEtcdError(error, member);
    } finally {
      stopListening();
      connection.close();
    }
  }

  snapshot = (member: Endpoint, signal: AbortSignal) =>
    allowingForBuffers(this.#stream(member, signal, (connection, token) => connection.snapshot({ token })));

  watch = (member: Endpoint, revision: number, signal: AbortSignal) =>
    this.#stream(member, signal, (connection, token) => connection.watchAllKeys(revision, token));

  async leaseTtl(through: Endpoint, id: string): Promise<number | undefined> {
    const limits = { timeoutMs: TIMING.probeTimeoutMs };
    const { grantedTTL } = await this.#call(
      through,
      ({ leaseClient }, options) => leaseClient.leaseTimeToLive({ ID: id }, options),
      limits,
    );
    return Number(grantedTTL) || undefined;
  }

  async authRevision(member: Endpoint): Promise<number | undefined> {
    const found = AUTH_REVISION.exec(await this.#clientPorts.fetchMetrics(member));
    return found ? Number(found[1]) : undefined;
  }

  async compact(through: Endpoint, revision: number, signal: AbortSignal): Promise<void> {
    // Without `physical`, etcd answers before the pages are free, and a defragmentation would copy them all.
    const request = { revision, physical: true };
    const limits = { timeoutMs: MAINTENANCE_TIMEOUT_MS, signal };
    await this.#call(through, ({ kv }, options) => kv.compact(request, options), limits).catch(
      ignoreRefusal('has been compacted'),
    );
  }

  async defragment(member: Endpoint, signal: AbortSignal): Promise<void> {
    const limits = { ...GUARDED, timeoutMs: MAINTENANCE_TIMEOUT_MS, signal };
    await this.#call(member, ({ maintenance }, options) => maintenance.defragment(options), limits);
  }

  async hash(member: Endpoint, revision: number, signal: AbortSignal): Promise<Hash> {
    const limits = { timeoutMs: HASH_TIMEOUT_MS, signal };
    return toHash(
      await this.#probe(member, (client, options) => client.hashKV({ revision }, options), limits),
    );
  }

  close(): void {
    this.#peerPorts.close();
    this.#logins.close();
    this.#clientPorts.close();
  }
}
