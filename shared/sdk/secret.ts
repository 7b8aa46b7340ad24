import { computeProof } from '../bus/login-proof.ts';
import type { Credentials } from '../contracts/access.ts';
import { Renewed, SecretStatus } from '../contracts/secret-rotation.ts';
import { subjects } from '../contracts/subjects.ts';
import { TIMING } from '../contracts/timing.ts';
import { listCas } from '../pki/inspect.ts';
import type { Channel } from './channel.ts';
import type { CallOptions } from './options.ts';

export interface RotateSecretOptions extends CallOptions {
  /** Waits for no application and no absent host. They then need new files from an operator. */
  force?: boolean | undefined;
  dryRun?: boolean | undefined;
  /** The idempotency key. A repeat under the key of the latest rotation begins no other. */
  id?: string | undefined;
}

/** Rotates the server's secret. All but {@link renew} needs an operator without limits. */
export class ServerSecret {
  readonly #channel: Channel;

  constructor(channel: Channel) {
    this.#channel = channel;
  }

  /**
   * Begins a rotation, or follows the one that is under way, and resolves at once. The caller's own file is replaced
   * too: call {@link renew} until the rotation has left the phase `logins`, and once more when it is done.
   */
  rotate({
    force,
    dryRun,
    id = this.#channel.random.id(),
    signal,
  }: RotateSecretOptions = {}): Promise<SecretStatus> {
    return this.#request('rotate', { id, force, dryRun }, signal);
  }

  /** Calls off a rotation that is still in the phase `share`. */
  cancel({ signal }: CallOptions = {}): Promise<SecretStatus> {
    return this.#request('cancel', {}, signal);
  }

  status({ signal }: CallOptions = {}): Promise<SecretStatus> {
    return this.#request('status', {}, signal);
  }

  /**
   * Has `store` keep the caller's new credentials, if the server has any for it, and then tells the server that the old
   * ones may end. Resolves with whether there were any.
   */
  async renew(
    held: Credentials,
    store: (credentials: Credentials) => Promise<void>,
    { signal }: CallOptions = {},
  ): Promise<boolean> {
    const body = {
      proof: computeProof(held.password ?? ''),
      cas: listCas(held.ca ?? '').map(({ id }) => id),
    };
    const { credentials } = await this.#channel.request(
      'server',
      subjects.secret('renew'),
      () => body,
      Renewed,
      { signal },
    );
    if (!credentials) return false;
    await store(credentials);
    await this.renew(credentials, store, { signal });
    return true;
  }

  /** The bus reloads several times in a rotation, and may drop an answer each time. */
  #request(verb: 'rotate' | 'cancel' | 'status', body: object, signal: AbortSignal | undefined) {
    const options = { signal, patienceMs: TIMING.reconfigureMs };
    return this.#channel.request('server', subjects.secret(verb), () => body, SecretStatus, options);
  }
}
