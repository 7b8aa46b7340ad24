import 'reflect-metadata';
import { KeyObject, webcrypto, X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { connect, createServer } from 'node:tls';
import * as x509 from '@peculiar/x509';
import { describe, expect, onTestFinished, test } from 'vitest';
import { inspect } from '../../../shared/pki/inspect.ts';
import { Issuer } from '../../../shared/pki/issuer.ts';
import { newKey, newKeyPair } from '../../../shared/pki/keys.ts';

const ALGORITHMS = {
  RSA: { name: 'RSASSA-PKCS1-v1_5', modulusLength: 2048, publicExponent: Uint8Array.of(1, 0, 1) },
  'ECDSA P-256': { name: 'ECDSA', namedCurve: 'P-256' },
  'ECDSA P-384': { name: 'ECDSA', namedCurve: 'P-384' },
};

/** The name mixes string types that Quorate would not choose, so that rebuilding it from its text changes its bytes. */
const CA_NAME = new x509.Name([
  { DC: [{ ia5String: 'example' }] },
  { O: [{ bmpString: 'Zürich, Inc.' }] },
  { CN: [{ printableString: 'Root' }], OU: [{ utf8String: 'ops' }] },
]);

async function makeCa(algorithm: object, keyId?: string) {
  const keys = await webcrypto.subtle.generateKey({ ...algorithm, hash: 'SHA-256' }, true, [
    'sign',
    'verify',
  ]);
  const ca = await x509.X509CertificateGenerator.createSelfSigned({
    name: CA_NAME,
    keys,
    extensions: [
      new x509.BasicConstraintsExtension(true, undefined, true),
      ...(keyId ? [new x509.SubjectKeyIdentifierExtension(keyId)] : []),
    ],
  });
  const key = KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' }).toString();
  return { certificate: ca.toString('pem'), key };
}

async function issue(issuer: Issuer, use: 'server' | 'client', names = ['127.0.0.1']) {
  const { privateKey: key, publicKey } = newKeyPair();
  const subject = { publicKey, holder: 'a', commonName: use, names, uses: [use] };
  return { key, cert: await issuer.sign(subject, new Date(), 3_600_000), ca: issuer.certificate };
}

describe.for(Object.keys(ALGORITHMS))('a supplied %s CA', (kind) => {
  test.for(['0a0b0c', undefined])(
    'with the key id %s signs a leaf that node:crypto verifies',
    async (keyId) => {
      const pem = await makeCa(ALGORITHMS[kind], keyId);
      const { cert } = await issue(Issuer.fromPem(pem), 'server');
      const [leaf, ca] = [new X509Certificate(cert), new X509Certificate(pem.certificate)];
      expect([leaf.checkIssued(ca), leaf.verify(ca.publicKey)]).toEqual([true, true]);
      expect(leaf.raw.includes(Buffer.from(CA_NAME.toArrayBuffer()))).toBe(true);
      expect(new x509.X509Certificate(cert).getExtension(x509.AuthorityKeyIdentifierExtension)?.keyId).toBe(
        keyId,
      );
    },
  );

  test('signs leaves that accept each other in a TLS handshake', async () => {
    const issuer = Issuer.fromPem(await makeCa(ALGORITHMS[kind], '0a0b0c'));
    const server = createServer({ ...(await issue(issuer, 'server')), requestCert: true }, (socket) =>
      socket.end(`${socket.authorized} ${socket.getPeerCertificate().subject.CN}`),
    );
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void server.close());
    const client = connect({
      ...(await issue(issuer, 'client')),
      host: '127.0.0.1',
      port: server.address().port,
    });
    expect(await text(client)).toBe('true client');
  });
});

describe('a derived CA', async () => {
  const issuer = await Issuer.derive(Buffer.alloc(32, 1), 'test');

  test('signs the same after it has been exported', async () => {
    const { cert, key } = await issue(Issuer.fromPem(issuer.toPem()), 'client');
    expect(inspect(cert, issuer.certificate, key)).toMatchObject({ commonName: 'client' });
  });

  test('certifies an IPv6 address that ends in dotted decimal', async () => {
    const { cert, key } = await issue(issuer, 'server', ['::ffff:1.2.3.4']);
    expect(inspect(cert, issuer.certificate, key).covers('::ffff:102:304')).toBe(true);
  });

  test('is refused with another key', () => {
    expect(() => Issuer.fromPem({ ...issuer.toPem(), key: newKey() })).toThrow('does not belong');
  });
});
