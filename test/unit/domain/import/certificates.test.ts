import { expect, test } from 'vitest';
import { choosePki } from '../../../../shared/operations/import/certificates.ts';
import { SUPPLIED_CA } from '../../../sim/fakes/signer.ts';
import { foundTls } from '../../../support/found-etcd.ts';
import { ImportScene } from '../../../support/import-scene.ts';

function arrange() {
  const scene = ImportScene.running('abc', true);
  for (const host of 'abc')
    scene.setups.set(host, { names: ['localhost', 'lb.example.com', `${host}.example.com`] });
  scene.import({ observe: true });
  const choose = (current, supplied, found = [foundTls(true)]) =>
    choosePki(scene.cluster.spec.imported, found, current, { ...scene.context, cas: { supplied } });
  return { scene, choose, first: choose(undefined, SUPPLIED_CA) };
}

test('without the key there is no CA to issue from, and a new host needs certificates', () => {
  const { scene, choose } = arrange();
  expect(choose(undefined, undefined)).toBeUndefined();
  expect(scene.import().warnings.map(({ code }) => code)).toEqual(['ca-key-missing']);
  scene.run();
  expect(scene.send('add', { hosts: ['d'] }).error.code).toBe('ca-key-missing');
});

test('with the key, the members trust what they trusted, and keep the names that they share', () => {
  expect(arrange().first).toMatchObject({
    ...{ clientCa: SUPPLIED_CA.id, clientTrust: 'old-ca ', peerTrust: 'old-ca ' },
    ...{ sans: ['lb.example.com'], inheritsPeerCertificates: true },
  });
});

test('a repeat changes nothing, with or without the key', () => {
  const { choose, first } = arrange();
  expect([choose(first, SUPPLIED_CA), choose(first, undefined)]).toEqual([undefined, undefined]);
});

test('a CA that a member has come to trust is added under the same CAs, and another key brings new ones', () => {
  const { choose, first } = arrange();
  const found = [foundTls(true), { ...foundTls(true), clientTrust: ['new-ca '] }];
  expect(choose(first, undefined, found)).toEqual({ ...first, clientTrust: 'new-ca old-ca ' });
  expect(choose(first, { ...SUPPLIED_CA, id: 'cb', chain: 'cb ' }).clientCa).toBe('cb');
});
