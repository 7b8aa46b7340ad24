import { mkdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { YEAR_MS } from '../../shared/contracts/certificates.ts';
import { QuorateError } from '../../shared/contracts/errors.ts';
import type { ClusterView } from '../../shared/contracts/views.ts';
import { dueInMs, needsRenewal } from '../../shared/domain/model/certificates.ts';
import { type Inspected, inspect, readClusterName } from '../../shared/pki/inspect.ts';
import { deriveKeyId, derivePublicKey, isPrivateKey, newKey } from '../../shared/pki/keys.ts';
import { createFile, ifExists, makeFolder, readText, replaceFile } from '../../shared/runtime/files.ts';
import type { Quorate } from '../../shared/sdk/client.ts';
import { whoAmI } from './session.ts';

interface CertificateRequest {
  name: string;
  folder: string;
  /** Defaults to the lifetime of the existing certificate, or to a year. */
  ttlMs: number | undefined;
  /** Whether the certificate has a common name. Defaults to what the existing one has, or to true. */
  cn: boolean | undefined;
  transient: boolean;
}

interface CertificateFiles {
  /** False if the existing certificate was not yet due for renewal. */
  changed: boolean;
  ca: string;
  cert: string;
  key: string;
  expiresAt: string;
  /** The time after which the next run renews it. */
  renewsAt: string;
}

const fileInTheWay = (path: string, what: string): QuorateError =>
  new QuorateError({
    code: 'file-in-the-way',
    message: `${path} ${what}`,
    hint: 'Choose another folder or name, or move the file away. It was not changed.',
  });

/**
 * Issues a certificate into a folder, unless the one there is still fresh. The key is created only once, so that a
 * renewal replaces a single file atomically.
 */
export async function ensureCertificateFiles(
  quorate: Quorate,
  view: ClusterView,
  request: CertificateRequest,
  signal: AbortSignal,
): Promise<CertificateFiles> {
  const { name, folder, transient } = request;
  if ((await ifExists(stat(folder)))?.isDirectory() === false) throw fileInTheWay(folder, 'is no folder');
  const paths = {
    ca: join(folder, 'ca.crt'),
    cert: join(folder, `${name}.crt`),
    key: join(folder, `${name}.key`),
  };
  if (paths.cert.toLowerCase() === paths.ca.toLowerCase())
    throw fileInTheWay(paths.ca, 'is where the CA goes');
  const [ca = '', cert = '', existingKey] = await Promise.all(
    [paths.ca, paths.cert, paths.key].map(readText),
  );
  if (ca !== '' && readClusterName(ca) !== view.name)
    throw fileInTheWay(paths.ca, `is not the CA of ${view.name}`);
  if (cert !== '' && readClusterName(cert) !== view.name)
    throw fileInTheWay(paths.cert, `is no certificate of ${view.name}`);
  if (existingKey !== undefined && !isPrivateKey(existingKey))
    throw fileInTheWay(paths.key, 'is no private key, or needs a password');
  const key = existingKey ?? newKey();
  const publicKey = derivePublicKey(key);

  const now = new Date();
  const toResult = (current: Inspected, changed: boolean): CertificateFiles => ({
    changed,
    ...paths,
    expiresAt: current.expiresAt,
    renewsAt: new Date(now.getTime() + dueInMs(current, now)).toISOString(),
  });
  const current = inspect(cert, ca, key);
  const currentTtlMs = current && Date.parse(current.expiresAt) - Date.parse(current.issuedAt);
  const ttlMs = request.ttlMs ?? currentTtlMs ?? YEAR_MS;
  const cn = request.cn ?? (current ? current.commonName !== undefined : true);
  // A certificate that the view does not list belongs to an earlier cluster of this name, or has been forgotten.
  const tracked = view.certificates.some((it) => it.name === name && it.key === deriveKeyId(publicKey));
  const matchesRequest =
    Math.abs(ttlMs - (currentTtlMs ?? 0)) <= 1000 && (current?.commonName !== undefined) === cn;
  if (current && tracked && matchesRequest && !needsRenewal(current, now)) return toResult(current, false);

  const body = { name, publicKey, ttlMs, cn, transient, by: whoAmI() };
  // The dry run keeps a refusal from leaving files. The key is written next, so that no certificate is recorded for a
  // folder that cannot be written to.
  await quorate.send(view.name, 'cert-issue', { ...body, dryRun: true }, { signal });
  // An application's user must be able to enter the folder, while a person's folder stays private.
  await (transient ? makeFolder(folder) : mkdir(folder, { recursive: true }));
  await createFile(paths.key, key);
  // A concurrent run created the key first, so start again with that key.
  if ((await readText(paths.key)) !== key) return ensureCertificateFiles(quorate, view, request, signal);
  const { issued } = await quorate.send(view.name, 'cert-issue', body, { signal });
  const fresh = issued && inspect(issued.certificate, issued.ca, key);
  if (!fresh) throw new TypeError('cert-issue was answered with no certificate for this key');
  // The files are world-readable, so that the key's owner can still read them after a cron job renews them as root.
  const worldReadable = { mode: 0o644, draft: `${process.pid}.draft` };
  if (!inspect(issued.certificate, ca, key)) await replaceFile(paths.ca, issued.ca, worldReadable);
  await replaceFile(paths.cert, issued.certificate, worldReadable);
  return toResult(fresh, true);
}
