import type { Bus } from '../bus/bus.ts';
import { tail } from '../bus/tail.ts';
import { errorMessage } from '../contracts/errors.ts';
import type { Entry } from '../contracts/log.ts';
import { subjects } from '../contracts/subjects.ts';
import { type Change, Fleet } from '../domain/model/fleet.ts';
import { sleep } from '../runtime/clock.ts';
import { Notifier } from '../runtime/notifier.ts';
import type { Runtime } from '../runtime/runtime.ts';
import { type CheckpointStore, loadCheckpoint, saveCheckpoint } from './checkpoints.ts';

const FAILURES_TO_WARN = 5;
const DECISIONS = subjects.decision('');

export interface LogReaderOptions {
  /** Without checkpoints, each start replays the whole log. */
  checkpoints?: CheckpointStore | undefined;
  /** Runs before each attempt to read the log. */
  prepare?(): Promise<void>;
  /** Called for each new entry, but not for the history that is replayed at the start. */
  onEntry?(change: Change, entry: Entry): void;
}

interface LogReaderListener {
  /** Called when reading begins, and again after each outage. */
  onOpened(): void;
  /** Called when `fleet` or `caughtUp` may have changed. */
  onProgress(): void;
}

/** Follows the log and folds it into a `Fleet`. It starts from a checkpoint, if it has one that matches the log. */
export class LogReader {
  readonly #bus: Bus;
  readonly #runtime: Runtime;
  readonly #options: LogReaderOptions;
  #fleet = new Fleet();
  #last: Entry | undefined;
  #lastDecided: Entry | undefined;
  /** The last entry in the stored checkpoint, or -Infinity if that checkpoint is unusable. */
  #savedSeq = 0;
  readonly #progress: Notifier;
  /** Where the log ended when reading last began. It is undefined during an outage. */
  #openedAtSeq: number | undefined;

  constructor(bus: Bus, runtime: Runtime, options: LogReaderOptions) {
    this.#bus = bus;
    this.#runtime = runtime;
    this.#options = options;
    this.#progress = new Notifier(runtime.clock);
  }

  /** This object is replaced if the log loses entries. */
  get fleet(): Fleet {
    return this.#fleet;
  }

  get caughtUp(): boolean {
    return this.#openedAtSeq !== undefined && this.#fleet.seq >= this.#openedAtSeq;
  }

  async run(listener: LogReaderListener): Promise<void> {
    const { checkpoints } = this.#options;
    if (checkpoints) await this.#resume(checkpoints);
    await Promise.all([this.#follow(listener), checkpoints && this.#keepSaving(checkpoints)]);
  }

  get #landmarks(): Entry[] {
    return [this.#lastDecided, this.#last].filter((entry) => entry !== undefined);
  }

  async #resume(checkpoints: CheckpointStore): Promise<void> {
    const { log } = this.#runtime;
    try {
      const { fleet, landmarks } = await loadCheckpoint(checkpoints);
      [this.#fleet, this.#savedSeq] = [fleet, fleet.seq];
      [this.#lastDecided, this.#last] = [landmarks.at(-2), landmarks.at(-1)];
      if (fleet.seq > 0) log.info(`starting from the checkpoint at entry ${fleet.seq}`);
    } catch (error) {
      log.warn(`ignored the checkpoint: ${errorMessage(error)}. Reading the event log from its start`);
      this.#savedSeq = -Infinity;
    }
  }

  async #keepSaving(checkpoints: CheckpointStore): Promise<void> {
    const { clock, log, signal } = this.#runtime;
    const { entries, ms } = checkpoints.every;
    const due = () => this.caughtUp && this.#fleet.seq - this.#savedSeq >= entries && !signal.aborted;
    while (await this.#progress.until(due, Infinity, signal)) {
      // After a failure, nothing is written until the next checkpoint is due.
      this.#savedSeq = this.#fleet.seq;
      await saveCheckpoint(checkpoints, { fleet: this.#fleet, landmarks: this.#landmarks }).catch((error) =>
        log.warn(`cannot write a checkpoint, so the next start will be slower: ${errorMessage(error)}`),
      );
      await sleep(clock, ms, signal);
    }
  }

  async #follow(listener: LogReaderListener): Promise<void> {
    const { log } = this.#runtime;
    const start = {
      fromSeq: this.#fleet.seq + 1,
      landmarks: this.#landmarks,
      prepare: this.#options.prepare,
    };
    let failures = 0;
    for await (const item of tail(this.#bus, this.#runtime, start)) {
      switch (item.kind) {
        case 'entries':
          for (const entry of item.entries) this.#fold(entry);
          break;
        case 'opened':
          this.#openedAtSeq = item.lastSeq;
          failures = 0;
          listener.onOpened();
          break;
        case 'outage':
          // A lost connection is logged elsewhere. If the bus is connected, JetStream is off or still starting.
          if (this.#bus.connected && ++failures === FAILURES_TO_WARN) {
            log.warn(
              `cannot read the event log: ${item.error.message}. Is JetStream on, and a controller running?`,
            );
          }
          this.#openedAtSeq = undefined;
          break;
        case 'rewound':
          log.warn('the event log has lost entries that it held before; reading it again from the start');
          this.#fleet = new Fleet();
          [this.#lastDecided, this.#last] = [undefined, undefined];
          if (this.#savedSeq > 0) this.#savedSeq = -Infinity;
          break;
      }
      listener.onProgress();
      this.#progress.notify();
    }
  }

  #fold(entry: Entry): void {
    const news = this.caughtUp;
    const change = this.#fleet.apply(entry);
    this.#last = entry;
    if (change.kind === 'host' || (change.kind === 'cluster' && entry.subject.startsWith(DECISIONS)))
      this.#lastDecided = entry;
    if (news) this.#options.onEntry?.(change, entry);
  }
}
