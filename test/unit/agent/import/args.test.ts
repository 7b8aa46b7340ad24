import { expect, test } from 'vitest';
import { etcdArgs } from '../../../../services/agent/etcd/args.ts';
import { SUPPLIED_CA } from '../../../sim/fakes/signer.ts';
import { ImportScene } from '../../../support/import-scene.ts';

const SETUP = {
  name: 'infra1',
  listenClientUrls: ['http://127.0.0.1:2379', 'http://10.0.0.1:2379'],
  clientUrls: ['http://lb.example.com:2379', 'http://10.0.0.1:2379'],
  settings: { 'snapshot-count': '7' },
};

function takenOver(setup: object, { tls = undefined, findings = {}, known = {} } = {}) {
  const scene = ImportScene.running('abc', tls);
  scene.setups.set('a', setup);
  for (const host of 'abc') scene.findings.set(host, findings);
  scene.import({}, known);
  scene.run();
  return scene;
}

function flagsOf(scene: ImportScene, host = 'a', address = scene.reportOf(host).address) {
  const assignment = scene.assignments().find((it) => it.host === host && it.intent === 'run');
  const args = etcdArgs(assignment, '/data', address, [address], '3.5.16', {
    certificates: true,
    revocationList: false,
  });
  return Object.fromEntries(args.map((arg) => /^--([^=]+)=(.*)$/.exec(arg).slice(1)));
}

test('a member keeps its name, its URLs and the settings that only it had', () => {
  const scene = takenOver(SETUP);
  expect(flagsOf(scene)).toMatchObject({
    name: 'infra1',
    'initial-cluster': 'infra1=http://10.0.0.1:2380',
    'listen-client-urls': 'http://127.0.0.1:2379,http://10.0.0.1:2379',
    'advertise-client-urls': 'http://10.0.0.1:2379,http://lb.example.com:2379',
    'snapshot-count': '7',
  });
  expect(flagsOf(scene, 'b')['snapshot-count']).not.toBe('7');
});

test('on a new address, only the URLs with the old one move', () => {
  expect(flagsOf(takenOver(SETUP), 'a', '10.0.0.9')).toMatchObject({
    'listen-client-urls': 'http://127.0.0.1:2379,http://10.0.0.9:2379',
    'advertise-client-urls': 'http://10.0.0.9:2379,http://lb.example.com:2379',
  });
});

test('a rebuilt member listens where the first did, under its host’s name', () => {
  const scene = takenOver(SETUP);
  scene.send('replace', { old: 'a', new: 'a' });
  scene.run();
  expect(flagsOf(scene)).toMatchObject({ name: 'a', 'listen-client-urls': SETUP.listenClientUrls.join() });
});

test('without the CA’s key, a member gets copies of the TLS files that it had, and the same checks', () => {
  const tlsFiles = { 'cert-file': '/etc/a.crt', 'key-file': '/etc/a.key' };
  const flags = flagsOf(takenOver({ tlsFiles, tlsChecks: { 'client-cert-auth': 'false' } }, { tls: true }));
  expect(Object.keys(flags).filter((flag) => flag.endsWith('-file'))).toEqual(['cert-file', 'key-file']);
  expect(flags).toMatchObject({
    'cert-file': expect.stringMatching(/^\/data.*server\.crt$/),
    'client-cert-auth': 'false',
  });
});

test.for([
  ['none', []],
  ['certificate', ['trusted-ca-file']],
  ['user', ['trusted-ca-file', 'client-cert-auth']],
] as const)('with the key, a client port that asked for %s asks for no more', ([clientAuth, expected]) => {
  const known = { cas: { supplied: SUPPLIED_CA } };
  const flags = flagsOf(takenOver({}, { tls: true, findings: { clientAuth }, known }));
  expect(['trusted-ca-file', 'client-cert-auth'].filter((flag) => flag in flags)).toEqual(expected);
});
