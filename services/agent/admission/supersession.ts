import type { Assignment } from '../../../shared/contracts/assignment.ts';
import type { Reason } from '../../../shared/contracts/errors.ts';
import type { Notice } from '../../../shared/contracts/predecessors.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { peerEndpoints } from '../../../shared/execution/endpoints.ts';
import { memberSuperseded } from '../../../shared/reasons/clusters.ts';
import type { AgentDeps } from '../deps.ts';
import type { MemberStore } from '../member/store.ts';

/** Tracks, without a controller, whether the member's cluster has been replaced by a later incarnation. */
export class Supersession {
  readonly #store: MemberStore;
  readonly #deps: AgentDeps;
  readonly #onChange: () => void;
  /** The ids of the peers with a request in flight. */
  readonly #asking = new Set<string>();
  /** When the member last had a quorum during this run of the agent. */
  #servedAt: number | undefined;
  #storedAt = -Infinity;

  constructor(store: MemberStore, deps: AgentDeps, onChange: () => void) {
    this.#store = store;
    this.#deps = deps;
    this.#onChange = onChange;
  }

  /** Why the member is superseded. This survives reboots, and only a later decision (`adopt --keep`) clears it. */
  get reason(): Reason | undefined {
    const { assignment, superseded: known } = this.#store.record;
    if (!known || known.generation <= assignment.decision.generation) return undefined;
    return memberSuperseded(assignment.host, assignment.cluster, known.source);
  }

  /** Stores the notice that ends this member's incarnation, if there is one. */
  async applyNotices(notices: Notice[], source: string): Promise<void> {
    const { incarnation, decision } = this.#store.record.assignment;
    const notice = notices.find(
      (it) => it.incarnation === incarnation && it.generation > decision.generation,
    );
    if (!notice || this.reason) return;
    await this.#store.update({
      superseded: { generation: notice.generation, source },
      ...this.#servedAtField(),
    });
    this.#onChange();
  }

  /** Checks whether members of a successor have taken these peers' ports, with one request to a peer at a time. */
  async askPeers(isWanted: (id: string) => boolean): Promise<void> {
    const { assignment } = this.#store.record;
    const peers = peerEndpoints(assignment).filter(
      ({ id }) => id !== assignment.identity?.memberId && isWanted(id) && !this.#asking.has(id),
    );
    const asks = peers.map(async (peer) => {
      this.#asking.add(peer.id);
      const notices = await this.#deps.machine.notices.read(peer);
      this.#asking.delete(peer.id);
      await this.applyNotices(notices, `the member at ${peer.clientUrl}`);
    });
    await Promise.all(asks);
  }

  /** Notes that the member had a quorum `agoMs` ago, and stores that periodically if the control plane may not know. */
  async recordQuorum(agoMs: number, isUnconfirmed: boolean): Promise<void> {
    const now = this.#deps.clock.now();
    this.#servedAt = now - agoMs;
    if (!isUnconfirmed || this.#servedAt - this.#storedAt < TIMING.noteServiceMs) return;
    this.#storedAt = this.#servedAt;
    await this.#store.update(this.#servedAtField());
  }

  #servedAtField(): { servedAt?: string } {
    const { clock } = this.#deps;
    if (this.#servedAt === undefined) return {};
    return { servedAt: new Date(clock.wall().getTime() - (clock.now() - this.#servedAt)).toISOString() };
  }

  /** Whether the member had a quorum well after its cluster ended. It compares ages, so clocks need not agree. */
  servedAfter(endedAgoMs: number | undefined): boolean {
    const { servedAt } = { ...this.#store.record, ...this.#servedAtField() };
    if (endedAgoMs === undefined || servedAt === undefined) return false;
    return this.#deps.clock.wall().getTime() - Date.parse(servedAt) + TIMING.standDownMs < endedAgoMs;
  }

  /** Whether the member's data holds a successor's alarm. This shows that it served, even if no agent saw that. */
  async wasFenced(assignment: Assignment, folder: string | undefined): Promise<boolean> {
    const isLate = (assignment.endedAgoMs ?? 0) > TIMING.standDownMs;
    return isLate && folder !== undefined && this.#deps.machine.wasFenced(assignment, folder);
  }
}
