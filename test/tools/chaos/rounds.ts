import { setTimeout as delay } from 'node:timers/promises';
import type { Dice } from '../../sim/fakes/dice.ts';
import { CLUSTER, HOSTS } from './arena.ts';
import type { Clients } from './clients.ts';
import { type Fault, interrupt, KILLS } from './faults.ts';
import type { Check, OperationRecord } from './history.ts';
import { readKeys } from './inspect.ts';
import type { Operator } from './operator.ts';
import type { Run } from './run.ts';

/** This is long enough for old members that started from disk to elect a leader and take writes. */
const OFF_BUS_MS = 5000;

export interface RoundContext extends Run {
  operator: Operator;
  clients: Clients;
  dice: Dice;
}

/** How a round differs from one of random commands under random faults. */
export interface Round {
  allows?(fault: Fault): boolean;
  /** Takes the place of the random commands. `storming` says whether faults are still being injected. */
  work?(storming: () => boolean): Promise<unknown>;
  /** Does what a person would once the faults, the pause and the drains have ended. */
  finish?(): Promise<unknown>;
  /** Returns what the round's check must expect. */
  expects?(): Pick<Check, 'replaced' | 'version' | 'released'>;
}

/** Restores the cluster to the beginning of the round, which must hold every write that was acknowledged until then. */
async function restore({ operator, clients, dice, signal }: RoundContext): Promise<Round> {
  clients.demand(await clients.collect());
  const begin = await operator.prepareRestore();
  let isDone = false;
  async function restoreAndResumeCounting(record: OperationRecord) {
    await operator.ending(record);
    isDone = record.outcome === 'done';
    // It is unknown which of these writes came before the cut-over, since old members serve until they learn of it.
    const keys = await clients.collect();
    if (!isDone) clients.demand(keys);
  }
  let counting: Promise<void>;
  return {
    async work(storming) {
      await delay(dice.between(200, 1000), undefined, { signal });
      counting = restoreAndResumeCounting(await begin());
      counting.catch(Boolean);
      await operator.workWhile(storming);
    },
    finish: () => counting,
    expects: () => ({ replaced: isDone }),
  };
}

/** Kills each part in turn, once during a save and once during a restore. */
async function backups(context: RoundContext): Promise<Round> {
  const { operator, clients, dice, signal } = context;
  const { hosts } = await operator.until(({ available }) => available);
  async function killDuring(kind: string, operation: OperationRecord, withinMs: number) {
    await delay(dice.between(0, withinMs), undefined, { signal });
    await interrupt(context, dice, { kind, hosts, operation });
    await operator.ending(operation);
  }
  for (const kind of KILLS) {
    await killDuring(kind, await operator.beginSave(), 20);
    clients.demand(await clients.collect());
    const begin = await operator.prepareRestore();
    await killDuring(kind, await begin(), 1500);
    // The restore has undone some of these writes.
    await clients.collect();
  }
  return { expects: () => ({ replaced: true }) };
}

async function upgrade({ arena, operator }: RoundContext): Promise<Round> {
  const { version } = arena.versions.next;
  await operator.growTo(3);
  await operator.beginUpgrade(version);
  // Another command may have cancelled the upgrade.
  return { finish: () => operator.completeUpgrade(version), expects: () => ({ version }) };
}

/** A majority of the hosts loses power under writing clients, and boots again only when the recovery is over. */
async function recover({ arena, operator, clients, dice, signal, say }: RoundContext): Promise<Round> {
  await operator.growTo(3);
  const { hosts } = await arena.site.quorate.cluster(CLUSTER, { signal });
  const lost = dice.some(hosts, Math.floor(hosts.length / 2) + 1);
  const survivors = hosts.filter((host) => !lost.includes(host));
  const heldBySurvivors = (serializable: boolean) =>
    Promise.all(survivors.map((host) => readKeys(arena, host, serializable)));

  // After a linearizable read each survivor has all of these writes, so none of them may be lost.
  clients.demand(await clients.collect());
  await heldBySurvivors(false);
  await Promise.all(lost.map((host) => arena.powerOff(host)));
  say('power cut', lost.join(', '));
  // Of the last writes, only those that reached the survivors must be kept. Every later acknowledged write must be
  // kept.
  const last = await clients.collect();
  const held = await heldBySurvivors(true);
  clients.demand(last.filter((key) => held.every((keys) => keys.has(key))));

  const record = await operator.beginRecovery();
  return {
    allows: ({ holds }) => !holds.some((it) => lost.includes(it)),
    async work(storming) {
      await operator.ending(record);
      await operator.workWhile(storming);
    },
    // The clients still have the old majority's endpoints, and try to write there when it boots.
    async finish() {
      const { members, operations } = await operator.until(({ available }) => available);
      // The old hosts know only the old addresses. Without the bus, only a survivor that stays up can stop them.
      const survivorStays =
        members.some(
          ({ host, health, leaving }) => survivors.includes(host) && health === 'up' && !leaving,
        ) && !operations.some(({ kind }) => kind === 'restart' || kind === 'defrag');
      if (survivorStays) await Promise.all(lost.map((host) => arena.network.cut(host, 'nats')));
      await Promise.all(lost.map((host) => arena.start(host)));
      say(
        'boot',
        `${lost.join(', ')}${survivorStays ? `, cut from the bus for ${OFF_BUS_MS / 1000} s` : ''}`,
      );
      // A client stays with a member that answers, so new ones must keep trying the old members.
      for (const until = performance.now() + OFF_BUS_MS; performance.now() < until; ) {
        clients.demand(await clients.collect());
        await delay(500, undefined, { signal });
      }
      await arena.network.heal();
    },
    expects: () => ({ replaced: true }),
  };
}

/**
 * Begins a release. Nothing restarts a released member or renews its certificates, so the faults leave etcd and the
 * clocks alone.
 */
async function release({ arena, operator, dice, signal }: RoundContext): Promise<Round> {
  const view = await arena.site.quorate.cluster(CLUSTER, { signal });
  const released = { view, etcds: arena.etcds() };
  const spared = [...HOSTS.flatMap((host) => [`etcd of ${host}`, `data of ${host}`]), 'clocks'];
  return {
    allows: ({ holds }) => !holds.some((it) => spared.includes(it)),
    work: () => delay(dice.between(200, 2000), undefined, { signal }).then(() => operator.release()),
    expects: () => ({ released }),
  };
}

const plain = async (): Promise<Round> => ({});

export const ROUNDS = { plain, restore, backups, upgrade, recover, release };
export type Theme = keyof typeof ROUNDS;

/** Returns the themes for four or more rounds. The upgrade is halfway, so that both versions run under faults. */
export function planThemes(rounds: number): Theme[] {
  const cycle: Theme[] = ['restore', 'recover', 'backups', 'plain'];
  const repeated = Array.from({ length: rounds - 2 }, (_, n) => cycle[n % cycle.length]);
  return [...repeated.toSpliced(Math.floor(repeated.length / 2), 0, 'upgrade'), 'release'];
}
