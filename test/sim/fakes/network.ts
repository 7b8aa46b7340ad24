import type { Notice } from '../../../shared/contracts/predecessors.ts';
import type { Dice } from './dice.ts';
import type { Group, Node } from './raft.ts';
import type { Time } from './time.ts';

/** What lies between etcd processes and the agents that call them. */
export class Network {
  readonly time: Time;
  readonly dice: Dice;
  readonly groups = new Map<string, Group>();
  /** By client URL and by peer URL. */
  readonly listeners = new Map<string, Node>();
  /** The host that has each address. One that is off has none, and is silent where a live one refuses. */
  readonly owners = new Map<string, string>();
  /** The agents that listen on the client URL of a member that they have yet to start. */
  readonly noticeListeners = new Map<
    string,
    (notices: Notice[], clientCa: string | undefined, from: string) => void
  >();
  readonly onHangUp = new Set<(node: Node) => void>();
  /** How likely a call that changes something is to be lost, or to lose its answer. */
  turbulence = 0;
  /** How large the snapshots of its clusters are. */
  snapshotPages = 1;
  readonly #cuts = new Set<string>();

  constructor(time: Time, dice: Dice) {
    this.time = time;
    this.dice = dice;
  }

  routed = (a: string, b: string) =>
    a === b || this.#cuts.size === 0 || !this.#cuts.has(a < b ? `${a} ${b}` : `${b} ${a}`);

  setCut(pairs: string[][], cut: boolean) {
    for (const pair of pairs) this.#cuts[cut ? 'add' : 'delete'](pair.toSorted().join(' '));
    for (const group of this.groups.values()) group.settle();
  }

  attach(node: Node) {
    this.listeners.set(node.peerUrl, node).set(node.clientUrl, node);
    node.group.nodes.add(node);
    node.group.settle();
  }

  detach(node: Node) {
    for (const url of [node.peerUrl, node.clientUrl]) this.listeners.delete(url);
    node.group.leave(node);
    for (const listener of this.onHangUp) listener(node);
  }
}
