import { X509Certificate } from 'node:crypto';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { issueBusIdentity } from '../../../services/access/bus/identity.ts';
import { isImprovement } from '../../../services/agent/member/renewal.ts';
import { VALID_FROM } from '../../../shared/contracts/certificates.ts';
import { LIMITS } from '../../../shared/contracts/limits.ts';
import { needsRenewal, withIssued } from '../../../shared/domain/model/certificates.ts';
import { inspect } from '../../../shared/pki/inspect.ts';
import { Issuer } from '../../../shared/pki/issuer.ts';
import { derivePublicKey, newKey } from '../../../shared/pki/keys.ts';
import { Secret } from '../../../shared/pki/secret.ts';
import { readIssueTime } from '../../../shared/pki/serial.ts';
import { forAll, forAllAsync } from '../../support/property.ts';

const DAY_MS = 86_400_000;
const day = (n: number) => new Date(Date.UTC(2030, 0, 1) + n * DAY_MS);
const signedOn = (n: number, more = {}) => ({
  ...{ validFrom: VALID_FROM, issuedAt: day(n).toISOString(), expiresAt: day(n + 365).toISOString() },
  ...more,
});

test('a certificate is valid at once however far ahead its signer is, and still says when it was signed', async () => {
  const [issuer, key] = [await Issuer.derive(Buffer.alloc(32, 1), 'test'), newKey()];
  const subject = { publicKey: derivePublicKey(key), holder: 'a', uses: ['client'] };
  await forAllAsync(
    fc.integer({ min: -3000, max: 40_000 }),
    async (n) => {
      const pem = await issuer.sign(subject, day(n), 365 * DAY_MS);
      expect(inspect(pem, issuer.certificate, key)).toMatchObject(signedOn(n));
    },
    30,
  );
  const identity = await issueBusIdentity(new Secret('secret'), [], ['server']);
  expect(new Date(new X509Certificate(identity).validFrom).toISOString()).toBe(VALID_FROM);
});

test('a serial number of the first release is not read as a date', () => {
  const serials = fc.uint8Array({ minLength: 15, maxLength: 15 });
  forAll(serials, (random) =>
    expect(readIssueTime(`01${Buffer.from(random).toString('hex')}`)).toBeUndefined(),
  );
});

test('a certificate from the future needs renewal, but not one from a clock that is an hour ahead', () => {
  expect([0, 1 / 24, 2, 200].map((n) => needsRenewal(signedOn(n), day(0)))).toEqual([
    false,
    false,
    true,
    true,
  ]);
});

const OF_FIRST_RELEASE = { validFrom: day(199).toISOString() };

test.for([
  ['both clocks are right again', signedOn(200), 0, 0, true],
  ['it is due by both clocks', signedOn(0), 130, 130, true],
  ['only the host is ahead', signedOn(0), 200, 1, false],
  ['the host is years ahead, and it is due by the server too', signedOn(0), 900, 130, true],
  ['the server is still ahead', signedOn(30), 0, 30, false],
  [
    'the server is still ahead, and the first release made it invalid',
    signedOn(200, OF_FIRST_RELEASE),
    0,
    200,
    true,
  ],
  ['the server is so far behind that the new one has expired', signedOn(0), 130, -400, false],
])('when %s, the held certificate is replaced or kept', ([, held, hostDay, serverDay, isReplaced]) => {
  expect(isImprovement(signedOn(serverDay), held, false, day(hostDay))).toBe(isReplaced);
});

test('a certificate that is issued by a clock years ahead pushes out no other, and their number has a bound', () => {
  const tracked = (name: string, n: number) => ({ name, key: 'k', transient: false, ...signedOn(n) });
  expect(withIssued([tracked('app', 0)], tracked('late', 900)).map(({ name }) => name)).toEqual([
    'app',
    'late',
  ]);
  const many = Array.from({ length: LIMITS.certificates + 50 }, (_, n) => tracked(`app-${n}`, n));
  expect(many.reduce(withIssued, [])).toEqual(many.slice(49));
});
