import type { Login } from '../../../shared/contracts/login.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import {
  type Endpoint,
  type Etcd,
  EtcdError,
  type LoginSource,
  orError,
} from '../../../shared/etcd/client.ts';
import { minorVersion } from '../../../shared/etcd/version.ts';
import { sleep } from '../../../shared/runtime/clock.ts';
import { guardsStatus } from './auth.ts';
import { snapshotOf } from './data.ts';
import type { Network } from './network.ts';
import type { Process } from './process.ts';
import type { Node } from './raft.ts';

const WATCH_POLL_MS = 1000;
const HANGS = Symbol('no answer yet');
type Answer<T> = T | EtcdError | typeof HANGS;

export interface ChangeCall {
  kind: 'add-learner' | 'promote' | 'remove' | 'update-peer';
  clusterId: string;
  /** A member's id, or the peer URL of a new one. */
  target: string;
}

/** Hooks through which the judges see an agent's calls to etcd. */
export interface EtcdWatcher {
  /** Called when a membership change is sent. */
  calling?(host: string, call: ChangeCall): void;
  defragmenting?(host: string, node: Node): void;
}

const refusal = (text: string | undefined) =>
  text === undefined ? undefined : new EtcdError('refused', `etcdserver: ${text}`);
const isLearner = (node: Node) => node.known.find(({ id }) => id === node.id)?.learner !== false;

/** The client through which an agent calls the modelled etcd. */
export class ModelEtcd implements Etcd {
  readonly #network: Network;
  readonly #process: Process;
  readonly #host: string;
  readonly #watchers: EtcdWatcher[];
  readonly #logins = new Map<string, LoginSource>();

  constructor(network: Network, process: Process, host: string, watchers: EtcdWatcher[] = []) {
    this.#network = network;
    this.#process = process;
    this.#host = host;
    this.#watchers = watchers;
  }

  #call<T>(url: string, timeoutMs: number, serve: (node: Node) => Answer<T>, change?: ChangeCall) {
    const { time, dice, listeners, owners, routed, turbulence } = this.#network;
    const fate = change && dice.chance(turbulence) ? dice.pick(['lost', 'slow', 'unanswered']) : 'prompt';
    const deadline = time.now + timeoutMs;
    return this.#process.pending<T>((resolve, reject) => {
      let cancel: (() => void) | undefined;
      let node: Node | undefined;
      const hang = () => {
        cancel ??= time.after(deadline - time.now, () => {
          node?.group.waiters.delete(arrive);
          reject(new EtcdError('unreachable', `${url}: no answer in time`));
        });
      };
      const arrive = () => {
        node?.group.waiters.delete(arrive);
        const owner = owners.get(url.slice(url.indexOf('//') + 2, url.lastIndexOf(':')));
        node = listeners.get(url);
        const silent = owner === undefined || !routed(this.#host, owner) || node?.frozen;
        const answer = silent
          ? HANGS
          : node
            ? serve(node)
            : new EtcdError('unreachable', `${url}: connection refused`);
        if (answer === HANGS) node?.group.waiters.add(arrive);
        if (answer === HANGS || fate === 'unanswered') return hang();
        cancel?.();
        if (answer instanceof EtcdError) reject(answer);
        else resolve(answer);
      };
      const send = () =>
        fate === 'lost' ? hang() : time.after(fate === 'slow' ? dice.between(1, timeoutMs) : 1, arrive);
      if (!change) return void send();
      this.#process.effect(() => {
        for (const watcher of this.#watchers) watcher.calling?.(this.#host, change);
        send();
      });
    });
  }

  /** The client port accepts connections from the start, and answers once the member has caught up. */
  #client<T>(to: Endpoint, serve: (node: Node) => Answer<T>, change?: ChangeCall) {
    const guarded = (node: Node) => {
      if (node.closing) return new EtcdError('unreachable', `${to.clientUrl}: connection refused`);
      if (!node.ready || node.defragmenting) return HANGS;
      return node.id === to.id && node.group.clusterId === to.clusterId
        ? serve(node)
        : new EtcdError('stranger', `${to.clientUrl} answers as another member`);
    };
    return this.#call(to.clientUrl, change ? TIMING.callTimeoutMs : TIMING.probeTimeoutMs, guarded, change);
  }

  /** Makes a call that needs a quorum. A learner refuses all such calls. */
  #consensus<T>(to: Endpoint, serve: (node: Node) => Answer<T>, change?: ChangeCall) {
    const guarded = (node: Node) => {
      if (isLearner(node)) return refusal('rpc not supported for learner');
      return node.group.inTouch(node) ? serve(node) : HANGS;
    };
    return this.#client(to, guarded, change);
  }

  useLogin(caller: string, source: LoginSource) {
    this.#logins.set(caller, source);
  }

  checkLogin(through: Endpoint, login: Login) {
    return this.#consensus(through, ({ group }) => group.auth.verdictOn(login));
  }

  #denial({ caller }: Endpoint, { group }: Node) {
    return group.auth.denialTo(this.#logins.get(caller));
  }

  #change(
    through: Endpoint,
    kind: ChangeCall['kind'],
    target: string,
    make: (node: Node) => string | undefined,
  ) {
    return this.#consensus<void>(through, (node) => this.#denial(through, node) ?? refusal(make(node)), {
      kind,
      clusterId: through.clusterId,
      target,
    });
  }

  probePeer(to: Endpoint) {
    return this.#call(to.peerUrl, TIMING.greetTimeoutMs, (node) =>
      node.group.clusterId === to.clusterId
        ? node.known.map(({ id }) => id)
        : new EtcdError('stranger', `${to.peerUrl} is of another cluster`),
    );
  }

  async probeClient(to: Endpoint) {
    const answer = await orError(this.#client(to, () => true));
    if (!(answer instanceof EtcdError)) return undefined;
    if (answer.kind === 'stranger') return 'stranger';
    return answer.message.endsWith('refused') ? 'refused' : 'unanswered';
  }

  listedUrl(through: Endpoint, id: string) {
    return this.#call(through.peerUrl, TIMING.greetTimeoutMs, (node) =>
      node.group.clusterId === through.clusterId
        ? node.known.find((member) => member.id === id)?.peerUrl
        : new EtcdError('stranger', `${through.peerUrl} is of another cluster`),
    );
  }

  activePeers(of: Endpoint) {
    return this.#client(of, (node) => node.group.activePeersOf(node));
  }

  fence(through: Endpoint, id: string) {
    return this.#consensus<void>(through, ({ group }) => {
      group.data.fences = [...new Set([...group.data.fences, id])];
      group.replicate();
    });
  }

  onHangUp(listener: () => void) {
    const tell = (node: Node) =>
      this.#network.routed(this.#host, node.host) && this.#process.after(1, listener);
    const forget = () => void this.#network.onHangUp.delete(tell);
    this.#network.onHangUp.add(tell);
    this.#process.onDeath(forget);
    return forget;
  }

  status(of: Endpoint) {
    const statusOf = (node: Node) => ({
      version: node.version,
      leader: node.group.inTouch(node) ? node.group.leader.id : undefined,
      learner: isLearner(node),
      term: node.group.term,
      raftIndex: node.group.history.length,
      dbBytes: node.copy.fileBytes,
      dbBytesInUse: Math.min(node.copy.fileBytes, node.group.data.usedBytes),
      revision: node.copy.revision,
      downgrading: node.group.data.downgradeTo === undefined ? undefined : (true as const),
      alarms: [
        ...node.copy.alarms.map((memberId) => ({ kind: 'NOSPACE', memberId })),
        ...(node.copy.corruptAlarm ? [{ kind: 'CORRUPT', memberId: '0' }] : []),
        ...(node.copy.fences ?? []).map((memberId) => ({ kind: 'CORRUPT', memberId })),
      ],
    });
    return this.#client(
      of,
      (node) => (guardsStatus(node.version) && this.#denial(of, node)) || statusOf(node),
    );
  }

  read(through: Endpoint) {
    return this.#consensus(through, (node) => this.#denial(through, node)?.reason);
  }

  members(through: Endpoint) {
    return this.#client(through, (node) =>
      isLearner(node) ? refusal('rpc not supported for learner') : node.known,
    );
  }

  addLearner(through: Endpoint, peerUrl: string) {
    return this.#change(through, 'add-learner', peerUrl, (node) => node.group.addLearner(node, peerUrl));
  }

  promote(through: Endpoint, id: string) {
    return this.#change(through, 'promote', id, (node) => node.group.promote(id));
  }

  remove(through: Endpoint, id: string) {
    return this.#change(through, 'remove', id, (node) => node.group.remove(node, id));
  }

  updatePeer(through: Endpoint, id: string, peerUrl: string) {
    return this.#change(through, 'update-peer', id, (node) => node.group.updatePeer(id, peerUrl));
  }

  flush(through: Endpoint) {
    return this.read(through);
  }

  moveLeader(leader: Endpoint, toId: string) {
    return this.#consensus<void>(leader, (node) => refusal(node.group.moveLeader(node, toId)));
  }

  openWatch(member: Endpoint) {
    return this.#client(member, (node) => {
      node.watched = true;
      return () => {
        node.watched = false;
      };
    });
  }

  versions(of: Endpoint) {
    return this.#call(of.peerUrl, TIMING.probeTimeoutMs, ({ version, copy }) => ({
      server: minorVersion(version),
      cluster: copy.minor || undefined,
    }));
  }

  enableDowngrade(through: Endpoint, minor: number) {
    return this.#consensus<void>(through, ({ group }) => {
      if (group.data.minor !== minor + 1) return refusal('invalid downgrade target version');
      group.data.downgradeTo = minor;
      group.settle();
    });
  }

  cancelDowngrade(through: Endpoint) {
    return this.#consensus<void>(through, ({ group }) => {
      group.data.downgradeTo = undefined;
      group.settle();
    });
  }

  compact(through: Endpoint) {
    return this.#consensus<void>(through, ({ group }) => group.data.compact());
  }

  hash(member: Endpoint, revision: number) {
    const hashOf = ({ copy }: Node) =>
      revision > copy.revision
        ? refusal('mvcc: required revision is a future revision')
        : {
            hash: `${revision || copy.revision}${copy.flaw ?? ''}`,
            revision: copy.revision,
            compactRevision: 0,
          };
    return this.#client(member, (node) => this.#denial(member, node) ?? hashOf(node));
  }

  disarm(through: Endpoint, id: string, alarm = 'NOSPACE') {
    return this.#consensus<void>(through, ({ group }) => {
      if (group.data.fences.includes(id))
        group.data.fences = group.data.fences.filter((other) => other !== id);
      else if (alarm === 'CORRUPT') group.data.corruptAlarm = false;
      else group.data.disarm(id);
      group.replicate();
    });
  }

  /** Once a defrag has begun, it continues even if the caller goes away. */
  async defragment(member: Endpoint, signal: AbortSignal) {
    const { time, dice } = this.#network;
    const node = await this.#client(member, (node) => {
      const denial = this.#denial(member, node);
      if (denial) return denial;
      for (const watcher of this.#watchers) watcher.defragmenting?.(this.#host, node);
      node.defragmenting = true;
      node.group.settle();
      time.after(dice.chance(0.2) ? dice.between(1000, 8000) : dice.between(5, 200), () => {
        node.defragmenting = false;
        if (node.group.nodes.has(node)) node.copy.fileBytes = node.group.data.usedBytes;
        node.group.settle();
      });
      return node;
    });
    await this.#process.pending<void>((resolve, reject) => {
      const look = () => {
        const gone = signal.aborted || !node.group.nodes.has(node);
        if (!gone && (node.defragmenting || node.frozen)) return;
        node.group.waiters.delete(look);
        signal.removeEventListener('abort', look);
        if (gone) reject(new EtcdError('unreachable', `${member.clientUrl}: the call was cut short`));
        else resolve();
      };
      node.group.waiters.add(look);
      signal.addEventListener('abort', look);
      look();
    });
  }

  /** The model counts writes, so each revision has no events. The watch fails with its member, as a real one does. */
  async *watch(of: Endpoint, from: number, signal: AbortSignal) {
    for (let next = from; !signal.aborted; await sleep(this.#process, WATCH_POLL_MS, signal)) {
      const newest = await this.#client(of, (node) => this.#denial(of, node) ?? node.copy.revision);
      const revisions = Array.from({ length: newest + 1 - next }, () => next++);
      yield revisions.map((revision) => ({ revision, late: false, events: [], leases: [] }));
    }
  }

  async authRevision() {
    return undefined;
  }

  /** Any member that serves gives a snapshot of its own copy, however far behind that is. */
  async *snapshot(of: Endpoint) {
    const take = ({ group: { clusterId }, copy: { revision, alarms } }: Node) =>
      snapshotOf({ clusterId, revision, alarms }, this.#network.snapshotPages);
    const bytes = await this.#client(of, (node) => this.#denial(of, node) ?? take(node));
    const half = bytes.length >> 1;
    yield bytes.subarray(0, half);
    yield await this.#client(of, () => bytes.subarray(half));
  }
}
