import { z } from 'zod';
import { proofOf } from '../bus/login-proof.ts';
import { AccessChanged, type Credentials, Grant, Readmitted, type Role } from '../contracts/access.ts';
import { LIMITS } from '../contracts/limits.ts';
import { Name } from '../contracts/names.ts';
import { parseValue } from '../contracts/parse.ts';
import { subjects } from '../contracts/subjects.ts';
import { TIMING } from '../contracts/timing.ts';
import { sleep } from '../runtime/clock.ts';
import { type Channel, orThrow } from './channel.ts';
import type { CallOptions } from './options.ts';

const Listed = z.object({ ok: z.literal(true), data: z.array(Grant) });
const POLL_MS = 10;

/** A bus that is reloading may drop the answer, so it is asked for again and again, not awaited once. */
const PATIENTLY = { holdMs: TIMING.sweepMs, patienceMs: 3 * TIMING.reconfigureMs };

/** Whom to let in again after the server has lost a part of its history. */
export interface ReadmitChoice {
  names?: string[] | undefined;
  /** Every name that the backup has, and every host that has tried to connect. */
  all?: boolean | undefined;
  /** These are revoked instead. */
  except?: string[] | undefined;
  /** Copies of credentials files that are to work again. Their passwords are not sent. */
  files?: Credentials[] | undefined;
  dryRun?: boolean | undefined;
}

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

  /** Lets names that are held in again, with the files that they have. Resolves once those work. */
  readmit({ files = [], ...choice }: ReadmitChoice, { signal }: CallOptions = {}): Promise<Readmitted> {
    const proven = files.map(({ name, role, password = '' }) => ({ name, role, proof: proofOf(password) }));
    const keyed = { ...choice, files: proven, id: this.#channel.random.id() };
    // A server that has just started first gives every agent the time to try its file.
    const patienceMs = PATIENTLY.patienceMs + LIMITS.hosts * TIMING.redialMsPerHost;
    const asking = { signal, ...PATIENTLY, patienceMs };
    return this.#channel.ask('server', subjects.accessReadmit, () => keyed, Readmitted, asking);
  }

  /** Every name that was ever granted access, revoked ones too. */
  async list({ signal }: CallOptions = {}): Promise<Grant[]> {
    return (await this.#channel.ask('server', subjects.accessList, () => ({}), Listed, { signal })).data;
  }

  async #change(name: string, verb: string, body: object, { signal }: CallOptions): Promise<AccessChanged> {
    const { bus, clock, random } = this.#channel;
    const subject = subjects.access(orThrow(parseValue(Name, name, 'name')), verb);
    const keyed = { ...body, id: random.id() };
    const asking = { signal, ...PATIENTLY };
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
