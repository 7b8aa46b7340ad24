import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { PKI_LIMITS } from '../../../shared/contracts/pki.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { newDecision } from '../../../shared/domain/engine/decision.ts';
import { certRevokeCommand } from '../../../shared/operations/revoke/command.ts';
import { MaintenanceScene, snapshotNamed } from '../../support/maintenance-scene.ts';
import { forAll } from '../../support/property.ts';

const DAY_MS = 86_400_000;
const revokedIn = ({ cluster }: MaintenanceScene) =>
  cluster.spec.pki.revoked?.map(({ name }) => name).sort() ?? [];
const codes = (reasons: { code: string }[]) => reasons.map(({ code }) => code);
const record = (scene: MaintenanceScene, by: string, event: object) =>
  scene.append(subjects.decision('prod'), newDecision('prod', scene.cluster, [event], { by }, scene.context));

function certified(hosts = 'abc') {
  const scene = MaintenanceScene.formed(hosts);
  for (const host of hosts) scene.certify(host);
  return scene;
}

describe('cert revoke', () => {
  test('ends every renewal of a name, restarts the leader last, and bars the key', () => {
    const scene = certified();
    for (const name of ['billing', 'billing', 'search']) scene.issue(name);
    scene.send('cert-revoke', { name: 'billing' });
    expect(scene.run()).toEqual([
      'reload-tls b',
      'reload-tls c',
      'reload-tls a',
      'cert-revoke done',
      'settled',
    ]);
    expect(revokedIn(scene)).toEqual(['billing', 'billing']);
    expect(scene.view.certificates).toMatchObject([{ name: 'search' }]);
    expect([scene.issue('billing').error.code, scene.issue('billing', { key: 'new' }).ok]).toEqual([
      'key-revoked',
      true,
    ]);
    expect(scene.send('cert-revoke', { name: 'nobody' }).error.code).toBe('unknown-certificate');
  });

  test('never costs a cluster its quorum, and says which connections stay open', () => {
    const scene = certified('a');
    scene.issue('billing');
    const answer = scene.send('cert-revoke', { name: 'billing' });
    expect(scene.run()).toEqual(['cert-revoke done', 'settled']);
    expect([codes(scene.operation(answer).notes), codes(scene.view.warnings)]).toEqual([
      ['restart-pending'],
      ['restart-pending'],
    ]);
    scene.send('cert-revoke', { name: 'billing', allowDowntime: true });
    expect(scene.run()).toEqual(['reload-tls a', 'cert-revoke done', 'settled']);
    expect(scene.view.warnings).toEqual([]);
  });

  test('is not done while an agent is too old to enforce it', () => {
    const scene = certified();
    scene.issue('billing');
    scene.agents.set('c', {});
    const answer = scene.send('cert-revoke', { name: 'billing' });
    scene.run();
    expect(scene.operation(answer)).toMatchObject({
      state: 'blocked',
      waitingFor: [{ code: 'agent-outdated' }],
    });
  });

  test('says what ends a certificate of the first release, and takes its serial instead', () => {
    const scene = certified();
    const dates = { issuedAt: '2030-01-01T00:00:00Z', expiresAt: '2031-01-01T00:00:00Z' };
    record(scene, 'olga', { type: 'certificate.issued', name: 'old', key: 'k', ...dates, transient: false });
    expect(scene.send('cert-revoke', { name: 'old' }).error).toMatchObject({
      code: 'certificate-unlisted',
      hint: expect.stringContaining('rotate-ca'),
    });
    scene.send('cert-revoke', { name: 'old', serial: 'serial=01:AB' });
    expect(scene.cluster.spec.pki.revoked).toMatchObject([{ serial: '01ab' }]);
    expect(scene.view.certificates).toEqual([]);
  });

  test('reads a serial however it is printed', () => {
    forAll(
      fc.tuple(fc.bigInt({ min: 1n, max: 2n ** 159n }), fc.nat(3), fc.boolean()),
      ([number, zeros, colons]) => {
        const digits = `${'0'.repeat(zeros)}${number.toString(16).toUpperCase()}`;
        const { serial } = certRevokeCommand.body.parse({
          name: 'a',
          serial: colons ? digits.replace(/..(?=.)/g, '$&:') : digits,
        });
        expect([BigInt(`0x${serial}`), serial.length % 2, serial.startsWith('00')]).toEqual([
          number,
          0,
          false,
        ]);
      },
    );
  });

  test('is refused when the list is full of certificates that are still valid', () => {
    const scene = certified('a');
    const expiresAt = '2030-02-01T00:00:00.000Z';
    const certificates = Array.from({ length: PKI_LIMITS.revoked }, () => ({
      serial: scene.newSerial(),
      name: 'x',
      expiresAt,
    }));
    record(scene, 'olga', { type: 'certificate.revoked', certificates, disconnect: false });
    scene.issue('billing');
    expect(scene.send('cert-revoke', { name: 'billing' }).error.code).toBe('revocation-list-full');
    scene.elapsedMs = 40 * DAY_MS;
    scene.send('cert-revoke', { name: 'billing' });
    expect([revokedIn(scene).length, revokedIn(scene)[0]]).toEqual([PKI_LIMITS.revoked, 'billing']);
  });

  test('outlasts a restore that was being prepared, which also ends the old members’ certificates', () => {
    const scene = certified();
    scene.issue('billing');
    scene.sendWith(snapshotNamed('s1'), 'restore', { confirm: scene.cluster.incarnation, snapshot: 's1' });
    scene.send('cert-revoke', { name: 'billing' });
    scene.run();
    expect(revokedIn(scene)).toEqual(['a', 'a', 'b', 'b', 'billing', 'c', 'c']);
  });
});

describe('a revoked caller', () => {
  test('is reported for the CAs that it has added, until somebody else has given them', () => {
    const scene = certified();
    const rotate = (by: string, cas = {}) => {
      scene.send('cert-rotate-ca', { by }, { cas });
      scene.run();
      return codes(scene.view.exposures);
    };
    rotate('olga', { clientTrust: 'hers' });
    scene.revokeAccess('olga');
    expect(rotate('pia')).toEqual(['trust-left-behind']);
    expect(rotate('pia', { clientTrust: 'hers' })).toEqual([]);
  });

  test('loses what it took for itself, and the rest is reported until it is dealt with', () => {
    const scene = certified();
    scene.issue('root', { ttlMs: 3000 * DAY_MS });
    scene.issue('shell', { transient: true });
    for (const name of ['billing', 'search']) scene.issue(name);
    scene.issue('root', { by: 'pia', key: 'pias' });
    record(scene, 'olga', { type: 'cluster.exported' });
    scene.revokeAccess('olga');
    expect(scene.run().slice(0, 2)).toEqual(['revoke root,shell', 'cert-revoke begins']);
    expect(scene.view.certificates.map(({ key }) => key)).toEqual(['key-billing', 'key-search', 'pias']);
    expect(codes(scene.view.exposures)).toEqual([
      'certificate-left-behind',
      'certificate-left-behind',
      'ca-keys-exposed',
    ]);

    scene.issue('billing', { by: 'billing' });
    scene.send('cert-revoke', { name: 'search' });
    scene.run();
    expect(codes(scene.view.exposures)).toEqual(['certificate-left-behind', 'ca-keys-exposed']);
    scene.send('cert-rotate-ca', { force: true });
    scene.run();
    expect([scene.view.exposures, revokedIn(scene)]).toEqual([[], []]);
    expect(scene.cluster.revokedKeys).toContain('key-search');
  });

  test('that is a host keeps its peer certificate for as long as the quorum needs its member', () => {
    const scene = certified();
    for (const host of 'bc') {
      scene.revokeAccess(host, 'host');
      scene.silent.add(host);
    }
    expect(scene.run()).not.toContainEqual(expect.stringContaining('reload-tls'));
    expect(scene.cluster.issued.filter(({ name }) => name !== 'a').map(({ use }) => use)).toEqual([
      'peer',
      'peer',
    ]);
    expect(codes(scene.view.exposures)).toEqual(['host-revoked', 'host-revoked']);
  });

  test('is caught up with once a clock that was ahead is right again', () => {
    const scene = certified();
    scene.issue('olga');
    scene.elapsedMs = 500 * DAY_MS;
    scene.revokeAccess('olga');
    scene.run();
    scene.elapsedMs = 0;
    scene.run();
    expect(revokedIn(scene)).toEqual(['olga']);
  });
});
