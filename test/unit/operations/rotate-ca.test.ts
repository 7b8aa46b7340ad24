import { describe, expect, test } from 'vitest';
import { YEAR_MS } from '../../../shared/contracts/certificates.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { MaintenanceScene } from '../../support/maintenance-scene.ts';

const RESTARTS = ['reload-tls b', 'reload-tls c', 'reload-tls a'];
const ENDING = ['phase members', 'phase drop', ...RESTARTS];
const waitingFor = (scene: MaintenanceScene) => scene.view.operation.waitingFor.map(({ code }) => code);

describe('a rotation that an operator asks for', () => {
  test('waits for an application until it has stored its renewal, and has had time to load it', () => {
    const scene = MaintenanceScene.formed('abc');
    scene.issue('billing');
    scene.issue('root', { transient: true });
    expect(scene.send('cert-rotate-ca').warnings).toMatchObject([{ code: 'transient-certificates-end' }]);
    expect(scene.run()).toEqual([...RESTARTS, 'phase applications', 'wait']);
    expect(waitingFor(scene)).toEqual(['application-pending']);
    scene.issue('billing', { willConfirm: true });
    scene.elapsedMs += TIMING.applicationReloadMs;
    expect(scene.run()).toEqual(['wait']);
    scene.confirm('billing');
    expect(scene.run()).toEqual(['wait']);
    scene.elapsedMs += TIMING.applicationReloadMs;
    expect(scene.run()).toEqual([...ENDING, 'cert-rotate-ca done', 'settled']);
  });

  test('waits for a silent host and names it, unless it is forced', () => {
    const scene = MaintenanceScene.formed('abcde');
    scene.issue('billing');
    scene.powerOff('e').send('cert-rotate-ca');
    scene.run();
    expect(scene.view.operation.waitingFor).toMatchObject([{ code: 'agent-silent', host: 'e' }]);
    const answer = scene.send('cert-rotate-ca', { force: true });
    scene.run();
    expect(scene.operation(answer)).toMatchObject({
      state: 'done',
      notes: [{ code: 'revocation-pending', host: 'e' }],
    });
  });

  test('is refused where it would cost the quorum, and its dry run shows every phase', () => {
    const scene = MaintenanceScene.formed('a');
    expect(scene.send('cert-rotate-ca').error.code).toBe('quorum-at-risk');
    const { steps } = scene.send('cert-rotate-ca', { dryRun: true, allowDowntime: true });
    expect(steps.map(({ kind }) => kind)).toEqual(['reload-tls', 'applications', 'members', 'drop']);
  });

  test('can be cancelled until somebody depends on the new CA', () => {
    const scene = MaintenanceScene.formed('abc');
    scene.issue('billing');
    const { clientCa } = scene.cluster.spec.pki;
    scene.send('cert-rotate-ca');
    scene.run();
    scene.send('cancel');
    expect([scene.run(), scene.cluster.spec.pki.clientCa, scene.view.ca.rotation]).toEqual([
      ['settled'],
      clientCa,
      null,
    ]);
    scene.send('cert-rotate-ca');
    scene.run();
    scene.issue('search');
    expect(scene.send('cancel').error.code).toBe('cannot-cancel');
  });

  test('replaces CAs that have expired in one round, if downtime is allowed', () => {
    const scene = MaintenanceScene.formed('abc');
    scene.elapsedMs = 11 * YEAR_MS;
    expect([scene.run(), scene.view.warnings[0].code, scene.send('cert-rotate-ca').error.code]).toEqual([
      ['settled'],
      'ca-expired',
      'ca-expired',
    ]);
    scene.send('cert-rotate-ca', { allowDowntime: true });
    expect(scene.run()).toEqual([...RESTARTS, 'cert-rotate-ca done', 'settled']);
  });
});

describe('an automatic rotation', () => {
  test('begins in the last third of the CA’s life, and outwaits every certificate that is still valid', () => {
    const scene = MaintenanceScene.formed('abc');
    scene.elapsedMs = 6 * YEAR_MS;
    scene.issue('node', { transient: true, ttlMs: 2 * YEAR_MS });
    expect(scene.run()).toEqual(['settled']);
    scene.elapsedMs = 7 * YEAR_MS;
    expect(scene.run()).toEqual([...RESTARTS, 'phase applications', 'settled']);
    scene.elapsedMs = 8 * YEAR_MS - 1000;
    expect(scene.run()).toEqual(['settled']);
    scene.elapsedMs = 8 * YEAR_MS;
    expect(scene.run()).toEqual([...ENDING, 'settled']);
    expect(scene.view.ca.expiresAt.slice(0, 4)).toBe('2046');
  });

  test('has time to finish, since no application’s certificate reaches into the last tenth', () => {
    const scene = MaintenanceScene.formed('abc');
    const [{ expiresAt }] = scene.issue('billing', { ttlMs: 10 * YEAR_MS }).events;
    expect(Date.parse(scene.view.ca.expiresAt) - Date.parse(expiresAt)).toBe(YEAR_MS);
  });

  test('does not begin by a clock that the hosts contradict', () => {
    const scene = MaintenanceScene.formed('abc');
    scene.elapsedMs = 7 * YEAR_MS;
    const { reportOf } = MaintenanceScene.prototype;
    scene.reportOf = (host) => ({ ...reportOf.call(scene, host), wallMs: 0 });
    expect([scene.run(), scene.view.ca.rotation]).toEqual([['settled'], null]);
  });
});

test('TLS is turned on in two rounds, and can be cancelled in the first', () => {
  const scene = MaintenanceScene.formed('abc', 'abc', { tls: 'off' });
  expect(scene.send('restart', { san: ['lb'] }).error.code).toBe('tls-off');
  scene.send('restart', { tls: 'on' });
  scene.run('reload-tls c');
  scene.send('cancel');
  expect([scene.run().at(-1), scene.view.tls]).toEqual(['settled', 'off']);
  scene.send('restart', { tls: 'on' });
  scene.run('update-peer b');
  expect(scene.send('cancel').error.code).toBe('cannot-cancel');
  expect(scene.run().filter((line) => line !== 'withdraw')).toEqual([
    'reload-tls c',
    'update-peer c',
    'reload-tls a',
    'update-peer a',
    'restart done',
    'settled',
  ]);
  expect(scene.view.endpoints).toEqual([1, 2, 3].map((n) => `https://10.0.0.${n}:2379`));
});
