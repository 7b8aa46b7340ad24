import { expect, test } from 'vitest';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { registerHost } from '../../../shared/domain/hosts/register.ts';
import { hostWarnings } from '../../../shared/domain/views/warnings.ts';
import { Scene } from '../../support/scene.ts';

/** The report of an agent with a new id that claims to be c. */
const claimOn = (scene: Scene, { data = false, address = '10.0.0.3' } = {}) => ({
  ...scene.reportOf('c'),
  ...{ agent: 'successor', boot: 'second', address, members: [] },
  holdings: data ? [scene.cluster.members[2].incarnation] : ['another-member'],
});

const OLD_MACHINE = {
  reports: Boolean,
  'runs only etcd': (scene) => scene.silent.add('c'),
  'is seen to be off': (scene) => scene.powerOff('c'),
  'is off with all its peers': (scene) => scene.powerOff('abc'),
};
const MOVED = '10.0.9.9';

test.for([
  ['reports', { data: true }, 'has not fallen silent'],
  ['runs only etcd', {}, 'still answers its peers'],
  ['runs only etcd', { data: true, address: MOVED }, 'still answers its peers'],
  ['runs only etcd', { data: true }, 'host.registered'],
  ['is seen to be off', { address: MOVED }, 'host.registered'],
  ['is off with all its peers', {}, 'no peer in prod says'],
  ['is off with all its peers', { data: true, address: MOVED }, 'host.registered'],
])('when the old machine %s, a claim with %j gets: %s', ([state, claim, expected]) => {
  const scene = Scene.formed('abc');
  OLD_MACHINE[state](scene);
  const answer = registerHost(claimOn(scene, claim), scene.context);
  expect(answer.error?.message ?? answer.type).toContain(expected);
});

test('empty machines take no name by coming together, until the cluster is destroyed', () => {
  const scene = Scene.formed('abc').powerOff('abc');
  scene.moreReports.push(...[...'abc'].map((host) => ({ ...claimOn(scene), host })));
  const claim = () => registerHost(scene.moreReports[2], scene.context);
  expect(claim().error.hint).toContain('quorate destroy prod --yes');
  scene.send('destroy', { confirm: scene.cluster.incarnation });
  expect(claim().type).toBe('host.registered');
});

test('a member that has never started has no data to ask for', () => {
  const scene = new Scene().powerOff('abc');
  scene.send('form', { hosts: [...'abc'] });
  scene.run();
  expect(scene.assessment.members[2]).toMatchObject({ role: 'voter', health: 'unknown' });
  expect(registerHost(claimOn(scene), scene.context).type).toBe('host.registered');
});

test("the host's warning says what is in the way, and goes when nothing is", () => {
  const scene = Scene.formed('abc');
  scene.moreReports.push(claimOn(scene));
  scene.silent.add('c');
  expect(hostWarnings('c', scene.context.input)).toMatchObject([
    { code: 'name-taken', message: expect.stringContaining('still answers its peers') },
  ]);
  scene.dead.add('c');
  expect(hostWarnings('c', scene.context.input)).toEqual([]);
});

test('an agent that gets its name back is not left with the stage of the one in between', () => {
  const scene = Scene.formed('abc').powerOff('c');
  scene.append(subjects.hostEvent('c'), registerHost(claimOn(scene), scene.context));
  scene.announce('c', scene.cluster.members[2].incarnation, 'blocked', { agent: 'successor' });
  scene.boot('c');
  scene.powerOn('c');
  expect([scene.cluster, scene.assessment].map(({ members }) => members[2].stage)).toEqual([
    'blocked',
    'voter',
  ]);
});
