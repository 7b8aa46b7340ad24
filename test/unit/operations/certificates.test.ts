import { generateKeyPairSync, X509Certificate } from 'node:crypto';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { LIMITS } from '../../../shared/contracts/limits.ts';
import { dueInMs, expiryWarnings, withIssued } from '../../../shared/domain/model/certificates.ts';
import { issueCertificate } from '../../../shared/operations/certificates/commands.ts';
import { checkCanSign } from '../../../shared/operations/certificates/signing.ts';
import { inspect } from '../../../shared/pki/inspect.ts';
import { Issuer } from '../../../shared/pki/issuer.ts';
import { deriveKey, deriveKeyId, derivePublicKey, newKey } from '../../../shared/pki/keys.ts';
import { Secret } from '../../../shared/pki/secret.ts';
import { newSerial } from '../../../shared/pki/serial.ts';
import { createSigner } from '../../../shared/pki/signer.ts';
import { MaintenanceScene } from '../../support/maintenance-scene.ts';
import { awkwardText, forAll, forAllAsync } from '../../support/property.ts';
import { Scene } from '../../support/scene.ts';

const DAY_MS = 86_400_000;
const day = (n: number) => new Date(Date.UTC(2030, 0, 1) + n * DAY_MS);
const tracked = (name: string, from: number, to: number, transient = false) => ({
  name,
  key: 'k',
  issuedAt: day(from).toISOString(),
  expiresAt: day(to).toISOString(),
  transient,
});

describe('a CA', () => {
  const key = newKey();
  const of = { secret: '', peerCa: '1', clientCa: '1' };
  const order = {
    cluster: 'prod',
    ca: { kind: 'client', of },
    publicKey: derivePublicKey(key),
    holder: 'app',
    uses: ['client'],
    serial: newSerial(day(0)),
    expiresAt: day(1).toISOString(),
  };
  async function sign(text: string, change = {}) {
    const secret = new Secret(text);
    const signer = createSigner(() => secret);
    const changed = { ...order, ...change };
    const ca = { ...changed.ca, of: { ...changed.ca.of, secret: secret.id } };
    return {
      certificate: await signer.sign({ ...changed, ca }),
      ca: (await signer.describeCa(changed.cluster, ca)).certificate,
    };
  }

  // Were this to change, no cluster that has been formed could get another certificate.
  test('has the key that version 1 derives', async () => {
    const { publicKey } = new X509Certificate((await sign('one')).ca);
    expect(deriveKeyId(publicKey.export({ type: 'spki', format: 'pem' }))).toBe('5922a5c2efe9ce59');
  });

  test('is the same for the same secret, cluster, kind and id, and for nothing else', async () => {
    const { certificate } = await sign('one');
    const others = [
      sign('two'),
      ...[
        { cluster: 'dev' },
        { ca: { kind: 'peer', of } },
        { ca: { kind: 'client', of: { ...of, clientCa: '2' } } },
      ].map((it) => sign('one', it)),
    ];
    for (const { ca } of await Promise.all(others)) expect(inspect(certificate, ca, key)).toBeUndefined();
    const { ca } = await sign('one');
    expect(inspect(certificate, ca, key)).toMatchObject({
      issuedAt: day(0).toISOString(),
      expiresAt: day(1).toISOString(),
    });
    expect(inspect(certificate, ca, newKey())).toBeUndefined();
  });

  test('writes any names and dates so that OpenSSL reads them back', async () => {
    const issuer = await Issuer.derive(Buffer.alloc(32, 1), 'test');
    const names = fc.array(fc.oneof(fc.ipV4(), fc.ipV6(), fc.domain()), { maxLength: 40, size: 'max' });
    // Beyond 2050, where the encoding of a date changes.
    const cases = fc.tuple(names, fc.integer({ min: 1, max: 40_000 }), fc.stringMatching(/^\w{1,64}$/));
    await forAllAsync(
      cases,
      async ([names, days, commonName]) => {
        const pem = await issuer.sign(
          { ...order, names, commonName, uses: ['server'] },
          day(0),
          days * DAY_MS,
        );
        const read = inspect(pem, issuer.certificate, key);
        expect(read).toMatchObject({ commonName, expiresAt: day(days).toISOString() });
        expect([...names, 'unnamed.invalid'].filter((name) => !read.covers(name))).toEqual([
          'unnamed.invalid',
        ]);
        const leaf = new X509Certificate(pem);
        expect([leaf.ca, leaf.keyUsage, leaf.checkIssued(new X509Certificate(issuer.certificate))]).toEqual([
          false,
          ['1.3.6.1.5.5.7.3.1'],
          true,
        ]);
      },
      60,
    );
  });

  test('can be made from any seed, and certifies no weak or broken key', () => {
    const seeds = fc.oneof(
      fc.uint8Array({ minLength: 32, maxLength: 32 }),
      fc.constant(new Uint8Array(32).fill(255)),
    );
    forAll(
      seeds.filter((seed) => seed.subarray(1).some(Boolean)),
      (seed) => expect(deriveKeyId(derivePublicKey(deriveKey(Buffer.from(seed))))).toMatch(/^\w{16}$/),
      50,
    );
    forAll(
      awkwardText,
      (text) => expect([deriveKeyId(text), inspect(text, text, text)]).toEqual([undefined, undefined]),
      50,
    );
    const { publicKey } = generateKeyPairSync('rsa', { modulusLength: 1024 });
    expect(deriveKeyId(publicKey.export({ type: 'spki', format: 'pem' }))).toBeUndefined();
  });
});

describe('a host', () => {
  test('is certified for its own member only, and only while the cluster has it', () => {
    const scene = MaintenanceScene.formed('abc', 'abcd', { san: ['lb.example.com'] });
    const member = scene.cluster.members[2].incarnation;
    const [peer, server, admin] = scene.certify('c').orders;
    expect(peer.names).toContain('10.0.0.3');
    expect([peer, server].map(({ names }) => names.includes('lb.example.com'))).toEqual([false, true]);
    expect([peer, server, admin].map(({ ca, commonName }) => [ca.kind, commonName])).toEqual([
      ['peer', undefined],
      ['client', undefined],
      ['client', 'root'],
    ]);
    for (const host of ['a', 'd']) expect(scene.certify(host, { member }).error.code).toBe('not-a-member');
    expect(checkCanSign('prod', { ...scene.context, secret: 'other' }).error.code).toBe('wrong-secret');
    scene.send('remove', { hosts: ['c'] });
    scene.run();
    expect(scene.certify('c', { member }).error.code).toBe('not-a-member');
  });

  test('gets the same certificates again while they are fresh, and cannot push any out of the record', () => {
    const scene = MaintenanceScene.formed('a');
    const first = scene.certify('a');
    expect(scene.certify('a')).toMatchObject({ events: [], orders: first.orders });
    const answers = Array.from({ length: 70 }, (_, n) => scene.certify('a', { key: `other-${n}` }));
    expect(answers.at(-1).error.code).toBe('too-many-certificates');
    expect(scene.cluster.issued).toHaveLength(3 * (1 + answers.filter(({ ok }) => ok).length));
  });

  test('that knows of a revocation which the log has lost is not given the older list', () => {
    const scene = MaintenanceScene.formed('a');
    const lost = { id: 'lost', generation: 99 };
    expect(scene.certify('a', { held: { ...lost, revision: 99 } }).error.code).toBe('log-behind');
    expect(scene.certify('a', { held: { ...lost, revision: 0 } }).ok).toBe(true);
  });
});

describe('a certificate', () => {
  const { cluster } = Scene.formed('a', 'a');

  test('is due after a third of its life', () => {
    expect([0, 100, 101].map((n) => dueInMs(tracked('app', 0, 300), day(n)) / DAY_MS)).toEqual([100, 0, -1]);
  });

  test('is warned of in its last third, for a month at most either side of its expiry', () => {
    const codes = (certificate, days: number[]) =>
      days.map((n) => expiryWarnings({ ...cluster, certificates: [certificate] }, day(n))[0]?.code.slice(12));
    expect(codes(tracked('app', 0, 365), [334, 336, 366, 396])).toEqual([
      undefined,
      'expiring',
      'expired',
      undefined,
    ]);
    expect(codes(tracked('app', 0, 9), [5, 7])).toEqual([undefined, 'expiring']);
    expect(codes(tracked('root', 0, 9, true), [8, 10])).toEqual([undefined, undefined]);
  });

  test('of an application is never crowded out by transient ones, nor tracked twice', () => {
    const issues = fc.array(fc.tuple(fc.nat(40), fc.boolean()), { maxLength: 80, size: 'max' });
    forAll(issues, (all) => {
      const made = all.map(([n, transient]) => tracked(`${transient}-${n}`, 0, 9, transient));
      const kept = made.reduce(withIssued, []);
      const names = (some) =>
        some
          .filter(({ transient }) => !transient)
          .map(({ name }) => name)
          .sort();
      expect(names(kept)).toEqual([...new Set(names(made))]);
      expect(kept.filter(({ transient }) => transient).length).toBeLessThanOrEqual(
        LIMITS.transientCertificates,
      );
    });
  });

  test('past the limit is refused, though a renewal is not', () => {
    const scene = Scene.formed('a', 'a');
    const { context } = scene;
    const ask = (name: string) =>
      issueCertificate(
        'prod',
        { name, ttlMs: DAY_MS, transient: false },
        { key: 'k', serial: 'ab', by: 'olga' },
        context,
      );
    const { type: _, ...first } = ask('app-0').events[0];
    scene.cluster.certificates = Array.from({ length: LIMITS.certificates }, (_, n) => ({
      ...first,
      name: `app-${n}`,
    }));
    expect([ask('new').error.code, ask('app-0').ok]).toEqual(['too-many-certificates', true]);
  });
});
