import { expect, test } from 'vitest';
import { MaintenanceScene } from '../../support/maintenance-scene.ts';

const move = (scene, to: string, more = {}) => scene.send('move-leader', { to, ...more });

test('a move is one step, and a move to the leader changes nothing', () => {
  const scene = MaintenanceScene.formed('abc');
  expect(move(scene, 'b', { dryRun: true }).steps).toMatchObject([
    { kind: 'move-leader', host: 'b', failureTolerance: 1 },
  ]);
  const moved = move(scene, 'b');
  expect(scene.run()).toEqual(['move-leader b', 'move-leader done', 'settled']);
  expect(scene.operation(moved)).toMatchObject({ state: 'done', members: [{ host: 'b' }] });
  expect(scene.view.leader).toBe('b');
  expect(move(scene, 'b').decision).toBeUndefined();
});

test('moves that overlap end with the last one that was asked for', () => {
  const scene = MaintenanceScene.formed('abc');
  for (const host of 'bcb') move(scene, host);
  scene.run();
  expect(scene.view.leader).toBe('b');
  for (const host of 'cb') move(scene, host);
  scene.run();
  expect(scene.view.leader).toBe('b');
});

test('a witness, a member that is down and a host that is no member are refused', () => {
  const scene = MaintenanceScene.formed('abcd', 'abcde', { witnesses: ['d'] });
  scene.powerOff('c');
  expect([...'dce'].map((host) => move(scene, host).error.code)).toEqual([
    'cannot-lead',
    'cannot-lead',
    'not-a-member',
  ]);
});
