// This is the only module that loads @peculiar/x509, which is large. The agent and the commands that sign nothing must
// not import it. The library needs reflect-metadata to be loaded first.
import { isSelfSigned, parseCertificates } from './pem.ts';
import 'reflect-metadata';
import { createPrivateKey, createPublicKey, type KeyObject, webcrypto, X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import * as x509 from '@peculiar/x509';
import { Address } from '../contracts/address.ts';
import { MEMBER_NAME, VALID_FROM } from '../contracts/certificates.ts';
import { deriveKey, exportSpki, hashPublicKey } from './keys.ts';
import { newSerial } from './serial.ts';

/** A certificate authority's certificate and private key, both in PEM. */
export interface CaPem {
  certificate: string;
  key: string;
}

export interface Subject {
  /** The key to certify, in PEM. */
  publicKey: string;
  /** The holder becomes the organisational unit, so that a certificate with no common name still says whose it is. */
  holder: string;
  commonName?: string | undefined;
  /** The IP addresses and DNS names for which the certificate is valid. */
  names?: string[];
  uses: ('server' | 'client')[];
  /** The default is {@link VALID_FROM}. */
  validFrom?: Date | undefined;
  /** A supplied CA's name says nothing of the cluster, so its certificates carry that as their organisation. */
  organisation?: string | undefined;
}

const USES = { server: x509.ExtendedKeyUsage.serverAuth, client: x509.ExtendedKeyUsage.clientAuth };

// Encoding an extension takes longer than a signature, so those that never differ are built once.
const CA_EXTENSIONS = [
  new x509.BasicConstraintsExtension(true, 0, true),
  new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign | x509.KeyUsageFlags.cRLSign, true),
];
const LEAF_EXTENSIONS = [
  new x509.BasicConstraintsExtension(false, undefined, true),
  new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
];

const ANY_PURPOSE = '2.5.29.37.0';
const NAME_CONSTRAINTS = '2.5.29.30';

/** The CAs of release 0.1.0, and the CA of the bus, never expire. */
const NO_EXPIRY = new Date('9999-12-31T23:59:59Z');

/** The values must be UTF8Strings, which is not the library's default: existing CAs have those bytes as their subject. */
const buildName = (attributes: Partial<Record<'O' | 'OU' | 'CN', string>>): x509.Name =>
  new x509.Name(
    Object.entries(attributes).flatMap(([type, value]) =>
      value ? [{ [type]: [{ utf8String: value }] }] : [],
    ),
  );

/** The library misreads an IPv6 address that ends in dotted decimal, so it is given the canonical spelling. */
const toAltName = (name: string): x509.JsonGeneralName =>
  isIP(name) ? { type: 'ip', value: Address.parse(name) } : { type: 'dns', value: name };

const importSigningKey = (key: KeyObject, algorithm: { name: string; namedCurve?: string }) =>
  webcrypto.subtle.importKey(
    'pkcs8',
    key.export({ type: 'pkcs8', format: 'der' }),
    { ...algorithm, hash: 'SHA-256' },
    false,
    ['sign'],
  );

/** Signs certificates with the key of one certificate authority (CA). */
export class Issuer {
  /** The CA's certificate, in PEM. */
  readonly certificate: string;
  /** The same, followed by the certificates of the CA's issuers. */
  readonly chain: string;
  /** The part of the chain that must follow a certificate, for a peer that trusts only the root. */
  readonly #intermediates: string;
  readonly #ca: x509.X509Certificate;
  readonly #key: KeyObject;
  readonly #authorityKeyId: x509.Extension[];
  #importedKey: Promise<webcrypto.CryptoKey> | undefined;
  #lastList: { serials: string; der: Promise<Buffer> } | undefined;

  private constructor(ca: x509.X509Certificate, parents: X509Certificate[], key: KeyObject) {
    const own = new X509Certificate(Buffer.from(ca.rawData));
    const chain = [own, ...parents];
    this.certificate = own.toString();
    this.chain = chain.join('');
    this.#intermediates = chain.filter((it) => !isSelfSigned(it)).join('');
    this.#ca = ca;
    this.#key = key;
    const keyId = ca.getExtension(x509.SubjectKeyIdentifierExtension)?.keyId;
    this.#authorityKeyId = keyId ? [new x509.AuthorityKeyIdentifierExtension(keyId)] : [];
  }

  /**
   * Makes a self-signed CA from 32 secret bytes. The serial number and the signature differ on each call. Everything
   * else is a stored format, because running clusters trust the certificate that an earlier call has made.
   */
  static async derive(seed: Buffer, commonName: string, unit?: string, expiresAt?: string): Promise<Issuer> {
    const key = deriveKey(seed);
    const publicKey = createPublicKey(key);
    const name = buildName({ O: 'Quorate', OU: unit, CN: commonName });
    const ca = await x509.X509CertificateGenerator.create({
      serialNumber: newSerial(new Date(VALID_FROM)),
      issuer: name,
      subject: name,
      notBefore: new Date(VALID_FROM),
      notAfter: expiresAt ? new Date(expiresAt) : NO_EXPIRY,
      publicKey: exportSpki(publicKey),
      signingKey: await importSigningKey(key, { name: 'ECDSA', namedCurve: 'P-256' }),
      extensions: [
        ...CA_EXTENSIONS,
        new x509.SubjectKeyIdentifierExtension(hashPublicKey(publicKey).slice(0, 40)),
      ],
    });
    return new Issuer(ca, [], key);
  }

  /** Uses an existing CA, whose key may be RSA or ECDSA. Its certificate may be followed by those of its issuers. */
  static fromPem(pem: CaPem): Issuer {
    const [ca, ...parents] = parseCertificates(pem.certificate);
    const key = createPrivateKey(pem.key);
    if (!ca?.checkPrivateKey(key)) throw new TypeError("the key does not belong to the CA's certificate");
    return new Issuer(new x509.X509Certificate(ca.raw), parents, key);
  }

  toPem(): CaPem {
    return {
      certificate: this.chain,
      key: this.#key.export({ type: 'pkcs8', format: 'pem' }).toString(),
    };
  }

  /**
   * Returns a certificate in PEM that expires `ttlMs` after `now`. Its validity does not begin at `now`, so it works at
   * once even if the signer's clock is ahead.
   */
  sign(subject: Subject, now: Date, ttlMs: number): Promise<string> {
    return this.signAs(subject, newSerial(now), new Date(now.getTime() + ttlMs));
  }

  /** Signs a certificate whose serial number has been chosen before, so that it could be recorded first. */
  async signAs(subject: Subject, serialNumber: string, notAfter: Date): Promise<string> {
    const leaf = await x509.X509CertificateGenerator.create({
      serialNumber,
      issuer: this.#ca.subjectName,
      subject: buildName({ O: subject.organisation, OU: subject.holder, CN: subject.commonName }),
      notBefore: subject.validFrom ?? new Date(VALID_FROM),
      notAfter,
      publicKey: exportSpki(createPublicKey(subject.publicKey)),
      signingKey: await this.#signingKey(),
      extensions: this.#buildExtensions(subject),
    });
    return `${leaf.toString('pem')}\n${this.#intermediates}`;
  }

  /**
   * Returns a revocation list in DER, the only form that every version of etcd reads. etcd compares serial numbers and
   * looks at neither the issuer nor the dates, so one list serves for all of a cluster's CAs and never runs out. The
   * last list is kept, since each member asks for the same one.
   */
  signRevocationList(serials: string[]): Promise<Buffer> {
    if (this.#lastList?.serials !== serials.join())
      this.#lastList = { serials: serials.join(), der: this.#buildRevocationList(serials) };
    return this.#lastList.der;
  }

  async #buildRevocationList(serials: string[]): Promise<Buffer> {
    const signingKey = await this.#signingKey();
    const thisUpdate = new Date(VALID_FROM);
    const list = await x509.X509CrlGenerator.create({
      issuer: this.#ca.subjectName,
      thisUpdate,
      nextUpdate: NO_EXPIRY,
      entries: serials.map((serialNumber) => ({ serialNumber, revocationDate: thisUpdate })),
      signingAlgorithm: { ...signingKey.algorithm, hash: 'SHA-256' },
      signingKey,
    });
    return Buffer.from(list.rawData);
  }

  /** The key is imported once, since that takes much longer than a signature. */
  #signingKey(): Promise<webcrypto.CryptoKey> {
    this.#importedKey ??= importSigningKey(this.#key, this.#ca.publicKey.algorithm);
    return this.#importedKey;
  }

  #buildExtensions({ uses, names = [] }: Subject): x509.Extension[] {
    const altNames = [...new Set(names)].map(toAltName);
    return [
      ...LEAF_EXTENSIONS,
      new x509.ExtendedKeyUsageExtension(uses.map((use) => USES[use])),
      ...this.#authorityKeyId,
      ...(altNames.length > 0 ? [new x509.SubjectAlternativeNameExtension(altNames)] : []),
    ];
  }
}

/** Returns what in a CA's extensions would make etcd or its clients reject the certificates that it signs, if anything. */
export function describeRestriction(certificate: X509Certificate): string | undefined {
  const ca = new x509.X509Certificate(certificate.raw);
  const purposes = ca.getExtension(x509.ExtendedKeyUsageExtension)?.usages;
  if (
    purposes &&
    !purposes.includes(ANY_PURPOSE) &&
    !Object.values(USES).every((use) => purposes.includes(use))
  )
    return 'may not sign for both TLS servers and TLS clients';
  return ca.getExtension(NAME_CONSTRAINTS)
    ? `has name constraints, and a member's certificate must name localhost and ${MEMBER_NAME}`
    : undefined;
}

/** Returns the serial numbers on a revocation list, which is in base64 DER. */
export const readRevokedSerials = (list: string): string[] =>
  new x509.X509Crl(Buffer.from(list, 'base64')).entries.map(({ serialNumber }) =>
    serialNumber.toLowerCase().replace(/^(00)+(?=.)/, ''),
  );
