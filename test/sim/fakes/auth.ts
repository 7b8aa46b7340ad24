import { explainDenial } from '../../../services/agent/member/login.ts';
import type { Login, LoginVerdict } from '../../../shared/contracts/login.ts';
import { EtcdError, type LoginSource } from '../../../shared/etcd/client.ts';

/** Returns whether this version of etcd requires a user even for a status call. */
export const guardsStatus = (version: string) =>
  version.localeCompare('3.5.28', 'en', { numeric: true }) >= 0;

/** Models etcd's own auth for a caller with no certificate. The client deals with tokens, so there are none here. */
export class Auth {
  enabled = false;
  readonly users = new Map<string, { password: string; isRoot: boolean }>();

  verdictOn({ user, password }: Login): LoginVerdict {
    const known = this.users.get(user);
    if (!this.enabled) return 'auth-off';
    if (known?.password !== password) return 'wrong';
    return known.isRoot ? 'works' : 'not-root';
  }

  /** Returns the error for a call that needs a user, or undefined if the call is allowed. */
  denialTo(source: LoginSource | undefined): EtcdError | undefined {
    if (!this.enabled) return undefined;
    if (!source) return new EtcdError('denied', 'etcdserver: user name is empty');
    const held = source();
    const verdict = held.login && this.verdictOn(held.login);
    return explainDenial(held, verdict === 'wrong' || verdict === 'not-root' ? verdict : undefined);
  }
}
