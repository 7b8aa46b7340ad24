import { messageOf, type Reason } from '../../../shared/contracts/errors.ts';
import type { Login } from '../../../shared/contracts/login.ts';
import type { EtcdStatus, MemberListEntry } from '../../../shared/contracts/report.ts';
import type { Alarm } from '../../../shared/contracts/steps.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import {
  type Endpoint,
  type Etcd,
  EtcdError,
  type Hash,
  isDenied,
  type LoginSource,
  type Versions,
} from '../../../shared/etcd/client.ts';
import { messageWith } from '../../../shared/etcd/storage/protobuf.ts';
import type { Credentials } from '../host/keyring.ts';
import { asEtcdError, ClientPorts, strangerAt } from './client-port.ts';
import { isSecure, textAt } from './https.ts';
import { Logins } from './logins.ts';
import {
  blobIn,
  hashIn,
  headerIn,
  type Message,
  membersIn,
  messageIn,
  statusIn,
  versionsIn,
} from './messages.ts';
import { PeerPorts } from './peer-port.ts';

/** A large database takes minutes. This ends only a call whose connection has died without a sign. */
const UPKEEP_TIMEOUT_MS = 60 * 60_000;

/** Far longer than the largest database takes, and short enough that a member which froze meanwhile ends no comparisons. */
const HASH_TIMEOUT_MS = 2 * 60_000;

/** The executor makes sure of a quorum just before each of these, so it is the one to send them again after a login. */
const GUARDED = /^Cluster\/Member(?!List)|Defragment/;

const NOTHING = messageWith();
/** Counts one key. Between the key and `count_only` lie seven fields. */
const COUNT_ONE_KEY = messageWith(Buffer.from('health'), ...Array(7).fill(undefined), 1);
const [ACTIVATE, DEACTIVATE] = [1, 2];
const DOWNGRADE = { validate: 0, enable: 1, cancel: 2 };
const ALARMS = { NOSPACE: 1, CORRUPT: 2 };

const ACTIVE_PEER = /^etcd_network_active_peers\{Local="(\w+)",Remote="(\w+)"\} [1-9]/gm;

const numberOf = (id: string): bigint => BigInt(`0x${id}`);

/** Lets a call pass whose refusal says that its work is done. */
const unless = (done: string) => (error: unknown) => {
  if (!messageOf(error).includes(done)) throw error;
};

function assertSender(answer: Message, member: Endpoint): void {
  const sender = headerIn(answer);
  if (sender.clusterId !== member.clusterId || sender.memberId !== member.id) throw strangerAt(member);
}

/** The real etcd: gRPC on client ports, with one connection for each member, and HTTP on peer ports. */
export class EtcdClient implements Etcd {
  readonly #peerPorts = new PeerPorts();
  readonly #clientPorts: ClientPorts;
  readonly #logins: Logins;
  readonly #credentialsOf: (member: string) => Credentials | undefined;
  readonly #route: (url: string) => string;

  /** `route` gives the URL to dial for one that a member advertises. */
  constructor(credentialsOf: (member: string) => Credentials | undefined, route = (url: string) => url) {
    this.#credentialsOf = credentialsOf;
    this.#route = route;
    this.#clientPorts = new ClientPorts((to) => this.#credentialsFor(to.clientUrl, to)?.client, route);
    this.#logins = new Logins(this.#clientPorts);
  }

  #credentialsFor(url: string, { caller }: Endpoint): Credentials | undefined {
    if (!isSecure(url)) return undefined;
    const credentials = this.#credentialsOf(caller);
    if (!credentials) throw new EtcdError('unreachable', 'this host has no certificate yet');
    return credentials;
  }

  #listOnPeerPort(of: Endpoint): Promise<MemberListEntry[]> {
    const tls = this.#credentialsFor(of.peerUrl, of)?.peer;
    return this.#peerPorts.list({ ...of, peerUrl: this.#route(of.peerUrl) }, tls);
  }

  probePeer = async (to: Endpoint) => (await this.#listOnPeerPort(to)).map(({ id }) => id);
  onHangUp = (listener: () => void) => this.#peerPorts.onHangUp(listener);

  async listedUrl(through: Endpoint, id: string): Promise<string | undefined> {
    const listed = await this.#peerPorts.list(through, this.#credentialsFor(through.peerUrl, through)?.peer);
    return listed.find((entry) => entry.id === id)?.peerUrl;
  }

  async activePeers(of: Endpoint): Promise<string[]> {
    const metrics = await this.#clientPorts.metrics(of);
    return [...metrics.matchAll(ACTIVE_PEER)].flatMap(
      ([, local, remote]) => (local === of.id && remote) || [],
    );
  }

  useLogin = (caller: string, source: LoginSource) => this.#logins.use(caller, source);
  checkLogin = async (through: Endpoint, login: Login) =>
    (await this.#logins.authenticate(through, login)).verdict;

  #call(
    to: Endpoint,
    method: string,
    message: Buffer,
    timeoutMs: number = TIMING.callTimeoutMs,
    signal?: AbortSignal,
  ): Promise<Buffer> {
    const send = (token: string | undefined) =>
      this.#clientPorts.call(to, { method, message, token }, timeoutMs, signal);
    const patienceMs = Math.min(timeoutMs, TIMING.callTimeoutMs);
    return this.#logins.withToken(to, patienceMs, send, GUARDED.test(method) ? undefined : send);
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

  async read(through: Endpoint): Promise<Reason | undefined> {
    try {
      return await this.#probe(through, 'KV/Range', COUNT_ONE_KEY, () => undefined);
    } catch (error) {
      if (isDenied(error)) return error.reason;
      throw error;
    }
  }

  async members(through: Endpoint): Promise<MemberListEntry[]> {
    try {
      return await this.#probe(through, 'Cluster/MemberList', NOTHING, membersIn);
    } catch (error) {
      if (!isDenied(error)) throw error;
      // From 3.5.28 and 3.6.9 on, the client port wants a user for this. The peer port has the same list.
      return this.#listOnPeerPort(through);
    }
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

  async versions(of: Endpoint): Promise<Versions> {
    try {
      const tls = this.#credentialsFor(of.peerUrl, of)?.peer;
      return versionsIn(await textAt(`${this.#route(of.peerUrl)}/version`, tls));
    } catch (error) {
      throw asEtcdError(error, of);
    }
  }

  async enableDowngrade(through: Endpoint, minor: number): Promise<void> {
    const call = (action: number) =>
      this.#call(through, 'Maintenance/Downgrade', messageWith(action, Buffer.from(`3.${minor}`)));
    await call(DOWNGRADE.validate)
      .then(() => call(DOWNGRADE.enable))
      .catch(unless('downgrade job in progress'));
  }

  async cancelDowngrade(through: Endpoint): Promise<void> {
    const request = messageWith(DOWNGRADE.cancel);
    await this.#call(through, 'Maintenance/Downgrade', request).catch(unless('no inflight downgrade job'));
  }

  /** It has a connection of its own: on a shared one, probes would queue behind the snapshot. */
  async *snapshot(of: Endpoint, signal: AbortSignal): AsyncIterable<Uint8Array> {
    const connection = this.#clientPorts.open(of);
    const begin = async (token: string | undefined) => {
      const pieces = connection.stream({ method: 'Maintenance/Snapshot', message: NOTHING, token });
      const first = await pieces.next().catch((error) => Promise.reject(asEtcdError(error, of)));
      return { first, pieces };
    };
    const close = () => connection.close();
    signal.addEventListener('abort', close);
    try {
      signal.throwIfAborted();
      const { first, pieces } = await this.#logins.withToken(of, TIMING.callTimeoutMs, begin, begin);
      for (let piece = first; !piece.done; piece = await pieces.next()) {
        const blob = blobIn(messageIn(piece.value));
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
    const request = messageWith(revision, physical);
    await this.#call(through, 'KV/Compact', request, UPKEEP_TIMEOUT_MS, signal).catch(
      unless('has been compacted'),
    );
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
    await this.#call(through, 'Maintenance/Alarm', messageWith(ACTIVATE, numberOf(id), ALARMS.CORRUPT));
  }

  close(): void {
    this.#peerPorts.close();
    this.#logins.close();
    this.#clientPorts.close();
  }
}
