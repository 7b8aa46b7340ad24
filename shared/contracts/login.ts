// A login to etcd's own auth, which an operator hands over for a cluster whose agents have no certificate to show.

import { z } from 'zod';
import { Address } from './address.ts';
import { Reason } from './errors.ts';
import { Id, StoredName } from './names.ts';

export const PASSWORD_CHARS = 1024;

/** etcdctl takes `user:password`, so a name with a colon most likely holds a password, and names are not kept secret. */
export const UserName = z
  .string()
  .regex(/^[^:\p{C}]{1,128}$/u, 'expected 1 to 128 printable characters with no colon, and no password');

export const Password = z
  .string()
  .min(1, 'it is empty')
  .max(PASSWORD_CHARS, `it has more than ${PASSWORD_CHARS} characters`);

export const Login = z.object({ user: z.string(), password: z.string() });
export type Login = z.infer<typeof Login>;

/** What the log and the assignments have of a login. Only the server's secret decrypts it. */
export const EncryptedLogin = z.object({
  /** It is the same for the same user and password, and gives nothing away without the secret. */
  id: Id,
  user: z.string(),
  /** The id of the server's secret. */
  secret: Id,
  ciphertext: z.string(),
});
export type EncryptedLogin = z.infer<typeof EncryptedLogin>;

/** An agent asks for the login of a cluster in which it has a member. */
export const LoginRequest = z.object({
  cluster: StoredName,
  member: Id,
  /** The machine that asks, which must be the one that is registered under the host's name. */
  address: Address,
  agent: Id,
  boot: Id,
});
export type LoginRequest = z.infer<typeof LoginRequest>;

/** What an agent is given, and stores. */
export const HeldLogin = Login.extend({ id: Id });
export type HeldLogin = z.infer<typeof HeldLogin>;

export const LoginAnswer = z.union([
  z.object({ ok: z.literal(true), login: HeldLogin }),
  z.object({ ok: z.literal(false), error: Reason }),
]);
export type LoginAnswer = z.infer<typeof LoginAnswer>;

/** What etcd makes of a login. With its auth off, it checks none. */
export const LoginVerdict = z.enum(['works', 'wrong', 'not-root', 'auth-off']);
export type LoginVerdict = z.infer<typeof LoginVerdict>;

/** An agent has tried a login on its member: etcd's verdict, or why there is none. */
export const LoginCheck = z.union([z.object({ verdict: LoginVerdict }), z.object({ failure: z.string() })]);
export type LoginCheck = z.infer<typeof LoginCheck>;
