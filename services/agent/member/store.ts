import { BusError } from '../../../shared/bus/bus.ts';
import type { Assignment } from '../../../shared/contracts/assignment.ts';
import { messageOf, type Reason } from '../../../shared/contracts/errors.ts';
import { type MemberEvent, type Stage, stageOf } from '../../../shared/contracts/events.ts';
import { type Entry, readEntry } from '../../../shared/contracts/log.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { KeyedMutex } from '../../../shared/runtime/keyed-mutex.ts';
import { Notifier } from '../../../shared/runtime/notifier.ts';
import { backoffMs } from '../../../shared/runtime/random.ts';
import type { AgentDeps } from '../deps.ts';
import type { HostCoordinator } from '../host-coordinator.ts';
import { isFinal, type MemberRecord, stageEvent } from './record.ts';

/** The outbox's limit. During a long outage, the first event and the latest ones are kept. */
const OUTBOX_EVENTS = 200;

export const agentError = (host: string, what: string): Reason => ({
  code: 'agent-error',
  host,
  message: `the agent on ${host} ${what}`,
  hint: 'It keeps trying. Check the disks under its --dir and --etcd-dir.',
});

type Details = Pick<MemberEvent, 'reason' | 'version' | 'retired' | 'setAside'>;

/** Keeps a member's record on disk. Each new stage is saved together with its event, which `Outbox` publishes. */
export class MemberStore {
  /** Why the record on disk is behind the one in memory, if it is. */
  unsaved: Reason | undefined;
  /** Notified when a newer assignment has been stored. */
  readonly stored: Notifier;
  readonly #deps: AgentDeps;
  readonly #report: HostCoordinator['report'];
  readonly #writes = new KeyedMutex();
  readonly #mail: Notifier;
  #record: MemberRecord;
  /** The id of an event that may be in the log already, because an attempt failed or an earlier run left it. */
  #doubtful: string | undefined;

  constructor(record: MemberRecord, deps: AgentDeps, report: HostCoordinator['report']) {
    this.#record = record;
    this.#doubtful = record.outbox[0]?.id;
    this.#deps = deps;
    this.#report = report;
    this.#mail = new Notifier(deps.clock);
    this.stored = new Notifier(deps.clock);
  }

  /** Stores a new member and announces it as `accepted`. */
  static async accept(
    assignment: Assignment,
    deps: AgentDeps,
    report: HostCoordinator['report'],
  ): Promise<MemberStore> {
    const record: MemberRecord = {
      v: 1,
      assignment,
      stage: 'accepted',
      launched: false,
      hasStarted: false,
      outbox: [],
    };
    const store = new MemberStore(record, deps, report);
    await (isFinal(assignment.intent) ? store.commit({}) : store.announce('accepted'));
    return store;
  }

  get record(): MemberRecord {
    return this.#record;
  }

  /**
   * Changes and saves the record. If saving fails, it throws if `mustSave`. Otherwise the change is kept in memory
   * only, so that a full disk does not prevent a restart or a report of the cause.
   */
  #write(change: (record: MemberRecord) => Partial<MemberRecord>, must = false): Promise<void> {
    return this.#writes.run('record', async () => {
      const next = { ...this.#record, ...change(this.#record) };
      try {
        await this.#deps.machine.saveRecord(next);
        this.unsaved = undefined;
      } catch (error) {
        if (must) throw error;
        if (!this.unsaved) this.#mail.notify();
        this.unsaved = agentError(
          next.assignment.host,
          `cannot store its member's state: ${messageOf(error)}`,
        );
      }
      this.#record = next;
    });
  }

  /** Stores a change that the agent must not act on until it is on disk. */
  commit(change: Partial<MemberRecord>): Promise<void> {
    return this.#write(() => change, true);
  }

  update(change: Partial<MemberRecord>): Promise<void> {
    return this.#write(() => change);
  }

  async announce(stage: Stage, details: Details = {}, change: Partial<MemberRecord> = {}): Promise<void> {
    const { clock, random, machine, log } = this.#deps;
    const { assignment } = this.#record;
    const { cluster } = assignment;
    const stamp = { id: random.id(), agent: machine.agent, at: clock.wall() };
    const event = { ...stageEvent(stage, assignment, stamp), ...details };
    await this.#write(
      ({ outbox }) => ({
        ...change,
        stage,
        reason: details.reason,
        outbox: [...(outbox.length < OUTBOX_EVENTS ? outbox : outbox.toSpliced(1, 1)), event],
      }),
      stage === 'accepted' || 'assignment' in change || 'retired' in change,
    );
    if (details.reason)
      log.warn(
        { cluster, code: details.reason.code, hint: details.reason.hint },
        `${stage}: ${details.reason.message}`,
      );
    else log.info({ cluster, ...details }, stage);
    this.#mail.notify();
  }

  /** Stores a newer assignment. After an adoption the log knows no stages, so the current one is announced again. */
  async store(assignment: Assignment, version: string | undefined): Promise<void> {
    const { stage, reason, assignment: held } = this.#record;
    const adopted = assignment.adoption !== held.adoption && !isFinal(assignment.intent);
    await (adopted ? this.announce(stage, { reason, version }, { assignment }) : this.commit({ assignment }));
    this.stored.notify();
  }

  /** Announces a failure once for each cause, however often it recurs. */
  async recordFailure(stage: 'blocked' | 'failed', reason: Reason): Promise<void> {
    const known = this.#record;
    if (known.stage !== stage || known.reason?.code !== reason.code) await this.announce(stage, { reason });
    else if (known.reason.message !== reason.message) await this.update({ reason });
  }

  /** Clears the `blocked` stage without an event. The next event is `started`. */
  async unblock(): Promise<void> {
    if (this.#record.stage === 'blocked') await this.update({ stage: 'accepted', reason: undefined });
  }

  /** Publishes events until `signal` aborts. When idle, it retries saving a record that could not be saved. */
  async deliver(signal: AbortSignal): Promise<void> {
    const { bus, random, log } = this.#deps;
    let connections = 0;
    let verifiedAt = this.#record.delivered ? -1 : 0;
    const stopListening = bus.onConnect(() => {
      connections += 1;
      this.#mail.notify();
    });
    for (let failures = 0; !signal.aborted; ) {
      const more = this.#mail.listen();
      const [event] = this.#record.outbox;
      try {
        if (verifiedAt !== connections) {
          const connection = connections;
          await this.#verify();
          verifiedAt = connection;
        } else if (event) {
          await this.#publish(event);
        } else if (this.unsaved) {
          await more(TIMING.recheckMs, signal);
          await this.update({});
        } else {
          await more(Infinity, signal);
        }
        failures = 0;
      } catch (error) {
        this.#doubtful = event?.id;
        if (failures++ === 0 && !(error instanceof BusError))
          log.error(`cannot update the outbox: ${messageOf(error)}`);
        await more(backoffMs(TIMING.outageBackoff, failures, random), signal);
      }
    }
    stopListening();
  }

  /** Queues the last delivered event again if it is gone. A server that was down may have lost its log's tail. */
  async #verify(): Promise<void> {
    const { delivered } = this.#record;
    if (!delivered || holds(await this.#deps.bus.log.get({ seq: delivered.seq }), delivered.event)) return;
    await this.#write(({ outbox }) => ({ outbox: [delivered.event, ...outbox], delivered: undefined }));
  }

  async #publish(event: MemberEvent): Promise<void> {
    const { log } = this.#deps.bus;
    const subject = subjects.memberEvent(event.cluster, event.host, stageOf(event));
    // The server forgets message ids after two minutes, and an outage or a restart can take longer.
    const last = event.id === this.#doubtful ? await log.get({ subject }) : undefined;
    // The report is sent first, so that a reader of the event finds the evidence for it in the view.
    await this.#report();
    // Readers detect a lost log tail by an entry that has changed, so each sending of an event must be unique.
    const sending = { ...event, sending: this.#deps.random.id() };
    const seq = last && holds(last, event) ? last.seq : await log.appendOnce(subject, sending);
    await this.#write(({ outbox }) => ({
      outbox: outbox.filter(({ id }) => id !== event.id),
      delivered: { event, seq },
    }));
  }
}

function holds(entry: Entry | undefined, event: MemberEvent): boolean {
  const reading = entry && readEntry(entry);
  return reading?.kind === 'member' && reading.event.id === event.id;
}
