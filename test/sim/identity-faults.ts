import { SimHost } from './fakes/host.ts';
import type { Fault } from './faults.ts';
import { judgeCopy } from './judges/copy.ts';
import type { World } from './world.ts';

export const DAY_MS = 86_400_000;
const WATCH_MS = 100;

/** Returns whether all of a host's members run, so that a copy of the host must not start any of them. */
function runsAllMembers({ records, running }: SimHost) {
  const active = [...records.values()].filter(({ retired }) => !retired);
  const runs = ({ assignment: { member, intent }, hasStarted }) =>
    intent === 'run' && hasStarted && running.get(member)?.node?.frozen === false;
  return active.length > 0 && active.every(runs);
}

/**
 * Boots a copy of a machine's disks at another address. The copy is powered off once a member on the original stops.
 */
export function bootCopy(world: World, original: SimHost, { onBus = true } = {}) {
  const copy = new SimHost(original.name, world.newAddress(), world.network);
  Object.assign(
    copy,
    structuredClone({ agentId: original.agentId, records: original.records, volume: original.volume }),
  );
  // A copy that lacks the certificates asks for some at once.
  if (world.dice.chance(0.5)) copy.certificates = new Map(original.certificates);
  copy.programs.installed = original.programs.installed;
  const name = `${original.name}-copy`;
  if (onBus) world.offBus.delete(name);
  else world.offBus.add(name);
  copy.powerOn();
  judgeCopy(world, copy);
  const { process } = world.spawn(name, copy);
  const powerOff = () => {
    process.kill();
    copy.powerOff();
  };
  const watch = () => (copy.on && runsAllMembers(original) ? world.time.after(WATCH_MS, watch) : powerOff());
  watch();
  world.watchers.push({ exited: (host) => host === original && powerOff() });
  return powerOff;
}

/** Shifts the wall clocks of some services, and returns a function that shifts them back. */
export function jumpClocks(world: World, names: string[], byMs: number) {
  const step = (ms: number) => {
    for (const name of names) {
      const skewMs = (world.skews.get(name) ?? 0) + ms;
      world.skews.set(name, skewMs);
      Object.assign(world.processes.get(name), { skewMs, jumpedAt: world.time.now });
    }
  };
  step(byMs);
  return () => step(-byMs);
}

/** Faults that mislead a machine about its identity, the time, or which incarnation of a cluster is current. */
export const IDENTITY_FAULTS = {
  cloneHost(world) {
    const original = world.dice.pick([...world.hosts.values()].filter(runsAllMembers));
    const onBus = world.dice.chance(0.7);
    return (
      original && [
        `a copy of ${original.name} boots${onBus ? '' : ' with no bus'}`,
        bootCopy(world, original, { onBus }),
      ]
    );
  },
  clockJump(world) {
    const all = [...world.processes.keys()];
    const server = all.filter((name) => !world.hosts.has(name));
    const names = world.dice.pick([all, all, server, [world.dice.pick(all)]]);
    const days = world.dice.pick([30, 200, 200, 500, -200, -500]);
    return [`the clocks of ${names} are off by ${days} days`, jumpClocks(world, names, days * DAY_MS)];
  },
  bootOffBus(world) {
    const off = [...world.hosts.values()].filter(({ on }) => !on).map(({ name }) => name);
    if (off.length === 0) return undefined;
    for (const name of off) {
      world.cutFromBus(name);
      world.boot(name);
    }
    return [`${off} boot with no bus`, () => off.map((name) => world.offBus.delete(name))];
  },
} satisfies Record<string, Fault>;

export const IDENTITY_WEIGHTS: Record<keyof typeof IDENTITY_FAULTS, number> = {
  cloneHost: 1.5,
  clockJump: 1,
  bootOffBus: 2,
};
