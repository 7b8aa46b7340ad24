import type { NatsBus } from '../../shared/bus/nats/bus.ts';
import type { WriteGuard } from '../../shared/bus/nats/log.ts';
import type { Destination } from '../../shared/bus/nats/login.ts';
import { errorMessage } from '../../shared/contracts/errors.ts';
import type { Listen } from '../../shared/contracts/listen.ts';
import { TIMING } from '../../shared/contracts/timing.ts';
import type { Secret } from '../../shared/pki/secret.ts';
import { createSigner } from '../../shared/pki/signer.ts';
import { sleep, systemClock } from '../../shared/runtime/clock.ts';
import { isDiskFull, makeFolder } from '../../shared/runtime/files.ts';
import { ignore } from '../../shared/runtime/ignore.ts';
import { lockFolder } from '../../shared/runtime/lock.ts';
import type { Runtime, Service } from '../../shared/runtime/runtime.ts';
import { type LocalServer, registerLocalServer } from '../../shared/sdk/local-servers.ts';
import { ServiceGroup } from '../../shared/service/service-group.ts';
import { refuseAccessRequests } from '../access/requests.ts';
import { type OwnBus, startNatsServer, stopOrphanedNatsServer } from '../bus/nats-server.ts';
import { startController } from '../controller/controller.ts';
import type { SnapshotStore } from '../controller/snapshots/store.ts';
import { FileStore, type FileStoreOptions } from '../controller/snapshots/stores/files.ts';
import type { GrantSource } from '../projector/http/people.ts';
import { startProjector } from '../projector/projector.ts';
import { CheckpointFile } from './checkpoint-file.ts';
import { diskFull, looksFull, refusesWrites } from './disk.ts';
import { type HttpChoice, type HttpServer, serveHttp } from './http.ts';
import { StorageMonitor } from './storage-monitor.ts';

/** The services of a control plane: nats-server, the controller, the projector and the monitor of their disk. */
export class ControlPlane extends ServiceGroup {
  #guard: WriteGuard | undefined;

  override openBus(find: () => Promise<Destination>, name: string, replicas?: number): NatsBus {
    const bus = super.openBus(find, name, replicas);
    if (this.#guard) bus.log.guard = this.#guard;
    return bus;
  }

  /** Watches the disk under `dir`, and guards the appends of every bus that is opened afterwards. */
  async monitorStorage(dir: string, locate: () => Promise<Destination>, own?: OwnBus): Promise<void> {
    const bus = this.openBus(locate, 'storage');
    const storage = { dir, own, looksFull: () => looksFull(dir), refusesWrites: () => refusesWrites(dir) };
    const monitor = await this.start(
      { service: 'storage' },
      (runtime) => new StorageMonitor(bus, storage, runtime),
    );
    this.#guard = (write) => monitor.guard(write);
  }

  /** Retries a start-up task for as long as it fails on a full disk, and logs that once. */
  retryWhileDiskFull<T>(dir: string, step: () => Promise<T>): Promise<T> {
    return step().catch((error) => {
      if (!isDiskFull(error)) throw error;
      const { code, message, hint } = diskFull(dir, `it waits to start (${errorMessage(error)})`);
      this.logger.error({ code, hint }, message);
      return this.#retryUntilRoom(step);
    });
  }

  async #retryUntilRoom<T>(step: () => Promise<T>): Promise<T> {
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

  async claimFolder(dir: string): Promise<void> {
    await makeFolder(dir);
    this.onStop(await lockFolder(dir));
    await stopOrphanedNatsServer(dir);
  }

  /** Without `accessConfig`, the bus is open to anyone who can reach it. */
  startBus(binary: string, dir: string, listen: Listen, accessConfig = ''): Promise<OwnBus> {
    return this.start({ service: 'bus' }, (runtime) =>
      startNatsServer(binary, dir, listen, accessConfig, runtime),
    );
  }

  /** Starts a projector. Its HTTP server answers at once, if only to say that it is not ready. */
  async startProjector(
    dir: string,
    locate: () => Promise<Destination>,
    http: HttpChoice | undefined,
    people?: GrantSource,
  ): Promise<Service & { httpServer: HttpServer | undefined }> {
    const bus = this.openBus(locate, 'projector');
    const projector = await this.start({ service: 'projector' }, async (runtime) =>
      startProjector(bus, runtime, await CheckpointFile.forService(dir, 'projector')),
    );
    const httpServer =
      http &&
      (await this.start({ service: 'http' }, (runtime) =>
        serveHttp(projector, http, runtime, { dir, bus, people }),
      ));
    return { ...projector, httpServer };
  }

  async startController(
    dir: string,
    locate: () => Promise<Destination>,
    secret: () => Secret,
    {
      withBucket,
      ...folder
    }: FileStoreOptions & {
      withBucket?: ((local: FileStore, runtime: Runtime) => SnapshotStore) | undefined;
    },
    replicas?: number,
  ): Promise<Service> {
    const bus = this.openBus(locate, 'controller', replicas);
    return this.start({ service: 'controller' }, async (runtime) => {
      const local = new FileStore(folder, runtime);
      return startController(bus, runtime, createSigner(secret), withBucket?.(local, runtime) ?? local, {
        checkpoints: await CheckpointFile.forService(dir, 'controller'),
      });
    });
  }

  /** Refuses access requests, for a bus that does not use Quorate's accounts. */
  refuseGrants(locate: () => Promise<Destination>): void {
    this.onStop(refuseAccessRequests(this.openBus(locate, 'access')));
  }

  /** Lets this user's clients find the bus. */
  async registerLocally(url: string, secured?: LocalServer['secured']): Promise<void> {
    const attempt = async () => void this.onStop(await registerLocalServer(url, secured));
    try {
      await attempt();
    } catch (error) {
      // A service's user often has no home folder to write to.
      const flag = secured ? '--credentials' : '--nats';
      const until = isDiskFull(error) ? ' until the disk has room' : '';
      this.logger.warn(`clients on this machine will need ${flag}${until}: ${errorMessage(error)}`);
      if (isDiskFull(error)) void this.#retryUntilRoom(attempt).catch(ignore);
    }
  }
}
