import { setTimeout as delay } from 'node:timers/promises';
import { BusError } from '../../../shared/bus/bus.ts';
import type { NatsBus } from '../../../shared/bus/nats/bus.ts';
import { jetStreamCode } from '../../../shared/bus/nats/errors.ts';
import { NO_SUCH_STREAM } from '../../../shared/bus/nats/log.ts';
import { QuorateError } from '../../../shared/contracts/errors.ts';
import { type Entry, readEntry } from '../../../shared/contracts/log.ts';
import { STREAM, subjects } from '../../../shared/contracts/subjects.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { list } from '../../../shared/runtime/words.ts';
import type { Backup } from './contents.ts';

const BATCH = 200;

const logInTheWay = (message: string): QuorateError =>
  new QuorateError({
    code: 'log-in-the-way',
    message,
    hint: `Check that this is the right bus. If so, stop every server and agent on it, which leaves etcd running, delete its stream ${STREAM}, and restore again.`,
  });

/** An invalid entry may have been saved as a placeholder, so it matches any invalid or missing entry. */
const isSameEntry = (existing: Entry | undefined, saved: Entry): boolean =>
  existing?.body === saved.body ||
  (readEntry(saved).kind === 'junk' && (!existing || readEntry(existing).kind === 'junk'));

/**
 * Returns the last sequence of the bus's log, and throws if that log is not the backup's. An interrupted restore leaves
 * a part of the backup's log, and a bus that outlived its server has all of it, or more.
 */
export async function matchExistingLog(bus: NatsBus, backup: Backup): Promise<number> {
  const lastSeq = await bus.log.lastSeq().catch((error) => {
    if (error instanceof BusError && jetStreamCode(error.cause) === NO_SUCH_STREAM) return 0;
    throw error;
  });
  if (lastSeq === 0) return 0;
  // Events have random ids, so two logs that agree in one entry also agree in all earlier ones.
  const seq = Math.min(lastSeq, backup.lastSeq);
  for await (const saved of backup.entries())
    if (saved.seq === seq && isSameEntry(await bus.log.get({ seq }), saved)) return lastSeq;
  throw logInTheWay("this bus has an event log already, and it is not the backup's");
}

/** Throws if any agent writes to the stream directly, since it would append its stages as soon as the stream exists. */
export async function refuseAgents(bus: NatsBus, signal: AbortSignal): Promise<void> {
  const heard = new Set<string>();
  const unsubscribe = bus.subscribe(subjects.report('*'), ({ subject, caller }) => {
    if (!caller) heard.add(subject.split('.')[2] ?? '');
  });
  bus.publish(subjects.rollCall, {});
  await delay(2 * TIMING.rollCallMs, undefined, { signal }).finally(unsubscribe);
  if (heard.size === 0) return;
  throw new QuorateError({
    code: 'agents-running',
    message: `agents are on this bus, and would write to the log while it is put back: ${list([...heard].sort().slice(0, 10))}`,
    hint: 'Stop them, which leaves their etcd running, and restore again.',
  });
}

/** Appends the backup's entries after `existingSeq`, under their original sequences. */
export async function refillLog(
  bus: NatsBus,
  backup: Backup,
  existingSeq: number,
  signal: AbortSignal,
): Promise<void> {
  await bus.log.create();
  await bus.log.setBeingRestored(true);
  const batch: Entry[] = [];
  for await (const entry of backup.entries()) {
    if (entry.seq > existingSeq) batch.push(entry);
    if (batch.length < BATCH && entry.seq < backup.lastSeq) continue;
    signal.throwIfAborted();
    if ((await bus.log.refill(batch.splice(0))) === 'conflict')
      throw logInTheWay('something else has written to the event log while it was put back');
  }
}
