import type { SimHost } from './fakes/host.ts';
import { NEW, OLD } from './fakes/programs.ts';
import type { Fault } from './faults.ts';
import type { World } from './world.ts';

const anyGroup = ({ dice, network }: World) =>
  dice.pick([...network.groups.values()].filter(({ leader }) => leader));

/** Returns a fault that is switched on for one random host, and later switched off. */
const onHost =
  (what: string, set: (host: SimHost, on: boolean, world: World) => unknown): Fault =>
  (world) => {
    const host = world.dice.pick([...world.hosts.values()]);
    set(host, true, world);
    return [`${host.name} ${what}`, () => void set(host, false, world)];
  };

/** Faults in binaries, disks and snapshots, and faults that call for a recovery. */
export const MAINTENANCE_FAULTS = {
  replaceBinary: onHost(`has its etcd replaced by ${NEW}`, ({ programs }, on) =>
    Object.assign(programs, { installed: on ? [NEW] : [NEW, OLD], wasReplaced: true }),
  ),
  breakBinary: onHost(`has an etcd ${NEW} that keeps exiting`, ({ programs }, on, { dice }) =>
    Object.assign(programs, { broken: on ? { version: NEW, afterMs: dice.pick([20, 20, 700]) } : undefined }),
  ),
  crowdDisk: onHost('has no room to defragment', (host, on) =>
    Object.assign(host, { roomToDefragment: !on }),
  ),
  slowRestore: onHost('restores slowly', (host, on, { dice }) =>
    Object.assign(host, { restoreMs: on ? dice.between(200, 6000) : 30 }),
  ),
  oldTool: onHost('cannot raise a revision', (host, on) =>
    Object.assign(host, { restoreTool: on ? 'plain' : 'bumping' }),
  ),
  fillQuota(world) {
    const group = anyGroup(world);
    group?.data.fill();
    return group && [`clients use up the quota of ${group.clusterId}`];
  },
  loseStorage({ storage }) {
    storage.mounted = false;
    return ['the snapshots are out of reach', () => Object.assign(storage, { mounted: true })];
  },
  rot({ storage, dice }) {
    const file = dice.pick(storage.files);
    const flip = () => {
      file.bytes[100] ^= 1;
    };
    if (file) flip();
    return file && [`snapshot ${file.snapshot.id} reads back with a wrong bit`, flip];
  },
  loseMajority(world) {
    const { dice, network } = world;
    const voters = anyGroup(world)?.voters.map(({ name }) => name);
    if (!voters) return undefined;
    const lost = dice.some(voters, Math.ceil(voters.length / 2)).filter((name) => world.hosts.get(name)?.on);
    if (dice.chance(0.7)) {
      for (const name of lost) world.powerOff(name);
      return [`${lost} go off`, () => lost.map((name) => world.boot(name))];
    }
    // The lost hosts may keep a quorum among themselves, which nobody else can see.
    const pairs = lost.flatMap((a) =>
      [...world.hosts.keys()].flatMap((b) => (lost.includes(b) ? [] : [[a, b]])),
    );
    network.setCut(pairs, true);
    for (const name of lost) world.cutFromBus(name);
    const heal = () => {
      network.setCut(pairs, false);
      for (const name of lost) world.offBus.delete(name);
    };
    return [`${lost} are cut off from all others`, heal];
  },
} satisfies Record<string, Fault>;

export const MAINTENANCE_WEIGHTS: Record<keyof typeof MAINTENANCE_FAULTS, number> = {
  replaceBinary: 2,
  breakBinary: 3,
  crowdDisk: 0.5,
  slowRestore: 2,
  oldTool: 0.5,
  fillQuota: 1.5,
  loseStorage: 1,
  rot: 1,
  loseMajority: 1,
};
