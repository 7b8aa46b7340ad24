import type { SimHost } from '../fakes/host.ts';
import type { Damage } from '../faults.ts';
import type { World } from '../world.ts';
import { isResponsive, momentsSince, onLog, wasStalled } from './truth.ts';

const RULE = 'an old member does not serve if it can learn of its successor';
const SAMPLE_MS = 250;
/** This is longer than an agent waits before it starts a member from disk, and than a controller's roll call takes. */
const INFORMED_MS = 8000;
/** A successor's agent finds an old member that has a quorum within this time. */
const FENCED_MS = 2500;

/**
 * Checks that after a restore an old member neither starts nor takes a write if its host can reach the bus or a new
 * member.
 */
export function judgeSplitBrain(world: World, damage: Damage) {
  /** The successor of each incarnation that has been restored. */
  const successors = new Map<string, string>();
  onLog(world, ({ incarnation, events = [] }) => {
    const restored = events.find(({ type }) => type === 'cluster.restored');
    if (restored) successors.set(incarnation, restored.incarnation);
  });

  const isAwake = (name: string) => world.isRunning(name) && !world.processes.get(name).paused;
  const reachesController = ({ name }: SimHost) =>
    !world.offBus.has(name) &&
    [...world.processes.keys()].every(
      (other) => !other.startsWith('controller') || isResponsive(world, other),
    );
  const reachesSuccessor = (host: SimHost, successor: string) =>
    !host.hasMoved &&
    [...world.hosts.values()].find(
      (other) =>
        other !== host &&
        isAwake(other.name) &&
        world.network.routed(host.name, other.name) &&
        [...other.running.values()].some(({ assignment }) => assignment.incarnation === successor),
    )?.name;

  /** Through whom each host can learn that an incarnation has ended, and since when. */
  const sources = new Map<string, { through: unknown; since: number }>();
  const note = (key: string, through: unknown) => {
    if (!through) sources.delete(key);
    else if (sources.get(key)?.through !== through) sources.set(key, { through, since: world.time.now });
  };
  const sample = () => {
    for (const [old, successor] of successors)
      for (const host of world.hosts.values()) {
        const [on, through] = [`${host.name} ${old}`, reachesSuccessor(host, successor)];
        note(`bus ${on}`, reachesController(host));
        note(
          `agent ${on}`,
          reachesController(host) && isResponsive(world, host.name) && world.processes.get(host.name),
        );
        note(`peer ${on}`, through && world.processes.get(through));
      }
    world.time.after(SAMPLE_MS, sample);
  };
  sample();
  const couldLearn = (by: string, host: string, incarnation: string) =>
    damage.logLostAt === undefined &&
    world.time.now - (sources.get(`${by} ${host} ${incarnation}`)?.since ?? Infinity) > INFORMED_MS;

  /**
   * The agent processes under which an etcd has run. Such an agent restarts etcd after a crash without waiting again.
   */
  const restarting = new WeakSet<object>();
  world.watchers.push({
    exited: ({ name }) => world.processes.has(name) && restarting.add(world.processes.get(name)),
    launching({ name }, { incarnation }) {
      if (restarting.has(world.processes.get(name)) || wasStalled(world, name, INFORMED_MS)) return;
      const source = ['bus', 'peer'].find((by) => couldLearn(by, name, incarnation));
      if (source) world.violate(RULE, `${name} starts one, although a ${source} could have told it`);
    },
    acknowledged(group) {
      if (!successors.has(group.token)) return;
      const moments = momentsSince(group, world.time.now - FENCED_MS);
      const told = [...group.nodes].find(
        ({ id, host }) =>
          moments.every(({ inTouch }) => inTouch.includes(id)) &&
          ['agent', 'peer'].some((by) => couldLearn(by, host, group.token)),
      );
      if (told) world.violate(RULE, `the one on ${told.host} acknowledges a write`);
    },
  });
}
