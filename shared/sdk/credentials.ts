import { createPrivateKey, X509Certificate } from 'node:crypto';
import { dirname, resolve } from 'node:path';
import * as z from 'zod';
import { Credentials } from '../contracts/access.ts';
import { errnoCode, errorMessage, QuorateError } from '../contracts/errors.ts';
import { parseValue, quote } from '../contracts/parse.ts';
import { readText } from '../runtime/files.ts';

/** These fields may also be read from separate files, named by `caFile` and so on. */
const FILE_FIELDS = ['ca', 'cert', 'key', 'creds'] as const;

const Path = z.string().min(1).optional();
// The schema is strict, since a misspelt "ca" would otherwise send a password without TLS.
const CredentialsFile = z.strictObject({
  ...Credentials.shape,
  caFile: Path,
  certFile: Path,
  keyFile: Path,
  credsFile: Path,
});

const SEED = /^SU[A-Z2-7]{56}$/m;

const unusable = (path: string, why: string): QuorateError =>
  new QuorateError({
    code: 'credentials-unreadable',
    message: `the credentials in ${path} cannot be used: ${why}`,
    hint: 'Give a file that "quorate access grant" wrote, or see "The credentials file" in docs/access.md.',
  });

async function readCredentialsText(path: string, credentialsPath: string): Promise<string> {
  const it = path === credentialsPath ? 'the file' : path;
  const text = await readText(path).catch((error) => {
    throw unusable(credentialsPath, `${it} cannot be read (${errnoCode(error) ?? errorMessage(error)})`);
  });
  if (text === undefined) throw unusable(credentialsPath, `${it} does not exist`);
  return text.replace(/\r\n?/g, '\n').trim();
}

function parseCredentialsJson(text: string, path: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    // The parser's own message quotes the text around the fault, which may be the password.
    throw unusable(path, 'it is not valid JSON, a NATS .creds file or an nkey seed');
  }
}

/** Throws on invalid PEM. Node would ignore a bad CA, and the connection would fail with a misleading error. */
function checkPem(credentials: Credentials, path: string): void {
  for (const field of ['ca', 'cert', 'key'] as const) {
    const pem = credentials[field];
    try {
      if (pem !== undefined) field === 'key' ? createPrivateKey(pem) : new X509Certificate(pem);
    } catch {
      throw unusable(path, `${field}: not a ${field === 'key' ? 'private key' : 'certificate'} in PEM`);
    }
  }
}

/** Reads Quorate's own format, a NATS `.creds` file or an nkey seed. No error quotes a secret. */
export async function readCredentials(path: string): Promise<Credentials> {
  // The caller may have passed the file's contents in place of its path.
  if (/^\s*(\{|-----|SU[A-Z2-7]{56})/.test(path))
    throw unusable('--credentials', 'it takes the path of a file, not its content');
  const text = await readCredentialsText(path, path);
  const nkeySeed = SEED.exec(text)?.[0];
  if (nkeySeed) return text.includes('NATS USER JWT') ? { v: 1, creds: `${text}\n` } : { v: 1, nkeySeed };

  const json = parseCredentialsJson(text, path);
  const version = z.object({ v: z.int().gt(1) }).safeParse(json).data?.v;
  if (version) throw unusable(path, `it has version ${version}, and this Quorate reads version 1`);
  const parsed = parseValue(CredentialsFile, json, 'the file');
  if (!parsed.ok) throw unusable(path, parsed.error.message);
  const credentials = Credentials.parse(parsed.value);
  for (const field of FILE_FIELDS) {
    const linked = parsed.value[`${field}File`];
    if (linked) credentials[field] = `${await readCredentialsText(resolve(dirname(path), linked), path)}\n`;
  }
  for (const [one, other] of [
    ['user', 'password'],
    ['cert', 'key'],
  ] as const) {
    if (!credentials[one] !== !credentials[other])
      throw unusable(path, `${quote(one)} and ${quote(other)} go together`);
  }
  checkPem(credentials, path);
  return credentials;
}
