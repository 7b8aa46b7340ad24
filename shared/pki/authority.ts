import {
  createHash,
  createPrivateKey,
  createPublicKey,
  type KeyObject,
  sign,
  X509Certificate,
} from 'node:crypto';
import { isIP } from 'node:net';
import { VALID_FROM } from '../contracts/certificates.ts';
import * as der from './der.ts';
import { keyFrom, publicKeyIn, spkiOf } from './keys.ts';
import { newSerial } from './serial.ts';

// The structures are those of RFC 5280, section 4.

const ECDSA_WITH_SHA256 = der.sequence(der.oid('1.2.840.10045.4.3.2'));
const ATTRIBUTES = { organisation: '2.5.4.10', unit: '2.5.4.11', commonName: '2.5.4.3' };
const USES = { server: '1.3.6.1.5.5.7.3.1', client: '1.3.6.1.5.5.7.3.2' };

/** etcd reads its CA file only as it starts, so a CA that expired would need every member restarted. */
const FOR_EVER = {
  issued: new Date(VALID_FROM),
  from: new Date(VALID_FROM),
  until: new Date('9999-12-31T23:59:59Z'),
};

export interface Subject {
  /** In PEM. */
  publicKey: string;
  /** Goes into the subject's organisational unit, so that a certificate with no common name still says whose it is. */
  holder: string;
  commonName?: string | undefined;
  /** IP addresses and DNS names. */
  names?: string[];
  uses: (keyof typeof USES)[];
  /** Absent for {@link VALID_FROM}. */
  validFrom?: Date | undefined;
}

const nameOf = (...parts: [keyof typeof ATTRIBUTES, string | undefined][]): Buffer =>
  der.sequence(
    ...parts.flatMap(([type, value]) =>
      value ? [der.setOf(der.sequence(der.oid(ATTRIBUTES[type]), der.text(value)))] : [],
    ),
  );

const plain = (id: string, value: Buffer): Buffer => der.sequence(der.oid(id), der.octets(value));
const critical = (id: string, value: Buffer): Buffer =>
  der.sequence(der.oid(id), der.TRUE, der.octets(value));

const EXTENSIONS = {
  /** It signs certificates, and no further CA. */
  isCa: critical('2.5.29.19', der.sequence(der.TRUE, der.integer(Buffer.from([0])))),
  isNoCa: critical('2.5.29.19', der.sequence()),
  signsCertificatesAndCrls: critical('2.5.29.15', der.bits(Buffer.from([0b0000_0110]), 1)),
  signsHandshakes: critical('2.5.29.15', der.bits(Buffer.from([0b1000_0000]), 7)),
  keyId: (id: Buffer) => plain('2.5.29.14', der.octets(id)),
  issuersKeyId: (id: Buffer) => plain('2.5.29.35', der.sequence(der.implicit(0, id))),
  uses: (uses: Subject['uses']) => plain('2.5.29.37', der.sequence(...uses.map((use) => der.oid(USES[use])))),
  names: (names: string[]) =>
    plain(
      '2.5.29.17',
      der.sequence(
        ...names.map((it) =>
          isIP(it) ? der.implicit(7, der.ipBytes(it)) : der.implicit(2, Buffer.from(it)),
        ),
      ),
    ),
};

/** A certificate authority whose key follows from a seed. Two made from the same seed and name accept each other's work. */
export class Authority {
  /** In PEM. Its bytes differ each time that it is made, and it means the same. */
  readonly certificate: string;
  readonly #key: KeyObject;
  readonly #keyId: Buffer;
  readonly #name: Buffer;

  /** One that has been exported. */
  static from({ certificate, key }: { certificate: string; key: string }): Authority {
    const { CN, OU } = new X509Certificate(certificate).toLegacyObject().subject;
    return new Authority(key, String(CN), OU?.toString());
  }

  /** From 32 secret bytes, or from the key in PEM that they stand for. */
  constructor(seed: Buffer | string, commonName: string, unit?: string) {
    this.#key = typeof seed === 'string' ? createPrivateKey(seed) : keyFrom(seed);
    this.#name = nameOf(['organisation', 'Quorate'], ['unit', unit], ['commonName', commonName]);
    const spki = spkiOf(createPublicKey(this.#key));
    this.#keyId = createHash('sha256').update(spki).digest().subarray(0, 20);
    const { isCa, signsCertificatesAndCrls, keyId } = EXTENSIONS;
    this.certificate = this.#certify(this.#name, spki, FOR_EVER, [
      isCa,
      signsCertificatesAndCrls,
      keyId(this.#keyId),
    ]);
  }

  /** All that it takes to sign in its name, in PEM. */
  export(): { certificate: string; key: string } {
    return {
      certificate: this.certificate,
      key: this.#key.export({ type: 'pkcs8', format: 'pem' }).toString(),
    };
  }

  /** A certificate, in PEM, that lasts for `ttlMs` from `now`. It is valid at once, however far ahead `now` is. */
  sign(
    { publicKey, holder, commonName, names = [], uses, validFrom }: Subject,
    now: Date,
    ttlMs: number,
  ): string {
    const validity = {
      issued: now,
      from: validFrom ?? FOR_EVER.from,
      until: new Date(now.getTime() + ttlMs),
    };
    const { spki } = publicKeyIn(publicKey);
    return this.#certify(nameOf(['unit', holder], ['commonName', commonName]), spki, validity, [
      EXTENSIONS.isNoCa,
      EXTENSIONS.signsHandshakes,
      EXTENSIONS.uses(uses),
      EXTENSIONS.issuersKeyId(this.#keyId),
      ...(names.length > 0 ? [EXTENSIONS.names([...new Set(names)])] : []),
    ]);
  }

  #certify(
    subject: Buffer,
    spki: Buffer,
    { issued, from, until }: typeof FOR_EVER,
    extensions: Buffer[],
  ): string {
    const version3 = der.explicit(0, der.integer(Buffer.from([2])));
    const body = der.sequence(
      version3,
      der.integer(newSerial(issued)),
      ECDSA_WITH_SHA256,
      this.#name,
      der.sequence(der.time(from), der.time(until)),
      subject,
      spki,
      der.explicit(3, der.sequence(...extensions)),
    );
    const signature = der.bits(sign('sha256', body, this.#key));
    return der.pem('CERTIFICATE', der.sequence(body, ECDSA_WITH_SHA256, signature));
  }
}
