// The user and password for etcd's own auth, which an operator supplies if a cluster's agents have no certificates.

import * as z from 'zod';
import { Address } from './address.ts';
import { Refused } from './errors.ts';
import { Id, StoredName } from './names.ts';

export const PASSWORD_CHARS = 1024;

/** A name with a colon is refused, since it is probably etcdctl's `user:password`, and names are not secret. */
export const UserName = z
  .string()
  .regex(/^[^:\p{C}]{1,128}$/u, 'expected 1 to 128 printable characters with no colon, and no password');

export const Password = z
  .string()
  .min(1, 'it is empty')
  .max(PASSWORD_CHARS, `it has more than ${PASSWORD_CHARS} characters`);

export const Login = z.object({ user: z.string(), password: z.string() });
export type Login = z.infer<typeof Login>;

/** A login as the log and the assignments store it. Only the server's secret decrypts it. */
export const EncryptedLogin = z.object({
  /** The same user and password give the same id. It reveals nothing without the secret. */
  id: Id,
  user: z.string(),
  /** The id of the server's secret. */
  secret: Id,
  ciphertext: z.string(),
});
export type EncryptedLogin = z.infer<typeof EncryptedLogin>;

/** An agent's request for the login of a cluster in which it has a member. */
export const LoginRequest = z.object({
  cluster: StoredName,
  member: Id,
  /** The address of the requesting machine, which must be the one that is registered under the host's name. */
  address: Address,
  agent: Id,
  boot: Id,
});
export type LoginRequest = z.infer<typeof LoginRequest>;

/** The decrypted login that an agent receives and stores. */
export const HeldLogin = Login.extend({ id: Id });
export type HeldLogin = z.infer<typeof HeldLogin>;

export const LoginAnswer = z.union([z.object({ ok: z.literal(true), login: HeldLogin }), Refused]);
export type LoginAnswer = z.infer<typeof LoginAnswer>;

/** The result of trying a login on etcd. With its auth off, etcd checks nothing. */
export const LoginVerdict = z.enum(['works', 'wrong', 'not-root', 'auth-off']);
export type LoginVerdict = z.infer<typeof LoginVerdict>;

/** An agent's answer after it has tried a login on its member: etcd's verdict, or why there is none. */
export const LoginCheck = z.union([z.object({ verdict: LoginVerdict }), z.object({ failure: z.string() })]);
export type LoginCheck = z.infer<typeof LoginCheck>;
