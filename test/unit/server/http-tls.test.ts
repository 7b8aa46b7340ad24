import { createPrivateKey } from 'node:crypto';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { afterAll, expect, test } from 'vitest';
import { isConfidential } from '../../../services/projector/http/admission.ts';
import { readBasicLogin } from '../../../services/projector/http/people.ts';
import { readTlsIdentity } from '../../../services/server/http-tls.ts';
import { awkwardText, forAll } from '../../support/property.ts';
import { writeSelfSigned } from '../../support/rights.ts';

const folder = mkdtempSync(join(tmpdir(), 'quorate-'));
afterAll(() => rmSync(folder, { recursive: true }));
const [own, other] = ['own', 'other'].map((name) => writeSelfSigned(folder, name));
const [cert, key, otherCert] = [own.cert, own.key, other.cert].map((path) => readFileSync(path, 'utf8'));

function write(name: string, text: string) {
  writeFileSync(join(folder, name), text);
  return join(folder, name);
}

test('one pasted file with the key and the chain in any order gives the leaf first', async () => {
  const path = write(
    'all.pem',
    `\ufeffsubject=own\n${otherCert}${key}${cert}`.replaceAll('\n', ' \r\n\r\n  '),
  );
  expect(await readTlsIdentity({ cert: path, key: path })).toEqual({ cert: cert + otherCert, key });
});

const encrypted = (type: string) =>
  createPrivateKey(key).export({ type, format: 'pem', cipher: 'aes-128-cbc', passphrase: 'secret' });

test.for([
  ['does not exist', { cert: join(folder, 'none') }],
  ['is not a file', { key: folder }],
  ['holds no certificate', { cert: own.key }],
  ['holds no private key', { key: own.cert }],
  ['is not the key of', { key: other.key }],
  ['damaged certificate', { cert: write('cut.crt', cert.replace(/\n.*\n/, '\n')) }],
  ['is encrypted', { key: write('pkcs8.key', encrypted('pkcs8')) }],
  ['is encrypted', { key: write('sec1.key', encrypted('sec1')) }],
])('the refusal says: %s', ([why, files]) =>
  expect(readTlsIdentity({ ...own, ...files })).rejects.toThrow(why),
);

test.for([
  ['::ffff:127.0.0.1', {}, true],
  ['127.0.0.1', { 'x-forwarded-proto': 'https' }, true],
  ['127.0.0.1', { 'x-forwarded-proto': 'http' }, false],
  ['192.0.2.1', {}, false],
  ['192.0.2.1', { 'x-forwarded-proto': 'https', 'quorate-scheme': 'https' }, false],
])('plain HTTP from %s with %o may carry a password: %s', ([remoteAddress, headers, expected]) =>
  expect(isConfidential({ headers, socket: { remoteAddress } })).toBe(expected),
);

test("a person's login is read whatever its password, and a proxy's own is ignored", () => {
  const read = (text: string) =>
    readBasicLogin({ authorization: `Basic ${Buffer.from(text).toString('base64')}` });
  forAll(fc.tuple(fc.constantFrom('viewer.vic', 'app.web'), awkwardText), ([user, password]) => {
    expect(read(`${user}:${password}`)).toEqual({ user, password });
    expect(read(`alice:${password}`)).toBeUndefined();
  });
});
