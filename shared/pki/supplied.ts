// Checks the CAs that an operator supplies, before anything depends on them.

import { createPrivateKey, type KeyObject, type X509Certificate } from 'node:crypto';
import { QuorateError } from '../contracts/errors.ts';
import { quote } from '../contracts/parse.ts';
import { describeRestriction } from './issuer.ts';
import { deriveCaId } from './keys.ts';
import { isIssuedBy, isSelfSigned, parseCertificates } from './pem.ts';

const KEY_BLOCK = /-----BEGIN ((?:RSA |EC )?PRIVATE KEY)-----([^-]*)-----END \1-----/;
const CURVES = ['prime256v1', 'secp384r1', 'secp521r1'];

const unusable = (message: string, hint: string): QuorateError =>
  new QuorateError({ code: 'ca-unusable', message, hint: `${hint} Nothing was changed.` });

const nameOf = ({ subject = '' }: X509Certificate): string => quote(subject.replaceAll('\n', ', '));

/** A PEM text that was copied out of JSON still has its line ends as escapes. */
const unescapeLineEnds = (pem: string): string => pem.replace(/\\[rn]/g, '\n');

function readCertificates(pem: string, what: string): X509Certificate[] {
  if (pem.includes('-----BEGIN TRUSTED CERTIFICATE-----'))
    throw unusable(
      `${what} holds a "TRUSTED CERTIFICATE", which is a form of OpenSSL's own`,
      'Convert that certificate with "openssl x509 -in FILE".',
    );
  let certificates: X509Certificate[];
  try {
    certificates = parseCertificates(unescapeLineEnds(pem));
  } catch {
    throw unusable(`${what} holds a damaged certificate`, 'Copy the file again.');
  }
  // Otherwise a file that was cut short would pass for one with fewer CAs.
  if ((pem.match(/(BEGIN|END) CERTIFICATE(?! REQUEST)/g)?.length ?? 0) > 2 * certificates.length)
    throw unusable(
      `${what} holds an incomplete certificate`,
      'Copy the file again, with the BEGIN and END lines of each certificate.',
    );
  if (certificates.length > 0) return certificates;
  throw unusable(
    `${what} holds no certificate in PEM`,
    'It must have a block that begins with "-----BEGIN CERTIFICATE-----". To convert one from DER: openssl x509 -inform der -in FILE.',
  );
}

function readKey(pem: string): KeyObject {
  if (/-----BEGIN ENCRYPTED|Proc-Type: 4,ENCRYPTED/.test(pem))
    throw unusable(
      "the CA's key is protected by a password",
      'Remove that with "openssl pkey -in FILE". Quorate stores the key encrypted.',
    );
  if (!/(BEGIN|END) (RSA |EC )?PRIVATE KEY/.test(pem))
    throw unusable(
      "the CA's key file holds no private key in PEM",
      'Check that the two files have not been swapped. To convert a key from DER: openssl pkey -inform der -in FILE.',
    );
  let key: KeyObject;
  try {
    // OpenSSL is strict about white space, so it gets the block alone, written anew.
    const [, label, base64 = ''] = KEY_BLOCK.exec(unescapeLineEnds(pem)) ?? [];
    const body = Buffer.from(base64, 'base64').toString('base64');
    key = createPrivateKey(`-----BEGIN ${label}-----\n${body}\n-----END ${label}-----\n`);
  } catch {
    throw unusable("the CA's key file holds a damaged or incomplete key", 'Copy the file again.');
  }
  const { namedCurve = '', modulusLength = 0 } = key.asymmetricKeyDetails ?? {};
  if (key.asymmetricKeyType === 'rsa' ? modulusLength >= 2048 : CURVES.includes(namedCurve)) return key;
  throw unusable(
    `the CA's key is ${[key.asymmetricKeyType, namedCurve, modulusLength && `of ${modulusLength} bits`].filter(Boolean).join(' ')}`,
    'Use RSA of at least 2048 bits, or ECDSA on P-256, P-384 or P-521.',
  );
}

/** Throws unless a certificate is that of a CA, and valid now. */
function assertValidCa(certificate: X509Certificate, now: Date): void {
  const [from, to] = [new Date(certificate.validFrom), new Date(certificate.validTo)];
  if (!certificate.ca)
    throw unusable(
      `${nameOf(certificate)} is no CA: it may not sign certificates`,
      "Give the CA's own certificate, and not one that it has issued.",
    );
  if (to <= now)
    throw unusable(
      `the CA ${nameOf(certificate)} expired at ${to.toISOString()}`,
      "Renew it, or check the server's clock.",
    );
  if (from > now)
    throw unusable(
      `the CA ${nameOf(certificate)} is not valid before ${from.toISOString()}`,
      "Wait until then, or check the server's clock.",
    );
}

/** Returns a CA followed by those of its issuers that are among `others`, in whatever order they stand there. */
function buildChain(ca: X509Certificate, others: X509Certificate[]): X509Certificate[] {
  const rest = others.filter((it) => it !== ca);
  const parent = isSelfSigned(ca) ? undefined : rest.find((it) => isIssuedBy(ca, it));
  return parent ? [ca, ...buildChain(parent, rest)] : [ca];
}

/** Reads a CA that is to sign, from files as openssl, cfssl and kubeadm write them. It throws if it cannot be used. */
export function readSuppliedCa(certificatePem: string, keyPem: string, now: Date) {
  const certificates = readCertificates(certificatePem, "the CA's certificate file");
  const key = readKey(keyPem);
  const ca = certificates.find((it) => it.checkPrivateKey(key));
  if (!ca)
    throw unusable(
      `the key does not belong to ${certificates.map(nameOf).join(' or ')}`,
      'Give the key that was made with this certificate.',
    );
  const chain = buildChain(ca, certificates);
  for (const certificate of chain) {
    assertValidCa(certificate, now);
    const restriction = describeRestriction(certificate);
    if (restriction)
      throw unusable(
        `the CA ${nameOf(certificate)} ${restriction}`,
        'Use a CA without that restriction, or only trust this one, with --trust-ca.',
      );
  }
  return {
    id: deriveCaId(ca),
    chain: chain.join(''),
    hasRoot: chain.some(isSelfSigned),
    expiresAt: new Date(Math.min(...chain.map(({ validTo }) => Date.parse(validTo)))).toISOString(),
    key: key.export({ type: 'pkcs8', format: 'pem' }).toString(),
  };
}

/** Reads CAs that are only to be trusted. It returns their certificates alone, since the file may hold a key too. */
export function readTrustedCas(pem: string, now: Date): string {
  const certificates = readCertificates(pem, 'the file of trusted CAs');
  for (const certificate of certificates) assertValidCa(certificate, now);
  return [...new Set(certificates.map(String))].join('');
}
