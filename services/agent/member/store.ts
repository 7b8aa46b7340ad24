import type { Assignment } from '../../../shared/contracts/assignment.ts';
import { errorMessage, type Reason } from '../../../shared/contracts/errors.ts';
import type { MemberEvent, Stage } from '../../../shared/contracts/events.ts';
import { findOrigin, isImporting } from '../../../shared/contracts/import.ts';
import { KeyedMutex } from '../../../shared/runtime/keyed-mutex.ts';
import { Notifier } from '../../../shared/runtime/notifier.ts';
import { agentError } from '../agent-error.ts';
import type { AgentDeps } from '../deps.ts';
import type { HostCoordinator } from '../host-coordinator.ts';
import { Outbox } from './outbox.ts';
import { isFinal, type MemberRecord, stageEvent } from './record.ts';

/** The outbox's limit. During a long outage, the first event and the latest ones are kept. */
const OUTBOX_EVENTS = 200;

type Details = Pick<MemberEvent, 'reason' | 'version' | 'retired' | 'setAside'>;

/** Keeps a member's record on disk. Each new stage is saved together with its event, which `Outbox` publishes. */
export class MemberStore {
  /** Why the record on disk is behind the one in memory, if it is. */
  unsaved: Reason | undefined;
  /** Notified when a newer assignment has been stored. */
  readonly stored: Notifier;
  readonly outbox: Outbox;
  readonly #deps: AgentDeps;
  readonly #writes = new KeyedMutex();
  #record: MemberRecord;

  constructor(record: MemberRecord, deps: AgentDeps, report: HostCoordinator['report']) {
    this.#record = record;
    this.#deps = deps;
    this.outbox = new Outbox(this, (change) => this.#write(change), deps, report);
    this.stored = new Notifier(deps.clock);
  }

  /** Stores a new member and announces it as `accepted`. */
  static async accept(
    assignment: Assignment,
    deps: AgentDeps,
    report: HostCoordinator['report'],
  ): Promise<MemberStore> {
    const origin = isImporting(assignment.spec) ? findOrigin(assignment) : undefined;
    const record: MemberRecord = {
      v: 1,
      assignment,
      stage: 'accepted',
      launched: false,
      hasStarted: false,
      custody: origin && (origin.taken ? 'agent' : 'old'),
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
  #write(change: (record: MemberRecord) => Partial<MemberRecord>, mustSave = false): Promise<void> {
    return this.#writes.run('record', async () => {
      const next = { ...this.#record, ...change(this.#record) };
      try {
        await this.#deps.machine.saveRecord(next);
        this.unsaved = undefined;
      } catch (error) {
        if (mustSave) throw error;
        if (!this.unsaved) this.outbox.wake();
        this.unsaved = agentError(
          next.assignment.host,
          `cannot store its member's state: ${errorMessage(error)}`,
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
    this.outbox.wake();
  }

  /** Stores a newer assignment. After an adoption the log knows no stages, so the current one is announced again. */
  async saveAssignment(assignment: Assignment, version: string | undefined): Promise<void> {
    const { stage, reason, assignment: current } = this.#record;
    const adopted = assignment.adoption !== current.adoption && !isFinal(assignment.intent);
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
}
