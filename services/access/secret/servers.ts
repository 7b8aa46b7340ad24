// Keeps all the servers of one bus in the same phase of a rotation. The driver repeats its record until each of the
// others has said that it has applied it. Only the control plane's own account can use these subjects.
// Whoever has the old secret can join that account, so the new one never travels here. Each server reads its own file.

import { hostname } from 'node:os';
import * as z from 'zod';
import { type Bus, stopAll } from '../../../shared/bus/bus.ts';
import { errorMessage, type Reason } from '../../../shared/contracts/errors.ts';
import { parseBody } from '../../../shared/contracts/parse.ts';
import { SecretRotation } from '../../../shared/contracts/secret-rotation.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { readSecret, type Secret } from '../../../shared/pki/secret.ts';
import { LISTENING_FOR_SERVERS, serversBehind } from '../../../shared/reasons/secret.ts';
import type { Runtime } from '../../../shared/runtime/runtime.ts';
import type { SecretStore } from './store.ts';

const Applied = z.object({
  server: z.string(),
  record: z.string().optional(),
  failure: z.string().optional(),
});

const recordId = ({ secret, number }: SecretRotation): string => `${secret}.${number}`;

export interface ServersDeps {
  bus: Bus;
  store: SecretStore;
  /** This server's id. */
  id: string;
  /** On a replicated bus, how many servers there are. On a server's own bus, those that answer are all there are. */
  count: number | undefined;
  /** Stores a rotation, and resolves once it is in force on this server's part of the bus. */
  apply(secret: Secret, rotation: SecretRotation): Promise<void>;
  onApplied(): void;
}

export class Servers {
  readonly close: () => void;
  readonly #deps: ServersDeps;
  readonly #runtime: Runtime;
  readonly #others = new Map<string, z.infer<typeof Applied> & { at: number }>();
  /** The record that this server has applied as a follower. */
  #applied: string | undefined;
  #failure: string | undefined;
  #heard: { rotation: SecretRotation; at: number } | undefined;
  #isApplying = false;
  #announcedSince: { secret: string; at: number } | undefined;

  constructor(deps: ServersDeps, runtime: Runtime) {
    this.#deps = deps;
    this.#runtime = runtime;
    this.close = stopAll(
      deps.bus.subscribe(subjects.amongServers('rotation'), ({ body }) => void this.#follow(body)),
      deps.bus.subscribe(subjects.amongServers('applied'), ({ body }) => {
        const applied = parseBody(Applied, body);
        if (!applied.ok) return;
        const isNews = this.#others.get(applied.value.server)?.record !== applied.value.record;
        this.#others.set(applied.value.server, { ...applied.value, at: runtime.clock.now() });
        if (isNews) deps.onApplied();
      }),
    );
  }

  /** The record that another server is announcing, which this one may be unable to apply. */
  get announced(): SecretRotation | undefined {
    const heard = this.#heard;
    return heard && this.#runtime.clock.now() - heard.at < TIMING.silenceMs ? heard.rotation : undefined;
  }

  /** Tells the other servers of the driver's record, and returns why they cannot be counted on to have applied it. */
  announce(rotation: SecretRotation): Reason[] {
    const { bus, count, store } = this.#deps;
    const now = this.#runtime.clock.now();
    bus.publish(subjects.amongServers('rotation'), rotation);
    if (this.#announcedSince?.secret !== rotation.secret || !bus.connected)
      this.#announcedSince = { secret: rotation.secret, at: now };
    const live = [...this.#others.values()].filter(({ at }) => now - at < TIMING.silenceMs);
    const upToDate = live.filter(({ record }) => record === recordId(rotation)).length;
    const isListening = now - this.#announcedSince.at < TIMING.sweepMs;
    if (count === undefined && live.length === 0) return isListening ? [LISTENING_FOR_SERVERS] : [];
    const expected = count === undefined ? live.length : count - 1;
    if (upToDate >= expected) return [];
    const failures = live.flatMap(({ failure }) => failure ?? []);
    const secretFile = rotation.phase === 'share' ? `${store.path} on ${hostname()}` : undefined;
    return [serversBehind(expected - upToDate, failures, secretFile)];
  }

  /** Applies the driver's record, or throws why that is not possible yet. */
  async #apply(rotation: SecretRotation): Promise<void> {
    const { apply, store } = this.#deps;
    const { secret: own, rotation: known } = store;
    if (known?.secret === rotation.secret && known.number > rotation.number)
      throw new Error('it knows of a later phase');
    const secret = [own, await readSecret(store.path)].find((it) => it?.id === rotation.secret);
    // A server that never had the new secret has nothing to undo.
    if (!secret && rotation.phase === 'cancelled')
      return known?.secret === rotation.secret ? apply(own, rotation) : undefined;
    if (!secret?.succeeds((own.retiring ?? own).id))
      throw new Error(`${store.path} on ${hostname()} needs a copy of the new secret`);
    await apply(secret, rotation);
  }

  async #follow(body: string): Promise<void> {
    const { bus, id } = this.#deps;
    const announced = parseBody(SecretRotation, body, Infinity);
    if (!announced.ok || announced.value.driver === id) return;
    const rotation = announced.value;
    this.#heard = { rotation, at: this.#runtime.clock.now() };
    if (!this.#isApplying && this.#applied !== recordId(rotation)) {
      this.#isApplying = true;
      try {
        await this.#apply(rotation);
        this.#applied = recordId(rotation);
        this.#failure = undefined;
      } catch (error) {
        this.#failure = errorMessage(error);
      }
      this.#isApplying = false;
    }
    bus.publish(subjects.amongServers('applied'), {
      server: id,
      record: this.#applied,
      failure: this.#failure,
    });
  }
}
