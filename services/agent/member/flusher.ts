import type { JoinedAssignment } from '../../../shared/contracts/assignment.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { firstToAnswer, orError } from '../../../shared/etcd/client.ts';
import { peerEndpoints } from '../../../shared/execution/endpoints.ts';
import type { AgentDeps } from '../deps.ts';
import type { EtcdProcess } from '../ports.ts';

/**
 * Has the voters commit an empty entry now and then, while a member that has started does not serve. A member that has
 * been sent a snapshot takes itself for too far behind to announce itself, until it has applied one more entry. In an
 * idle cluster none would come.
 */
export class Flusher {
  readonly #deps: AgentDeps;
  #next: { process: EtcdProcess; at: number } | undefined;

  constructor(deps: AgentDeps) {
    this.#deps = deps;
  }

  /** It waits for no call, so that the member's probes keep their pace. */
  flushIfDue(assignment: JoinedAssignment, process: EtcdProcess): void {
    const { clock, etcd } = this.#deps;
    const isFirstLook = this.#next?.process !== process;
    if (!isFirstLook && clock.now() < (this.#next?.at ?? 0)) return;
    this.#next = { process, at: clock.now() + TIMING.flushIntervalMs };
    if (isFirstLook) return;
    const others = peerEndpoints(assignment).filter(({ id }) => id !== assignment.identity.memberId);
    void firstToAnswer(etcd, others, 1).then(([voter]) => voter && orError(etcd.flush(voter)));
  }
}
