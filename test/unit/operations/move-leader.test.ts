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

test('a later move supersedes an open one, even if it names the present leader', () => {
  const scene = MaintenanceScene.formed('abc');
  const moves = [...'bca'].map((host) => move(scene, host));
  scene.run();
  expect(moves.map((it) => scene.operation(it).state)).toEqual(['superseded', 'superseded', 'done']);
  expect(scene.view.leader).toBe('a');
});

test('a move fails once its member is down, and does not run when that returns', () => {
  const scene = MaintenanceScene.formed('abc');
  move(scene, 'b');
  scene.powerOff('b');
  expect(scene.run()).toEqual(['failed: member-down', 'settled']);
  expect(scene.powerOn('b').run()).toEqual(['settled']);
});

test('a move waits for a change that is blocked, and does not hide why', () => {
  const scene = MaintenanceScene.formed('abc');
  scene.send('restart');
  const moved = move(scene, 'b');
  scene.dead.add('c');
  scene.silent.add('c');
  expect(scene.run()).toEqual([expect.stringContaining('blocked: quorum-at-risk')]);
  expect(scene.operation(moved).waitingFor.map(({ code }) => code)).toEqual([
    'quorum-at-risk',
    'step-running',
  ]);
});

test('a move is refused only if no voter has an agent that can make it', () => {
  const scene = MaintenanceScene.formed('abc');
  const reportOf = scene.reportOf.bind(scene);
  let outdated = 'abc';
  scene.reportOf = (host) => ({ ...reportOf(host), ...(outdated.includes(host) && { capabilities: [] }) });
  expect(move(scene, 'b').error.code).toBe('agent-outdated');
  outdated = 'ab';
  move(scene, 'b');
  expect(scene.run()).toContain('move-leader done');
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
