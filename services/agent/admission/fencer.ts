import { memberClientUrl, memberPeerUrl } from '../../../shared/contracts/address.ts';
import type { Assignment } from '../../../shared/contracts/assignment.ts';
import type { Reason } from '../../../shared/contracts/errors.ts';
import type { Predecessor } from '../../../shared/contracts/predecessors.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { type Endpoint, EtcdError, orError } from '../../../shared/etcd/client.ts';
import { deriveFenceId } from '../../../shared/etcd/ids.ts';
import type { AgentDeps } from '../deps.ts';

/**
 * Stops the members of a cluster's earlier incarnations from serving. They cannot know where this incarnation runs, so
 * its agents contact them: a notice stops an agent from starting one, and an alarm stops one that already runs.
 */
export class Fencer {
  readonly #deps: AgentDeps;
  /** The state of each old member, by etcd id. */
  readonly #oldMembers = new Map<string, { since: number; isBusy: boolean; finding?: Reason }>();

  constructor(deps: AgentDeps) {
    this.#deps = deps;
  }

  warnings(): Reason[] {
    return [...this.#oldMembers.values()].flatMap(({ finding }) => finding ?? []);
  }

  /** Contacts every old member without waiting, so that a dead host delays nothing. Returns whether any remain. */
  fenceAll(assignment: Assignment): boolean {
    const { clock, machine } = this.#deps;
    const { member: caller, intent } = assignment;
    const predecessors = intent === 'run' || intent === 'stop' ? (assignment.predecessors ?? []) : [];
    const targets = predecessors.flatMap((predecessor) =>
      predecessor.unaccounted
        .filter(({ host }) => host !== machine.host)
        .map(({ host, id, placement }) => {
          const { clusterId } = predecessor;
          const urls = { clientUrl: memberClientUrl(placement), peerUrl: memberPeerUrl(placement) };
          return { predecessor, old: { host, id, clusterId, caller, ...urls } };
        }),
    );
    for (const id of this.#oldMembers.keys())
      if (!targets.some(({ old }) => old.id === id)) this.#oldMembers.delete(id);
    for (const { predecessor, old } of targets) {
      const state = this.#oldMembers.get(old.id) ?? { since: clock.now(), isBusy: false };
      this.#oldMembers.set(old.id, state);
      machine.notices.send(old, predecessors);
      // The alarm is delayed, because it would otherwise end up in the data that an ordinary restore sets aside.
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
    const fenceId = deriveFenceId(incarnation);
    // This call succeeds only if both the member id and the cluster id match.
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
