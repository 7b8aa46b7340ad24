import { expect, test } from 'vitest';
import { Condition } from '../../../../shared/contracts/conditions.ts';
import { unmetConditions } from '../../../../shared/domain/health/gate.ts';
import { Scene } from '../../../support/scene.ts';

const whyNot = (scene: Scene, text: string) =>
  unmetConditions([Condition.parse(text)], scene.cluster && scene.assessment)[0];
const holding = (scene: Scene, texts: string[]) => texts.filter((text) => !whyNot(scene, text));

test('in a hand-off from c to a and b, only the exact hosts mark the end and nothing earlier', () => {
  const gates = ['available', 'members=2', 'voters=2', 'hosts=a,b', 'settled', 'member/c=removed'];
  const scene = Scene.formed('c');
  expect(holding(scene, gates)).toEqual(['available', 'settled']);

  scene.send('add', { hosts: ['a', 'b'] });
  scene.send('remove', { hosts: ['c'] });
  scene.run('promote a');
  expect(holding(scene, gates)).toEqual(['available', 'members=2']);
  scene.run('add-learner b');
  expect(holding(scene, gates)).toEqual(['available', 'members=2', 'voters=2']);
  scene.run('remove c');
  expect(holding(scene, gates)).toEqual(['available']);
  expect(whyNot(scene, 'hosts=a,b')).toBe('hosts=a,b (etcd lists a, b and c)');
  scene.run();
  expect(holding(scene, gates)).toEqual(gates);
});

test('nothing holds of a cluster that does not exist', () => {
  expect(whyNot(new Scene(), 'member/a=removed')).toContain('the cluster does not exist');
});

test.for([
  ['no agent reports', (scene) => [...'abc'].map((host) => scene.silent.add(host))],
  ['the quorum is lost', (scene) => scene.powerOff('bc')],
  ['the log is behind', (scene) => scene.overrides.set('a', { decision: { id: 'lost', generation: 99 } })],
])('what the log remembers opens no gate when %s', ([, happen]) => {
  const gates = ['available', 'healthy', 'settled', 'voters=3', 'members=3', 'hosts=a,b,c', 'member/a=voter'];
  const scene = Scene.formed('abc');
  expect(holding(scene, gates)).toEqual(gates);
  happen(scene);
  expect(holding(scene, gates)).toEqual([]);
});

test('a member list from before the last confirmed change counts for nothing', () => {
  const scene = Scene.formed('a');
  const { roster: memberList } = scene.reportOf('a').members[0];
  scene.send('add', { hosts: ['b'] });
  scene.run();
  for (const host of 'ab') scene.overrides.set(host, { roster: memberList });
  expect(holding(scene, ['hosts=a', 'members=1'])).toEqual([]);
});

test('a learner is not one of the hosts, and an unmanaged member cannot pass for one by its name', () => {
  const scene = Scene.formed('abc');
  scene.send('add', { hosts: ['d'] });
  scene.run('promote d');
  expect(holding(scene, ['hosts=a,b,c', 'hosts=a,b,c,d', 'member/d=learner'])).toEqual(['member/d=learner']);
  scene.listed[3] = { id: 'f00', name: 'd', peerUrl: 'http://10.0.9.9:2380', learner: false };
  expect(holding(scene, ['hosts=a,b,c,d', 'voters=4'])).toEqual(['voters=4']);
});

test('accepted and started stay true once passed, and voter only while it is so', () => {
  const gates = ['accepted', 'started', 'learner', 'voter', 'removed'].map((stage) => `member/c=${stage}`);
  const scene = Scene.formed('abc');
  expect(holding(scene, gates)).toEqual(['member/c=accepted', 'member/c=started', 'member/c=voter']);
  expect(holding(scene.powerOff('c'), gates)).toEqual(['member/c=accepted', 'member/c=started']);
});

test('a host that never was a member has not been removed', () => {
  expect(whyNot(Scene.formed('abc'), 'member/d=removed')).toContain('d is not a member');
});

/** The agent on c is silent, and one other member has failed to reach its etcd for three seconds. */
function cutOffFromC(prober: 'leader' | 'follower', contactAgeMs: number) {
  const scene = Scene.formed('abc');
  const { leader, members } = scene.assessment;
  const c = members.find(({ host }) => host === 'c');
  const { host, own } = members.find((it) => it !== c && (it.id === leader) === (prober === 'leader'));
  const sightings = own.sightings.map((it) => (it.id === c.id ? { ...it, failures: 4, ageMs: 3000 } : it));
  scene.silent.add('c');
  scene.overrides.set(host, { sightings, contactAgeMs });
  return scene;
}
const healthOfC = ({ assessment }: Scene) => assessment.members.find(({ host }) => host === 'c').health;

test('a member with a silent agent opens no gate while any peer cannot reach it', () => {
  const scene = cutOffFromC('follower', 0);
  expect(healthOfC(scene)).toBe('up');
  expect(holding(scene, ['available', 'healthy', 'member/c=voter'])).toEqual(['available']);
  expect(whyNot(scene, 'healthy')).toMatch(/the agent on c is silent, and [ab] cannot reach its etcd/);
});

test('it is down if that peer is the leader, unless the leader may itself have been cut off', () => {
  expect(healthOfC(cutOffFromC('leader', 0))).toBe('down');
  expect(healthOfC(cutOffFromC('leader', 3500))).toBe('up');
});
