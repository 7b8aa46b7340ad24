import type { Bus } from '../../shared/bus/bus.ts';
import type { Mirror } from '../../shared/bus/mirror.ts';
import type { Context } from '../../shared/domain/decide/request.ts';
import type { Reports } from '../../shared/domain/reports.ts';
import type { Random } from '../../shared/runtime/random.ts';
import type { Signer } from './signer.ts';
import type { SnapshotStore } from './snapshots/store.ts';

/** The controller's hold on the event log: what it knows, and the only way in which it adds to that. */
export class Journal {
  readonly mirror: Mirror;
  readonly signer: Signer;
  readonly snapshots: SnapshotStore;
  readonly #bus: Bus;
  readonly #random: Random;

  constructor(bus: Bus, mirror: Mirror, random: Random, signer: Signer, snapshots: SnapshotStore) {
    this.snapshots = snapshots;
    this.signer = signer;
    this.mirror = mirror;
    this.#bus = bus;
    this.#random = random;
  }

  /** By default it holds the agents' latest reports. */
  context(reports?: Reports): Context {
    return { world: this.mirror.world(reports), newId: () => this.#random.id(), secret: this.signer.secret };
  }

  /**
   * Appends a message unless its subject has moved on, and returns once the mirror shows the outcome. Call it in
   * the same tick as the {@link context} that the message was decided from: that is what keeps two controllers safe.
   */
  async append(subject: string, message: unknown): Promise<number | 'conflict'> {
    const result = await this.#bus.log.appendAfter(subject, message, this.mirror.fleet.lastSeqOn(subject));
    await (result === 'conflict' ? this.mirror.catchUp() : this.mirror.reach(result));
    return result;
  }
}
