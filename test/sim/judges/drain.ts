import type { Assignment } from '../../../shared/contracts/assignment.ts';
import type { Damage } from '../faults.ts';
import type { Command, Operator } from '../operator.ts';
import type { World } from '../world.ts';
import { isReleased, onLog } from './truth.ts';

const RULE = 'no etcd runs on a drained host';

/** Checks that no etcd runs on a host from when its drain is reported as done until somebody asks for an undrain. */
export function judgeDrains(world: World, operator: Operator, damage: Damage) {
  /** The agent that was on each drained host. */
  const drained = new Map<string, string>();
  /** The undrains that have been sent, each with the time of its answer. One with no answer may still take effect. */
  const undrains = new Map<Command, number>();
  /** The incarnations of the clusters and members that have ended. Their hosts stop them once they learn of it. */
  const ended = new Set<string>();
  const incarnations = new Map<string, string>();
  onLog(world, ({ cluster, incarnation, events = [] }) => {
    for (const { type, member } of events) {
      if (type === 'cluster.destroyed') ended.add(incarnation);
      if (type === 'cluster.restored') ended.add(incarnations.get(cluster));
      if (type === 'membership.departed') ended.add(member);
      incarnations.set(cluster, incarnation);
    }
  });

  function judge(host: string, { member, incarnation, cluster }: Assignment, what: string) {
    if (drained.get(host) !== world.hosts.get(host)?.agentId || !drained.has(host)) return;
    if (damage.logLostAt !== undefined || ended.has(member) || ended.has(incarnation)) return;
    if (!isReleased(world, incarnation)) world.violate(RULE, `${host} ${what} etcd of ${cluster}`);
  }

  function toldDone({ verb, target, sentAt, body }: Command) {
    if (verb !== 'drain' || body.dryRun) return;
    if ([...undrains].some(([undrain, answeredAt]) => undrain.target === target && answeredAt >= sentAt))
      return;
    const host = world.hosts.get(target);
    drained.set(target, host.agentId);
    for (const { assignment } of host.running.values()) judge(target, assignment, 'still runs');
  }

  operator.watchers.push({
    sending(command) {
      if (command.verb !== 'undrain') return;
      undrains.set(command, Infinity);
      drained.delete(command.target);
    },
    accepted(command, { done }) {
      if (undrains.has(command)) undrains.set(command, world.time.now);
      if (done) toldDone(command);
    },
    done: toldDone,
  });
  world.watchers.push({ launching: ({ name }, assignment) => judge(name, assignment, 'starts') });
}
