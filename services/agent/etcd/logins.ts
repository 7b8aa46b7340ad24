import { errorMessage } from '../../../shared/contracts/errors.ts';
import type { Login, LoginVerdict } from '../../../shared/contracts/login.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import {
  type Endpoint,
  EtcdError,
  isDenied,
  type LoginSource,
  orError,
} from '../../../shared/etcd/client.ts';
import { peerEndpoints } from '../../../shared/execution/endpoints.ts';
import type { LoginFlaw } from '../../../shared/reasons/login.ts';
import { systemClock } from '../../../shared/runtime/clock.ts';
import { Notifier } from '../../../shared/runtime/notifier.ts';
import { RateLimiter } from '../../../shared/runtime/rate.ts';
import { explainDenial } from '../member/login.ts';
import type { ClientPorts } from './client-port.ts';
import type { Call } from './connection.ts';

/** The state of one login in one etcd cluster. */
interface Session {
  loginId: string | undefined;
  token?: string | undefined;
  /** Why and when the last attempt to log in was refused, if it was. */
  refusal?: { flaw: LoginFlaw; at: number } | undefined;
  isLoggingIn?: boolean;
}

type Outcome = { verdict: LoginVerdict; token?: string };

/**
 * Logs in to etcd's own auth, and keeps the tokens. It logs in only after etcd has refused a call, so no password is
 * sent to a cluster whose auth is off, or that accepts the agent's certificate as root.
 */
export class Logins {
  readonly #ports: ClientPorts;
  /**
   * The key is the agent's own member. Its sessions are kept by etcd's cluster id, because it also calls predecessors.
   */
  readonly #callers = new Map<string, { source: LoginSource; sessions: Map<string, Session> }>();
  readonly #rate = new RateLimiter(TIMING.loginRate, systemClock, () => undefined);
  readonly #loggedIn = new Notifier(systemClock);
  #isClosed = false;

  constructor(ports: ClientPorts) {
    this.#ports = ports;
  }

  use(caller: string, source: LoginSource): void {
    this.#callers.set(caller, { source, sessions: new Map() });
  }

  /** Logs in through one member, and asks for the user's roles. */
  async authenticate(through: Endpoint, { user: name, password }: Login): Promise<Outcome> {
    const send = <T>(call: Call<T>, token?: string) =>
      this.#ports.call(through, call, TIMING.callTimeoutMs, { token });
    // Another etcd may have taken over this address, and must not be given the password.
    await this.#ports.assertIdentity(through);
    try {
      const { token } = await send(({ auth }, options) => auth.authenticate({ name, password }, options));
      const { roles } = await send(({ auth }, options) => auth.userGet({ name }, options), token);
      return roles.includes('root') ? { verdict: 'works', token } : { verdict: 'not-root' };
    } catch (error) {
      if (/authentication failed/.test(errorMessage(error))) return { verdict: 'wrong' };
      if (/authentication is not enabled/.test(errorMessage(error))) return { verdict: 'auth-off' };
      throw error instanceof EtcdError ? error : new EtcdError('unreachable', errorMessage(error));
    }
  }

  /**
   * Makes a call with the current token, if there is one. If etcd's auth refuses the call, this waits up to `waitMs`
   * for a new token, and passes that to `resend`. A call that auth has refused has had no effect.
   */
  async withToken<T>(
    to: Endpoint,
    waitMs: number,
    send: (token: string | undefined) => Promise<T>,
    resend: typeof send | undefined,
  ): Promise<T> {
    const caller = this.#callers.get(to.caller);
    const loginId = caller?.source().login?.id;
    const known = caller?.sessions.get(to.clusterId);
    const session: Session = known && known.loginId === loginId ? known : { loginId };
    caller?.sessions.set(to.clusterId, session);
    const { token } = session;
    const answer = await orError(send(token));
    if (!(answer instanceof EtcdError)) return answer;
    if (!isDenied(answer)) throw answer;

    await this.#ports.assertIdentity(to);
    if (!caller) throw answer;
    if (session.token === token) session.token = undefined;
    if (session.token === undefined) void this.#logIn(session, to, caller.source);
    await this.#loggedIn.until(() => !session.isLoggingIn, waitMs);
    // A call with no token can still pass, if auth has been turned off or accepts the agent's certificate.
    const shouldResend = session.token !== undefined || token !== undefined;
    const second = resend && shouldResend ? await orError(resend(session.token)) : answer;
    if (!(second instanceof EtcdError)) return second;
    throw (isDenied(second) && explainDenial(caller.source(), session.refusal?.flaw)) || second;
  }

  /** Each attempt costs etcd a bcrypt hash and raft entries, so all calls share one, and attempts are spaced out. */
  async #logIn(session: Session, to: Endpoint, source: LoginSource): Promise<void> {
    const { assignment, login } = source();
    const wasJustRefused = systemClock.now() - (session.refusal?.at ?? -Infinity) < TIMING.refusedLoginMs;
    if (!login || session.isLoggingIn || wasJustRefused || !this.#rate.admits(`${to.caller} ${to.clusterId}`))
      return;
    session.isLoggingIn = true;
    // A learner, or a member that is cut off, cannot log anybody in. A token from any member is valid on all of them.
    const others = peerEndpoints(assignment).filter((it) => it.clusterId === to.clusterId && it.id !== to.id);
    for (const through of [to, ...others]) {
      const outcome = this.#isClosed ? undefined : await orError(this.authenticate(through, login));
      if (!outcome || outcome instanceof EtcdError) continue;
      const { verdict, token } = outcome;
      const isFlawed = verdict === 'wrong' || verdict === 'not-root';
      session.token = token;
      session.refusal = isFlawed ? { flaw: verdict, at: systemClock.now() } : undefined;
      break;
    }
    session.isLoggingIn = false;
    this.#loggedIn.notify();
  }

  close(): void {
    this.#isClosed = true;
  }
}
