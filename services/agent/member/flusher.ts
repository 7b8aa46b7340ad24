import type { JoinedAssignment } from '../../../shared/contracts/assignment.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { firstToAnswer, orError } from '../../../shared/etcd/client.ts';
import { peerEndpoints } from '../../../shared/execution/endpoints.ts';
import type { AgentDeps } from '../deps.ts';
import type { EtcdProcess } from '../ports.ts';

/**
 * Has the voters commit an empty entry periodically while a started member does not serve. After it receives a
 * snapshot, etcd considers itself too far behind to announce itself until it applies one more entry, and an idle
 * cluster produces none.
 */
export class Flusher {
  readonly #deps: AgentDeps;
  #next: { process: EtcdProcess; at: number } | undefined;

  constructor(deps: AgentDeps) {
    this.#deps = deps;
  }

  /** Does not wait for its calls, so that the member's probes are not delayed. */
  flushIfDue(assignment: JoinedAssignment, process: EtcdProcess): void {
    const { clock, etcd } = this.#deps;
    const isNewProcess = this.#next?.process !== process;
    if (!isNewProcess && clock.now() < (this.#next?.at ?? 0)) return;
    this.#next = { process, at: clock.now() + TIMING.flushIntervalMs };
    if (isNewProcess) return;
    const others = peerEndpoints(assignment).filter(({ id }) => id !== assignment.identity.memberId);
    void firstToAnswer(etcd, others, 1).then(([voter]) => voter && orError(etcd.flush(voter)));
  }
}
