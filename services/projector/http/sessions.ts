import { rm } from 'node:fs/promises';
import * as z from 'zod';
import type { Bus } from '../../../shared/bus/bus.ts';
import { errorMessage } from '../../../shared/contracts/errors.ts';
import { parseBody } from '../../../shared/contracts/parse.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { sleep } from '../../../shared/runtime/clock.ts';
import { readJson, writeJson } from '../../../shared/runtime/files.ts';
import { Notifier } from '../../../shared/runtime/notifier.ts';
import type { Runtime } from '../../../shared/runtime/runtime.ts';
import { HTTP_LIMITS, HTTP_TIMING } from './limits.ts';
import type { Person } from './people.ts';
import type { Token } from './token.ts';

/** The sessions that a server knows to have ended. `issuer` is a random name that lasts as long as the list does. */
const SignOuts = z.object({ v: z.literal(1), issuer: z.string(), ended: z.array(z.string()) });
type SignOuts = z.infer<typeof SignOuts>;

export interface Session {
  id: string;
  /** Absent if the browser signed in with the token. */
  person: Person | undefined;
}

const Announcement = z.object({ signOuts: SignOuts, wantsAnswer: z.boolean(), signature: z.string() });

/**
 * A session is a cookie signed with the token, so it is valid at every server with that token until it expires or is
 * signed out. The cookie names its issuer, and another server accepts it only after receiving that issuer's sign-outs.
 * Losing a list of sign-outs therefore invalidates its cookies, and never revives an ended session.
 */
export class Sessions {
  /** Notifies when a session has ended. */
  readonly changed: Notifier;
  readonly #token: Token;
  readonly #file: string | undefined;
  readonly #runtime: Runtime;
  readonly #issuer: string;
  readonly #knownIssuers = new Set<string>();
  /** The sorted ids of ended sessions, which begin with the sign-in time. None is pruned by a clock, which may err. */
  #ended: string[];
  #saving: Promise<unknown> = Promise.resolve();
  #bus: Bus | undefined;

  private constructor(token: Token, file: string | undefined, runtime: Runtime, stored?: SignOuts) {
    this.#token = token;
    this.#file = file;
    this.#runtime = runtime;
    this.#issuer = stored?.issuer ?? runtime.random.id();
    this.#ended = stored?.ended ?? [];
    this.changed = new Notifier(runtime.clock);
  }

  /** Loads the stored sign-outs. Without a file, sessions end with the process. */
  static async open(token: Token, file: string | undefined, runtime: Runtime): Promise<Sessions> {
    try {
      return new Sessions(token, file, runtime, file ? await readJson(file, SignOuts) : undefined);
    } catch (error) {
      runtime.log.warn(`browsers will have to sign in again: ${errorMessage(error)}`);
      return new Sessions(token, file, runtime);
    }
  }

  /** Returns a cookie's session, or undefined if the cookie is forged, has expired or was signed out. */
  verify(value: string): Session | undefined {
    const cookie = this.#read(value);
    if (!cookie) return undefined;
    const { expiry, issuer, id, person } = cookie;
    const leftMs = expiry - this.#runtime.clock.wall().getTime();
    // A cookie that was set while the clock was ahead must not last that much longer.
    const inTime = leftMs > 0 && leftMs <= HTTP_TIMING.sessionMs + HTTP_TIMING.clockSkewMs;
    const known = issuer === this.#issuer || this.#knownIssuers.has(issuer);
    return inTime && known && !this.#hasEnded(id) ? { id, person } : undefined;
  }

  /** Returns a new cookie value. A browser that signs in again keeps its `id`, so one sign-out ends all its streams. */
  async begin(id?: string, person?: Person): Promise<string> {
    const { clock, random } = this.#runtime;
    const now = clock.wall().getTime();
    const session = id ?? `${String(now).padStart(15, '0')}-${random.id()}`;
    // An earlier release cannot parse a person's cookie, and so cannot take it for one with all rights.
    const holder = person ? `~${person.name}~${person.grant}` : '';
    const signed = `${now + HTTP_TIMING.sessionMs}.${this.#issuer}.${session}${holder}`;
    await this.#saveOrLog();
    return `${signed}.${this.#token.sign(signed)}`;
  }

  /** Ends a cookie's session, even one that only another server accepts. Resolves once that will survive a restart. */
  async end(value: string): Promise<void> {
    const cookie = this.#read(value);
    if (!cookie || !this.#merge([cookie.id])) return;
    this.#announce(false);
    await this.#save();
  }

  /** Exchanges sign-outs with the other servers that have this token, until the runtime's signal aborts. */
  async share(bus: Bus): Promise<void> {
    const { clock, signal } = this.#runtime;
    this.#bus = bus;
    const stops = [
      bus.subscribe(subjects.sessions, ({ body }) => this.#receive(body)),
      bus.onConnect(() => this.#announce(true)),
    ];
    for (let first = true; !signal.aborted; first = false) {
      this.#announce(first);
      await sleep(clock, HTTP_TIMING.signOutsMs, signal);
    }
    for (const stop of stops) stop();
    await this.#saving;
  }

  get #signOuts(): SignOuts {
    return { v: 1, issuer: this.#issuer, ended: this.#ended };
  }

  #read(value: string): (Session & { expiry: number; issuer: string }) | undefined {
    const [, signed = '', expiry, issuer = '', id = '', name, grant, signature = ''] =
      /^((\d+)\.(\w+)\.([\w-]+)(?:~([\w-]+)~([\w-]+))?)\.(\w+)$/.exec(value) ?? [];
    if (!this.#token.hasSigned(signed, signature)) return undefined;
    return { expiry: Number(expiry), issuer, id, person: name && grant ? { name, grant } : undefined };
  }

  #hasEnded(id: string): boolean {
    const forgottenBefore = this.#ended.at(-HTTP_LIMITS.signOuts) ?? '';
    return id < forgottenBefore || this.#ended.includes(id);
  }

  #merge(ids: string[]): boolean {
    const merged = [...new Set([...this.#ended, ...ids])].sort().slice(-HTTP_LIMITS.signOuts);
    const hasChanged = merged.some((id, index) => id !== this.#ended[index]);
    this.#ended = merged;
    if (hasChanged) this.changed.notify();
    return hasChanged;
  }

  #announce(wantsAnswer: boolean): void {
    const signOuts = this.#signOuts;
    const signature = this.#token.sign(JSON.stringify(signOuts));
    this.#bus?.publish(subjects.sessions, { signOuts, wantsAnswer, signature });
  }

  #receive(body: string): void {
    const announcement = parseBody(Announcement, body, Infinity);
    if (!announcement.ok) return;
    const { signOuts, wantsAnswer, signature } = announcement.value;
    if (!this.#token.hasSigned(JSON.stringify(signOuts), signature)) return;
    const hasChanged = this.#merge(signOuts.ended);
    this.#knownIssuers.add(signOuts.issuer);
    if (wantsAnswer) this.#announce(false);
    if (hasChanged) void this.#saveOrLog();
  }

  #saveOrLog(): Promise<void> {
    return this.#save().catch((error) =>
      this.#runtime.log.error({ err: error }, 'sign-outs were not stored'),
    );
  }

  #save(): Promise<void> {
    const file = this.#file;
    if (file === undefined) return Promise.resolve();
    const saved = this.#saving.then(() =>
      writeJson(file, this.#signOuts).catch(async (error) => {
        // A list that lacks a sign-out must not be read again. Deleting the file works even on a full disk.
        await rm(file, { force: true });
        this.#runtime.log.warn(`browsers will have to sign in again after a restart: ${errorMessage(error)}`);
      }),
    );
    this.#saving = Promise.allSettled([saved]);
    return saved;
  }
}
