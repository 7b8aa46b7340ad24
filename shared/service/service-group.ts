import type { Logger } from 'pino';
import type { BusError } from '../bus/bus.ts';
import { NatsBus } from '../bus/nats/bus.ts';
import { type Destination, withoutSecrets } from '../bus/nats/login.ts';
import { identifyCaller, type Login } from '../domain/access/callers.ts';
import type { Grants } from '../domain/access/grants.ts';
import { newAbortController } from '../runtime/abort.ts';
import { systemClock } from '../runtime/clock.ts';
import { systemRandom } from '../runtime/random.ts';
import type { Runtime } from '../runtime/runtime.ts';

/** The services of one process, which stop in the reverse order of their starts. */
export class ServiceGroup {
  protected readonly logger: Logger;
  readonly #interrupted: AbortSignal;
  readonly #undo: (() => unknown)[] = [];
  readonly #ending = newAbortController();
  #grants: Grants = new Map();

  constructor(logger: Logger, interrupted: AbortSignal) {
    this.logger = logger;
    this.#interrupted = interrupted;
    interrupted.addEventListener('abort', () => this.#ending.abort(interrupted.reason));
  }

  /** Aborts when the process is interrupted, or with the error of a service that has failed. */
  get ending(): AbortSignal {
    return this.#ending.signal;
  }

  /** Starts a service with its own abort signal. */
  async start<S extends { stopped: Promise<unknown> }>(
    bindings: object,
    start: (runtime: Runtime) => S | Promise<S>,
  ): Promise<S> {
    this.ending.throwIfAborted();
    const own = newAbortController();
    const service = await start({
      clock: systemClock,
      random: systemRandom,
      log: this.logger.child(bindings),
      signal: own.signal,
    });
    const stopped = service.stopped.catch((error) => this.#ending.abort(error));
    this.#undo.push(() => {
      own.abort();
      return stopped;
    });
    return service;
  }

  /** Starts services that stop together, not one after the other. */
  async startAll(services: [bindings: object, run: (runtime: Runtime) => Promise<void>][]): Promise<void> {
    await this.start({}, (runtime) => {
      const runs = services.map(([bindings, run]) => run({ ...runtime, log: this.logger.child(bindings) }));
      return { stopped: Promise.all(runs.map((run) => run.catch((error) => this.#ending.abort(error)))) };
    });
  }

  openBus(find: () => Promise<Destination>, name: string, replicas?: number): NatsBus {
    const log = this.logger.child({ service: name });
    let shown = 'its last address';
    const locate = async () => {
      const destination = await find();
      shown = withoutSecrets(destination.url);
      return destination;
    };
    const onTrouble = ({ message, refusal }: BusError) => {
      if (this.ending.aborted) return;
      if (refusal) log.error({ code: refusal.code, hint: refusal.hint }, `${message}; trying on`);
      else log.warn(`the bus at ${shown}: ${message}; trying on`);
    };
    const identify = (login: Login) => identifyCaller(login, this.#grants, systemClock.wall().getTime());
    const bus = NatsBus.open({ locate, name: `quorate ${name}`, replicas, onTrouble, identify });
    bus.onConnect(() => log.info(`connected to the bus at ${shown}`));
    this.#undo.push(() => bus.close());
    return bus;
  }

  /** Makes every service of this process hold callers to these grants, even before the bus does. */
  screenCallers(grants: Grants): void {
    this.#grants = grants;
  }

  /** Registers `undo` to be called when the group stops. */
  protected onStop(undo: () => unknown): void {
    this.#undo.push(undo);
  }

  async unlessEnded(work: Promise<unknown>): Promise<void> {
    await Promise.race([work, this.ended()]);
    this.ending.throwIfAborted();
  }

  ended(): Promise<void> {
    return new Promise((resolve) =>
      this.ending.aborted ? resolve() : this.ending.addEventListener('abort', () => resolve()),
    );
  }

  /** Runs `work` until it returns or the process is interrupted, which is no failure, then stops all services. */
  async run(work: (group: this) => Promise<void>): Promise<void> {
    try {
      await work(this);
      this.ending.throwIfAborted();
    } catch (error) {
      if (!this.#interrupted.aborted) throw error;
    } finally {
      await this.stop();
    }
  }

  async stop(): Promise<void> {
    this.#ending.abort();
    for (const undo of this.#undo.splice(0).reverse()) await undo();
  }
}
