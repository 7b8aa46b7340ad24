// A command that repeats an open operation with other flags gets what it asks for, or is refused.

import { expect, test } from 'vitest';
import { MaintenanceScene, snapshotNamed } from '../../../support/maintenance-scene.ts';

const next = (scene: MaintenanceScene) => scene.run().join('; ');

test.for([
  ['defrag', {}],
  ['restart', { set: ['snapshot-count=5'] }],
  ['upgrade', { to: '3.5' }],
] as const)('--allow-downtime lets a %s go on that is blocked', ([verb, body]) => {
  const scene = MaintenanceScene.formed('abc');
  const first = scene.send(verb, body);
  scene.run(`${verb === 'defrag' ? verb : 'restart'} b`);
  scene.working = false;
  scene.powerOff('c');
  expect(scene.run().at(-1)).toContain('quorum-at-risk');
  expect(scene.operation(first).waitingFor[0].hint).toContain('--allow-downtime');

  const second = scene.send(verb, { ...body, allowDowntime: true });
  scene.run();
  expect(scene.cluster.step?.action).toMatchObject({ host: 'b', allowDowntime: true });
  scene.working = true;
  scene.powerOn('c').run();
  expect([first, second].map((it) => scene.operation(it).state)).toEqual(['done', 'done']);
});

test('a step that is open is given the new leave, since its agent checks the quorum too', () => {
  const scene = MaintenanceScene.formed('abc');
  scene.send('defrag');
  scene.run('defrag b');
  scene.send('defrag', { allowDowntime: true });
  scene.run('defrag b');
  expect(scene.cluster.step.action).toMatchObject({ host: 'b', allowDowntime: true });
});

test('--compact gives every member a step after the compaction, even one that has had its own', () => {
  const scene = MaintenanceScene.formed('abc');
  scene.send('defrag');
  scene.run('defrag c');
  const { steps } = scene.send('defrag', { compact: true });
  expect(steps.map(({ description }) => description).sort()).toEqual(
    [...'abc'].map((host) => `compact the history, and defragment ${host}`),
  );
  expect(next(scene)).toBe('defrag c; defrag b; defrag a; defrag done; defrag done; settled');
});

test('a repeat with fewer flags takes none away', () => {
  const scene = MaintenanceScene.formed('abc');
  const { operation } = scene.send('defrag', { compact: true, allowDowntime: true });
  expect(scene.send('defrag')).toMatchObject({ operation, done: false });
  expect(scene.cluster.rollout).toMatchObject({ compact: true, allowDowntime: true });
});

function restoring() {
  const scene = MaintenanceScene.formed('abc');
  const body = { confirm: scene.cluster.incarnation, snapshot: 's1' };
  const restore = (flags = {}) => scene.sendWith(snapshotNamed('s1'), 'restore', { ...body, ...flags });
  return { scene, restore };
}

test('a restore that may not rewind does not follow one that does', () => {
  const { scene, restore } = restoring();
  scene.tools.set('a', [{ version: '3.4.23', bumps: false }]);
  const { operation } = restore({ acceptRewind: true });
  expect(restore({ acceptRewind: true }).operation).toBe(operation);
  expect(restore().error?.code).toBe('revision-would-rewind');
});

test('a restart is not called done when a restore is about to undo it', () => {
  const { scene, restore } = restoring();
  const restart = scene.send('restart', { set: ['snapshot-count=5'] });
  scene.run('restart a');
  scene.executeStep();
  restore();
  scene.run();
  expect(scene.cluster.spec.settings).toEqual({});
  expect(scene.operation(restart).state).toBe('superseded');
});
