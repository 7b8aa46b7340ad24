import { expect, test } from 'vitest';
import { clusterView } from '../../../shared/domain/views/cluster.ts';
import { Scene } from '../../support/scene.ts';

function hold(scene: Scene, hosts: string) {
  for (const host of hosts) for (const set of [scene.silent, scene.fleet.heldHosts]) set.add(host);
  return scene;
}

const said = (reasons) => reasons.map(({ code, host }) => `${code} ${host}`);

test('the reason of a member whose host is held is the hold, and other silent agents are still named', () => {
  const scene = hold(Scene.formed('abc'), 'ab');
  scene.silent.add('c');
  const { members } = clusterView(scene.assessment);
  expect(said(members.map(({ reason }) => reason))).toEqual([
    'access-held a',
    'access-held b',
    'agent-silent c',
  ]);
});

test('a held host whose etcd serves has one warning', () => {
  const { warnings } = clusterView(hold(Scene.formed('abc'), 'b').assessment);
  expect(said(warnings)).toEqual(['access-held b']);
});

test('an operation that waits for a held host names the hold', () => {
  const scene = Scene.formed('abc');
  scene.send('add', { hosts: ['d'] });
  hold(scene, 'd').run();
  expect(said(clusterView(scene.assessment).operation.waitingFor)).toEqual(['access-held d']);
});
