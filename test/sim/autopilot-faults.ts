import type { SimHost } from './fakes/host.ts';
import type { Fault } from './faults.ts';
import { onLog } from './judges/truth.ts';
import type { World } from './world.ts';

const anyGroup = ({ dice, network }: World) =>
  dice.pick([...network.groups.values()].filter(({ leader }) => leader));

const anyMember = (world: World) =>
  world.dice.pick([...world.hosts.values()].filter(({ running }) => running.size > 0));

/** The ways in which hosts become unreachable. Each returns the function that brings them back. */
const OUTAGES = {
  'lose power'(world: World, names: string[]) {
    const running = names.filter((name) => world.hosts.get(name).on);
    for (const name of running) world.powerOff(name);
    return () => running.map((name) => world.boot(name));
  },
  'lose their peers'({ hosts, network }: World, names: string[]) {
    const others = [...hosts.keys()].filter((name) => !names.includes(name));
    const pairs = names.flatMap((a) => others.map((b) => [a, b]));
    network.setCut(pairs, true);
    return () => network.setCut(pairs, false);
  },
  'lose the network'(world: World, names: string[]) {
    const reconnect = OUTAGES['lose their peers'](world, names);
    for (const name of names) world.cutFromBus(name);
    return () => [reconnect(), ...names.map((name) => world.offBus.delete(name))];
  },
};

const anyOutage = ({ dice }: World) =>
  dice.weighted({ 'lose power': 3, 'lose their peers': 1, 'lose the network': 1 });

function outageOf(world: World, names: string[]): ReturnType<Fault> {
  const kind = anyOutage(world);
  return [`${names} ${kind}`, OUTAGES[kind](world, names)];
}

/** The ways in which a spare fails its cluster. */
const SPARE_FAILURES: ((world: World, host: SimHost) => ReturnType<Fault>)[] = [
  (world, { name }) => outageOf(world, [name]),
  (world, host) => {
    if (host.running.size > 0) return undefined;
    Object.assign(host, { mounted: false, unmountedAt: world.time.now });
    return [`${host.name} loses its data volume`, () => Object.assign(host, { mounted: true })];
  },
  (_, { name, programs }) => {
    programs.broken = { version: programs.installed[0], afterMs: 20 };
    return [`etcd on ${name} keeps exiting`, () => Object.assign(programs, { broken: undefined })];
  },
];

/** Returns a fault that waits for one of these automatic acts, and strikes within moments of it. */
const onAct =
  (acts: string[], what: string, strike: (world: World, act: never) => ReturnType<Fault>): Fault =>
  (world) => {
    let isArmed = true;
    let end: (() => void) | undefined;
    onLog(world, ({ events = [] }) => {
      const act = events.find((event) => event.type === 'autopilot.acted' && acts.includes(event.act));
      if (!act) return;
      world.time.after(world.dice.between(0, world.dice.pick([5, 50, 500])), () => {
        const [struck, undo] = (isArmed && !end && strike(world, act)) || [];
        if (struck) world.note('fault', struck);
        end ??= undo;
      });
    });
    return [
      what,
      () => {
        isArmed = false;
        end?.();
      },
    ];
  };

/** Faults that give the autopilot cause to act, that only seem to, or that strike while it acts. */
export const AUTOPILOT_FAULTS = {
  loseHost(world) {
    const host = anyMember(world);
    return host && outageOf(world, [host.name]);
  },
  loseZone(world) {
    const { zone } = anyMember(world) ?? {};
    const names = [...world.hosts.values()].flatMap((host) => (host.zone === zone ? host.name : []));
    return zone && outageOf(world, names);
  },
  flap(world) {
    const { dice, time } = world;
    const host = anyMember(world);
    if (!host) return undefined;
    const kind = anyOutage(world);
    let cancel: () => void;
    let end: (() => void) | undefined;
    function toggle() {
      end = end ? void end() : OUTAGES[kind](world, [host.name]);
      world.note('fault', `${host.name} is ${end ? 'gone' : 'back'}`);
      cancel = time.after(end ? dice.between(1000, 13_000) : dice.between(100, 5000), toggle);
    }
    toggle();
    return [`${host.name} flaps: they ${kind}`, () => [cancel(), end?.()]];
  },
  failSpare: onAct(['prepare-spare', 'replace'], 'the next spare will fail', (world, { to }) =>
    world.dice.pick(SPARE_FAILURES)(world, world.hosts.get(to)),
  ),
  returnLate: onAct(
    ['prepare-spare', 'replace'],
    'the next host that is replaced will return',
    (world, { host }) => {
      if (world.hosts.get(host).on) return undefined;
      world.boot(host);
      return [`${host} returns`];
    },
  ),
  silenceAgent(world) {
    const name = anyMember(world)?.name;
    if (name) world.processes.get(name).kill();
    return name && [`the agent on ${name} stops, and its etcd runs on`, () => world.start(name)];
  },
  slowDisk(world) {
    const leader = world.hosts.get(anyGroup(world)?.leader.host);
    const host = world.dice.chance(0.7) ? leader : anyMember(world);
    if (host) host.hasSlowDisk = true;
    return host && [`${host.name} has a slow disk`, () => Object.assign(host, { hasSlowDisk: false })];
  },
  breakLink(world) {
    const { leader, voters } = anyGroup(world) ?? {};
    const peer = world.dice.pick(voters?.filter(({ id }) => id !== leader.id) ?? []);
    if (!peer) return undefined;
    const set = (cut: boolean) => world.network.setCut([[leader.host, peer.name]], cut);
    set(true);
    return [`etcd traffic is cut between ${leader.host} and ${peer.name}`, () => set(false)];
  },
  fragment(world) {
    const group = anyGroup(world);
    for (const { copy } of group?.nodes ?? []) copy.fileBytes = Math.max(copy.fileBytes, 200e6);
    return group && [`clients leave the database of ${group.clusterId} mostly unused`];
  },
  fillForGood(world) {
    const group = anyGroup(world);
    return group && [`clients fill ${group.clusterId} with keys that they need`, group.data.fillForGood()];
  },
} satisfies Record<string, Fault>;

const UPKEEP = { slowDisk: 1, breakLink: 1, fragment: 0.7, fillForGood: 0.4, fillQuota: 0.4 };

/** A run begins with one of these. */
export const OPENING_WEIGHTS = { loseHost: 7, loseZone: 6, flap: 2.5, silenceAgent: 0.3, ...UPKEEP };
/** A few of these follow. More outages would mostly cost the quorum, and leave the autopilot nothing to do. */
export const FOLLOWING_WEIGHTS = {
  failSpare: 7,
  returnLate: 3,
  loseHost: 1,
  flap: 1,
  silenceAgent: 0.7,
  ...UPKEEP,
};
