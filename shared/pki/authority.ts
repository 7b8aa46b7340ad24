import 'reflect-metadata';
import { createPrivateKey, createPublicKey, randomBytes, webcrypto } from 'node:crypto';
import { isIP } from 'node:net';
import * as x509 from '@peculiar/x509';
import { TIMING } from '../contracts/timing.ts';
import { keyFrom, publicKeyOf } from './keys.ts';

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };

/** etcd reads its CA file only as it starts, so a CA that expired would need every member restarted. */
const FOR_EVER = { notBefore: new Date('2020-01-01T00:00:00Z'), notAfter: new Date('9999-12-31T23:59:59Z') };

const USES = { server: x509.ExtendedKeyUsage.serverAuth, client: x509.ExtendedKeyUsage.clientAuth };

export interface Subject {
  /** In PEM. */
  publicKey: string;
  /** Goes into the subject's organisational unit, so that a certificate with no common name still says whose it is. */
  holder: string;
  commonName?: string | undefined;
  /** IP addresses and DNS names. */
  names?: string[];
  uses: (keyof typeof USES)[];
}

const newSerial = (): string => `01${randomBytes(15).toString('hex')}`;
const spkiOf = (pem: string) =>
  new x509.PublicKey(createPublicKey(pem).export({ type: 'spki', format: 'der' }));
const pemOf = (certificate: x509.X509Certificate): string => `${certificate.toString('pem')}\n`;

/** A certificate authority whose key follows from a seed. Two made from the same seed and name accept each other's work. */
export class Authority {
  /** In PEM. Its bytes differ each time that it is made, and it means the same. */
  readonly certificate: string;
  readonly #own: x509.X509Certificate;
  readonly #key: webcrypto.CryptoKey;

  private constructor(own: x509.X509Certificate, key: webcrypto.CryptoKey) {
    this.certificate = pemOf(own);
    this.#own = own;
    this.#key = key;
  }

  static async from(seed: Buffer, commonName: string, unit?: string): Promise<Authority> {
    const pem = keyFrom(seed);
    const der = createPrivateKey(pem).export({ type: 'pkcs8', format: 'der' });
    const key = await webcrypto.subtle.importKey('pkcs8', der, ALGORITHM, false, ['sign']);
    const publicKey = spkiOf(publicKeyOf(pem));
    const name = new x509.Name([{ O: ['Quorate'] }, ...(unit ? [{ OU: [unit] }] : []), { CN: [commonName] }]);
    const own = await x509.X509CertificateGenerator.create({
      ...FOR_EVER,
      serialNumber: newSerial(),
      subject: name,
      issuer: name,
      publicKey,
      signingKey: key,
      signingAlgorithm: ALGORITHM,
      extensions: [
        new x509.BasicConstraintsExtension(true, 0, true),
        new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign | x509.KeyUsageFlags.cRLSign, true),
        await x509.SubjectKeyIdentifierExtension.create(publicKey),
      ],
    });
    return new Authority(own, key);
  }

  /** A certificate, in PEM, that is backdated for those whose clocks are behind the signer's. */
  async sign(
    { publicKey, holder, commonName, names = [], uses }: Subject,
    now: Date,
    ttlMs: number,
  ): Promise<string> {
    const alternatives = [...new Set(names)].map((value) => ({
      type: isIP(value) ? ('ip' as const) : ('dns' as const),
      value,
    }));
    const certificate = await x509.X509CertificateGenerator.create({
      serialNumber: newSerial(),
      subject: new x509.Name([{ OU: [holder] }, ...(commonName ? [{ CN: [commonName] }] : [])]),
      issuer: this.#own.subjectName,
      notBefore: new Date(now.getTime() - TIMING.backdatedMs),
      notAfter: new Date(now.getTime() + ttlMs),
      publicKey: spkiOf(publicKey),
      signingKey: this.#key,
      signingAlgorithm: ALGORITHM,
      extensions: [
        new x509.BasicConstraintsExtension(false, undefined, true),
        new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
        new x509.ExtendedKeyUsageExtension(uses.map((use) => USES[use])),
        await x509.AuthorityKeyIdentifierExtension.create(this.#own.publicKey),
        ...(alternatives.length > 0 ? [new x509.SubjectAlternativeNameExtension(alternatives)] : []),
      ],
    });
    return pemOf(certificate);
  }
}
