import type { Notice } from '../../../shared/contracts/predecessors.ts';
import type { MemberListEntry } from '../../../shared/contracts/report.ts';
import { minorVersion } from '../../../shared/etcd/version.ts';
import { Auth } from './auth.ts';
import { type Copy, Keyspace } from './data.ts';
import type { Dice } from './dice.ts';
import type { Time } from './time.ts';

/** How long a connection must have lasted before etcd counts it for a membership change. */
const SETTLED_MS = 5000;

const majority = (voters: number) => (voters >> 1) + 1;

/** One running etcd process. */
export interface Node {
  host: string;
  id: string;
  group: Group;
  peerUrl: string;
  clientUrl: string;
  version: string;
  copy: Copy;
  frozen: boolean;
  /** While it defragments, a member votes but answers no client. */
  defragmenting?: boolean;
  /** Whether it has been asked to stop. It then takes no new call, but votes until its clients' streams have ended. */
  closing?: boolean;
  /** An agent has a watch open on it, so it goes on voting for a while when it is told to stop. */
  watched?: boolean;
  thawedAt?: number;
  /** Whether it has caught up once, and so serves its client port. */
  ready: boolean;
  /** How long it takes to catch up once it is connected to a leader. */
  catchUpMs: number;
  catchingUp?: boolean;
  /** Its own copy of the member list. */
  known: MemberListEntry[];
  clientCa?: string;
  /** Returns the notices in its certificate or, with no TLS, in its command line. */
  notices?(): Notice[];
  /** Called when the member learns that it was removed. */
  expel(): void;
}

/** The true state of a cluster from `at` until the next change. */
export interface Moment {
  at: number;
  members: MemberListEntry[];
  /** The ids of the leader and of the serving members connected to it. The list is empty if there is no quorum. */
  inTouch: string[];
  leader: string | undefined;
}

/**
 * Models one etcd cluster: who is listed, who leads, and which changes are refused. It has the rules of etcd 3.4,
 * including the dangerous ones, so nothing here stops a change that costs the quorum.
 */
export class Group {
  readonly clusterId: string;
  /** The incarnation under which the cluster was founded. */
  readonly token: string;
  members: MemberListEntry[];
  leader: Node | undefined;
  term = 1;
  readonly data = new Keyspace();
  readonly auth = new Auth();
  readonly nodes = new Set<Node>();
  readonly removed = new Set<string>();
  readonly history: Moment[] = [];
  /** Calls that hang until something changes. */
  readonly waiters = new Set<() => void>();
  readonly #time: Time;
  readonly #dice: Dice;
  readonly #routed: (a: string, b: string) => boolean;
  /** When each pair of members connected, and when it lost the connection. etcd is slow to notice a silent peer. */
  readonly #links = new Map<string, { since: number; lostAt?: number }>();
  #electing = false;

  constructor(
    clusterId: string,
    token: string,
    founders: MemberListEntry[],
    time: Time,
    dice: Dice,
    routed: (a: string, b: string) => boolean,
  ) {
    this.clusterId = clusterId;
    this.token = token;
    this.members = founders;
    this.#time = time;
    this.#dice = dice;
    this.#routed = routed;
  }

  get voters() {
    return this.members.filter(({ learner }) => !learner);
  }

  entryOf(id: string) {
    return this.members.find((member) => member.id === id);
  }

  nodeOf(id: string) {
    return [...this.nodes].find((node) => node.id === id);
  }

  /** Either side may dial, so two members are linked if at least one of their registered addresses is still right. */
  #linked(a: Node, b: Node) {
    const findable = (node: Node) => this.entryOf(node.id)?.peerUrl === node.peerUrl;
    return (
      !a.frozen && !b.frozen && (a === b || (this.#routed(a.host, b.host) && (findable(a) || findable(b))))
    );
  }

  /** Returns the ids of the members to which a node has a connection. */
  activePeersOf(node: Node) {
    return this.members
      .map(({ id }) => id)
      .filter((id) => id !== node.id && this.#connectedMs(node, id) >= 0);
  }

  #couldLead(node: Node) {
    const votes = [...this.nodes].filter(
      (other) => this.entryOf(other.id)?.learner === false && this.#linked(node, other),
    );
    return this.nodes.has(node) && votes.includes(node) && votes.length >= majority(this.voters.length);
  }

  inTouch(node: Node) {
    return (
      this.leader !== undefined &&
      this.nodes.has(node) &&
      !this.removed.has(node.id) &&
      this.#linked(node, this.leader)
    );
  }

  /** Works out what follows from a change of nodes, members or network. */
  settle() {
    const { now } = this.#time;
    if (this.leader && !this.#couldLead(this.leader)) this.leader = undefined;
    if (!this.leader && !this.#electing && [...this.nodes].some((node) => this.#couldLead(node)))
      this.#elect();
    for (const node of this.nodes) {
      for (const other of this.nodes) this.#noteLink(node, other, now);
      if (
        this.removed.has(node.id) &&
        [...this.nodes].some((other) => other !== node && this.#linked(node, other))
      )
        node.expel();
      if (this.inTouch(node) && !node.ready) this.#catchUp(node);
      if (this.inTouch(node) && node.ready) node.known = this.members;
    }
    const serving = this.#serving();
    // The leader sets the cluster's version only once it has reached every member.
    if (serving.length === this.members.length)
      this.data.agreeOn(serving.map(({ version }) => minorVersion(version)));
    this.replicate();
    const inTouch = serving
      .filter(({ defragmenting, closing }) => !defragmenting && !closing)
      .map(({ id }) => id);
    this.history.push({ at: now, members: this.members, inTouch, leader: this.leader?.id });
    for (const retry of [...this.waiters]) retry();
  }

  #serving() {
    return [...this.nodes].filter((node) => this.inTouch(node) && node.ready);
  }

  /** Makes a client's write, and returns whether it is acknowledged. */
  write() {
    const serving = this.#serving();
    const votes = serving.filter(({ id }) => !this.entryOf(id).learner);
    const acknowledged = votes.length >= majority(this.voters.length) && this.data.write(serving);
    this.replicate();
    return acknowledged;
  }

  replicate() {
    for (const { copy } of this.#serving()) this.data.replicate(copy, this.term);
  }

  #noteLink(a: Node, b: Node, now: number) {
    const key = `${a.id} ${b.id}`;
    const link = this.#links.get(key);
    if (!this.#linked(a, b)) {
      if (link) link.lostAt ??= now;
    } else if (!link || now - (link.lostAt ?? now) > SETTLED_MS) this.#links.set(key, { since: now });
    else link.lostAt = undefined;
  }

  /** A process that exits closes its connections, which its peers see at once. */
  leave(node: Node) {
    this.nodes.delete(node);
    for (const key of this.#links.keys()) if (key.includes(node.id)) this.#links.delete(key);
    this.settle();
  }

  #elect() {
    this.#electing = true;
    this.#time.after(this.term === 1 ? this.#dice.between(100, 1000) : this.#dice.between(1000, 2000), () => {
      this.#electing = false;
      this.#crown(this.#dice.pick([...this.nodes].filter((node) => this.#couldLead(node))));
    });
  }

  #crown(node: Node | undefined) {
    this.leader = node;
    if (node) this.term++;
    this.settle();
  }

  #catchUp(node: Node) {
    if (node.catchingUp) return;
    node.catchingUp = true;
    this.#time.after(node.catchUpMs, () => {
      node.catchingUp = false;
      if (!this.inTouch(node)) return;
      node.ready = true;
      // A new member is sent the leader's database.
      if (this.entryOf(node.id)?.name === '') node.copy.flaw = this.leader.copy.flaw;
      this.#change(node.id, { name: node.host, clientUrl: node.clientUrl });
    });
  }

  #change(id: string, change: Partial<MemberListEntry>) {
    this.#commit(this.members.map((member) => (member.id === id ? { ...member, ...change } : member)));
  }

  /** The old quorum commits a change, so its members learn of the change even if it leaves them without a quorum. */
  #commit(members: MemberListEntry[]) {
    for (const node of this.nodes) if (this.inTouch(node) && node.ready) node.known = members;
    this.members = members;
    this.settle();
  }

  /** Returns for how long `node` believes that it has been connected to a member, or -1 if it is not connected. */
  #connectedMs(node: Node, id: string) {
    const link = this.#links.get(`${node.id} ${id}`);
    const { now } = this.#time;
    if (id === node.id) return Infinity;
    return !link || now - (link.lostAt ?? now) > SETTLED_MS ? -1 : now - link.since;
  }

  // This and the following changes return etcd's refusal, or undefined if they succeed.

  addLearner(through: Node, peerUrl: string) {
    if (this.voters.some(({ id }) => this.#connectedMs(through, id) < SETTLED_MS)) return 'unhealthy cluster';
    if (this.members.some((member) => member.peerUrl === peerUrl)) return 'Peer URLs already exists';
    if (this.members.some(({ learner }) => learner)) return 'too many learner members in cluster';
    this.members = [
      ...this.members,
      { id: BigInt(`0x${this.#dice.id()}`).toString(16), name: '', peerUrl, learner: true },
    ];
    return void this.settle();
  }

  promote(id: string) {
    const entry = this.entryOf(id);
    if (!entry) return 'member not found';
    if (!entry.learner) return 'can only promote a learner member';
    // Having caught up once is enough: etcd does not check that the learner is still alive.
    if (entry.name === '') return 'can only promote a learner member which is in sync with leader';
    return void this.#change(id, { learner: false });
  }

  remove(through: Node, id: string) {
    const entry = this.entryOf(id);
    if (!entry) return 'member not found';
    if (!entry.learner) {
      if (this.voters.length === 1) return 're-configuration failed due to not enough started members';
      const settled = this.voters.filter(
        (voter) => this.#connectedMs(through, voter.id) >= SETTLED_MS,
      ).length;
      if (this.#connectedMs(through, id) >= 0 && settled - 1 < majority(this.voters.length - 1))
        return 'unhealthy cluster';
    }
    this.removed.add(id);
    return void this.#commit(this.members.filter((member) => member !== entry));
  }

  updatePeer(id: string, peerUrl: string) {
    if (!this.entryOf(id)) return 'member not found';
    if (this.members.some((member) => member.id !== id && member.peerUrl === peerUrl))
      return 'Peer URLs already exists';
    // As in etcd before 3.5.31, this also makes a voter of a learner.
    return void this.#change(id, { peerUrl, learner: false });
  }

  moveLeader(through: Node, id: string) {
    if (through !== this.leader) return 'not leader';
    if (this.entryOf(id)?.learner !== false) return 'bad leader transferee';
    const heir = this.nodeOf(id);
    if (!heir || !this.inTouch(heir)) return 'request timed out';
    return void this.#crown(heir);
  }
}
