import { mkdir, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { YEAR_MS } from '../../shared/contracts/certificates.ts';
import { hasCode, QuorateError } from '../../shared/contracts/errors.ts';
import type { ClusterView } from '../../shared/contracts/views.ts';
import { dueInMs, needsRenewal } from '../../shared/domain/model/certificates.ts';
import { type Inspected, inspect, listCas, readClusterName } from '../../shared/pki/inspect.ts';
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

type Paths = Pick<CertificateFiles, 'ca' | 'cert' | 'key'>;

/** Reads the files that are there. It throws if one of them is not Quorate's to replace. */
async function readOwnFiles(paths: Paths, { name: cluster, ca: trusted }: ClusterView) {
  if (paths.cert.toLowerCase() === paths.ca.toLowerCase())
    throw fileInTheWay(paths.ca, 'is where the CA goes');
  const [ca = '', cert = '', key] = await Promise.all([paths.ca, paths.cert, paths.key].map(readText));
  if (cert !== '' && readClusterName(cert) !== cluster)
    throw fileInTheWay(paths.cert, `is no certificate of ${cluster}`);
  // A supplied CA's name says nothing of the cluster, so its key, or a certificate that it has signed, must tell.
  const isOwnCa =
    readClusterName(ca) === cluster ||
    listCas(ca)
      .slice(0, 1)
      .some(({ id }) => trusted?.trust.includes(id)) ||
    inspect(cert, ca, key ?? '') !== undefined;
  if (ca !== '' && !isOwnCa) throw fileInTheWay(paths.ca, `is not the CA of ${cluster}`);
  if (key !== undefined && !isPrivateKey(key))
    throw fileInTheWay(paths.key, 'is no private key, or needs a password');
  return { ca, cert, key };
}

/**
 * Whether the view has this very certificate, with the CAs that applications are to trust now. If not, it belongs to an
 * earlier cluster of this name, or it was forgotten or revoked, or the CAs have changed, or a renewal was cut short.
 */
const findTracked = (view: ClusterView, name: string, publicKey: string, { serial }: Inspected) =>
  view.certificates.find(
    (it) =>
      it.name === name &&
      it.key === deriveKeyId(publicKey) &&
      (it.serial ?? serial) === serial &&
      it.trust === view.ca?.trust,
  );

/**
 * Issues a certificate into a folder, unless the one there is still fresh. The key is kept unless it has been revoked,
 * so that a renewal replaces a single file atomically.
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
  const { ca, cert, key: existingKey } = await readOwnFiles(paths, view);
  let key = existingKey ?? newKey();
  const now = new Date();
  const toResult = (current: Inspected, changed: boolean): CertificateFiles => ({
    changed,
    ...paths,
    expiresAt: current.expiresAt,
    renewsAt: new Date(now.getTime() + dueInMs(current, now)).toISOString(),
  });
  const confirm = ({ serial }: Inspected) =>
    quorate.send(view.name, 'cert-confirm', { name, serial, by: whoAmI() }, { signal });

  const current = inspect(cert, ca, key);
  const tracked = current && findTracked(view, name, derivePublicKey(key), current);
  // A CA that is about to expire, or a grant, may have cut the certificate short of what was asked for.
  const lastAsked = view.certificates.find((it) => it.serial === current?.serial)?.askedTtlMs;
  const currentTtlMs = current && (lastAsked ?? Date.parse(current.expiresAt) - Date.parse(current.issuedAt));
  const ttlMs = request.ttlMs ?? currentTtlMs ?? YEAR_MS;
  const cn = request.cn ?? (current ? current.commonName !== undefined : true);
  const matchesRequest =
    Math.abs(ttlMs - (currentTtlMs ?? 0)) <= 1000 && (current?.commonName !== undefined) === cn;
  if (current && tracked && matchesRequest && !needsRenewal(current, now)) {
    if (tracked.unconfirmed) await confirm(current);
    return toResult(current, false);
  }

  // A server of the first release has no `ca` in its views, and would refuse the field.
  const willConfirm = view.ca && !transient ? true : undefined;
  const issue = (dryRun: boolean) =>
    quorate.send(
      view.name,
      'cert-issue',
      { name, publicKey: derivePublicKey(key), ttlMs, cn, transient, willConfirm, dryRun, by: whoAmI() },
      { signal },
    );
  // The dry run keeps a refusal from leaving files. The key is written next, so that no certificate is recorded for a
  // folder that cannot be written to.
  const isRevoked = await issue(true).then(
    () => false,
    (error) => hasCode(error, 'key-revoked') || Promise.reject(error),
  );
  // An application's user must be able to enter the folder, while a person's folder stays private.
  await (transient ? makeFolder(folder) : mkdir(folder, { recursive: true }));
  if (isRevoked) {
    key = newKey();
    // The file is overwritten in place, so that it keeps its owner and its mode. The old key is of no use by now.
    await writeFile(paths.key, key, { flush: true });
  }
  await createFile(paths.key, key);
  // A concurrent run created the key first, so start again with that key.
  if ((await readText(paths.key)) !== key) return ensureCertificateFiles(quorate, view, request, signal);
  const { issued } = await issue(false);
  const fresh = issued && inspect(issued.certificate, issued.ca, key);
  if (!fresh) throw new TypeError('cert-issue was answered with no certificate for this key');
  // The files are world-readable, so that the key's owner can still read them after a cron job renews them as root.
  const worldReadable = { mode: 0o644, draft: `${process.pid}.draft` };
  if (!isDeepStrictEqual(listCas(ca), listCas(issued.ca)))
    await replaceFile(paths.ca, issued.ca, worldReadable);
  await replaceFile(paths.cert, issued.certificate, worldReadable);
  // Only a rotation asks for this, and it may have begun since the view was read.
  if (willConfirm && listCas(issued.ca).length > 1) await confirm(fresh);
  return toResult(fresh, true);
}
