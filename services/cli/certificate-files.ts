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
  /** The default is that of the certificate that is there, else a year. */
  ttlMs: number | undefined;
  /** The default is as the certificate that is there has it, else true. */
  cn: boolean | undefined;
  transient: boolean;
}

interface CertificateFiles {
  /** False if what was there is not yet due. */
  changed: boolean;
  ca: string;
  cert: string;
  key: string;
  expiresAt: string;
  /** From then on, the next run renews it. */
  renewsAt: string;
}

const inTheWay = (path: string, what: string): QuorateError =>
  new QuorateError({
    code: 'file-in-the-way',
    message: `${path} ${what}`,
    hint: 'Choose another folder or name, or move the file away. It was not changed.',
  });

/** Makes sure that a folder holds a fresh certificate. The key is made once, so a renewal replaces a single file in one step. */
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
  // One that the view lacks is of an earlier cluster of this name, or has been forgotten.
  const tracked = view.certificates.some((it) => it.name === name && it.key === keyIdOf(publicKey));
  const asWished = Math.abs(ttlMs - (heldTtlMs ?? 0)) <= 1000 && (held?.commonName !== undefined) === cn;
  if (held && tracked && asWished && !needsRenewal(held, now)) return describe(held, false);

  const body = { name, publicKey, ttlMs, cn, transient, by: whoAmI() };
  // A refusal leaves nothing behind, and a folder that cannot be written to gets no certificate recorded.
  await quorate.send(view.name, 'cert-issue', { ...body, dryRun: true }, { signal });
  // The application's user must be able to get at the key that it is given. A person's own are kept private.
  await (transient ? makeFolder(folder) : mkdir(folder, { recursive: true }));
  await createFile(paths.key, key);
  // Another run has got there first.
  if ((await readText(paths.key)) !== key) return keepCertificate(quorate, view, wish, signal);
  const { issued } = await quorate.send(view.name, 'cert-issue', body, { signal });
  const fresh = issued && inspect(issued.certificate, issued.ca, key);
  if (!fresh) throw new TypeError('cert-issue was answered with no certificate for this key');
  // Whoever owns the key can go on reading these when cron, as root, has replaced them.
  const open = { mode: 0o644, draft: `${process.pid}.draft` };
  if (!inspect(issued.certificate, ca, key)) await replaceFile(paths.ca, issued.ca, open);
  await replaceFile(paths.cert, issued.certificate, open);
  return describe(fresh, true);
}
