import { expect, test } from 'vitest';
import { chooseSource } from '../../../services/controller/snapshots/sources.ts';
import { Scene } from '../../support/scene.ts';

const hostAfter = (scene: Scene, failures: number) =>
  chooseSource({ id: 's', cause: 'manual' }, scene.cluster, scene.context.input, failures).host;

test('followers are asked for a snapshot before the leader, and each failure moves on', () => {
  const scene = Scene.formed('abc');
  expect([0, 1, 2, 3].map((failures) => hostAfter(scene, failures))).toEqual(['b', 'c', 'a', 'b']);
});

test('a voter that is corrupt, or has no quorum, is not asked', () => {
  const scene = Scene.formed('abc');
  scene.raiseAlarm('b', 'CORRUPT');
  expect([0, 1, 2].map((failures) => hostAfter(scene, failures))).not.toContain('b');
  scene.powerOff('bc');
  expect(() => hostAfter(scene, 0)).toThrow('no voter of prod has a quorum');
});
