import * as z from 'zod';
import type { Bus } from '../../shared/bus/bus.ts';
import { parseProof } from '../../shared/bus/login-proof.ts';
import { Role } from '../../shared/contracts/access.ts';
import { StoredName } from '../../shared/contracts/names.ts';
import { parseBody } from '../../shared/contracts/parse.ts';
import { subjects } from '../../shared/contracts/subjects.ts';
import type { Grants } from '../../shared/domain/access/grants.ts';
import type { ProvenFile } from '../../shared/domain/access/holds.ts';
import type { Secret } from '../../shared/pki/secret.ts';
import { identifyFile } from './passwords.ts';

/** What nats-server publishes when it refuses a login. Anybody can cause one, with any user and name. */
const RefusedLogin = z.object({ client: z.object({ user: z.string(), name: z.string() }) });
const Holder = z.object({ role: Role, name: StoredName });

/** Returns the credentials file that a refused login used, if this secret issued it. */
export function parseRefusedLogin(body: string, secret: Secret, grants: Grants): ProvenFile | undefined {
  const login = parseBody(RefusedLogin, body);
  if (!login.ok) return undefined;
  const [role, ...name] = login.value.client.user.split('.');
  const holder = Holder.safeParse({ role, name: name.join('.') }).data;
  const proof = parseProof(login.value.client.name);
  if (!holder || !proof) return undefined;
  const file = identifyFile(secret, holder, proof, grants.get(holder.name));
  return file && { ...holder, file };
}

/** Calls `onFile` for each refused login that used such a file. Returns a function that unsubscribes. */
export const watchRefusedLogins = (
  bus: Bus,
  secret: Secret,
  grants: Grants,
  onFile: (file: ProvenFile) => void,
): (() => void) =>
  bus.subscribe(subjects.loginRefused('*'), ({ body }) => {
    const file = parseRefusedLogin(body, secret, grants);
    if (file) onFile(file);
  });
