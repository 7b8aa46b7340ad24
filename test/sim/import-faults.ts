import type { Fault } from './faults.ts';
import type { World } from './world.ts';

const anySupervisor = ({ dice, hosts }: World) =>
  dice.pick([...hosts.values()].flatMap(({ old }) => old ?? []));

/** Faults of a cluster that is being imported. */
export const IMPORT_FAULTS = {
  killRoot(world) {
    const { root } = anySupervisor(world);
    if (!root?.alive) return undefined;
    const kill = () => {
      world.note('fault', `${root.name} is killed`);
      root.kill();
    };
    root.trap(Math.ceil(world.dice.between(0, 12)), kill);
    return [`${root.name} will be killed`, () => (world.dice.chance(0.5) ? root.disarm() : kill())];
  },
  failUnderAgent(world) {
    const old = anySupervisor(world);
    old.failsUnderAgentMs = world.dice.pick([20, 300, 1500]);
    const end = () => Object.assign(old, { failsUnderAgentMs: undefined });
    return [`etcd on ${old.host.name} exits if its agent starts it`, end];
  },
  changeConfiguration(world) {
    const old = anySupervisor(world);
    old.digest = world.dice.id();
    return [`the old etcd on ${old.host.name} gets another configuration`];
  },
} satisfies Record<string, Fault>;

export const IMPORT_WEIGHTS: Record<keyof typeof IMPORT_FAULTS, number> = {
  killRoot: 5,
  failUnderAgent: 4,
  changeConfiguration: 1,
};
