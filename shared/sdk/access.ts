import * as z from 'zod';
import { onOutage } from '../bus/bus.ts';
import { computeProof } from '../bus/login-proof.ts';
import { AccessChanged, type Credentials, Grant, Readmitted, type Role } from '../contracts/access.ts';
import { TokenMade } from '../contracts/join.ts';
import { LIMITS } from '../contracts/limits.ts';
import { subjects } from '../contracts/subjects.ts';
import { TIMING } from '../contracts/timing.ts';
import { Exposure } from '../contracts/views.ts';
import { sleep } from '../runtime/clock.ts';
import type { Channel, ChannelRequestOptions } from './channel.ts';
import { requireName } from './channel.ts';
import type { CallOptions } from './options.ts';

const Listed = z.object({ ok: z.literal(true), data: z.array(Grant) });
const Exposures = z.object({ ok: z.literal(true), data: z.array(Exposure) });
const POLL_MS = 10;

/** A bus that is reloading may drop the answer, so the request is repeated at short intervals. */
const RELOAD_TIMING = { holdMs: TIMING.sweepMs, patienceMs: 3 * TIMING.reconfigureMs };

/** A limit that is left out stays as the name has it. Other limits than those of its present file need `rotate`. */
export interface GrantOptions extends CallOptions {
  /** Replaces the name's credentials, and cuts off whoever uses the old ones. */
  rotate?: boolean | undefined;
  /** Confines the grant to these clusters. A pattern such as `team-a-*` matches every name that begins so. */
  clusters?: string[] | undefined;
  /** How long the grant lasts. It never outlives the caller's own. */
  ttlMs?: number | undefined;
}

export interface TokenOptions extends CallOptions {
  /** How long the token works. The default is 24 hours. */
  ttlMs?: number | undefined;
  /** How many hosts it may let in. The default is any number. */
  uses?: number | undefined;
  /** The only hosts that it lets in, as names and patterns such as `etcd-*`. */
  names?: string[] | undefined;
  /** The zone of each host that names none itself. */
  zone?: string | undefined;
  /** The clusters that each host is a spare for, where `*` stands for all. */
  spareFor?: string[] | undefined;
}

/** Selects whose access to restore after the server has lost a part of its history. */
export interface ReadmitChoice {
  names?: string[] | undefined;
  /** Readmits every name in the backup, and every host that has tried to connect. */
  all?: boolean | undefined;
  /** Names to revoke instead. */
  except?: string[] | undefined;
  /** The contents of credentials files that should work again. Their passwords are not sent. */
  files?: Credentials[] | undefined;
  dryRun?: boolean | undefined;
}

/** Manages who may use the control plane. It needs an operator's credentials. */
export class Access {
  readonly #channel: Channel;

  constructor(channel: Channel) {
    this.#channel = channel;
  }

  /**
   * Grants access, and resolves with the contents of a credentials file once those work. Granting again returns the
   * same credentials, unless `rotate` is set.
   */
  grant(name: string, role: Role, options: GrantOptions = {}): Promise<AccessChanged> {
    const { rotate, clusters, ttlMs } = options;
    return this.#change(name, 'grant', { role, rotate, clusters, ttlMs }, options);
  }

  /** Makes a token for `quorate agent --join`, and resolves once it works. `revoke` ends it, given `grant.name`. */
  token({ signal, ...terms }: TokenOptions = {}): Promise<TokenMade> {
    return this.#command(subjects.accessToken, terms, TokenMade, { signal });
  }

  /** Revokes access, and resolves once the connections under that name are closed. */
  revoke(name: string, options: CallOptions = {}): Promise<AccessChanged> {
    return this.#change(name, 'revoke', {}, options);
  }

  /** Lets held names in again with the credentials that they already have, and resolves once those work. */
  readmit({ files = [], ...choice }: ReadmitChoice, { signal }: CallOptions = {}): Promise<Readmitted> {
    const proven = files.map(({ name, role, password = '' }) => ({
      name,
      role,
      proof: computeProof(password),
    }));
    // A server that has just started first gives every agent time to try its credentials.
    const patienceMs = RELOAD_TIMING.patienceMs + LIMITS.hosts * TIMING.redialMsPerHost;
    return this.#command(subjects.accessReadmit, { ...choice, files: proven }, Readmitted, {
      signal,
      patienceMs,
    });
  }

  /** Lists every name that was ever granted access, including revoked ones, within the caller's clusters. */
  async list({ signal }: CallOptions = {}): Promise<Grant[]> {
    return (await this.#channel.request('server', subjects.accessList, () => ({}), Listed, { signal })).data;
  }

  /** Lists what revoked callers have left behind, and has not been dealt with. It reflects every revocation so far. */
  async exposures({ signal }: CallOptions = {}): Promise<Exposure[]> {
    const minSeq = await this.#channel.bus.log.lastSeq().catch(onOutage(() => 0));
    return (
      await this.#channel.request('projector', subjects.queryExposures, () => ({ minSeq }), Exposures, {
        signal,
      })
    ).data;
  }

  /** Sends a command under an id, which makes it safe to repeat while the bus reloads. */
  #command<S extends z.ZodType>(subject: string, body: object, schema: S, options: ChannelRequestOptions) {
    const bodyWithId = { ...body, id: this.#channel.random.id() };
    return this.#channel.request('server', subject, () => bodyWithId, schema, {
      ...RELOAD_TIMING,
      ...options,
    });
  }

  /** If the change cuts this caller's own connection, it also waits for the cut. */
  async #change(name: string, verb: string, body: object, { signal }: CallOptions): Promise<AccessChanged> {
    const { bus, clock } = this.#channel;
    const subject = subjects.access(requireName('name', name), verb);
    const answer = await this.#command(subject, body, AccessChanged, { signal });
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
