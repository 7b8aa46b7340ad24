import { execFileSync } from 'node:child_process';
import { X509Certificate } from 'node:crypto';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { derivePublicKey, newKey } from '../../../shared/pki/keys.ts';
import { Secret } from '../../../shared/pki/secret.ts';
import { createSigner } from '../../../shared/pki/signer.ts';
import { readSuppliedCa, readTrustedCas } from '../../../shared/pki/supplied.ts';
import { CLIENT_EXTENSIONS, opensslCertificate } from '../../support/certificates.ts';
import { awkwardText, forAll } from '../../support/property.ts';

const folder = mkdtempSync(join(tmpdir(), 'quorate-ca-'));
afterAll(() => rmSync(folder, { recursive: true }));

function make(name: string, options = {}) {
  const files = opensslCertificate(folder, name, options);
  return { files, cert: readFileSync(files.cert, 'utf8'), key: readFileSync(files.key, 'utf8') };
}
const root = make('root', { kind: 'rsa' });
const middle = make('middle', { kind: 'ec', issuer: root.files, days: 100 });
const now = () => new Date(Date.now() + 1000);
const CA = 'basicConstraints=critical,CA:TRUE';

test.for([
  ['an RSA root', root],
  ['an ECDSA intermediate', middle],
])('%s signs certificates that openssl verifies', async ([, ca]) => {
  const secret = new Secret('secret');
  const signer = createSigner(() => secret);
  const { supplied } = signer.admitCas(
    'prod',
    { caCert: ca.cert + ca.key + root.cert, caKey: ca.key },
    now(),
  );
  expect(JSON.stringify(supplied)).not.toContain('PRIVATE');
  const of = { secret: secret.id, peerCa: 'p', clientCa: supplied.id, supplied };
  const order = {
    ca: { kind: 'client', of },
    serial: '02ab',
    publicKey: derivePublicKey(newKey()),
    holder: 'app',
    uses: ['client'],
    expiresAt: supplied.expiresAt,
  };
  const leaf = await signer.sign({ ...order, cluster: 'prod' });
  const verify = ['verify', '-purpose', 'sslclient', '-CAfile', root.files.cert, '-untrusted', ca.files.cert];
  expect(execFileSync('openssl', verify, { input: leaf }).toString()).toContain('OK');
  const list = Buffer.from(await signer.signRevocationList('prod', order.ca, ['02ab', 'ff01']), 'base64');
  expect(
    execFileSync('openssl', ['crl', '-inform', 'der', '-noout', '-text'], { input: list }).toString(),
  ).toMatch(/Serial Number: 02AB.*Serial Number: FF01/s);
  // A host that reports another cluster's ciphertext to an adoption gains nothing.
  await expect(signer.sign({ ...order, cluster: 'other' })).rejects.toThrow('cannot be decrypted');
});

test('a chain is read in any order, with any line endings, indentation or text around it', () => {
  const clean = readSuppliedCa(middle.cert + root.cert, middle.key, now());
  expect(clean).toMatchObject({
    hasRoot: true,
    expiresAt: new Date(new X509Certificate(middle.cert).validTo).toISOString(),
  });
  const changes = [
    (it) => it.replaceAll('\n', '\r\n'),
    (it) => it.replace(/^/gm, '    '),
    (it) => `Bag Attributes\n${it.trim()}`,
    (it) => it.replaceAll('\n', '\r'),
    (it) => it.replaceAll('\n', '\n\n'),
    (it) => it.replaceAll('\n', ' '),
    (it) => it.replaceAll('-----BEGIN', '\ufeff-----BEGIN'),
    (it) => JSON.stringify({ pem: it }),
  ];
  for (const change of changes) {
    expect(readSuppliedCa(change(root.cert + middle.cert), change(middle.key), now())).toEqual(clean);
    expect(readTrustedCas(change(root.cert + middle.cert), now())).toBe(root.cert + middle.cert);
  }
  expect(readSuppliedCa(middle.cert, middle.key, now()).hasRoot).toBe(false);
});

const leaf = make('leaf', { issuer: root.files, extensions: CLIENT_EXTENSIONS });
const encrypted = execFileSync('openssl', [
  'pkey',
  '-in',
  root.files.key,
  '-aes256',
  '-passout',
  'pass:secret',
]).toString();

test.for([
  ['does not belong', { ...root, key: middle.key }],
  ['is no CA', leaf],
  ['is no CA', make('no-signing', { extensions: [CA, 'keyUsage=digitalSignature'] })],
  ['expired at', { ...middle, at: new Date(Date.now() + 101 * 86_400_000) }],
  ['is not valid before', { ...root, at: new Date(0) }],
  ['protected by a password', { ...root, key: encrypted }],
  ['holds no certificate', { cert: root.key, key: root.cert }],
  ['holds no private key', { ...root, key: root.cert }],
  ['damaged certificate', { ...root, cert: root.cert.replace(/\n.{64}\n.{64}/, '') }],
  ['incomplete certificate', { ...middle, cert: middle.cert + root.cert.slice(0, -100) }],
  ['incomplete certificate', { ...middle, cert: root.cert.slice(100) + middle.cert }],
  ['TRUSTED CERTIFICATE', { ...middle, cert: middle.cert + root.cert.replaceAll(' CERT', ' TRUSTED CERT') }],
  ['damaged or incomplete key', { ...root, key: root.key.slice(0, -100) }],
  ['is ed25519', make('edwards', { kind: 'ed25519' })],
  [
    'name constraints',
    make('constrained', { extensions: [CA, 'nameConstraints=permitted;DNS:example.com'] }),
  ],
  ['both TLS servers and TLS clients', make('servers', { extensions: [CA, 'extendedKeyUsage=serverAuth'] })],
])('a refusal says: %s', ([message, { cert, key, at }]) => {
  expect(() => readSuppliedCa(cert, key, at ?? now())).toThrow(
    expect.objectContaining({ code: 'ca-unusable', message: expect.stringContaining(message) }),
  );
});

test('a file of trusted CAs that was cut short is refused', () => {
  expect(() => readTrustedCas(root.cert + middle.cert.slice(0, -100), now())).toThrow(
    'incomplete certificate',
  );
});

test('no text is taken for a CA, or causes any other error', () => {
  forAll(
    awkwardText,
    (text) => {
      const block = `-----BEGIN CERTIFICATE-----\n${text}\n-----END CERTIFICATE-----`;
      for (const [cert, key] of [
        [text, root.key],
        [block, root.key],
        [root.cert, text],
      ])
        expect(() => readSuppliedCa(cert, key, now())).toThrow(
          expect.objectContaining({ code: 'ca-unusable' }),
        );
    },
    50,
  );
});
