import { createPrivateKey, type KeyObject, X509Certificate } from 'node:crypto';
import { stat } from 'node:fs/promises';
import { createSecureContext } from 'node:tls';
import { errnoCode, errorMessage, UsageError } from '../../shared/contracts/errors.ts';
import { TIMING } from '../../shared/contracts/timing.ts';
import { sleep } from '../../shared/runtime/clock.ts';
import { ifExists, readText } from '../../shared/runtime/files.ts';
import type { Runtime } from '../../shared/runtime/runtime.ts';
import type { TlsIdentity } from '../projector/http/server.ts';

export interface TlsFiles {
  cert: string;
  key: string;
}

const HINT =
  "Give --http-cert the server's certificate followed by any intermediate ones, and --http-key its unencrypted key, both in PEM.";

const PEM_BLOCK = /-----BEGIN ([A-Z0-9 ]+)-----(.*?)-----END \1-----/gs;

/** Returns a file's PEM blocks of one kind, without the indentation and blank lines that pasting adds. */
async function readBlocks(flag: string, path: string, kind: string): Promise<[string, ...string[]]> {
  const unusable = (why: string) => new UsageError(`${flag} ${path} ${why}`, HINT);
  const cannotRead = (error: unknown) => {
    throw unusable(`cannot be read (${errnoCode(error) ?? errorMessage(error)})`);
  };
  const file = await ifExists(stat(path)).catch(cannotRead);
  if (!file) throw unusable('does not exist');
  if (!file.isFile()) throw unusable('is not a file');
  const blocks = [...((await readText(path).catch(cannotRead)) ?? '').matchAll(PEM_BLOCK)];
  const [first, ...rest] = blocks
    .filter(([, label = '']) => label.endsWith(kind))
    .map(([block]) => `${block.replace(/\s*[\r\n]\s*/g, '\n')}\n`);
  if (first === undefined) throw unusable(`holds no ${kind.toLowerCase()} in PEM`);
  return [first, ...rest];
}

function parseKey(path: string, pem: string): KeyObject {
  if (/^-----BEGIN ENCRYPTED|^Proc-Type:/m.test(pem))
    throw new UsageError(
      `--http-key ${path} is encrypted`,
      'Decrypt it with: openssl pkey -in FILE -out NEW',
    );
  try {
    return createPrivateKey(pem);
  } catch (error) {
    throw new UsageError(`--http-key ${path} holds a damaged key (${errorMessage(error)})`, HINT);
  }
}

function parseCertificate(path: string, pem: string): X509Certificate {
  try {
    return new X509Certificate(pem);
  } catch (error) {
    throw new UsageError(`--http-cert ${path} holds a damaged certificate (${errorMessage(error)})`, HINT);
  }
}

/** Reads and checks the certificate and the key for HTTP. They may be in one file, and the chain may be in any order. */
export async function readTlsIdentity(files: TlsFiles): Promise<TlsIdentity> {
  const chain = (await readBlocks('--http-cert', files.cert, 'CERTIFICATE')).map((pem) =>
    parseCertificate(files.cert, pem),
  );
  const key = parseKey(files.key, (await readBlocks('--http-key', files.key, 'PRIVATE KEY'))[0]);
  const leaf = chain.find((certificate) => certificate.checkPrivateKey(key));
  if (!leaf)
    throw new UsageError(`--http-key ${files.key} is not the key of the certificate in ${files.cert}`, HINT);
  const identity = {
    cert: [leaf, ...chain.filter((it) => it !== leaf)].join(''),
    key: key.export({ type: 'pkcs8', format: 'pem' }).toString(),
  };
  try {
    createSecureContext(identity);
  } catch (error) {
    throw new UsageError(`--http-cert ${files.cert} cannot be used for TLS (${errorMessage(error)})`, HINT);
  }
  return identity;
}

/**
 * Calls `install` whenever the files hold a new and usable identity, until the signal aborts. An expired certificate is
 * only logged, since the clock may be wrong and the clusters need their server.
 */
export async function followTlsFiles(
  files: TlsFiles,
  first: TlsIdentity,
  install: (identity: TlsIdentity) => void,
  { clock, log, signal }: Runtime,
): Promise<void> {
  let current = first;
  let trouble = { text: '', times: 0 };
  for (; !signal.aborted; await sleep(clock, TIMING.sweepMs, signal)) {
    let text = '';
    try {
      const next = await readTlsIdentity(files);
      if (next.cert !== current.cert) {
        install(next);
        current = next;
        log.info(`HTTP has loaded the new certificate in ${files.cert}`);
      }
      const end = new Date(new X509Certificate(current.cert).validTo);
      if (end < clock.wall())
        text = `the certificate in ${files.cert} expired at ${end.toISOString()}, so clients refuse it`;
    } catch (error) {
      if (!(error instanceof UsageError)) throw error;
      text = `HTTP keeps its previous certificate: ${error.message}`;
    }
    trouble = { text, times: text === trouble.text ? trouble.times + 1 : 1 };
    // A renewal writes two files, so a mismatch that is seen only once is no fault.
    if (text !== '' && trouble.times === 2) log.warn(text);
  }
}
