import { mkdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { YEAR_MS } from '../../shared/contracts/certificates.ts';
import { QuorateError } from '../../shared/contracts/errors.ts';
import type { ClusterView } from '../../shared/contracts/views.ts';
import { dueInMs, needsRenewal } from '../../shared/domain/model/certificates.ts';
import { clusterOf, type Inspected, inspect } from '../../shared/pki/inspect.ts';
import { isPrivateKey, keyIdOf, newKey, publicKeyOf } from '../../shared/pki/keys.ts';
import { createFile, ifExists, makeFolder, readText, replaceFile } from '../../shared/runtime/files.ts';
import type { Quorate } from '../../shared/sdk/client.ts';
import { whoAmI } from './session.ts';

interface Wish {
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

const inTheWay = (path: string, what: string): QuorateError =>
  new QuorateError({
    code: 'file-in-the-way',
    message: `${path} ${what}`,
    hint: 'Choose another folder or name, or move the file away. It was not changed.',
  });

/**
 * Issues a certificate into a folder, unless the one there is still fresh. The key is created only once, so that a
 * renewal replaces a single file atomically.
 */
export async function keepCertificate(
  quorate: Quorate,
  view: ClusterView,
  wish: Wish,
  signal: AbortSignal,
): Promise<CertificateFiles> {
  const { name, folder, transient } = wish;
  if ((await ifExists(stat(folder)))?.isDirectory() === false) throw inTheWay(folder, 'is no folder');
  const paths = {
    ca: join(folder, 'ca.crt'),
    cert: join(folder, `${name}.crt`),
    key: join(folder, `${name}.key`),
  };
  if (paths.cert.toLowerCase() === paths.ca.toLowerCase()) throw inTheWay(paths.ca, 'is where the CA goes');
  const [ca = '', cert = '', known] = await Promise.all([paths.ca, paths.cert, paths.key].map(readText));
  if (ca !== '' && clusterOf(ca) !== view.name) throw inTheWay(paths.ca, `is not the CA of ${view.name}`);
  if (cert !== '' && clusterOf(cert) !== view.name)
    throw inTheWay(paths.cert, `is no certificate of ${view.name}`);
  if (known !== undefined && !isPrivateKey(known))
    throw inTheWay(paths.key, 'is no private key, or needs a password');
  const key = known ?? newKey();
  const publicKey = publicKeyOf(key);

  const now = new Date();
  const describe = (held: Inspected, changed: boolean): CertificateFiles => ({
    changed,
    ...paths,
    expiresAt: held.expiresAt,
    renewsAt: new Date(now.getTime() + dueInMs(held, now)).toISOString(),
  });
  const held = inspect(cert, ca, key);
  const heldTtlMs = held && Date.parse(held.expiresAt) - Date.parse(held.issuedAt);
  const ttlMs = wish.ttlMs ?? heldTtlMs ?? YEAR_MS;
  const cn = wish.cn ?? (held ? held.commonName !== undefined : true);
  // A certificate that the view does not list belongs to an earlier cluster of this name, or has been forgotten.
  const tracked = view.certificates.some((it) => it.name === name && it.key === keyIdOf(publicKey));
  const asWished = Math.abs(ttlMs - (heldTtlMs ?? 0)) <= 1000 && (held?.commonName !== undefined) === cn;
  if (held && tracked && asWished && !needsRenewal(held, now)) return describe(held, false);

  const body = { name, publicKey, ttlMs, cn, transient, by: whoAmI() };
  // The dry run keeps a refusal from leaving files. The key is written next, so that no certificate is recorded for a
  // folder that cannot be written to.
  await quorate.send(view.name, 'cert-issue', { ...body, dryRun: true }, { signal });
  // An application's user must be able to enter the folder, while a person's folder stays private.
  await (transient ? makeFolder(folder) : mkdir(folder, { recursive: true }));
  await createFile(paths.key, key);
  // A concurrent run created the key first, so start again with that key.
  if ((await readText(paths.key)) !== key) return keepCertificate(quorate, view, wish, signal);
  const { issued } = await quorate.send(view.name, 'cert-issue', body, { signal });
  const fresh = issued && inspect(issued.certificate, issued.ca, key);
  if (!fresh) throw new TypeError('cert-issue was answered with no certificate for this key');
  // The files are world-readable, so that the key's owner can still read them after a cron job renews them as root.
  const open = { mode: 0o644, draft: `${process.pid}.draft` };
  if (!inspect(issued.certificate, ca, key)) await replaceFile(paths.ca, issued.ca, open);
  await replaceFile(paths.cert, issued.certificate, open);
  return describe(fresh, true);
}
