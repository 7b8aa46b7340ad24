import { setTimeout as delay } from 'node:timers/promises';
import type { Dice } from '../../sim/fakes/dice.ts';
import type { CutKind } from '../../support/network.ts';
import { OUTAGES } from '../../support/object-store.ts';
import { kill } from '../../support/process.ts';
import { HOSTS, PARTS, type Testbed } from './arena.ts';
import type { OperationRecord } from './history.ts';
import type { Run } from './run.ts';
import type { OpenStep, Steps } from './steps.ts';

/** With more faults at once, no quorum would last long enough for a change to begin, so none would be interrupted. */
const MOST_AT_ONCE = 3;
/** How often the next fault waits for a step to open, and for how long. The wait outlasts etcd's 5 s rule. */
const WAIT_FOR_STEP = { chance: 0.15, patienceMs: 7000 };
const gapMs = (dice: Dice) => dice.between(50, 500);
/** Most faults end before anything reacts to them. Some outlast the silence window and a step's lease. */
const lengthMs = (dice: Dice) => (dice.chance(0.08) ? dice.between(6000, 10_000) : dice.between(200, 2000));

const [HOUR_MS, DAY_MS] = [3_600_000, 86_400_000];
/** These steps imitate a wrong time zone, and a clock that is wrong after a boot. */
const STEPS_MS = [HOUR_MS, 200 * DAY_MS];

/** A kind of fault that has yet to occur is this much more likely, so that a short campaign has many kinds. */
const NEW_KIND_WEIGHT = 5;
/**
 * A fault on a host has the weight 1. With a higher weight than this, the control plane would seldom be up to take a
 * step.
 */
const CONTROL_PLANE_WEIGHT = 0.45;

export interface Fault {
  kind: string;
  /** A host's name, or empty for a part of the control plane. */
  target: string;
  /** The resources that the fault occupies. Faults may overlap unless they need the same one. */
  holds: string[];
  begin(dice: Dice): unknown;
  /** A fault that Quorate must repair by itself has no `end`. */
  end?(): unknown;
}

function serviceFaults(arena: Testbed, name: string, what: string, target: string): Fault[] {
  const signal = (signal: NodeJS.Signals) => () => arena.site.services.get(name).signal(signal);
  const common = { target, holds: [name] };
  return [
    { ...common, kind: `kill -9 ${what}`, begin: () => arena.kill(name), end: () => arena.start(name) },
    { ...common, kind: `SIGSTOP ${what}`, begin: signal('SIGSTOP'), end: signal('SIGCONT') },
  ];
}

/** Only one clock fault is active at a time, since the clocks of several processes may be stepped together. */
const clockFaults = ({ clocks }: Testbed, names: string[], what: string, target: string): Fault[] =>
  Object.entries({ ahead: 1, behind: -1 }).map(([direction, sign]) => ({
    kind: `${what} ${direction}`,
    target,
    holds: ['clocks'],
    begin: (dice) => clocks.set(names, sign * dice.pick(STEPS_MS)),
    end: () => clocks.set(names, 0),
  }));

const diskFault = (
  { disks }: Testbed,
  point: string,
  fault: Pick<Fault, 'kind' | 'target' | 'holds'>,
): Fault => ({
  ...fault,
  begin: () => disks.fill(point),
  end: () => disks.free(point),
});

function controlPlaneFaults(arena: Testbed): Fault[] {
  const pids = arena.pidsOfBus();
  const signalBus = (signal: NodeJS.Signals) => () => {
    for (const pid of pids) kill(pid, signal);
  };
  // The server starts its nats-server again, and ends the old one when it starts itself.
  const bus = { target: '', holds: ['server'] };
  return [
    ...PARTS.flatMap((part) => serviceFaults(arena, part, part, '')),
    ...(pids.length === 0
      ? []
      : [
          { ...bus, kind: 'kill -9 nats-server', begin: signalBus('SIGKILL') },
          { ...bus, kind: 'SIGSTOP nats-server', begin: signalBus('SIGSTOP'), end: signalBus('SIGCONT') },
        ]),
    ...Object.entries(OUTAGES).map(([how, outage]) => ({
      kind: `store ${how}`,
      target: '',
      holds: ['store'],
      begin: () => arena.store.inject(outage),
      end: () => arena.store.inject(),
    })),
    ...clockFaults(arena, PARTS, 'server clock', ''),
    ...clockFaults(arena, [...PARTS, ...HOSTS], 'all clocks', ''),
    diskFault(arena, arena.serverDisk, {
      kind: 'full server disk',
      target: '',
      holds: ['disk of the server'],
    }),
  ];
}

function hostFaults(arena: Testbed, host: string, pids: number[]): Fault[] {
  const { site, network } = arena;
  const signalEtcd = (signal: NodeJS.Signals) => () => {
    for (const pid of pids) kill(pid, signal);
  };
  const signalHost = (signal: NodeJS.Signals) => () => {
    site.services.get(host).signal(signal);
    signalEtcd(signal)();
  };
  const cut = (kind: string, from: CutKind): Fault => ({
    kind,
    target: host,
    holds: [`cable of ${host}`],
    begin: () => network.cut(host, from),
    end: () => network.heal(host),
  });
  const always = [
    ...serviceFaults(arena, host, 'agent', host),
    cut('cut from bus', 'nats'),
    ...clockFaults(arena, [host], 'host clock', host),
    diskFault(arena, site.agentDir(host), {
      kind: 'full agent disk',
      target: host,
      holds: [`folder of ${host}`],
    }),
  ];
  // With no etcd on the host, the other faults would hit nothing and only pad the count.
  if (pids.length === 0) return always;
  const etcd = { target: host, holds: [`etcd of ${host}`] };
  const whole = { target: host, holds: [host, ...etcd.holds] };
  return [
    ...always,
    { ...etcd, kind: 'kill -9 etcd', begin: signalEtcd('SIGKILL') },
    { ...etcd, kind: 'SIGSTOP etcd', begin: signalEtcd('SIGSTOP'), end: signalEtcd('SIGCONT') },
    { ...whole, kind: 'kill -9 host', begin: () => arena.powerOff(host), end: () => arena.start(host) },
    { ...whole, kind: 'SIGSTOP host', begin: signalHost('SIGSTOP'), end: signalHost('SIGCONT') },
    diskFault(arena, arena.dataDisk(host), {
      kind: 'full data disk',
      target: host,
      holds: [`data of ${host}`],
    }),
    cut('cut from peers', 'etcd'),
    cut('cut from both', 'both'),
  ];
}

function possibleFaults(arena: Testbed) {
  const etcds = arena.etcds();
  const pidsOn = (host: string) => etcds.filter((etcd) => etcd.host === host).map(({ pid }) => pid);
  return [...HOSTS.flatMap((host) => hostFaults(arena, host, pidsOn(host))), ...controlPlaneFaults(arena)];
}

export const KILLS = [...PARTS, 'nats-server', 'agent', 'etcd'].map((part) => `kill -9 ${part}`);

/** Injects one kind of fault during an operation, on all of `hosts` at once, and ends it again. */
export async function interrupt(
  { arena, history, say }: Run,
  dice: Dice,
  { kind, hosts, operation }: { kind: string; hosts: string[]; operation: OperationRecord },
) {
  const faults = possibleFaults(arena).filter(
    (it) => it.kind === kind && (!it.target || hosts.includes(it.target)),
  );
  const during = operation.outcome === 'open' ? operation.text : undefined;
  await Promise.all(faults.map((fault) => fault.begin(dice)));
  for (const { target } of faults) {
    history.faults.push({ kind, target, during });
    say(
      `fault ${history.faults.length}`,
      [kind, target, during && `(during ${during})`].filter(Boolean).join(' '),
    );
  }
  await Promise.all(faults.map((fault) => fault.end?.()));
}

interface FaultPlan {
  count: number;
  ms: number;
  allows?(fault: Fault): boolean;
}

/** Injects faults until there have been `count` more or `ms` have passed, and waits until all have ended. */
export async function injectFaults(
  run: Run,
  dice: Dice,
  steps: Steps,
  { count, ms, allows = () => true }: FaultPlan,
) {
  const { arena, history, signal } = run;
  const deadline = performance.now() + ms;
  const active = new Map<Fault, Promise<void>>();

  async function endLater(fault: Fault, ms: number) {
    await delay(ms, undefined, { signal });
    await fault.end?.();
    active.delete(fault);
  }

  /** Picks a fault. If a step has just opened, it spares the hosts that have no part in that step. */
  function choose(step: OpenStep | undefined) {
    const held = [...active.keys()].flatMap(({ holds }) => holds);
    const free = possibleFaults(arena)
      .filter(allows)
      .filter(({ holds }) => !holds.some((it) => held.includes(it)))
      .filter(({ target }) => !step || !target || step.hosts.includes(target));
    const weights = free.map(({ kind, target }) => [
      kind,
      (target ? 1 : CONTROL_PLANE_WEIGHT) *
        (history.faults.some((it) => it.kind === kind) ? 1 : NEW_KIND_WEIGHT),
    ]);
    const kind = dice.weighted(Object.fromEntries(weights));
    return dice.pick(free.filter((fault) => fault.kind === kind));
  }

  for (let n = 0; n < count && performance.now() < deadline; n++) {
    if (active.size >= MOST_AT_ONCE) await Promise.race(active.values());
    const step = dice.chance(WAIT_FOR_STEP.chance)
      ? await steps.next(Math.min(WAIT_FOR_STEP.patienceMs, ms / 4))
      : await delay(gapMs(dice), undefined, { signal });
    signal.throwIfAborted();
    const fault = choose(step);
    const lastsMs = fault.end ? lengthMs(dice) : 0;
    const during = steps.open?.text;
    await fault.begin(dice);
    history.faults.push({ kind: fault.kind, target: fault.target, during });
    const words = [
      fault.kind,
      fault.target,
      fault.end && `for ${(lastsMs / 1000).toFixed(1)} s`,
      during && `(during ${during})`,
    ];
    run.say(`fault ${history.faults.length}`, words.filter(Boolean).join(' '));
    active.set(fault, endLater(fault, lastsMs).catch(run.abort));
  }
  await Promise.all(active.values());
}
