import { createCipheriv, createDecipheriv, createHash, randomBytes, scryptSync } from 'node:crypto';
import { type FileHandle, open } from 'node:fs/promises';
import { createInterface } from 'node:readline';
import { PassThrough, Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { createGunzip, createGzip } from 'node:zlib';
import * as z from 'zod';
import { errnoCode, errorMessage, QuorateError } from '../../../shared/contracts/errors.ts';
import { parseBody } from '../../../shared/contracts/parse.ts';
import { bytesAt } from '../../../shared/runtime/files.ts';
import { ignore } from '../../../shared/runtime/ignore.ts';

// A backup file has three parts: a JSON header line, the gzipped contents, and the SHA-256 of both. With a passphrase,
// the contents are encrypted with AES-256-GCM and followed by its tag. The checksum needs no passphrase, so damage is
// never mistaken for a wrong passphrase.

const MAGIC = '{"format":"quorate-backup"';
const CHECKSUM_BYTES = 32;
const TAG_BYTES = 16;
const HEADER_BYTES = 1024;
/** These parameters cost 128 MiB and some tenths of a second. They are part of version 1 of the format. */
const SCRYPT = { N: 2 ** 17, r: 8, p: 1, maxmem: 2 ** 28 };

const Hex = z.string().regex(/^[0-9a-f]{32}$/);
const Header = z.object({ v: z.int(), encryption: z.unknown().optional() });
/** The header fields that identify the server and the end of its log, readable without the passphrase. */
const Label = z.object({ secret: z.string(), lastSeq: z.int() });
type Label = z.infer<typeof Label>;
const Encryption = z.object({ salt: Hex, check: Hex }).optional();

/** Escapes U+2028 and U+2029, which JSON may hold unescaped, but which end a line in Node 24's readline. */
async function* escapeSeparators(json: AsyncIterable<string>): AsyncGenerator<string> {
  for await (const chunk of json) yield chunk.replaceAll('\u2028', '\\u2028').replaceAll('\u2029', '\\u2029');
}

export const unreadable = (path: string, why: string): QuorateError =>
  new QuorateError({
    code: 'backup-unreadable',
    message: `${path} ${why}`,
    hint: 'Give a whole file that "quorate backup save" wrote, with a version of Quorate that reads it.',
  });

/** Each file has a new salt, and therefore a new key and nonce. */
function deriveKeys(passphrase: string, salt: string) {
  const bytes = scryptSync(passphrase.normalize('NFKC'), salt, 60, SCRYPT);
  return { key: bytes.subarray(0, 32), nonce: bytes.subarray(32, 44), check: bytes.toString('hex', 44) };
}

/** Yields the bytes of a backup file. */
export async function* seal(
  label: Label,
  lines: AsyncIterable<string>,
  passphrase?: string,
): AsyncGenerator<Uint8Array> {
  const salt = randomBytes(16).toString('hex');
  const keys = passphrase === undefined ? undefined : deriveKeys(passphrase, salt);
  const header = {
    format: 'quorate-backup',
    v: 1,
    ...label,
    encryption: keys && { salt, check: keys.check },
  };
  const cipher = keys && createCipheriv('aes-256-gcm', keys.key, keys.nonce);
  const hash = createHash('sha256');
  const hashed = (bytes: Buffer) => {
    hash.update(bytes);
    return bytes;
  };
  yield hashed(Buffer.from(`${JSON.stringify(header)}\n`));
  const contents = cipher ?? new PassThrough();
  // A failure also destroys `contents`, and so is thrown by the loop.
  pipeline(Readable.from(lines), createGzip(), contents).catch(ignore);
  for await (const chunk of contents) yield hashed(chunk);
  if (cipher) yield hashed(cipher.getAuthTag());
  yield hash.digest();
}

/** Reads a file's header. Returns undefined unless it is a backup that this version could have written. */
export async function readBackupLabel(path: string): Promise<(Label & { encrypted: boolean }) | undefined> {
  const file = await open(path, 'r');
  const [line = ''] = (await bytesAt(file, 0, HEADER_BYTES).finally(() => file.close()))
    .toString()
    .split('\n');
  const header = parseBody(Header.extend(Label.shape), line);
  if (!line.startsWith(MAGIC) || !header.ok || header.value.v !== 1) return undefined;
  return { ...header.value, encrypted: header.value.encryption !== undefined };
}

async function* bytesBetween(file: FileHandle, start: number, end: number): AsyncGenerator<Buffer> {
  const CHUNK = 256 * 1024;
  for (let at = start; at < end; at += CHUNK) yield await bytesAt(file, at, Math.min(CHUNK, end - at));
}

interface Unsealed {
  /** The file's SHA-256, which identifies it. */
  checksum: string;
  /** Yields the contents. Each call starts again from the first line. */
  lines(): AsyncGenerator<string>;
  close(): Promise<void>;
}

async function verifyEnvelope(
  file: FileHandle,
  path: string,
  passphrase: string | undefined,
): Promise<Unsealed> {
  const stats = await file.stat();
  const first = stats.isFile() ? await bytesAt(file, 0, HEADER_BYTES) : Buffer.alloc(0);
  if (!first.toString().startsWith(MAGIC)) throw unreadable(path, 'is not a backup of a Quorate server');
  const start = first.indexOf('\n') + 1;
  const header = parseBody(Header, first.toString('utf8', 0, start));
  if (header.ok && header.value.v !== 1)
    throw unreadable(path, `has version ${header.value.v}, and this Quorate reads version 1`);

  const end = Math.max(0, stats.size - CHECKSUM_BYTES);
  const hash = createHash('sha256');
  for await (const bytes of bytesBetween(file, 0, end)) hash.update(bytes);
  const checksum = hash.digest();
  const encryption = Encryption.safeParse(header.ok ? header.value.encryption : null);
  if (!encryption.success || !checksum.equals(await bytesAt(file, end, CHECKSUM_BYTES)))
    throw unreadable(path, 'is damaged or cut short: its checksum does not fit');

  const keys =
    encryption.data && passphrase !== undefined ? deriveKeys(passphrase, encryption.data.salt) : undefined;
  if (keys?.check !== encryption.data?.check) {
    throw new QuorateError({
      code: 'wrong-passphrase',
      message: `${path} is encrypted${keys ? ' with another passphrase' : ''}`,
      hint: 'Name the file with its passphrase in --passphrase-file. Nothing was changed.',
    });
  }
  // If a plain file were accepted here, anyone who could replace the backup could have their own secret restored.
  if (!keys && passphrase !== undefined) {
    throw new QuorateError({
      code: 'wrong-passphrase',
      message: `${path} is not encrypted, although a passphrase was given`,
      hint: 'If that is as it should be, leave out --passphrase-file. Nothing was changed.',
    });
  }
  const tag = await bytesAt(file, Math.max(0, end - TAG_BYTES), TAG_BYTES);
  return {
    checksum: checksum.toString('hex'),
    close: () => file.close(),
    async *lines() {
      const [json, text] = [createGunzip().setEncoding('utf8'), new PassThrough()];
      const decipher = keys && createDecipheriv('aes-256-gcm', keys.key, keys.nonce).setAuthTag(tag);
      const source = Readable.from(bytesBetween(file, start, keys ? end - TAG_BYTES : end));
      const fault = pipeline(source, decipher ?? new PassThrough(), json, escapeSeparators, text).catch(
        (error: unknown) => error,
      );
      try {
        yield* createInterface({ input: text, crlfDelay: Infinity });
        const error = await fault;
        if (error) throw error;
      } catch (error) {
        throw unreadable(path, `has been altered (${errorMessage(error)})`);
      } finally {
        text.destroy();
      }
    },
  };
}

/** Opens a backup file, and checks its checksum and the passphrase. */
export async function unseal(path: string, passphrase?: string): Promise<Unsealed> {
  const file = await open(path, 'r').catch((error) => {
    const why = errnoCode(error) === 'ENOENT' ? 'does not exist' : `cannot be read (${errnoCode(error)})`;
    throw new QuorateError({
      ...unreadable(path, why).toJSON(),
      hint: 'Check the path, and that this user may read it.',
    });
  });
  return verifyEnvelope(file, path, passphrase).catch(async (error) => {
    await file.close();
    throw error;
  });
}
