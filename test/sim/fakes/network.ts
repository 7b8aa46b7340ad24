import type { Notice } from '../../../shared/contracts/predecessors.ts';
import type { Dice } from './dice.ts';
import type { Group, Node } from './raft.ts';
import type { Time } from './time.ts';

/** The simulated network between etcd processes and the agents that call them. */
export class Network {
  readonly time: Time;
  readonly dice: Dice;
  readonly groups = new Map<string, Group>();
  /** The running etcd processes, by client URL and by peer URL. */
  readonly listeners = new Map<string, Node>();
  /** The host at each address. A host that is off is not listed, so calls to it time out and are not refused. */
  readonly owners = new Map<string, string>();
  /** The agents that listen on the client URL of a member that they have yet to start. */
  readonly noticeListeners = new Map<
    string,
    (notices: Notice[], clientCa: string | undefined, from: string) => void
  >();
  readonly onHangUp = new Set<(node: Node) => void>();
  /** The probability that a call which changes something is lost, is delayed or loses its answer. */
  turbulence = 0;
  /** The number of pages in each snapshot. */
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
