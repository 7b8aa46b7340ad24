import { type Bus, BusError } from '../../shared/bus/bus.ts';
import { isOutOfRoom, isTimeout, jetStreamCode } from '../../shared/bus/nats/errors.ts';
import { NO_SUCH_STREAM } from '../../shared/bus/nats/log.ts';
import { errorMessage, type Reason } from '../../shared/contracts/errors.ts';
import { TIMING } from '../../shared/contracts/timing.ts';
import { sleep } from '../../shared/runtime/clock.ts';
import type { Runtime } from '../../shared/runtime/runtime.ts';
import { type FaultNotice, SERVER_FAULTS, ServerFaults } from '../../shared/state/server-faults.ts';
import type { OwnBus } from '../bus/nats-server.ts';
import { diskFull } from './disk.ts';

/** Appends must go unanswered for this long to count as a fault, since one timeout may be a busy moment. */
const UNANSWERED_MS = 2 * TIMING.requestTimeoutMs;
/** Faults expire: only an append shows that an external NATS server works again, and an idle fleet makes none. */
const FAULT_EXPIRY_MS = 5 * 60_000;
/** How many reads in a row must time out before nats-server is restarted. Unless the disk was full, it may be busy. */
const HUNG_READS = { afterFullDisk: 2, otherwise: 15 };

const CONSEQUENCES = {
  withLog: 'the event log takes no events: no command is accepted, and nothing is repaired',
  withoutLog: 'that server cannot store snapshots, checkpoints or changes of access',
};

const outOfRoom = (complaint: string): Reason => ({
  code: 'server-disk-full',
  message: `the NATS server that holds the event log has no room, and refused the last event (${complaint})`,
  hint: 'Free room in its store_dir, and set max_file_store in its jetstream block: by default that is fixed at each start, to a part of what was free.',
});

const UNANSWERED: Reason = {
  code: 'log-unwritable',
  message: 'the event log can be read, but the last events that were sent to it were not acknowledged',
  hint: "Read nats-server's log, and check its disk. After a failed write, nats-server 2.14 and later store nothing until they are restarted.",
};

export interface Storage {
  dir: string;
  looksFull(): Promise<boolean>;
  refusesWrites(): Promise<boolean>;
  /** The nats-server whose store is under `dir`, if this server runs one. */
  own?: Pick<OwnBus, 'hasStoppedStoring' | 'restart' | 'sync'> | undefined;
}

/** The appends that have failed since the last successful one. */
interface FailedAppends {
  firstAt: number;
  lastAt: number;
  refusal?: Reason | undefined;
  /** The log's last sequence when it was first read after the failure. */
  lastSeq?: number;
}

/**
 * Monitors whether a server can store data, and announces its faults on the bus. After one failed write, nats-server
 * 2.9 hangs, and 2.14 and later store nothing more. The monitor therefore refuses appends while the disk is full, and
 * restarts a nats-server whose write failed anyway.
 */
export class StorageMonitor {
  readonly stopped: Promise<void>;
  readonly #bus: Bus;
  readonly #storage: Storage;
  readonly #runtime: Runtime;
  readonly #id: string;
  readonly #remoteFaults = new ServerFaults();
  #full = false;
  #failing: FailedAppends | undefined;
  #hungReads = 0;
  #announced: Reason[] = [];

  constructor(bus: Bus, storage: Storage, runtime: Runtime) {
    this.#bus = bus;
    this.#storage = storage;
    this.#runtime = runtime;
    this.#id = runtime.random.id();
    this.stopped = this.#run();
  }

  /** Runs a write to the log unless the log's disk is full, and resolves once the write is on disk. */
  async guard<T>(write: () => Promise<T>): Promise<T> {
    const { own } = this.#storage;
    if (own && !this.#full && (await this.#examineDisk('looksFull'))) this.#setFull(true);
    const refusal = this.#blocksLog ? this.#diskFull : this.#remoteFaults.blocking(this.#runtime.clock.now());
    if (refusal) throw new BusError(refusal.message, { refusal });
    const result = await write().catch((error) => Promise.reject(this.#noteFailure(error)));
    await own?.sync().catch((cause) => {
      throw new BusError(`it cannot be synced to disk: ${errorMessage(cause)}`, { cause });
    });
    if (this.#failing && result !== 'conflict') {
      this.#failing = undefined;
      this.#announce();
    }
    return result;
  }

  get #blocksLog(): boolean {
    return this.#full && this.#storage.own !== undefined;
  }

  get #diskFull(): Reason {
    const { dir, own } = this.#storage;
    return diskFull(dir, own ? CONSEQUENCES.withLog : CONSEQUENCES.withoutLog);
  }

  /** A folder that cannot be examined does not count as full. Whatever writes there reports its own error. */
  #examineDisk(method: 'looksFull' | 'refusesWrites'): Promise<boolean> {
    return this.#storage[method]().catch((error) => {
      this.#runtime.log.debug(`cannot examine ${this.#storage.dir}: ${errorMessage(error)}`);
      return false;
    });
  }

  #setFull(full: boolean): void {
    this.#full = full;
    this.#announce();
  }

  /** Records a failed append, and returns the error to throw. */
  #noteFailure(error: unknown): unknown {
    if (!(error instanceof BusError)) return error;
    const refusal = isOutOfRoom(error.cause) ? outOfRoom(error.message) : undefined;
    if (!refusal && !isTimeout(error.cause)) return error;
    const now = this.#runtime.clock.now();
    this.#failing = { firstAt: now, ...this.#failing, lastAt: now, refusal };
    this.#announce();
    return refusal ? new BusError(refusal.message, { cause: error.cause, refusal }) : error;
  }

  #faults(): Reason[] {
    const failing = this.#blocksLog ? undefined : this.#failing;
    const lasting = failing?.lastSeq !== undefined && failing.lastAt - failing.firstAt >= UNANSWERED_MS;
    const ofLog = failing?.refusal ?? (lasting ? UNANSWERED : undefined);
    return [...(this.#full ? [this.#diskFull] : []), ...(ofLog ? [ofLog] : [])];
  }

  #announce(): void {
    const { log } = this.#runtime;
    const [before, faults] = [this.#announced, this.#faults()];
    if (before.length === 0 && faults.length === 0) return;
    this.#announced = faults;
    for (const { code, message, hint } of faults)
      if (!before.some((it) => it.message === message)) log.error({ code, hint }, message);
    if (faults.length === 0) log.info('the server can store again');
    const notice: FaultNotice = { server: this.#id, faults, blocksLog: this.#blocksLog };
    this.#bus.publish(SERVER_FAULTS, notice);
  }

  /** Returns the log's last sequence, or why it is unknown. */
  async #readLog(): Promise<number | 'hung' | 'missing' | 'away'> {
    try {
      return await this.#bus.log.lastSeq();
    } catch (error) {
      if (!(error instanceof BusError)) throw error;
      if (jetStreamCode(error.cause) === NO_SUCH_STREAM) return 'missing';
      return isTimeout(error.cause) && this.#bus.connected ? 'hung' : 'away';
    }
  }

  /** Forgets the failed appends if they have expired, if the log has grown, or if it is unreadable (another outage). */
  #expireFailures(log: number | string): void {
    const failing = this.#failing;
    if (!failing) return;
    if (typeof log === 'number') failing.lastSeq ??= log;
    const lapsed = this.#runtime.clock.now() - failing.lastAt > FAULT_EXPIRY_MS;
    if (log !== failing.lastSeq || lapsed) this.#failing = undefined;
  }

  async #check(): Promise<void> {
    const { own } = this.#storage;
    const stoppedStoring = own?.hasStoppedStoring() ?? false;
    const suspect = this.#full || this.#failing !== undefined || this.#hungReads > 0 || stoppedStoring;
    const full =
      (await this.#examineDisk('looksFull')) || (suspect && (await this.#examineDisk('refusesWrites')));
    if (full) this.#setFull(true);
    if (!full && !suspect) return;

    const log = await this.#readLog();
    this.#expireFailures(log);
    this.#hungReads = log === 'hung' ? this.#hungReads + 1 : 0;
    const hung = this.#hungReads >= HUNG_READS[this.#full ? 'afterFullDisk' : 'otherwise'];
    // A nats-server that started on a full disk may have failed to open its stream, which must not be created anew.
    const unopened = this.#full && log === 'missing';
    if (hung) this.#hungReads = 0;
    if (own && (hung || (!full && (stoppedStoring || unopened)))) {
      await own.restart('nats-server has stopped storing events, as it can after a failed write');
      this.#failing = undefined;
    } else if (own && log === 'hung') return;
    if (!full) this.#setFull(false);
  }

  async #run(): Promise<void> {
    const { clock, signal } = this.#runtime;
    const unsubscribers = [
      this.#bus.subscribe(SERVER_FAULTS, ({ body }) => {
        if (!this.#storage.own) this.#remoteFaults.record(body, clock.now());
      }),
      this.#bus.onConnect(() => this.#announce()),
    ];
    try {
      for (; !signal.aborted; await sleep(clock, TIMING.sweepMs, signal)) await this.#check();
    } finally {
      for (const end of unsubscribers) end();
    }
  }
}
