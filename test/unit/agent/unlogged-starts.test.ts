// An agent knows of a start before the log does, and its report counts for more than the logged stage.

import { expect, test } from 'vitest';
import { onHost } from '../../support/open-operations.ts';
import { Scene } from '../../support/scene.ts';

test('a drain is not done while an etcd that has yet to answer runs on the host', () => {
  const scene = Scene.formed('abc');
  scene.overrides.set('c', { process: { pid: 1, address: '10.0.0.3' } });
  onHost(scene, 'c', 'drain');
  scene.run();
  expect(scene.cluster.open.map(({ kind }) => kind)).toEqual(['drain']);

  scene.overrides.delete('c');
  scene.run();
  expect(scene.cluster.open).toEqual([]);
});

test.for([
  [true, 'update-peer c'],
  [false, 'repair begins'],
])('a founder on a new address whose agent says hasStarted: %s gets %s', ([hasStarted, step]) => {
  const scene = new Scene('abc');
  scene.dead.add('c');
  scene.send('form', { hosts: ['a', 'b', 'c'] });
  scene.run();
  scene.overrides.set('c', { hasStarted });
  scene.boot('c', '10.0.1.3');
  scene.dead.add('c');
  expect(scene.run()[0]).toBe(step);
});
