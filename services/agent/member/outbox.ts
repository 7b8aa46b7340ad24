import { BusError } from '../../../shared/bus/bus.ts';
import { errorMessage, type Reason } from '../../../shared/contracts/errors.ts';
import { eventStage, type MemberEvent } from '../../../shared/contracts/events.ts';
import { type Entry, readEntry } from '../../../shared/contracts/log.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { Notifier } from '../../../shared/runtime/notifier.ts';
import { backoffMs } from '../../../shared/runtime/random.ts';
import type { AgentDeps } from '../deps.ts';
import type { HostCoordinator } from '../host-coordinator.ts';
import type { MemberRecord } from './record.ts';

type Store = { readonly record: MemberRecord; readonly unsaved: Reason | undefined };
type Write = (change: (record: MemberRecord) => Partial<MemberRecord>) => Promise<void>;

/** Publishes the events that are queued in a member's record to the log, in order and once each. */
export class Outbox {
  readonly #store: Store;
  readonly #write: Write;
  readonly #deps: AgentDeps;
  readonly #report: HostCoordinator['report'];
  readonly #wake: Notifier;
  /** The id of an event that may be in the log already, because an attempt failed or an earlier run left it. */
  #maybePublished: string | undefined;

  constructor(store: Store, write: Write, deps: AgentDeps, report: HostCoordinator['report']) {
    this.#store = store;
    this.#write = write;
    this.#deps = deps;
    this.#report = report;
    this.#wake = new Notifier(deps.clock);
    this.#maybePublished = store.record.outbox[0]?.id;
  }

  wake(): void {
    this.#wake.notify();
  }

  /** Publishes events until `signal` aborts. When idle, it retries saving a record that could not be saved. */
  async run(signal: AbortSignal): Promise<void> {
    const { bus, random, log } = this.#deps;
    let connections = 0;
    let verifiedAt = this.#store.record.delivered ? -1 : 0;
    const stopListening = bus.onConnect(() => {
      connections += 1;
      this.#wake.notify();
    });
    for (let failures = 0; !signal.aborted; ) {
      const next = this.#wake.listen();
      const [event] = this.#store.record.outbox;
      try {
        if (verifiedAt !== connections) {
          const connection = connections;
          await this.#requeueIfLost();
          verifiedAt = connection;
        } else if (event) {
          await this.#publish(event);
        } else if (this.#store.unsaved) {
          await next(TIMING.recheckMs, signal);
          await this.#write(() => ({}));
        } else {
          await next(Infinity, signal);
        }
        failures = 0;
      } catch (error) {
        this.#maybePublished = event?.id;
        if (failures++ === 0 && !(error instanceof BusError))
          log.error(`cannot update the outbox: ${errorMessage(error)}`);
        await next(backoffMs(TIMING.outageBackoff, failures, random), signal);
      }
    }
    stopListening();
  }

  /** Queues the last delivered event again if it is gone. A server that was down may have lost its log's tail. */
  async #requeueIfLost(): Promise<void> {
    const { delivered } = this.#store.record;
    if (!delivered || containsEvent(await this.#deps.bus.log.get({ seq: delivered.seq }), delivered.event))
      return;
    await this.#write(({ outbox }) => ({ outbox: [delivered.event, ...outbox], delivered: undefined }));
  }

  async #publish(event: MemberEvent): Promise<void> {
    const { log } = this.#deps.bus;
    const subject = subjects.memberEvent(event.cluster, event.host, eventStage(event));
    // The server forgets message ids after two minutes, and an outage or a restart can take longer.
    const last = event.id === this.#maybePublished ? await log.get({ subject }) : undefined;
    // The report is sent first, so that a reader of the event finds the evidence for it in the view.
    await this.#report();
    // Readers detect a lost log tail by an entry that has changed, so each sending of an event must be unique.
    const sending = { ...event, sending: this.#deps.random.id() };
    const seq = last && containsEvent(last, event) ? last.seq : await log.appendOnce(subject, sending);
    await this.#write(({ outbox }) => ({
      outbox: outbox.filter(({ id }) => id !== event.id),
      delivered: { event, seq },
    }));
  }
}

function containsEvent(entry: Entry | undefined, event: MemberEvent): boolean {
  const reading = entry && readEntry(entry);
  return reading?.kind === 'member' && reading.event.id === event.id;
}
