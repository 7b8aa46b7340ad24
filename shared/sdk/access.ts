import { z } from 'zod';
import { AccessChanged, Grant, type Role } from '../contracts/access.ts';
import { Name } from '../contracts/names.ts';
import { parseValue } from '../contracts/parse.ts';
import { subjects } from '../contracts/subjects.ts';
import { TIMING } from '../contracts/timing.ts';
import { sleep } from '../runtime/clock.ts';
import { type Channel, orThrow } from './channel.ts';
import type { CallOptions } from './client.ts';

const Listed = z.object({ ok: z.literal(true), data: z.array(Grant) });
const POLL_MS = 10;

/** Who may use the control plane. For operators. */
export class Access {
  readonly #channel: Channel;

  constructor(channel: Channel) {
    this.#channel = channel;
  }

  /** Resolves, with the content of a credentials file, once that works. Without `rotate`, a repeat gives the same. */
  grant(
    name: string,
    role: Role,
    options: CallOptions & { rotate?: boolean | undefined } = {},
  ): Promise<AccessChanged> {
    return this.#change(name, 'grant', { role, rotate: options.rotate }, options);
  }

  /** Resolves once the connections under that name are cut. */
  revoke(name: string, options: CallOptions = {}): Promise<AccessChanged> {
    return this.#change(name, 'revoke', {}, options);
  }

  /** Every name that was ever granted access, revoked ones too. */
  async list({ signal }: CallOptions = {}): Promise<Grant[]> {
    return (await this.#channel.ask('server', subjects.accessList, () => ({}), Listed, { signal })).data;
  }

  async #change(name: string, verb: string, body: object, { signal }: CallOptions): Promise<AccessChanged> {
    const { bus, clock, random } = this.#channel;
    const subject = subjects.access(orThrow(parseValue(Name, name, 'name')), verb);
    const keyed = { ...body, id: random.id() };
    // A bus that is reloading may drop the answer, so it is asked for again and again, not awaited once.
    const asking = { signal, holdMs: TIMING.sweepMs, patienceMs: 3 * TIMING.reconfigureMs };
    const answer = await this.#channel.ask('server', subject, () => keyed, AccessChanged, asking);
    if (!answer.cutsCaller) return answer;

    let reconnected = false;
    const stopListening = bus.onConnect(() => {
      reconnected = true;
    });
    const deadline = clock.now() + TIMING.reconfigureMs;
    while (bus.connected && !reconnected && !signal?.aborted && clock.now() < deadline)
      await sleep(clock, POLL_MS, signal);
    stopListening();
    return answer;
  }
}
