import type { Entry } from '../../../shared/contracts/log.ts';
import type { MemoryBus } from './bus.ts';
import type { Dice } from './dice.ts';
import type { Time } from './time.ts';

const DEDUPLICATION_MS = 120_000;

/** JSON, or the bytes of a snapshot. */
export type Payload = string | Uint8Array;

export interface Subscription {
  bus: MemoryBus;
  matches(subject: string): boolean;
  queue: string | undefined;
  receive(subject: string, body: Payload, reply: ((body: Payload) => void) | undefined): void;
}

export function createMatcher(filter: string) {
  if (!/[*>]/.test(filter)) return (subject: string) => subject === filter;
  const pattern = new RegExp(
    `^${filter.replaceAll('.', '\\.').replaceAll('*', '[^.]+').replace('>', '.+')}$`,
  );
  return (subject: string) => pattern.test(subject);
}

/** A NATS server with one stream, in memory. */
export class Broker {
  up = true;
  /** The probability that a message is lost, duplicated or delayed. */
  turbulence = 0;
  /** The stream's entries, or undefined until the stream has been created. */
  entries: (Entry & { id?: string; at: number })[] | undefined;
  readonly time: Time;
  readonly dice: Dice;
  readonly clients = new Set<MemoryBus>();
  readonly subscriptions = new Set<Subscription>();
  readonly onAppend = new Set<(entry: Entry) => void>();

  constructor(time: Time, dice: Dice) {
    this.time = time;
    this.dice = dice;
  }

  /** Delivers a message, and returns whether anyone was listening. */
  route(subject: string, body: Payload, reply?: (body: Payload) => void) {
    const queues = new Map<string, Subscription[]>();
    const chosen: Subscription[] = [];
    for (const subscription of this.subscriptions) {
      if (!subscription.bus.connected || !subscription.matches(subject)) continue;
      const { queue } = subscription;
      if (queue === undefined) chosen.push(subscription);
      else queues.set(queue, [...(queues.get(queue) ?? []), subscription]);
    }
    for (const members of queues.values()) chosen.push(this.dice.pick(members));
    for (const subscription of chosen)
      subscription.bus.downstream(() => subscription.receive(subject, body, reply), 'unreliable');
    return chosen.length > 0;
  }

  lastOn(subject: string) {
    const matches = createMatcher(subject);
    return this.entries.findLast((entry) => matches(entry.subject));
  }

  append(subject: string, body: string, id?: string) {
    const { now } = this.time;
    const duplicate =
      id && this.entries.findLast((entry) => entry.id === id && now - entry.at < DEDUPLICATION_MS);
    if (duplicate) return duplicate.seq;
    const entry = { seq: this.entries.length + 1, subject, body, id, at: now };
    this.entries.push(entry);
    for (const listener of this.onAppend) listener(entry);
    return entry.seq;
  }

  crash() {
    this.up = false;
    for (const client of this.clients) client.disconnect();
  }

  /** Drops entries that were acknowledged but not synced, as a power cut would. The broker must be down. */
  loseTail(count: number) {
    this.entries?.splice(Math.max(0, this.entries.length - count));
  }
}
