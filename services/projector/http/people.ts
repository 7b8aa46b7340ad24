import { createHash } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import { type Caller, type Grant, ROLES } from '../../../shared/contracts/access.ts';
import { type Reason, type Refusal, refuse } from '../../../shared/contracts/errors.ts';
import { checkExpiry, toCaller } from '../../../shared/domain/access/callers.ts';
import type { Grants } from '../../../shared/domain/access/grants.ts';
import { grantUnread } from '../../../shared/reasons/rights.ts';
import type { Clock } from '../../../shared/runtime/clock.ts';
import { isSame } from './token.ts';

/** What the HTTP server needs to let people in with their own credentials. An open bus has none of it. */
export interface GrantSource {
  /** Returns undefined until the server has read the log, which may hold a revocation. */
  grants(): Grants | undefined;
  login(grant: Grant): BasicLogin;
}

/** Somebody who has signed in. `grant` changes with a rotation, a revocation or a hold, which ends their sessions. */
export interface Person {
  name: string;
  grant: string;
}

export interface BasicLogin {
  user: string;
  password: string;
}

const LOGIN = new RegExp(`^((?:${ROLES.join('|')})\\.[^:]+):(.*)$`, 's');

/** Reads the user and password of a credentials file. Any other Basic login is ignored, as a proxy may pass on its own. */
export function readBasicLogin({ authorization = '' }: IncomingHttpHeaders): BasicLogin | undefined {
  const [, encoded = ''] = /^basic +(\S+)$/i.exec(authorization) ?? [];
  const [, user, password] = LOGIN.exec(Buffer.from(encoded, 'base64').toString()) ?? [];
  return user === undefined || password === undefined ? undefined : { user, password };
}

const REFUSED: Reason = {
  code: 'credentials-refused',
  message: 'these credentials are wrong, or have been rotated or revoked',
  hint: 'Send the "user" and "password" of a file from "quorate access grant".',
};

/** Checks people's credentials against the grants. */
export class People {
  readonly #source: GrantSource | undefined;
  readonly #clock: Clock;

  constructor(source: GrantSource | undefined, clock: Clock) {
    this.#source = source;
    this.#clock = clock;
  }

  get canSignIn(): boolean {
    return this.#source !== undefined;
  }

  verify({ user, password }: BasicLogin): { ok: true; person: Person } | Refusal {
    const [, name = ''] = user.split('.');
    const grants = this.#source?.grants();
    if (this.#source && !grants) return refuse(grantUnread('this caller'));
    const grant = grants?.get(name);
    const expected = grant && this.#source?.login(grant);
    const matches = isSame(password, expected?.password ?? '') && user === expected?.user;
    return grant && matches ? { ok: true, person: { name, grant: this.#stamp(grant) } } : refuse(REFUSED);
  }

  /** Returns a person's rights at this moment, or why they have none. */
  identify({ name, grant: stamp }: Person): { ok: true; caller: Caller } | Refusal {
    const grants = this.#source?.grants();
    if (this.#source && !grants) return refuse(grantUnread(name));
    const grant = grants?.get(name);
    if (!grant || grant.revoked || this.#stamp(grant) !== stamp) return refuse(REFUSED);
    const expiry = checkExpiry(grant, this.#clock.wall().getTime());
    return expiry ? refuse(expiry) : { ok: true, caller: toCaller(grant) };
  }

  /** A rotation of the secret changes the user name, and must end sessions as well. */
  #stamp(grant: Grant): string {
    return createHash('sha256')
      .update(`${grant.id} ${this.#source?.login(grant).user}`)
      .digest('hex');
  }
}
