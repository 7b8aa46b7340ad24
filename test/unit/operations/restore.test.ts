import { describe, expect, test } from 'vitest';
import { MaintenanceScene, snapshotNamed } from '../../support/maintenance-scene.ts';

const next = (scene: MaintenanceScene) => scene.run().join('; ');
const codesIn = (reasons) => reasons.map(({ code }) => code);
const intentsOn = (scene: MaintenanceScene, host: string) =>
  scene.assignments().flatMap((assignment) => (assignment.host === host ? assignment.intent : []));
const restore = (scene: MaintenanceScene, more = {}) =>
  scene.sendWith(snapshotNamed('s'), 'restore', {
    confirm: scene.cluster.incarnation,
    snapshot: 's',
    ...more,
  });
const recover = (scene: MaintenanceScene, more = {}) =>
  scene.send('recover', { confirm: scene.cluster.incarnation, ...more });

describe('a restore', () => {
  test('keeps the endpoints, the client CA and the version, and nothing else', () => {
    const scene = MaintenanceScene.formed('abc');
    const [before, { pki }] = [scene.view, scene.cluster.spec];
    restore(scene);
    expect(next(scene)).toBe('swap to a,b,c; restore done; settled');
    expect(scene.view).toMatchObject({ health: 'healthy', endpoints: before.endpoints });
    for (const key of ['incarnation', 'clusterId']) expect(scene.view[key]).not.toBe(before[key]);
    expect(scene.cluster.spec.pki.clientCa).toBe(pki.clientCa);
    expect(scene.cluster.spec.pki.peerCa).not.toBe(pki.peerCa);
    expect(scene.assignments().map(({ spec }) => spec.etcdVersion)).toEqual(Array(3).fill('3.4.23'));
  });

  test('leaves the old members serving until the hosts hold the data, and can be cancelled until then', () => {
    const scene = MaintenanceScene.formed('abc');
    const { incarnation } = scene.cluster;
    scene.overrides.set('c', { ready: false, receivedBytes: 1024 });
    const sent = restore(scene);
    expect(next(scene)).toBe('wait');
    expect(intentsOn(scene, 'a')).toEqual(['run', 'prepare']);
    expect(scene.operation(sent).waitingFor).toMatchObject([
      { message: expect.stringContaining('1 KiB of 4 KiB') },
    ]);
    expect(scene.send('add', { hosts: ['d'] }).error.code).toBe('restore-running');
    scene.send('cancel');
    expect(intentsOn(scene, 'a')).toEqual(['retire', 'run']);
    expect(next(scene)).toBe('settled');
    expect(scene.view).toMatchObject({ incarnation, health: 'healthy' });
  });

  test('is named as what an earlier operation waits for', () => {
    const scene = MaintenanceScene.formed('abc');
    scene.overrides.set('c', { ready: false });
    const earlier = scene.send('remove', { hosts: ['b'] });
    restore(scene);
    next(scene);
    expect(scene.operation(earlier).waitingFor).toMatchObject([{ code: 'restore-running' }]);
  });

  test('does not say that a host is at work before its agent does', () => {
    const scene = MaintenanceScene.formed('abc');
    const unheard = scene.reportOf('c');
    const reportOf = scene.reportOf.bind(scene);
    scene.reportOf = (host) => (host === 'c' ? unheard : reportOf(host));
    const sent = restore(scene);
    expect(next(scene)).toBe('wait');
    expect(scene.operation(sent).waitingFor).toMatchObject([{ code: 'assignment-pending', host: 'c' }]);
  });

  test('does not wait for a host that is off, which retires its member and joins when it boots', () => {
    const scene = MaintenanceScene.formed('abc').powerOff('c');
    expect(codesIn(restore(scene).warnings)).toEqual(['writes-discarded', 'old-members-may-run']);
    expect(next(scene)).toBe('swap to a,b,c; restore done; settled');
    expect(intentsOn(scene, 'c')).toEqual(['retire', 'run']);
    next(scene.powerOn('c'));
    expect(scene.view.health).toBe('healthy');
  });

  test('needs a majority of its hosts, which can be others', () => {
    const scene = MaintenanceScene.formed('abc').powerOff('abc');
    expect(restore(scene).error.hint).toContain('--hosts');
    restore(scene, { hosts: ['d', 'e'] });
    expect(next(scene)).toBe('swap to d,e; restore done; settled');
  });

  test('raises the revision further each time, even from the same snapshot', () => {
    const scene = MaintenanceScene.formed('abc');
    const bumps = [1, 2].map(() => restore(scene) && next(scene) && scene.cluster.seed.bump);
    expect(bumps).toEqual([1e9, 2e9]);
  });

  test('lets the revision go back only if that is accepted', () => {
    const scene = MaintenanceScene.formed('abc');
    scene.tools.set('b', [{ version: '3.4.23', bumps: false }]);
    expect(restore(scene).error).toMatchObject({ code: 'revision-would-rewind', host: 'b' });
    expect(codesIn(restore(scene, { acceptRewind: true }).warnings)).toContain('revision-rewinds');
    expect(scene.cluster.successor.bootstrap.seed.bump).toBe(0);
  });

  test('is refused for another incarnation, and for a snapshot that is not stored', () => {
    const scene = MaintenanceScene.formed('abc');
    expect(restore(scene, { confirm: 'other' }).error.code).toBe('wrong-incarnation');
    const { error } = scene.send('restore', { confirm: scene.cluster.incarnation, snapshot: 'nosuch' });
    expect(error.code).toBe('unknown-snapshot');
  });
});

test('a form from a snapshot seeds its founders, and is the same form only with the same snapshot', () => {
  const scene = MaintenanceScene.formed('a');
  scene.send('destroy', { confirm: scene.cluster.incarnation });
  next(scene);
  const form = (id: string) => scene.sendWith(snapshotNamed(id), 'form', { hosts: ['a'], fromSnapshot: id });
  form('s');
  expect(next(scene)).toBe('bootstrap a; form done; settled');
  expect(scene.assignments()[0].bootstrap.seed).toMatchObject({ snapshot: { id: 's' }, bump: 1e9 });
  expect(form('s')).toMatchObject({ ok: true, done: true });
  expect(form('t').error.code).toBe('cluster-differs');
});

describe('a recovery', () => {
  test('is refused while there is a quorum', () => {
    expect(recover(MaintenanceScene.formed('abc').powerOff('c')).error.code).toBe('has-quorum');
  });

  test('is refused while a majority runs whose agents could not tell auth from a lost quorum', () => {
    const scene = MaintenanceScene.formed('abc', 'abc', { tls: 'off' });
    for (const host of 'abc')
      scene.overrides.set(host, { quorum: false, contactAgeMs: undefined, roster: undefined });
    expect(recover(scene, { dryRun: true }).error).toBeUndefined();
    scene.agents.set('b', {});
    expect(recover(scene).error).toMatchObject({ code: 'agent-outdated', host: 'b' });
  });

  test('says what may be lost, rebuilds on the hosts that are there, and is grown by add', () => {
    const scene = MaintenanceScene.formed('abc').powerOff('bc');
    const stuck = scene.send('add', { hosts: ['d'] });
    expect(recover(scene).warnings).toMatchObject([
      { code: 'writes-may-be-lost', message: expect.stringContaining('only b and c') },
      { code: 'old-members-may-run', message: expect.stringContaining('goes on serving') },
    ]);
    expect(intentsOn(scene, 'a')).toEqual(['stop']);
    expect(next(scene)).toBe('snapshot; swap to a; recover done; settled');
    expect(scene.operation(stuck).state).toBe('superseded');
    scene.send('add', { hosts: ['d', 'e'] });
    expect(next(scene)).toMatch(/add done; settled$/);
    expect(intentsOn(scene, 'b')).toEqual(['retire']);
  });

  test('waits for the agents of a large fleet to have had their turn to return', () => {
    const scene = MaintenanceScene.formed('abc').powerOff('bc');
    for (let index = 0; index < 100; index++) scene.boot(`h${index}`, `10.0.1.${index}`);
    scene.listenedMs = 0;
    expect(recover(scene).error).toMatchObject({
      code: 'agents-returning',
      message: expect.stringContaining('b and c'),
    });
    scene.listenedMs = 60_000;
    expect(recover(scene).error).toBeUndefined();
  });

  test('prefers the later term to the longer log, unless it is told otherwise', () => {
    const lost = () => {
      const scene = MaintenanceScene.formed('abcde').powerOff('cde');
      scene.positions.set('a', { term: 2, index: 99 }).set('b', { term: 3, index: 10 });
      return scene;
    };
    expect(recover(lost()).warnings[0].host).toBe('b');
    expect(recover(lost(), { from: 'a' }).warnings[0].message).toContain('only b (term 3, entry 10)');
    expect(recover(lost(), { from: 'c' }).error.code).toBe('no-survivor');
  });

  test('leaps once from the revision that was reached, however often it is repeated', () => {
    const scene = MaintenanceScene.formed('abc');
    restore(scene);
    next(scene);
    const { snapshot, bump } = scene.cluster.seed;
    scene.powerOff('bc').send('recover', { confirm: scene.cluster.incarnation });
    next(scene);
    expect(scene.cluster.seed).toMatchObject({
      snapshot: { cause: 'recover', revision: snapshot.revision + bump },
      bump: 1_000_000_000,
    });
  });

  test('makes a witness that is left alone an endpoint', () => {
    const scene = MaintenanceScene.formed('abc', 'abc', { witnesses: ['c'] }).powerOff('ab');
    recover(scene);
    next(scene);
    expect(scene.view.endpoints).toHaveLength(1);
  });

  test('is called off if a quorum returns first', () => {
    const scene = MaintenanceScene.formed('abc').powerOff('bc');
    scene.storing = false;
    recover(scene);
    expect(next(scene)).toBe('wait');
    expect(next(scene.powerOn('bc'))).toBe('failed: has-quorum; settled');
    expect(scene.view.health).toBe('healthy');
  });
});

test('a release lets go of a settled cluster as it was exported, and stops nothing', () => {
  const scene = MaintenanceScene.formed('abc');
  const exportSeq = scene.cluster.seq;
  const exported = () => ({ exportSeq: scene.cluster.seq });
  expect(scene.send('release').error.message).toMatch(/^exportSeq: is missing/);
  scene.send('add', { hosts: ['d'] });
  expect(scene.send('release', exported()).error.code).toBe('still-changing');
  next(scene);
  expect(scene.send('release', { exportSeq }).error.code).toBe('export-stale');
  const { incarnation } = scene.cluster;
  expect(scene.send('release', { dryRun: true }).steps).toMatchObject([{ voters: 4, failureTolerance: 1 }]);
  scene.send('release', exported());
  expect(scene.send('destroy', { confirm: incarnation }).error.code).toBe('unknown-cluster');
  expect(scene.assignments().map(({ intent }) => intent)).toEqual(Array(4).fill('release'));
  expect(next(scene)).toBe('release done; settled');
  expect(scene.send('release')).toMatchObject({ ok: true, done: true });
});
