import { setTimeout as delay } from 'node:timers/promises';
import type { Dice } from '../sim/fakes/dice.ts';
import type { CutKind } from '../support/network.ts';
import { kill } from '../support/process.ts';
import { type Arena, HOSTS, PARTS } from './arena.ts';
import type { Run } from './run.ts';

/** Bursts, and lulls in which etcd's 5 s rule lets a member join, so that the next burst meets a change half made. */
const gapMs = (dice: Dice) => (dice.chance(0.1) ? dice.between(4000, 8000) : dice.between(50, 650));
/** Most end before anybody has drawn a conclusion. Some outlast the silence window and a step's lease. */
const lengthMs = (dice: Dice) => (dice.chance(0.12) ? dice.between(6000, 10_000) : dice.between(200, 2500));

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
export async function storm(run: Run, dice: Dice, count: number, deadline: number) {
  const { arena, history, signal } = run;
  const held = new Set<string>();
  const endings: Promise<void>[] = [];

  async function endLater(fault: Fault, ms: number) {
    await delay(ms, undefined, { signal });
    await fault.end?.();
    for (const it of fault.holds) held.delete(it);
  }

  let due = performance.now();
  while (endings.length < count && performance.now() < deadline) {
    due += gapMs(dice);
    await delay(Math.max(0, due - performance.now()), undefined, { signal });
    const free = possibleFaults(arena).filter(({ holds }) => !holds.some((it) => held.has(it)));
    if (free.length === 0) continue;
    const kind = dice.weighted(
      Object.fromEntries(free.map((it) => [it.kind, it.target ? 1 : CONTROL_PLANE_WEIGHT])),
    );
    const fault = dice.pick(free.filter((it) => it.kind === kind));
    const ms = fault.end ? lengthMs(dice) : 0;
    for (const it of fault.holds) held.add(it);
    await fault.begin();
    history.faults.push({ kind, target: fault.target });
    const words = [kind, fault.target, fault.end && `for ${(ms / 1000).toFixed(1)} s`];
    run.say(`fault ${history.faults.length}`, words.filter(Boolean).join(' '));
    endings.push(endLater(fault, ms).catch(run.abort));
  }
  await Promise.all(endings);
}
