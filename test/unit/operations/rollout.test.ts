import { describe, expect, test } from 'vitest';
import { MaintenanceScene } from '../../support/maintenance-scene.ts';

const next = (scene: MaintenanceScene, last?: string) => scene.run(last).join('; ');
function after(scene: MaintenanceScene, verb: string, body = {}) {
  expect(scene.send(verb, body).error).toBeUndefined();
  return next(scene);
}
const codesIn = (reasons) => reasons.map(({ code }) => code);
const SET = { set: { 'snapshot-count': 5000 } };

describe('a restart', () => {
  test('takes the followers first, and the leader last', () => {
    const scene = MaintenanceScene.formed('abc');
    expect(scene.view.leader).toBe('a');
    expect(after(scene, 'restart', SET)).toBe('restart b; restart c; restart a; restart done; settled');
    expect(scene.cluster.spec.settings).toEqual({ 'snapshot-count': '5000' });
    expect(scene.view.warnings).toEqual([]);
  });

  test('tells a member its new settings only when its step opens', () => {
    const scene = MaintenanceScene.formed('abc');
    scene.working = false;
    expect(after(scene, 'restart', SET)).toBe('restart b; wait: step-running b');
    const told = scene.assignments().filter(({ spec }) => 'snapshot-count' in spec.settings);
    expect(told.map(({ host }) => host)).toEqual(['b']);
    expect(scene.view).toMatchObject({ failureTolerance: 0, settings: { 'snapshot-count': '5000' } });
  });

  test('does not call the member whose step is open a failure', () => {
    const scene = MaintenanceScene.formed('abc');
    scene.working = false;
    scene.send('restart');
    scene.run();
    const { host } = scene.cluster.step.action;
    expect(scene.view).toMatchObject({ health: 'degraded', failureTolerance: 0 });
    scene.dead.add(host);
    scene.run();
    expect(scene.view.members.find((it) => it.host === host).reason.code).toBe('restarting');
    expect(scene.view.operation.waitingFor.map(({ code }) => code)).toEqual(['step-running']);
  });

  test('needs leave for downtime at a failure tolerance of 0', () => {
    const scene = MaintenanceScene.formed('ab');
    const { error } = scene.send('restart');
    expect(error).toMatchObject({
      code: 'quorum-at-risk',
      hint: expect.stringContaining('--allow-downtime'),
    });
    expect(after(scene, 'restart', { allowDowntime: true })).toBe(
      'restart b; restart a; restart done; settled',
    );
  });

  test('holds still while another voter is down', () => {
    const scene = MaintenanceScene.formed('abc');
    scene.send('restart');
    expect(next(scene.powerOff('c'))).toBe('blocked: quorum-at-risk b');
    expect(next(scene.powerOn('c'))).toBe('restart b; restart c; restart a; restart done; settled');
  });

  test('gives way to the replacement of a dead member, and then goes on', () => {
    const scene = MaintenanceScene.formed('abc');
    scene.send('restart');
    next(scene, 'restart b');
    expect(after(scene.powerOff('c'), 'replace', { old: 'c', new: 'd' })).toBe(
      'withdraw; remove c; add-learner d; promote d; replace done; restart b; restart d; restart a; restart done; settled',
    );
  });

  test('does not fail on a member that was removed, as asked, during its step', () => {
    const scene = MaintenanceScene.formed('abcd');
    scene.send('restart', { set: { 'max-txn-ops': 7 } });
    next(scene, 'restart b');
    const { id } = scene.cluster.step.action.launch;
    scene.send('remove', { hosts: ['b'] });
    const failure = { code: 'member-removed', message: 'removed', hint: '' };
    scene.overrides.set('b', { launch: { id, stable: false, failure } });
    expect(next(scene)).toMatch(/remove b; .*restart done; settled$/);
  });

  test('puts a member back that fails just after the rollout was cancelled', () => {
    const scene = MaintenanceScene.formed('abc');
    scene.send('restart', { set: { 'max-txn-ops': 7 } });
    next(scene, 'restart b');
    const { id } = scene.cluster.step.action.launch;
    scene.overrides.set('b', { launch: { id, stable: false } });
    scene.send('cancel');
    expect(next(scene)).toBe('settled');
    const failure = { code: 'setting-rejected', message: 'bad flag', hint: '' };
    scene.overrides.set('b', { launch: { id, stable: false, failure } });
    expect(next(scene)).toBe('put back b; settled');
    expect(scene.assignments().map(({ spec }) => spec.settings)).toEqual([{}, {}, {}]);
  });

  test('counts a member as down until its agent knows that its step was withdrawn', () => {
    const scene = MaintenanceScene.formed('abc');
    scene.working = false;
    after(scene, 'restart');
    scene.overrides.set('b', { decision: scene.cluster.recentDecisions.at(-1) });
    scene.send('cancel');
    scene.sendToHost('c', 'drain');
    expect(next(scene)).toBe('blocked: quorum-at-risk c');
    scene.overrides.clear();
    expect(next(scene)).toBe('stop c; drain done; settled');
  });

  test('puts a member that fails back, and stops with its words', () => {
    const scene = MaintenanceScene.formed('abc');
    scene.rejects = ({ spec }) => 'snapshot-count' in spec.settings;
    const sent = scene.send('restart', SET);
    expect(next(scene)).toBe('restart b; withdraw; put back b; failed: rollout-failed; settled');
    expect(scene.operation(sent)).toMatchObject({
      state: 'failed',
      reason: { host: 'b', message: expect.stringContaining('bad flag') },
    });
    expect(scene.view).toMatchObject({ health: 'healthy', settings: {}, warnings: [] });
  });

  test('that fails halfway is a warning, until another has evened the members out', () => {
    const scene = MaintenanceScene.formed('abc');
    scene.rejects = ({ host, spec }) => host === 'c' && 'snapshot-count' in spec.settings;
    after(scene, 'restart', SET);
    expect(scene.view.warnings).toMatchObject([{ code: 'settings-differ', host: 'b' }]);
    after(scene, 'restart');
    expect(scene.view.warnings).toEqual([]);
  });

  test('mends a setting that keeps every member down', () => {
    const scene = MaintenanceScene.formed('abc', 'abc', SET);
    for (const host of 'abc') scene.dead.add(host);
    expect(after(scene, 'restart', { unset: ['snapshot-count'] })).toMatch(/restart done; settled$/);
    expect(scene.view).toMatchObject({ health: 'healthy', settings: {} });
  });

  test('is followed when it is sent again, and keeps any other rollout out', () => {
    const scene = MaintenanceScene.formed('abc');
    const { operation } = scene.send('restart', SET);
    expect(scene.send('restart', SET)).toMatchObject({ operation, done: false });
    expect(scene.send('defrag').error.code).toBe('rollout-running');
  });

  test('refuses to unset what is not set, or what is also to be set', () => {
    const scene = MaintenanceScene.formed('abc', 'abc', SET);
    expect(scene.send('restart', { unset: ['snapshot-cont'] }).error.message).toContain('snapshot-count');
    expect(scene.send('restart', { ...SET, unset: ['snapshot-count'] }).error.code).toBe('invalid-request');
  });
});

describe('an upgrade', () => {
  const versionsIn = (scene: MaintenanceScene) => scene.view.members.map(({ version }) => version);

  test('touches nobody before its snapshot is stored', () => {
    const scene = MaintenanceScene.formed('abc');
    scene.storing = false;
    const sent = scene.send('upgrade', { to: '3.5' });
    expect(sent.steps.map(({ kind }) => kind)).toEqual(['snapshot', 'restart', 'restart', 'restart']);
    expect(next(scene)).toBe('wait');
    expect(codesIn(scene.operation(sent).waitingFor)).toEqual(['snapshot-pending']);
    scene.storing = true;
    expect(next(scene)).toBe('snapshot; restart b; restart c; restart a; upgrade done; settled');
    expect(versionsIn(scene)).toEqual(['3.5.16', '3.5.16', '3.5.16']);
    expect(scene.operation(sent).snapshot.cause).toBe('upgrade');
    expect(scene.send('upgrade', { to: '3.5' }).decision).toBeUndefined();
  });

  test('that stops halfway is not finished by a restart, and can be taken back', () => {
    const scene = MaintenanceScene.formed('abc');
    scene.rejects = ({ host, spec }) => host === 'c' && spec.etcdVersion === '3.5.16';
    expect(after(scene, 'upgrade', { to: '3.5' })).toContain('put back c; failed: rollout-failed');
    after(scene, 'restart');
    expect(versionsIn(scene)).toEqual(['3.4.23', '3.5.16', '3.4.23']);
    expect(codesIn(scene.view.warnings)).toEqual(['versions-differ']);
    expect(after(scene, 'upgrade', { to: '3.4' })).toBe('snapshot; restart b; upgrade done; settled');
  });

  test.for(['abc', 'a'])('on which the first of %s hangs says how to take it back, and can be', (hosts) => {
    const scene = MaintenanceScene.formed(hosts);
    const allowDowntime = hosts.length === 1;
    scene.working = false;
    after(scene, 'upgrade', { to: '3.5', allowDowntime });
    const { host, launch } = scene.cluster.step.action;
    scene.overrides.set(host, { stage: 'stopped', quorum: false, launch: { id: launch.id, stable: true } });
    const hint = () => scene.view.members.find((member) => member.host === host).reason.hint;
    expect(hint()).toMatch(/3\.5\.16: quorate cancel prod, then quorate upgrade prod --to 3\.4\.23$/);
    after(scene, 'cancel');
    expect(hint()).toMatch(/3\.5\.16: quorate upgrade prod --to 3\.4\.23$/);

    expect(scene.send('upgrade', { to: '3.4.23', allowDowntime }).error).toBeUndefined();
    scene.overrides.clear();
    scene.working = true;
    expect(next(scene)).toBe(`restart ${host}; upgrade done; settled`);
    expect(scene.assignments().find((it) => it.host === host).spec.etcdVersion).toBe('3.4.23');
  });

  test('names the host that lacks the version', () => {
    const scene = MaintenanceScene.formed('abc');
    scene.offers.set('c', ['3.4.23']);
    expect(scene.send('upgrade', { to: '3.5' }).error.message).toContain('c has 3.4.23');
  });
});

describe('a defrag', () => {
  test('keeps the history unless the cluster is full, and then clears the alarm last', () => {
    const scene = MaintenanceScene.formed('abc');
    scene.send('defrag');
    expect(scene.cluster.rollout.compact).toBe(false);
    expect(next(scene)).toBe('defrag b; defrag c; defrag a; defrag done; settled');
    scene.full = true;
    scene.send('defrag');
    expect(scene.cluster.rollout.compact).toBe(true);
    expect(next(scene)).toBe('defrag b; defrag c; defrag a; disarm a; defrag done; settled');
  });

  test('waits for a member that was drained during its step, even if another could be spared', () => {
    const scene = MaintenanceScene.formed('abcde');
    scene.working = false;
    expect(after(scene, 'defrag')).toMatch(/^defrag b;/);
    scene.sendToHost('b', 'drain');
    expect(next(scene)).not.toContain('defrag');
  });

  test('waits for the step of one that was cancelled, even if another member could be spared', () => {
    const scene = MaintenanceScene.formed('abcde');
    scene.send('defrag');
    next(scene, 'defrag c');
    scene.overrides.set('c', { decision: scene.cluster.recentDecisions.at(-1) });
    scene.send('cancel');
    expect(after(scene, 'defrag')).toBe('wait: step-running c');
    scene.overrides.clear();
    expect(next(scene)).toMatch(/defrag done; settled$/);
  });

  test('of a single member needs leave for downtime, unless it refuses writes anyway', () => {
    const scene = MaintenanceScene.formed('a');
    expect(scene.send('defrag').error.code).toBe('quorum-at-risk');
    scene.full = true;
    expect(after(scene, 'defrag')).toBe('defrag a; disarm a; defrag done; settled');
  });
});

test('cancel ends a rollout and a snapshot as superseded, and no change of membership', () => {
  const scene = MaintenanceScene.formed('abc');
  scene.working = scene.storing = false;
  const sent = [scene.send('restart', SET), scene.send('snapshot-save')];
  next(scene);
  expect(after(scene, 'cancel')).toBe('settled');
  for (const one of sent)
    expect(scene.operation(one)).toMatchObject({ state: 'superseded', reason: { code: 'cancelled' } });
  expect(scene.assignments().map(({ spec }) => spec.settings)).toEqual([{}, {}, {}]);
  scene.send('add', { hosts: ['d'] });
  expect(scene.send('cancel').error.code).toBe('cannot-cancel');
});

test('members swaps hosts in the safe order, and marks a witness without a rebuild', () => {
  const scene = MaintenanceScene.formed('abc').powerOff('c');
  const before = scene.view.members[0].id;
  expect(after(scene, 'members', { hosts: [...'ade'], witnesses: ['a'] })).toBe(
    'remove c; add-learner d; promote d; add-learner e; promote e; remove b; members done; settled',
  );
  expect(scene.view.members[0]).toMatchObject({ host: 'a', id: before, witness: true });
  expect(scene.send('members', { hosts: [...'ade'], witnesses: ['a'] }).decision).toBeUndefined();
});
