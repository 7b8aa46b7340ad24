import { expect, test } from 'vitest';
import { ImportScene } from '../../../support/import-scene.ts';

const reason = (code: string) => ({ code, message: code, hint: '' });
const obstaclesOf = (answer) => answer.details.found.obstacles.map(({ code }) => code);

/** Each row has what is wrong, the code of its refusal, and whether the cluster can still be observed. */
const OBSTACLES: [string, string, boolean, (scene: ImportScene) => object | undefined][] = [
  ['a member on a host that is not listed', 'member-not-listed', false, () => ({ hosts: ['a', 'b'] })],
  ['a listed host with no etcd', 'etcd-not-found', false, () => ({ hosts: [...'abcd'] })],
  [
    'a member of another cluster',
    'etcd-not-found',
    false,
    ({ findings }) => void findings.set('c', { clusterId: 'c2' }),
  ],
  [
    'an unhealthy member',
    'cluster-unhealthy',
    false,
    ({ findings }) => void findings.set('b', { obstacles: [reason('cluster-unhealthy')] }),
  ],
  [
    'members that ask clients for different things',
    'members-differ',
    false,
    ({ findings }) => void findings.set('b', { clientAuth: 'user' }),
  ],
  ['two minor versions', 'members-differ', true, ({ setups }) => void setups.set('b', { version: '3.6.1' })],
  [
    'a setting that cannot be kept',
    'unsafe-setting',
    true,
    ({ findings }) => void findings.set('b', { takeoverObstacles: [reason('unsafe-setting')] }),
  ],
  ['two voters', 'quorum-at-risk', true, ({ listed }) => void Object.assign(listed[2], { learner: true })],
];

test.for(OBSTACLES)('%s is refused with %s, and nothing is recorded', ([, code, isObservable, arrange]) => {
  const scene = ImportScene.running('abc');
  const body = arrange(scene);
  expect(obstaclesOf(scene.import(body))).toEqual([code]);
  expect(scene.cluster).toBeUndefined();
  expect(scene.import({ ...body, observe: true }).ok).toBe(isObservable);
});

test('all obstacles are named at once', () => {
  const scene = ImportScene.running('abc');
  scene.setups.set('b', { version: '3.6.1' });
  scene.findings.set('a', { obstacles: [reason('cluster-unhealthy')] });
  expect(obstaclesOf(scene.import())).toEqual(['cluster-unhealthy', 'members-differ']);
});

test('a host that runs two clusters needs the id of the one that is meant', () => {
  const scene = ImportScene.running('a');
  const [found] = scene.survey('a').found;
  const surveys = new Map([['a', { found: [found, { ...found, clusterId: 'c2' }], problems: [] }]]);
  expect(scene.import({ observe: true }, { surveys }).error.code).toBe('several-clusters');
  expect(scene.import({ observe: true, clusterId: 'c2' }, { surveys }).found.clusterId).toBe('c2');
});

test('shared settings become the cluster’s, and each host keeps the others, with a warning', () => {
  const scene = ImportScene.running('abc');
  for (const host of 'abc') scene.setups.set(host, { settings: { 'snapshot-count': '5' } });
  scene.setups.set('c', { version: '3.5.9', settings: { 'snapshot-count': '5', 'max-wals': '9' } });
  expect(scene.import().warnings.map(({ code }) => code)).toEqual(['members-differ']);
  const { settings, imported } = scene.cluster.spec;
  expect([settings, imported.hosts.c.settings]).toEqual([{ 'snapshot-count': '5' }, { 'max-wals': '9' }]);
});
