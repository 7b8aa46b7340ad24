import { setTimeout as delay } from 'node:timers/promises';
import type { Dice } from '../sim/fakes/dice.ts';
import type { CutKind } from '../support/network.ts';
import { kill } from '../support/process.ts';
import { type Arena, HOSTS, PARTS } from './arena.ts';
import type { Run } from './run.ts';
import type { OpenStep, Steps } from './steps.ts';

/** With more, no quorum would last long enough for a change to begin, and so none would be hit halfway. */
const MOST_AT_ONCE = 3;
/** How often the next fault lies in wait for a step, and for how long: enough for etcd's 5 s rule to let one through. */
const AMBUSH = { chance: 0.15, patienceMs: 7000 };
const gapMs = (dice: Dice) => dice.between(50, 500);
/** Most end before anybody has drawn a conclusion. Some outlast the silence window and a step's lease. */
const lengthMs = (dice: Dice) => (dice.chance(0.08) ? dice.between(6000, 10_000) : dice.between(200, 2000));

/** Against 1 for a kind of fault on a host. Any more, and the control plane would seldom be up to take a step. */
const CONTROL_PLANE_WEIGHT = 0.45;

interface Fault {
  kind: string;
  /** A host, or empty for a part of the control plane. */
  target: string;
  /** What it takes hold of. Faults overlap unless they need the same thing. */
  holds: string[];
  begin(): unknown;
  /** There is none where putting it right is Quorate's job. */
  end?(): unknown;
}

function serviceFaults(arena: Arena, name: string, what: string, target: string): Fault[] {
  const signal = (signal: NodeJS.Signals) => () => arena.site.services.get(name).signal(signal);
  const common = { target, holds: [name] };
  return [
    { ...common, kind: `kill -9 ${what}`, begin: () => arena.kill(name), end: () => arena.start(name) },
    { ...common, kind: `SIGSTOP ${what}`, begin: signal('SIGSTOP'), end: signal('SIGCONT') },
  ];
}

function hostFaults(arena: Arena, host: string, pids: number[]): Fault[] {
  const { site, network } = arena;
  const signalEtcd = (signal: NodeJS.Signals) => () => {
    for (const pid of pids) kill(pid, signal);
  };
  const signalHost = (signal: NodeJS.Signals) => () => {
    site.services.get(host).signal(signal);
    signalEtcd(signal)();
  };
  const powerOff = async () => {
    await arena.kill(host);
    // The agent may have started another in its last moment.
    for (const pid of arena.pidsOfEtcd(host)) kill(pid, 'SIGKILL');
  };
  const cut = (kind: string, from: CutKind): Fault => ({
    kind,
    target: host,
    holds: [`cable of ${host}`],
    begin: () => network.cut(host, from),
    end: () => network.heal(host),
  });
  const always = [...serviceFaults(arena, host, 'agent', host), cut('cut from bus', 'nats')];
  // A fault that could hit nothing would only pad the count.
  if (pids.length === 0) return always;
  const etcd = { target: host, holds: [`etcd of ${host}`] };
  const whole = { target: host, holds: [host, ...etcd.holds] };
  return [
    ...always,
    { ...etcd, kind: 'kill -9 etcd', begin: signalEtcd('SIGKILL') },
    { ...etcd, kind: 'SIGSTOP etcd', begin: signalEtcd('SIGSTOP'), end: signalEtcd('SIGCONT') },
    { ...whole, kind: 'kill -9 host', begin: powerOff, end: () => arena.start(host) },
    { ...whole, kind: 'SIGSTOP host', begin: signalHost('SIGSTOP'), end: signalHost('SIGCONT') },
    cut('cut from peers', 'etcd'),
    cut('cut from both', 'both'),
  ];
}

function possibleFaults(arena: Arena) {
  const etcds = arena.etcds();
  const pidsOn = (host: string) => etcds.filter((etcd) => etcd.host === host).map(({ pid }) => pid);
  return [
    ...HOSTS.flatMap((host) => hostFaults(arena, host, pidsOn(host))),
    ...PARTS.flatMap((part) => serviceFaults(arena, part, part === 'nats' ? 'nats-server' : part, '')),
  ];
}

/** Injects faults until there have been `count` more or the deadline has passed, and waits until all have ended. */
export async function storm(run: Run, dice: Dice, steps: Steps, count: number, deadline: number) {
  const { arena, history, signal } = run;
  const active = new Map<Fault, Promise<void>>();

  async function endLater(fault: Fault, ms: number) {
    await delay(ms, undefined, { signal });
    await fault.end?.();
    active.delete(fault);
  }

  /** Where a step has just opened, the fault spares the hosts that have no part in it. */
  function choose(step: OpenStep | undefined) {
    const held = [...active.keys()].flatMap(({ holds }) => holds);
    const free = possibleFaults(arena)
      .filter(({ holds }) => !holds.some((it) => held.includes(it)))
      .filter(({ target }) => !step || !target || step.hosts.includes(target));
    const weights = free.map(({ kind, target }) => [kind, target ? 1 : CONTROL_PLANE_WEIGHT]);
    const kind = dice.weighted(Object.fromEntries(weights));
    return dice.pick(free.filter((fault) => fault.kind === kind));
  }

  for (let n = 0; n < count && performance.now() < deadline; n++) {
    if (active.size >= MOST_AT_ONCE) await Promise.race(active.values());
    const step = dice.chance(AMBUSH.chance)
      ? await steps.next(AMBUSH.patienceMs)
      : await delay(gapMs(dice), undefined, { signal });
    signal.throwIfAborted();
    const fault = choose(step);
    const ms = fault.end ? lengthMs(dice) : 0;
    const during = steps.open?.text;
    await fault.begin();
    history.faults.push({ kind: fault.kind, target: fault.target, during });
    const words = [
      fault.kind,
      fault.target,
      fault.end && `for ${(ms / 1000).toFixed(1)} s`,
      during && `(during ${during})`,
    ];
    run.say(`fault ${history.faults.length}`, words.filter(Boolean).join(' '));
    active.set(fault, endLater(fault, ms).catch(run.abort));
  }
  await Promise.all(active.values());
}
