import type { Reason } from '../contracts/errors.ts';
import type { LoginVerdict } from '../contracts/login.ts';
import { quote } from '../contracts/parse.ts';

const setLogin = (cluster: string): string => `quorate login set ${cluster} --user NAME --password-file FILE`;

const UNTIL_THEN =
  'Until then snapshots and changes wait, and alarms may go unseen. Clients are not affected.';

/** The message names no host, so that a cluster whose agents all report this shows one warning. */
export const loginNeeded = (cluster: string, host: string): Reason => ({
  code: 'login-needed',
  host,
  message: `${cluster} has etcd's auth on, and Quorate waits for a login with the root role`,
  hint: `Give it one: ${setLogin(cluster)}. ${UNTIL_THEN}`,
});

export const loginPending = (cluster: string, host: string): Reason => ({
  code: 'login-pending',
  host,
  message: `the agent on ${host} has yet to fetch the login of ${cluster}`,
  hint: 'It keeps asking. If this lasts, check that a server with a controller runs, and that this host reaches the bus.',
});

export type LoginFlaw = Extract<LoginVerdict, 'wrong' | 'not-root'>;

export const describeFlaw = (cluster: string, user: string, flaw: LoginFlaw): string =>
  flaw === 'wrong'
    ? `etcd in ${cluster} has no user ${quote(user)} with that password`
    : `the user ${quote(user)} lacks the root role in ${cluster}`;

export const loginRefused = (cluster: string, host: string, user: string, flaw: LoginFlaw): Reason => ({
  code: 'login-refused',
  host,
  message: `Quorate waits for a login that works: ${describeFlaw(cluster, user, flaw)}`,
  hint: `${flaw === 'wrong' ? 'The password may have been changed, or a restore may have brought an older one back' : 'Grant the role with "etcdctl user grant-role", or use another user'}. To give a new login: ${setLogin(cluster)}. ${UNTIL_THEN}`,
});

/** Whether a wait ends only once an operator has given a login, or corrected one. */
export const asksForLogin = ({ code }: Reason): boolean =>
  code === 'login-needed' || code === 'login-refused';
