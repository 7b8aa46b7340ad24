// Stores the credentials that a rotation of the server's secret hands out.

import { chown, realpath, stat } from 'node:fs/promises';
import { join } from 'node:path';
import * as z from 'zod';
import { computeProof } from '../bus/login-proof.ts';
import { Credentials } from '../contracts/access.ts';
import { readJson, replaceFile, writeJson } from '../runtime/files.ts';
import { ignore } from '../runtime/ignore.ts';

/** The installer gives an agent this folder. */
const DEFAULT_AGENT_DIR = '/var/lib/quorate';
const REPLACED_KEPT = 8;

/** An agent's file is often read-only, so its new credentials lie in its folder, with the proofs of those they replace. */
const HostRenewal = z.object({
  v: z.literal(1),
  replaces: z.array(z.string()),
  login: Credentials.pick({ user: true, password: true, ca: true }),
});

const renewalPath = (dir: string): string => join(dir, 'credentials.json');

/** Returns a host's credentials, or those that its agent has been given in their place. */
export async function withHostRenewal(
  credentials: Credentials,
  dir = process.env.QUORATE_DIR || DEFAULT_AGENT_DIR,
): Promise<Credentials> {
  if (credentials.role !== 'host') return credentials;
  // If the folder cannot be read, the bus says whether the file itself still works.
  const renewal = await readJson(renewalPath(dir), HostRenewal).catch(ignore);
  return renewal?.replaces.includes(computeProof(credentials.password ?? ''))
    ? { ...credentials, ...renewal.login }
    : credentials;
}

export async function saveHostRenewal(
  dir: string,
  old: Credentials,
  { user, password, ca }: Credentials,
): Promise<void> {
  const known = await readJson(renewalPath(dir), HostRenewal).catch(ignore);
  const proofs = new Set([
    ...(known?.replaces ?? []),
    ...(old.password === password ? [] : [computeProof(old.password ?? '')]),
  ]);
  // The first is that of the file which the agent was installed with.
  const [first = '', ...later] = proofs;
  await writeJson(renewalPath(dir), {
    v: 1,
    replaces: [first, ...later.slice(-REPLACED_KEPT)],
    login: { user, password, ca },
  });
}

/** Gives a credentials file a new login. The file keeps its other fields, its owner and its mode. */
export async function rewriteCredentials(
  file: string,
  old: Credentials,
  { user, password, ca }: Credentials,
): Promise<void> {
  const path = await realpath(file);
  const { mode, uid, gid } = await stat(path);
  await replaceFile(path, `${JSON.stringify({ ...old, user, password, ca }, null, 2)}\n`, {
    mode,
    draft: `${process.pid}.draft`,
  });
  if (process.geteuid?.() === 0) await chown(path, uid, gid);
}
