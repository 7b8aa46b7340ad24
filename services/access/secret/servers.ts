// Keeps all the servers of one bus in the same phase of a rotation. The driver repeats its record until each of the
// others has said that it has applied it. Only the control plane's own account can use these subjects.

import { z } from 'zod';
import { type Bus, stopAll } from '../../../shared/bus/bus.ts';
import { errorMessage, type Reason } from '../../../shared/contracts/errors.ts';
import { parseBody } from '../../../shared/contracts/parse.ts';
import { isUnderWay, SecretRotation } from '../../../shared/contracts/secret-rotation.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { Secret } from '../../../shared/pki/secret.ts';
import { serversBehind } from '../../../shared/reasons/secret.ts';
import type { Runtime } from '../../../shared/runtime/runtime.ts';
import type { SecretStore } from './store.ts';

const Announcement = z.object({ secret: z.string(), rotation: SecretRotation });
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
  /** Stores a rotation, and resolves once this server's part of the bus runs by it. */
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

  /** Tells the other servers of the driver's record, and returns why they cannot be counted on to have applied it. */
  announce(rotation: SecretRotation): Reason[] {
    const { bus, store, count } = this.#deps;
    const now = this.#runtime.clock.now();
    bus.publish(subjects.amongServers('rotation'), { secret: store.secret.reveal(), rotation });
    if (this.#announcedSince?.secret !== rotation.secret || !bus.connected)
      this.#announcedSince = { secret: rotation.secret, at: now };
    const live = [...this.#others.values()].filter(({ at }) => now - at < TIMING.silenceMs);
    const upToDate = live.filter(({ record }) => record === recordId(rotation)).length;
    const isListening = now - this.#announcedSince.at < TIMING.sweepMs;
    const expected = count === undefined ? Math.max(live.length, Number(isListening)) : count - 1;
    return upToDate < expected
      ? [
          serversBehind(
            expected - upToDate,
            live.flatMap(({ failure }) => failure ?? []),
          ),
        ]
      : [];
  }

  /** Whether a record follows from what this server has. Of two rotations that began at once, the higher id wins. */
  #isNext(secret: Secret, rotation: SecretRotation): boolean {
    const { secret: own, rotation: known } = this.#deps.store;
    if (known?.secret === rotation.secret) return rotation.number >= known.number;
    if (own.id === rotation.secret) return true;
    const base = own.retiring && (known?.phase ?? 'share') === 'share' ? own.retiring : own;
    const yields = base === own || rotation.secret > own.id || rotation.phase !== 'share';
    return isUnderWay(rotation) && secret.retiring?.id === base.id && yields;
  }

  async #follow(body: string): Promise<void> {
    const { bus, id, apply, store } = this.#deps;
    const announcement = parseBody(Announcement, body, Infinity);
    if (!announcement.ok || announcement.value.rotation.driver === id) return;
    const { rotation } = announcement.value;
    const secret = new Secret(announcement.value.secret);
    const answer = (failure?: string) =>
      bus.publish(subjects.amongServers('applied'), { server: id, record: this.#applied, failure });
    // A server that never stored the new secret has nothing to undo.
    if (rotation.phase === 'cancelled' && store.secret.id === secret.id) this.#applied = recordId(rotation);
    if (this.#isApplying || this.#applied === recordId(rotation)) return answer();
    if (!this.#isNext(secret, rotation)) return answer('its secret is not the one that is being replaced');
    this.#isApplying = true;
    try {
      await apply(secret, rotation);
      this.#applied = recordId(rotation);
      answer();
    } catch (error) {
      answer(errorMessage(error));
    } finally {
      this.#isApplying = false;
    }
  }
}
