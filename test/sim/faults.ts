import { AUTOPILOT_FAULTS } from './autopilot-faults.ts';
import type { SimHost } from './fakes/host.ts';
import { IDENTITY_FAULTS, IDENTITY_WEIGHTS, jumpClocks } from './identity-faults.ts';
import { IMPORT_FAULTS, IMPORT_WEIGHTS } from './import-faults.ts';
import { MAINTENANCE_FAULTS, MAINTENANCE_WEIGHTS } from './maintenance-faults.ts';
import type { World } from './world.ts';

/** The lasting damage that faults have done. It excuses some things that would otherwise be violations. */
export interface Damage {
  /** Hosts whose data was destroyed, whose machine was replaced, or whose address changed. */
  hosts: Set<string>;
  /** When the log last lost entries. */
  logLostAt: number | undefined;
}

/** Starts a fault. Returns its description and a function that ends it, or undefined if it does not apply now. */
export type Fault = (world: World, damage: Damage) => [what: string, end?: () => void] | undefined;

const anyService = ({ dice, processes }: World) =>
  dice.pick([...processes.values()].filter(({ alive }) => alive));
const anyHost = ({ dice, hosts }: World) => dice.pick([...hosts.values()].filter(({ on }) => on));
const anyEtcd = ({ dice, hosts }: World) =>
  dice.pick(
    [...hosts.values()].flatMap((host) => [...host.running.values()].map((etcd) => ({ host, etcd }))),
  );

/** Returns a fault that reboots a host, and applies `change` to it while it is off. */
const whileOff =
  (what: string, change: (host: SimHost, world: World) => unknown, damaging = true): Fault =>
  (world, damage) => {
    const host = anyHost(world);
    if (!host) return undefined;
    world.powerOff(host.name);
    change(host, world);
    if (damaging) damage.hosts.add(host.name);
    return [`${host.name} goes off${what}`, () => world.boot(host.name)];
  };

function replaceMachine(host: SimHost, world: World) {
  host.agentId = world.dice.id();
  host.records = new Map();
  host.certificates = new Map();
  host.programs.forget();
  if (world.dice.chance(0.5)) host.address = world.newAddress();
}

const crashBus =
  (lose: (world: World) => number): Fault =>
  (world, damage) => {
    const { broker } = world;
    if (!broker.up) return undefined;
    const lost = lose(world);
    broker.crash();
    broker.loseTail(lost);
    if (lost > 0) damage.logLostAt = world.time.now;
    const restart = () => {
      broker.up = true;
    };
    return [
      `the bus crashes${lost > 0 ? `, and its log is left with ${broker.entries?.length} entries` : ''}`,
      restart,
    ];
  };

const FAULTS = {
  crash(world) {
    const process = anyService(world);
    const boundaries = Math.ceil(world.dice.between(0, 12));
    process?.trap(boundaries, () => {
      world.note('fault', `${process.name} crashes`);
      process.kill();
    });
    const restart = () => {
      process.disarm();
      world.start(process.name);
    };
    return process && [`${process.name} will crash within ${Math.ceil(boundaries / 2)} effects`, restart];
  },
  pause(world) {
    const process = anyService(world);
    process?.trap(Math.ceil(world.dice.between(0, 8)), () => {
      world.note('fault', `${process.name} is paused`);
      process.paused = true;
    });
    const resume = () => {
      process.disarm();
      process.resume();
    };
    return process && [`${process.name} will be paused`, resume];
  },
  killEtcd(world) {
    const { host, etcd } = anyEtcd(world) ?? {};
    host?.exit(etcd, { signal: 'SIGKILL' });
    return host && [`etcd of ${etcd.assignment.cluster} on ${host.name} is killed`];
  },
  freezeEtcd(world) {
    const node = anyEtcd(world)?.etcd.node;
    const freeze = (frozen: boolean) => {
      Object.assign(node, { frozen, thawedAt: world.time.now });
      node.group.settle();
    };
    if (node) freeze(true);
    return node && [`etcd on ${node.host} freezes`, () => freeze(false)];
  },
  partition(world) {
    const names = [...world.hosts.keys()];
    const side = world.dice.some(names, world.dice.pick([1, 1, 2]));
    const others = names.filter((name) => !side.includes(name));
    const far = world.dice.chance(0.25) ? [world.dice.pick(others)] : others;
    const pairs = side.flatMap((a) => far.map((b) => [a, b]));
    world.network.setCut(pairs, true);
    return [`etcd traffic is cut between ${side} and ${far}`, () => world.network.setCut(pairs, false)];
  },
  leaveBus(world) {
    const name = anyService(world)?.name;
    if (name) world.cutFromBus(name);
    return name && [`${name} is cut off from the bus`, () => world.offBus.delete(name)];
  },
  turbulence({ broker, network, dice }) {
    const set = (level: number) =>
      Object.assign(broker, { turbulence: level }) && Object.assign(network, { turbulence: level * 3 });
    set(dice.between(0.02, 0.2));
    return ['messages and calls are lost, doubled and delayed', () => set(0)];
  },
  skew(world) {
    const process = anyService(world);
    if (!process) return undefined;
    const byMs = Math.round(world.dice.between(-1, 1) * 3_600_000);
    jumpClocks(world, [process.name], byMs);
    return [`the clock of ${process.name} steps by ${byMs} ms`];
  },
  slowHost(world) {
    const host = anyHost(world);
    const set = (bootMs: number, catchUpMs: number) => Object.assign(host, { bootMs, catchUpMs });
    if (host) set(world.dice.between(50, 8000), world.dice.between(20, 15_000));
    return host && [`${host.name} becomes slow`, () => set(50, 20)];
  },
  powerCut: whileOff('', () => undefined, false),
  missingVolume(world) {
    const host = anyHost(world);
    if (!host) return undefined;
    world.powerOff(host.name);
    host.mounted = false;
    world.boot(host.name);
    return [`${host.name} reboots without its data volume`, () => Object.assign(host, { mounted: true })];
  },
  loseDisk: whileOff(' and loses its data', (host) => host.volume.clear()),
  moveHost: whileOff(' and gets a new address', (host, world) =>
    Object.assign(host, { address: world.newAddress() }),
  ),
  replaceWithVolume: whileOff(' and is replaced, keeping its volume', replaceMachine),
  replaceWithoutVolume: whileOff(' and is replaced by an empty machine', (host, world) => {
    replaceMachine(host, world);
    host.volume.clear();
  }),
  crashBus: crashBus(() => 0),
  loseLogTail: crashBus(({ dice }) => (dice.chance(0.15) ? Infinity : Math.ceil(dice.between(0, 12)))),
  ...IDENTITY_FAULTS,
  ...MAINTENANCE_FAULTS,
  ...IMPORT_FAULTS,
  ...AUTOPILOT_FAULTS,
} satisfies Record<string, Fault>;

type FaultName = keyof typeof FAULTS;

const WEIGHTS: Partial<Record<FaultName, number>> = {
  crash: 8,
  pause: 4,
  killEtcd: 3,
  freezeEtcd: 3,
  partition: 3,
  leaveBus: 2,
  turbulence: 3,
  skew: 1,
  slowHost: 1,
  powerCut: 3,
  missingVolume: 1,
  loseDisk: 1,
  moveHost: 1.5,
  replaceWithVolume: 0.5,
  replaceWithoutVolume: 0.5,
  crashBus: 1.5,
  loseLogTail: 1,
  ...IDENTITY_WEIGHTS,
};

/** Injects random faults, and later undoes those that can be undone. */
export class FaultInjector {
  readonly damage: Damage = { hosts: new Set(), logLostAt: undefined };
  strikes = 0;
  readonly #world: World;
  readonly #weights: Record<FaultName, number>;
  readonly #active = new Set<() => void>();

  /** Each run leaves out some kinds of fault, so that the others are explored more deeply. */
  constructor(world: World) {
    this.#world = world;
    this.#weights = this.#someOf(WEIGHTS);
  }

  #someOf(weights: typeof WEIGHTS) {
    const kept = Object.entries(weights).map(([name, weight]) => [
      name,
      name === 'crash' || this.#world.dice.chance(0.6) ? weight : 0,
    ]);
    return Object.fromEntries(kept);
  }

  addMaintenance() {
    Object.assign(this.#weights, this.#someOf(MAINTENANCE_WEIGHTS));
  }

  /** Adds the faults of an import, and returns a function that takes them out again. */
  addImport() {
    Object.assign(this.#weights, this.#someOf(IMPORT_WEIGHTS));
    return () => Object.keys(IMPORT_WEIGHTS).map((name: FaultName) => this.spare(name));
  }

  /** Starts a fault. It lasts for `ms`, or for a random time, unless `relent` ends it first. */
  strike(name = this.#world.dice.weighted(this.#weights), ms?: number) {
    const world = this.#world;
    const [what, end] = FAULTS[name](world, this.damage) ?? [];
    if (!what) return;
    this.strikes++;
    world.note('fault', what);
    if (!end) return;
    const finish = () => {
      if (!this.#active.delete(finish)) return;
      world.note('fault', `over: ${what}`);
      end();
    };
    this.#active.add(finish);
    world.time.after(
      ms ?? (world.dice.chance(0.5) ? world.dice.between(50, 2000) : world.dice.between(2000, 15_000)),
      finish,
    );
  }

  /** Leaves this kind of fault out of the run, until the function that it returns is called. */
  spare(name: FaultName) {
    const weight = this.#weights[name];
    this.#weights[name] = 0;
    return () => Object.assign(this.#weights, { [name]: weight });
  }

  /** Ends all active faults. */
  relent() {
    for (const finish of this.#active) finish();
  }
}
