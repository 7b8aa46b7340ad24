import { clientUrlOf, peerUrlOf } from '../../../shared/contracts/address.ts';
import type { Assignment } from '../../../shared/contracts/assignment.ts';
import type { Reason } from '../../../shared/contracts/errors.ts';
import type { Predecessor } from '../../../shared/contracts/predecessors.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { type Endpoint, EtcdError, orError } from '../../../shared/etcd/client.ts';
import { fenceIdOf } from '../../../shared/etcd/ids.ts';
import type { AgentDeps } from '../deps.ts';

/**
 * Keeps the members of a cluster's earlier incarnations from serving. They cannot know where this one runs, so its
 * agents go to them: with a notice for an agent that is about to start one, and with an alarm for one that runs.
 */
export class Fencer {
  readonly #deps: AgentDeps;
  /** By the etcd id of an old member. */
  readonly #known = new Map<string, { since: number; isBusy: boolean; finding?: Reason }>();

  constructor(deps: AgentDeps) {
    this.#deps = deps;
  }

  warnings(): Reason[] {
    return [...this.#known.values()].flatMap(({ finding }) => finding ?? []);
  }

  /** Makes one round, and waits for none of it, so that a host that is off delays nothing. Says whether any is left. */
  round(assignment: Assignment): boolean {
    const { clock, machine } = this.#deps;
    const { member: caller, intent } = assignment;
    const predecessors = intent === 'run' || intent === 'stop' ? (assignment.predecessors ?? []) : [];
    const targets = predecessors.flatMap((predecessor) =>
      predecessor.unaccounted
        .filter(({ host }) => host !== machine.host)
        .map(({ host, id, placement }) => {
          const { clusterId } = predecessor;
          const urls = { clientUrl: clientUrlOf(placement), peerUrl: peerUrlOf(placement) };
          return { predecessor, old: { host, id, clusterId, caller, ...urls } };
        }),
    );
    for (const id of this.#known.keys())
      if (!targets.some(({ old }) => old.id === id)) this.#known.delete(id);
    for (const { predecessor, old } of targets) {
      const state = this.#known.get(old.id) ?? { since: clock.now(), isBusy: false };
      this.#known.set(old.id, state);
      machine.notices.send(old, predecessors);
      // The alarm would stay in the data that an ordinary restore sets aside.
      if (state.isBusy || clock.now() - state.since < TIMING.standDownMs) continue;
      state.isBusy = true;
      void this.#fence(old, predecessor, assignment).then((finding) => {
        state.finding = finding ?? state.finding;
        state.isBusy = false;
      });
    }
    return targets.length > 0;
  }

  async #fence(
    old: Endpoint,
    { incarnation }: Predecessor,
    assignment: Assignment,
  ): Promise<Reason | undefined> {
    const { etcd, log } = this.#deps;
    const { cluster } = assignment;
    const fenceId = fenceIdOf(incarnation);
    // This answers only if it is that very member of that very cluster.
    const status = await orError(etcd.status(old));
    if (status instanceof EtcdError) return undefined;
    if (!status.alarms.some(({ memberId }) => memberId === fenceId)) {
      if ((await orError(etcd.fence(old, fenceId))) instanceof EtcdError) return undefined;
      log.warn({ cluster }, `the old member on ${old.host} had a quorum, and now refuses writes`);
    }
    return {
      code: 'old-member-served',
      host: old.host,
      message: `the old member on ${old.host} had a quorum after the earlier ${cluster} had been replaced, so it may have acknowledged writes that ${cluster} lacks. Its data is under the --etcd-dir of ${old.host}`,
      hint: `An alarm now keeps it from taking writes. Once the agent on ${old.host} reaches the bus, this warning names the folder.`,
    };
  }
}
