import type { Logger } from 'pino';
import type { BusError } from '../../../shared/bus/bus.ts';
import { NatsBus } from '../../../shared/bus/nats-bus.ts';
import { OWN_BUS } from '../../../shared/bus/nats-greeting.ts';
import type { WriteGuard } from '../../../shared/bus/nats-log.ts';
import { type Destination, withoutSecrets } from '../../../shared/bus/nats-login.ts';
import type { Caller } from '../../../shared/contracts/access.ts';
import { messageOf } from '../../../shared/contracts/errors.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { type Grants, objectionToCaller } from '../../../shared/domain/access/grants.ts';
import type { Secret } from '../../../shared/pki/secret.ts';
import { newAbortController } from '../../../shared/runtime/abort.ts';
import { sleep, systemClock } from '../../../shared/runtime/clock.ts';
import { isDiskFull, makeFolder } from '../../../shared/runtime/files.ts';
import { lockFolder } from '../../../shared/runtime/lock.ts';
import { systemRandom } from '../../../shared/runtime/random.ts';
import type { Runtime, Service } from '../../../shared/runtime/runtime.ts';
import { advertise, type LocalServer } from '../../../shared/sdk/local.ts';
import { refuseAccessRequests } from '../../access/requests.ts';
import { diskFull, looksFull, refusesWrites } from './disk.ts';
import { type HttpChoice, type Served, serveHttp } from './http.ts';
import type { Listen } from './listen.ts';
import { type OwnBus, startNatsServer, stopOrphanedNatsServer } from './nats-server.ts';
import { signerOf } from './signer.ts';
import { StorageMonitor } from './storage-monitor.ts';

/** The services of one process. They stop in the reverse order of their starts, and an agent never loads the others. */
export class Stack {
  readonly #logger: Logger;
  readonly #undo: (() => unknown)[] = [];
  readonly #ending = newAbortController();
  #guard: WriteGuard | undefined;
  #grants: Grants = new Map();

  constructor(logger: Logger, interrupted: AbortSignal) {
    this.#logger = logger;
    interrupted.addEventListener('abort', () => this.#ending.abort(interrupted.reason));
  }

  /** Aborts when the process is interrupted, or with the error of a service that has failed. */
  get ending(): AbortSignal {
    return this.#ending.signal;
  }

  /** Starts a service under a signal of its own. */
  async start<S extends { stopped: Promise<unknown> }>(
    bindings: object,
    start: (runtime: Runtime) => S | Promise<S>,
  ): Promise<S> {
    this.ending.throwIfAborted();
    const own = newAbortController();
    const service = await start({
      clock: systemClock,
      random: systemRandom,
      log: this.#logger.child(bindings),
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
      const runs = services.map(([bindings, run]) => run({ ...runtime, log: this.#logger.child(bindings) }));
      return { stopped: Promise.all(runs.map((run) => run.catch((error) => this.#ending.abort(error)))) };
    });
  }

  openBus(find: () => Promise<Destination>, name: string, replicas?: number): NatsBus {
    const log = this.#logger.child({ service: name });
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
    const screen = (caller: Caller) => objectionToCaller(caller, this.#grants);
    const bus = NatsBus.open({ locate, name: `quorate ${name}`, replicas, onTrouble, screen });
    if (this.#guard) bus.log.guard = this.#guard;
    bus.onConnect(() => log.info(`connected to the bus at ${shown}`));
    this.#undo.push(() => bus.close());
    return bus;
  }

  /** Has every service of this process refuse the callers whom these grants revoke, whether or not the bus does yet. */
  screenCallers(grants: Grants): void {
    this.#grants = grants;
  }

  /** Watches the disk under `dir`, and guards the appends of every bus that is opened afterwards. */
  async watchStorage(dir: string, locate: () => Promise<Destination>, own?: OwnBus): Promise<void> {
    const bus = this.openBus(locate, 'storage');
    const storage = { dir, own, looksFull: () => looksFull(dir), refusesWrites: () => refusesWrites(dir) };
    const monitor = await this.start(
      { service: 'storage' },
      (runtime) => new StorageMonitor(bus, storage, runtime),
    );
    this.#guard = (write) => monitor.guard(write);
  }

  /** Repeats a step of the start for as long as it fails on a full disk, and says so once. */
  whenRoom<T>(dir: string, step: () => Promise<T>): Promise<T> {
    return step().catch((error) => {
      if (!isDiskFull(error)) throw error;
      const { code, message, hint } = diskFull(dir, `it waits to start (${messageOf(error)})`);
      this.#logger.error({ code, hint }, message);
      return this.#untilRoom(step);
    });
  }

  async #untilRoom<T>(step: () => Promise<T>): Promise<T> {
    for (;;) {
      await sleep(systemClock, TIMING.sweepMs, this.ending);
      this.ending.throwIfAborted();
      try {
        return await step();
      } catch (error) {
        if (!isDiskFull(error)) throw error;
      }
    }
  }

  async claim(dir: string): Promise<void> {
    await makeFolder(dir);
    this.#undo.push(await lockFolder(dir));
    await stopOrphanedNatsServer(dir);
  }

  /** With no `guard`, the bus is open to whoever reaches it. */
  async startBus(binary: string, dir: string, listen: Listen, guard = ''): Promise<OwnBus> {
    const named = (text: string) => `server_name: ${OWN_BUS}\n${text}`;
    const bus = await this.start({ service: 'bus' }, (runtime) =>
      startNatsServer(binary, dir, listen, named(guard), runtime),
    );
    return { ...bus, reconfigure: (next) => bus.reconfigure(named(next)) };
  }

  /** Its HTTP answers at once, if only to say that it is not ready. */
  async startProjector(
    dir: string,
    locate: () => Promise<Destination>,
    http: HttpChoice | undefined,
  ): Promise<Service & { served: Served | undefined }> {
    const { startProjector } = await import('../../projector/projector.ts');
    const { CheckpointFile } = await import('./checkpoint-file.ts');
    const bus = this.openBus(locate, 'projector');
    const projector = await this.start({ service: 'projector' }, async (runtime) =>
      startProjector(bus, runtime, await CheckpointFile.of(dir, 'projector')),
    );
    const served =
      http &&
      (await this.start({ service: 'http' }, (runtime) => serveHttp(projector, http, runtime, { dir, bus })));
    return { ...projector, served };
  }

  async startController(
    dir: string,
    locate: () => Promise<Destination>,
    secret: Secret,
    snapshots: { dir: string; hook?: string | undefined },
    replicas?: number,
  ): Promise<Service> {
    const { startController } = await import('../../controller/controller.ts');
    const { FileStore } = await import('../../controller/snapshots/files.ts');
    const { CheckpointFile } = await import('./checkpoint-file.ts');
    const bus = this.openBus(locate, 'controller', replicas);
    return this.start({ service: 'controller' }, async (runtime) =>
      startController(bus, runtime, signerOf(secret), new FileStore(snapshots, runtime), {
        checkpoints: await CheckpointFile.of(dir, 'controller'),
      }),
    );
  }

  /** For a bus that does not use Quorate's accounts. */
  refuseGrants(locate: () => Promise<Destination>): void {
    this.#undo.push(refuseAccessRequests(this.openBus(locate, 'access')));
  }

  /** Lets this user's clients find the bus. */
  async advertise(url: string, secured?: LocalServer['secured']): Promise<void> {
    const attempt = async () => void this.#undo.push(await advertise(url, secured));
    try {
      await attempt();
    } catch (error) {
      // A service's user often has no home to write to.
      const flag = secured ? '--credentials' : '--nats';
      const until = isDiskFull(error) ? ' until the disk has room' : '';
      this.#logger.warn(`clients on this machine will need ${flag}${until}: ${messageOf(error)}`);
      if (isDiskFull(error)) void this.#untilRoom(attempt).catch(Boolean);
    }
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

  async stop(): Promise<void> {
    this.#ending.abort();
    for (const undo of this.#undo.splice(0).reverse()) await undo();
  }
}

/** Runs services until `work` returns or the process is interrupted, which is no failure, and then stops them all. */
export async function withStack(
  logger: Logger,
  interrupted: AbortSignal,
  work: (stack: Stack) => Promise<void>,
): Promise<void> {
  const stack = new Stack(logger, interrupted);
  try {
    await work(stack);
    stack.ending.throwIfAborted();
  } catch (error) {
    if (!interrupted.aborted) throw error;
  } finally {
    await stack.stop();
  }
}
