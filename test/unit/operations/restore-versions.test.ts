import { describe, expect, test } from 'vitest';
import { toolSuits } from '../../../shared/etcd/releases.ts';
import { MaintenanceScene, snapshotNamed } from '../../support/maintenance-scene.ts';

const [V35, V36, V37] = ['3.5.37', '3.6.18', '3.7.5'];

/** A cluster of `members` on the first of the versions that every host has. */
function formedOn(members: string, versions: string[]) {
  const scene = new MaintenanceScene('');
  for (const host of 'abcde') scene.offers.set(host, versions) && scene.boot(host);
  scene.send('form', { hosts: [...members], etcdVersion: versions[0] });
  scene.run();
  for (const { host, incarnation } of scene.cluster.members)
    scene.announce(host, incarnation, 'voter', { version: versions[0] });
  return scene;
}

function runs(scene: MaintenanceScene, host: string, version: string) {
  const { incarnation } = scene.cluster.members.find((member) => member.host === host);
  scene.announce(host, incarnation, 'voter', { version });
}

const restore = (scene: MaintenanceScene, dataVersion?: string, more = {}) =>
  scene.sendWith(snapshotNamed('s', { dataVersion }), 'restore', {
    confirm: scene.cluster.incarnation,
    snapshot: 's',
    ...more,
  });
const recover = (scene: MaintenanceScene, more = {}) =>
  scene.send('recover', { confirm: scene.cluster.incarnation, ...more });
const foundersOf = ({ cluster }: MaintenanceScene) =>
  Object.fromEntries(cluster.successor.members.map(({ host, launch }) => [host, launch?.etcdVersion]));

describe('a restore tool', () => {
  test('of 3.4 will not do for 3.6, even if it raises the revision or that is waived', () => {
    const scene = formedOn('abc', [V36]);
    scene.tools.set('b', [{ version: '3.4.37', bumps: true }]);
    for (const acceptRewind of [false, true])
      expect(restore(scene, '3.6', { acceptRewind }).error).toMatchObject({
        code: 'restore-tool-missing',
        host: 'b',
      });
    expect(recover(scene.powerOff('ac')).error.code).toBe('restore-tool-missing');
  });

  test('raises the revision only if it also suits the etcd', () => {
    const scene = formedOn('abc', [V36]);
    scene.tools.set('b', [
      { version: '3.4.37', bumps: true },
      { version: '3.5.9', bumps: false },
    ]);
    expect(restore(scene).error.code).toBe('revision-would-rewind');
  });

  test('is checked for a host that is new to the cluster, and for a form', () => {
    const scene = formedOn('a', [V37]);
    scene.tools.set('d', [{ version: '3.4.37', bumps: true }]);
    expect(restore(scene, '3.7', { hosts: ['d'] }).error.code).toBe('restore-tool-missing');
    scene.send('destroy', { confirm: scene.cluster.incarnation });
    scene.run();
    const form = (host: string, dataVersion: string) =>
      scene.sendWith(snapshotNamed('s', { dataVersion }), 'form', { hosts: [host], fromSnapshot: 's' });
    expect(form('d', '3.7').error.code).toBe('restore-tool-missing');
    expect(form('a', '3.8').error.code).toBe('snapshot-too-new');
    expect(form('a', '3.4').error).toBeUndefined();
  });

  test('is left to an agent of the first release only up to etcd 3.5', () => {
    const refusalOn = (version: string) => {
      const scene = formedOn('abc', [version]);
      scene.agents.set('b', {});
      return restore(scene).error;
    };
    expect(refusalOn(V35)).toBeUndefined();
    expect(refusalOn(V36).message).toMatch(/^upgrade the agent on b/);
  });

  test('is checked for a host that has yet to get the etcd of the cluster', () => {
    const scene = formedOn('a', [V36]);
    scene.offers.set('d', ['3.4.23']);
    scene.agents.set('d', {});
    expect(restore(scene, '3.6', { hosts: ['d'] }).error.code).toBe('agent-outdated');
  });

  test('has to be of the same minor version as an etcd that nobody has tried it with', () => {
    expect([toolSuits(V37, '3.8.0'), toolSuits('3.8.0', V37), toolSuits('3.8.1', '3.8.0')]).toEqual([
      false,
      false,
      true,
    ]);
  });
});

describe('the version of a new cluster', () => {
  test('is not raised for a later snapshot, although the hosts have that version', () => {
    expect(restore(formedOn('abc', [V36, V37]), '3.7').error.code).toBe('snapshot-too-new');
  });

  test('is raised for a snapshot from before a downgrade that has not finished', () => {
    const scene = formedOn('abc', [V37, V36]);
    runs(scene, 'a', V36);
    expect(restore(scene, '3.7').warnings.map(({ code }) => code)).toContain('change-dropped');
    expect(foundersOf(scene)).toEqual({ a: V37, b: V37, c: V37 });
  });

  test('is at least that of the survivor, and is what later members join on', () => {
    const scene = formedOn('abcde', [V35, V36]).powerOff('cde');
    runs(scene, 'b', V36);
    recover(scene, { from: 'b' });
    expect(foundersOf(scene)).toEqual({ a: V36, b: V36 });
    expect(scene.cluster.successor.spec.etcdVersion).toBe('3.6');
  });

  test('stays mixed if a survivor on the older version is level', () => {
    const scene = formedOn('abcde', [V35, V36]).powerOff('cde');
    runs(scene, 'a', V36);
    expect(recover(scene).warnings[0].host).toBe('b');
    expect(foundersOf(scene)).toEqual({ a: V36, b: V35 });
    expect(scene.cluster.successor.spec.etcdVersion).toBe(V35);
  });

  test('leaves out of a recovery a host that lacks it', () => {
    const scene = formedOn('abcde', [V37, V36]).powerOff('cde');
    runs(scene, 'a', V36);
    scene.offers.set('a', [V36]);
    recover(scene, { from: 'b' });
    expect(foundersOf(scene)).toEqual({ b: V37 });
  });
});

describe('a learner', () => {
  function withLearner() {
    const scene = MaintenanceScene.formed('abc');
    scene.send('add', { hosts: ['d'] });
    scene.run('promote d');
    scene.positions.set('d', { term: 2, index: 99 });
    return scene;
  }

  test('is never what a recovery starts from', () => {
    expect(recover(withLearner().powerOff('bc')).warnings[0]).toMatchObject({
      host: 'a',
      message: expect.stringContaining('only d (term 2, entry 99)'),
    });
    for (const [off, from] of [['abc'], ['bc', 'd']])
      expect(recover(withLearner().powerOff(off), { from }).error.message).toMatch(/^d is only a learner/);
  });

  test('that was taken for a voter ends the recovery', () => {
    const scene = MaintenanceScene.formed('abc').powerOff('bc');
    const message = 'the data of a cannot be salvaged: etcd exited with status 2: panic: removed all voters';
    const trouble = { code: 'salvage-failed', host: 'a', message, hint: '' };
    Object.defineProperty(scene, 'snapshotStatus', {
      value: { v: 1, cluster: 'prod', count: 0, filled: [], trouble },
    });
    recover(scene);
    expect(scene.run()[0]).toBe('failed: no-survivor');
  });
});
