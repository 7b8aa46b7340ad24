import { BusError, type Message } from '../../../shared/bus/bus.ts';
import { errorMessage, type Reason } from '../../../shared/contracts/errors.ts';
import {
  type HeldLogin,
  Login,
  LoginAnswer,
  type LoginCheck,
  type LoginRequest,
} from '../../../shared/contracts/login.ts';
import { parseBody } from '../../../shared/contracts/parse.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { type Endpoint, EtcdError, type LoginSource, orError } from '../../../shared/etcd/client.ts';
import { type LoginFlaw, loginNeeded, loginPending, loginRefused } from '../../../shared/reasons/login.ts';
import { backoffMs } from '../../../shared/runtime/random.ts';
import type { AgentDeps } from '../deps.ts';
import { isFinal } from './record.ts';
import type { MemberStore } from './store.ts';

/** Explains why etcd's auth refuses the agent. Returns undefined if a new token may be enough. */
export function explainDenial(
  { assignment: { cluster, host, spec }, login }: ReturnType<LoginSource>,
  flaw: LoginFlaw | undefined,
): EtcdError | undefined {
  const denial = (reason: Reason) => new EtcdError('denied', reason.message, reason);
  if (login && !flaw) return undefined;
  if (spec.login && spec.login.id !== login?.id) return denial(loginPending(cluster, host));
  return denial(login && flaw ? loginRefused(cluster, host, login.user, flaw) : loginNeeded(cluster, host));
}

/** Fetches the login that a member's assignment names into its record. Only a controller can decrypt it. */
export class LoginFetcher {
  readonly #store: MemberStore;
  readonly #deps: AgentDeps;
  readonly #boot: () => string;
  readonly #onChange: () => void;
  /** The controller's last refusal. */
  #refusal: Reason | undefined;

  constructor(store: MemberStore, deps: AgentDeps, boot: () => string, onChange: () => void) {
    this.#store = store;
    this.#deps = deps;
    this.#boot = boot;
    this.#onChange = onChange;
  }

  warnings(): Reason[] {
    return this.#refusal ? [this.#refusal] : [];
  }

  async run(signal: AbortSignal): Promise<void> {
    for (let attempts = 0; !signal.aborted; ) {
      const next = this.#store.stored.listen();
      const { assignment, login } = this.#store.record;
      const wanted = isFinal(assignment.intent) ? undefined : assignment.spec.login?.id;
      if (wanted === login?.id) {
        attempts = 0;
        this.#refusal = undefined;
        await next(Infinity, signal);
        continue;
      }
      await (wanted === undefined ? this.#save(undefined) : this.#fetch(wanted));
      await next(backoffMs(TIMING.outageBackoff, ++attempts, this.#deps.random), signal);
    }
  }

  async #save(login: HeldLogin | undefined): Promise<void> {
    await this.#store.update({ login });
    this.#onChange();
  }

  async #fetch(wanted: string): Promise<void> {
    const { bus, machine } = this.#deps;
    const { host, cluster, member } = this.#store.record.assignment;
    const { address, agent } = machine;
    const request: LoginRequest = { cluster, member, address, agent, boot: this.#boot() };
    try {
      const text = await bus.request(subjects.login(host), request, TIMING.requestTimeoutMs);
      const parsed = parseBody(LoginAnswer, text);
      const answer = parsed.ok ? parsed.value : parsed;
      if (answer.ok) {
        const isWanted = answer.login.id === wanted && !isFinal(this.#store.record.assignment.intent);
        if (isWanted) await this.#save(answer.login);
      } else if (answer.error.code === 'wrong-secret') this.#refusal = { ...answer.error, host };
    } catch (error) {
      // The request is retried. Until then, calls that need the login report it as pending.
      if (!(error instanceof BusError)) this.#deps.log.error(`cannot fetch a login: ${errorMessage(error)}`);
    }
  }
}

/** Tries a login on the agent's own member, for a controller that has just been given that login. */
export async function checkLogin(
  { body }: Message,
  own: Endpoint | undefined,
  { etcd }: AgentDeps,
): Promise<LoginCheck> {
  const login = parseBody(Login, body);
  if (!login.ok) return { failure: login.error.message };
  if (!own) return { failure: 'its member is not running' };
  const verdict = await orError(etcd.checkLogin(own, login.value));
  return verdict instanceof EtcdError ? { failure: verdict.message } : { verdict };
}
