import { join, resolve } from 'node:path';
import * as z from 'zod';
import { QuorateError } from '../contracts/errors.ts';
import { makeFolder, readJson, readText, writeJson } from '../runtime/files.ts';
import { openSecret, readSecret, Secret } from './secret.ts';

const ServerFolder = z.object({ v: z.literal(1), secret: z.string(), secretFile: z.string().optional() });

const recordPath = (dir: string) => join(dir, 'server.json');

/**
 * Reads the secret of the server in `dir` for a backup. By default it reads the file that the server last used. It
 * returns undefined if no server has used the folder.
 */
export async function readSecretText(dir: string, file?: string): Promise<string | undefined> {
  const known = await readJson(recordPath(dir), ServerFolder);
  if (!known) return undefined;
  const path = file ?? known.secretFile ?? join(dir, 'secret');
  const text = (await readText(path))?.trim();
  if (text !== undefined && new Secret(text).succeeds(known.secret)) return text;
  throw new QuorateError({
    code: 'wrong-secret',
    message: `${path} ${text === undefined ? 'does not exist' : `is not the secret of the server in ${dir}`}`,
    hint: 'Name the right file with --secret-file.',
  });
}

/**
 * Opens the secret of the server in `dir`. Only the server's first start may create one, because a new secret voids
 * every certificate and password that was given out, and a mistyped path must not do that. A server that joins others
 * passes `matchesCredentials`, and never creates a secret.
 */
export async function openServerSecret(
  dir: string,
  file = join(dir, 'secret'),
  matchesCredentials?: (secret: Secret) => boolean,
): Promise<Secret> {
  const [path, record] = [resolve(file), recordPath(dir)];
  // The path of a secret inside the folder is not recorded, so that the folder can be moved.
  const secretFile = path === join(dir, 'secret') ? undefined : path;
  const shared = matchesCredentials && (await readSecret(path));
  if (matchesCredentials && !(shared && matchesCredentials(shared))) {
    throw new QuorateError({
      code: 'wrong-secret',
      message: `${path} ${shared ? 'is not the secret that these credentials come from' : 'does not exist'}`,
      hint: "All servers on one bus share one secret. Name a copy of the first server's with --secret-file.",
    });
  }
  const known = await readJson(record, ServerFolder);
  if (!known) {
    const secret = await openSecret(path);
    await makeFolder(dir);
    await writeJson(record, { v: 1, secret: secret.id, secretFile });
    return secret;
  }
  const secret = await readSecret(path);
  if (secret?.succeeds(known.secret)) {
    // Once a rotation has ended, the secret before it is refused like any other.
    const { id } = secret.retiring ?? secret;
    if (secretFile !== known.secretFile || id !== known.secret)
      await writeJson(record, { ...known, secret: id, secretFile });
    return secret;
  }
  throw new QuorateError({
    code: 'wrong-secret',
    message: secret
      ? `${path} is not the secret that the server in ${dir} has used so far`
      : `the server in ${dir} has used a secret so far, and ${path} does not exist`,
    hint: `Name the right file with --secret-file. If it is lost for good, delete ${record}: every host and person must then be granted access anew, and no cluster formed so far can ever renew a certificate or add a member.`,
  });
}
