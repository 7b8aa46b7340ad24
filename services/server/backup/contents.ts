import { randomUUID } from 'node:crypto';
import * as z from 'zod';
import { errnoCode, UsageError } from '../../../shared/contracts/errors.ts';
import type { Entry } from '../../../shared/contracts/log.ts';
import { Count, Timestamp } from '../../../shared/contracts/names.ts';
import { parseBody } from '../../../shared/contracts/parse.ts';
import { Secret } from '../../../shared/pki/secret.ts';
import { readText, replaceFile } from '../../../shared/runtime/files.ts';
import { CREDENTIALS_FILES } from '../../../shared/sdk/locate-bus.ts';
import { ROTATION_FILE } from '../../access/secret/store.ts';
import { seal, unreadable, unseal } from './envelope.ts';

/** The files that a backup holds besides the log and the secret. A restore accepts no others from it. */
export const FILES = [
  'grants.json',
  'bus-ca.pem',
  ROTATION_FILE,
  CREDENTIALS_FILES.operator,
  CREDENTIALS_FILES.server,
] as const;

/** The first line of a backup's contents. The other lines are the log's entries in order, up to `lastSeq`. */
const Manifest = z.object({
  at: Timestamp,
  lastSeq: Count,
  secret: z.string(),
  files: z.partialRecord(z.enum(FILES), z.string()),
});
export type Manifest = z.infer<typeof Manifest>;

const StoredEntry = z.object({
  seq: Count,
  subject: z.string().regex(/^quorate\.evt\.\S+$/),
  body: z.string(),
});

export interface Backup extends Manifest {
  checksum: string;
  entries(): AsyncGenerator<Entry>;
  close(): Promise<void>;
}

export async function readPassphrase(path: string | undefined): Promise<string | undefined> {
  if (path === undefined) return undefined;
  // No message repeats the path, since the user may have passed the passphrase itself.
  const unusable = (why: string, hint?: string) =>
    new UsageError(`--passphrase-file names a file that ${why}`, hint);
  const text = await readText(path).catch((error) =>
    Promise.reject(unusable(`cannot be read (${errnoCode(error)})`)),
  );
  const passphrase = text?.trim();
  if (!passphrase) throw unusable(passphrase === undefined ? 'does not exist' : 'is empty');
  // All invalid bytes decode to this one character, so many different passphrases would open the same backup.
  if (passphrase.includes('\ufffd'))
    throw unusable('is not text in UTF-8 or UTF-16', 'For a random one: openssl rand -base64 32');
  return passphrase;
}

export function encodeBackup(
  manifest: Manifest,
  entries: AsyncIterable<Entry>,
  passphrase?: string,
): AsyncIterable<Uint8Array> {
  async function* lines() {
    yield `${JSON.stringify(manifest)}\n`;
    for await (const entry of entries) yield `${JSON.stringify(entry)}\n`;
  }
  return seal({ secret: new Secret(manifest.secret).id, lastSeq: manifest.lastSeq }, lines(), passphrase);
}

/** Writes a private backup file atomically, so that a failed save leaves the previous backup intact. */
export const writeBackup = (path: string, ...backup: Parameters<typeof encodeBackup>): Promise<void> =>
  replaceFile(path, encodeBackup(...backup), { draft: `${randomUUID()}.draft` });

/** Opens a backup after validating all of it, so that nobody acts on the first half of a damaged file. */
export async function openBackup(path: string, passphrase?: string): Promise<Backup> {
  const { lines, checksum, close } = await unseal(path, passphrase);
  function parseLine<S extends z.ZodType>(schema: S, line: string): z.output<S> {
    const result = parseBody(schema, line, Infinity);
    // The parser's own message could quote the secret.
    if (!result.ok) throw unreadable(path, 'has a line that this Quorate cannot read');
    return result.value;
  }
  async function* entries() {
    let first = true;
    for await (const line of lines()) {
      if (!first) yield parseLine(StoredEntry, line);
      first = false;
    }
  }
  try {
    let manifest: Manifest | undefined;
    let seq = 0;
    for await (const line of lines()) {
      if (!manifest) manifest = parseLine(Manifest, line);
      else if (parseLine(StoredEntry, line).seq !== ++seq)
        throw unreadable(path, `lacks entry ${seq} of the log`);
    }
    if (manifest?.lastSeq !== seq) throw unreadable(path, 'lacks the end of the log');
    return { ...manifest, checksum, entries, close };
  } catch (error) {
    await close();
    throw error;
  }
}
