import type { Logger } from 'pino';
import type { Bus } from '../../../shared/bus/bus.ts';
import { NatsBus } from '../../../shared/bus/nats-bus.ts';
import { messageOf } from '../../../shared/contracts/errors.ts';
import type { Secret } from '../../../shared/pki/secret.ts';
import { newAbortController } from '../../../shared/runtime/abort.ts';
import { systemClock } from '../../../shared/runtime/clock.ts';
import { makeFolder } from '../../../shared/runtime/files.ts';
import { lockFolder } from '../../../shared/runtime/lock.ts';
import { systemRandom } from '../../../shared/runtime/random.ts';
import type { Runtime, Service } from '../../../shared/runtime/runtime.ts';
import { advertise, withoutSecrets } from '../../../shared/sdk/local.ts';
import { startController } from '../../controller/controller.ts';
import { startProjector } from '../../projector/projector.ts';
import type { Listen } from './listen.ts';
import { startNatsServer, stopOrphanedNatsServer } from './nats-server.ts';

const PARTS = {
  // The X.509 library is large, and no other service has a use for it.
  controller: async (bus, runtime, secret) =>
    startController(bus, runtime, (await import('./signer.ts')).signerOf(secret)),
  projector: (bus, runtime, _secret) => startProjector(bus, runtime),
} satisfies Record<string, (bus: Bus, runtime: Runtime, secret: Secret) => Service | Promise<Service>>;
export type Part = keyof typeof PARTS;

/** The services of one process. They stop in the reverse order of their starts. */
export class Stack {
  readonly #logger: Logger;
  readonly #undo: (() => unknown)[] = [];
  readonly #ending = newAbortController();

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

  openBus(url: string, name: string): Bus {
    const log = this.#logger.child({ service: name });
    const shown = withoutSecrets(url);
    const onTrouble = (error: Error) =>
      this.ending.aborted || log.warn(`the bus at ${shown}: ${error.message}; trying on`);
    const bus = NatsBus.open({ url, name: `quorate ${name}`, onTrouble });
    bus.onConnect(() => log.info(`connected to the bus at ${shown}`));
    this.#undo.push(() => bus.close());
    return bus;
  }

  async claim(dir: string): Promise<void> {
    await makeFolder(dir);
    this.#undo.push(await lockFolder(dir));
    await stopOrphanedNatsServer(dir);
  }

  async startBus(binary: string, dir: string, listen: Listen): Promise<string> {
    return (await this.start({ service: 'bus' }, (runtime) => startNatsServer(binary, dir, listen, runtime)))
      .url;
  }

  /** Resolves once the parts answer. */
  async startControlPlane(
    url: string,
    secret: Secret,
    parts: Part[] = ['controller', 'projector'],
  ): Promise<void> {
    const services = [];
    for (const part of parts) {
      const bus = this.openBus(url, part);
      services.push(await this.start({ service: part }, (runtime) => PARTS[part](bus, runtime, secret)));
    }
    try {
      this.#undo.push(await advertise(withoutSecrets(url)));
    } catch (error) {
      // A service's user often has no home to write to.
      this.#logger.warn(`clients on this machine will need --nats: ${messageOf(error)}`);
    }
    await Promise.race([Promise.all(services.map(({ ready }) => ready)), this.ended()]);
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
