import type { SecureContext } from 'node:tls';
import { errnoOf, messageOf } from '../../../shared/contracts/errors.ts';
import type { EtcdStatus, RosterMember } from '../../../shared/contracts/report.ts';
import type { Alarm } from '../../../shared/contracts/steps.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { type Endpoint, type Etcd, EtcdError, type Hash } from '../etcd.ts';
import { blobIn, hashIn, headerIn, type Message, membersIn, messageIn, statusIn } from './etcd-messages.ts';
import { Connection } from './grpc.ts';
import { isSecure, textAt } from './https.ts';
import type { Credentials } from './keyring.ts';
import { PeerPorts } from './peer-port.ts';
import { messageWith } from './protobuf.ts';

/** A connection that has not been used for this long leads to a member that has left. */
const IDLE_MS = 60_000;

/** A call that fails after this much silence gives its connection up: TCP would take minutes to retry a dead link. */
const SILENT_MS = 5000;

/** A large database takes minutes. This ends only a call whose connection has died without a sign. */
const UPKEEP_TIMEOUT_MS = 60 * 60_000;

/** Far longer than the largest database takes, and short enough that a member which froze meanwhile ends no comparisons. */
const HASH_TIMEOUT_MS = 2 * 60_000;

/** With etcd's own auth on, a read is refused only after it has been confirmed with the quorum. */
const READ_REFUSED_BY_AUTH = /user name is empty|permission denied/;

const NOTHING = messageWith();
/** Counts one key. Between the key and `count_only` lie seven fields. */
const COUNT_ONE_KEY = messageWith(Buffer.from('health'), ...Array(7).fill(undefined), 1);
const [ACTIVATE, DEACTIVATE] = [1, 2];
const ALARMS = { NOSPACE: 1, CORRUPT: 2 };

const ACTIVE_PEER = /^etcd_network_active_peers\{Local="(\w+)",Remote="(\w+)"\} [1-9]/gm;

const numberOf = (id: string): bigint => BigInt(`0x${id}`);

/** The request that raises a CORRUPT alarm for this id. etcd puts it into the raft log as it is. */
export const fenceRequest = (id: string): Buffer => messageWith(ACTIVATE, numberOf(id), ALARMS.CORRUPT);

function asEtcdError(error: unknown, { clientUrl }: Endpoint): EtcdError {
  if (error instanceof EtcdError) return error;
  // What etcd itself says has its prefix.
  const said = /etcdserver: .*/.exec(messageOf(error))?.[0];
  return said
    ? new EtcdError('refused', said)
    : new EtcdError('unreachable', `${clientUrl}: ${messageOf(error) || errnoOf(error)}`);
}

function assertSender(answer: Message, { id, clusterId, clientUrl }: Endpoint): void {
  const sender = headerIn(answer);
  if (sender.clusterId === clusterId && sender.memberId === id) return;
  throw new EtcdError('stranger', `${clientUrl} answers, but not as member ${id} of cluster ${clusterId}`);
}

/** The real etcd: gRPC on client ports, with one connection for each member, and HTTP on peer ports. */
export class EtcdClient implements Etcd {
  readonly #peerPorts = new PeerPorts();
  readonly #connections = new Map<
    string,
    { connection: Connection; tls: SecureContext | undefined; usedAt: number }
  >();
  /** A long call outlasts its connection's place among those. */
  readonly #busy = new Set<{ connection: Connection }>();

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

  async listedUrl(through: Endpoint, id: string): Promise<string | undefined> {
    const listed = await this.#peerPorts.list(through, this.#credentialsFor(through.peerUrl, through)?.peer);
    return listed.find((entry) => entry.id === id)?.peerUrl;
  }

  async activePeers(of: Endpoint): Promise<string[]> {
    const tls = this.#credentialsFor(of.clientUrl, of)?.client;
    const metrics = await textAt(`${this.#route(of.clientUrl)}/metrics`, tls).catch((error) => {
      throw asEtcdError(error, of);
    });
    return [...metrics.matchAll(ACTIVE_PEER)].flatMap(
      ([, local, remote]) => (local === of.id && remote) || [],
    );
  }

  #connectionTo(to: Endpoint): Connection {
    const tls = this.#credentialsFor(to.clientUrl, to)?.client;
    const now = performance.now();
    for (const [key, { connection, usedAt }] of this.#connections) {
      if (now - usedAt > IDLE_MS && this.#connections.delete(key)) connection.retire();
    }
    const key = `${to.id} ${to.clientUrl}`;
    const known = this.#connections.get(key);
    // Its certificate has been renewed.
    if (known?.tls !== tls) known?.connection.retire();
    const connection = known?.connection.usable
      ? known.connection
      : new Connection(this.#route(to.clientUrl), tls);
    this.#connections.set(key, { connection, tls, usedAt: now });
    return connection;
  }

  async #call(
    to: Endpoint,
    method: string,
    request: Buffer,
    timeoutMs: number = TIMING.callTimeoutMs,
    signal?: AbortSignal,
  ): Promise<Buffer> {
    const connection = this.#connectionTo(to);
    const call = { connection };
    this.#busy.add(call);
    try {
      return await connection.call(method, request, timeoutMs, signal);
    } catch (cause) {
      const error = asEtcdError(cause, to);
      if (error.kind === 'unreachable' && performance.now() - connection.heardAt > SILENT_MS)
        connection.retire();
      throw error;
    } finally {
      this.#busy.delete(call);
    }
  }

  /** A call that changes nothing, and whose answer counts only if it is from that very member. */
  async #probe<T>(
    of: Endpoint,
    method: string,
    request: Buffer,
    read: (answer: Message) => T,
    timeoutMs: number = TIMING.probeTimeoutMs,
    signal?: AbortSignal,
  ): Promise<T> {
    try {
      const answer = messageIn(await this.#call(of, method, request, timeoutMs, signal));
      assertSender(answer, of);
      return read(answer);
    } catch (error) {
      throw asEtcdError(error, of);
    }
  }

  status(of: Endpoint): Promise<EtcdStatus> {
    return this.#probe(of, 'Maintenance/Status', NOTHING, statusIn);
  }

  async read(through: Endpoint): Promise<void> {
    try {
      await this.#probe(through, 'KV/Range', COUNT_ONE_KEY, () => undefined);
    } catch (error) {
      if (!READ_REFUSED_BY_AUTH.test(messageOf(error))) throw error;
      await this.status(through);
    }
  }

  members(through: Endpoint): Promise<RosterMember[]> {
    return this.#probe(through, 'Cluster/MemberList', NOTHING, membersIn);
  }

  async addLearner(through: Endpoint, peerUrl: string): Promise<void> {
    const isLearner = 1;
    await this.#call(through, 'Cluster/MemberAdd', messageWith(Buffer.from(peerUrl), isLearner));
  }

  async promote(through: Endpoint, id: string): Promise<void> {
    await this.#call(through, 'Cluster/MemberPromote', messageWith(numberOf(id)));
  }

  async remove(through: Endpoint, id: string): Promise<void> {
    await this.#call(through, 'Cluster/MemberRemove', messageWith(numberOf(id)));
  }

  async updatePeer(through: Endpoint, id: string, peerUrl: string): Promise<void> {
    await this.#call(through, 'Cluster/MemberUpdate', messageWith(numberOf(id), Buffer.from(peerUrl)));
  }

  async flush(through: Endpoint): Promise<void> {
    // Even a listing of the alarms goes through the raft log, and works under every alarm.
    await this.#call(through, 'Maintenance/Alarm', NOTHING);
  }

  async moveLeader(leader: Endpoint, toId: string): Promise<void> {
    await this.#call(leader, 'Maintenance/MoveLeader', messageWith(numberOf(toId)));
  }

  /** It has a connection of its own: on a shared one, probes would queue behind the snapshot. */
  async *snapshot(of: Endpoint, signal: AbortSignal): AsyncIterable<Uint8Array> {
    const connection = new Connection(
      this.#route(of.clientUrl),
      this.#credentialsFor(of.clientUrl, of)?.client,
    );
    const close = () => connection.close();
    signal.addEventListener('abort', close);
    try {
      signal.throwIfAborted();
      for await (const piece of connection.stream('Maintenance/Snapshot', NOTHING)) {
        const blob = blobIn(messageIn(piece));
        // An etcd that cannot read its database reports no error, and sends empty pieces without end.
        if (blob.length === 0) throw new Error('etcd cannot read its own database file');
        yield blob;
      }
    } catch (error) {
      throw asEtcdError(error, of);
    } finally {
      signal.removeEventListener('abort', close);
      close();
    }
  }

  async compact(through: Endpoint, revision: number, signal: AbortSignal): Promise<void> {
    // Without this the answer comes before the pages are free, and a defragmentation would copy them all.
    const physical = 1;
    try {
      await this.#call(through, 'KV/Compact', messageWith(revision, physical), UPKEEP_TIMEOUT_MS, signal);
    } catch (error) {
      if (!messageOf(error).includes('has been compacted')) throw error;
    }
  }

  async defragment(member: Endpoint, signal: AbortSignal): Promise<void> {
    await this.#call(member, 'Maintenance/Defragment', NOTHING, UPKEEP_TIMEOUT_MS, signal);
  }

  hash(member: Endpoint, revision: number, signal: AbortSignal): Promise<Hash> {
    return this.#probe(member, 'Maintenance/HashKV', messageWith(revision), hashIn, HASH_TIMEOUT_MS, signal);
  }

  async disarm(through: Endpoint, id: string, alarm: Alarm = 'NOSPACE'): Promise<void> {
    await this.#call(through, 'Maintenance/Alarm', messageWith(DEACTIVATE, numberOf(id), ALARMS[alarm]));
  }

  async fence(through: Endpoint, id: string): Promise<void> {
    await this.#call(through, 'Maintenance/Alarm', fenceRequest(id));
  }

  close(): void {
    this.#peerPorts.close();
    for (const { connection } of [...this.#connections.values(), ...this.#busy]) connection.close();
  }
}
