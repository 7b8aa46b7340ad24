import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { chooseProgram, doubtsAboutRelease } from '../../../shared/etcd/choose-version.ts';
import { compareVersions, isRefused, isSupported, mayRunTogether } from '../../../shared/etcd/releases.ts';
import { minorVersion } from '../../../shared/etcd/version.ts';
import { chooseVersion } from '../../../shared/operations/upgrade/target-version.ts';
import { MaintenanceScene, snapshotNamed } from '../../support/maintenance-scene.ts';
import { forAll } from '../../support/property.ts';

const DAY = Date.parse('2027-01-01');
const codesIn = (reasons) => reasons.map(({ code }) => code);
const choose = (direction, wanted: string, offered: string[], running: string[]) =>
  chooseVersion({ cluster: 'prod', direction, wanted }, [{ host: 'a', versions: offered }], running);

/** Three members that run `version`, on hosts that offer it and `others`. */
function running(version: string, ...others: string[]) {
  const scene = MaintenanceScene.formed('abc');
  for (const { host, incarnation } of scene.cluster.members)
    scene.announce(host, incarnation, 'voter', { version });
  for (const host of 'abcde') scene.offers.set(host, [version, ...others]);
  return scene;
}

describe('a change of version', () => {
  test.for([
    ['upgrade', '3.4.23', '3.5.2', 'known-bad-release'],
    ['upgrade', '3.5.37', '3.6.4', 'known-bad-release'],
    ['upgrade', '3.4.23', '3.6.18', 'minor-skipped'],
    ['upgrade', '3.5.16', '3.6.18', 'known-bad-release'],
    ['upgrade', '3.6.10', '3.7.5', 'known-bad-release'],
    ['upgrade', '3.5.16', '3.4.23', 'downgrade'],
    ['upgrade', '3.5.16', '3.5.9', 'downgrade'],
    ['downgrade', '3.5.37', '3.4.23', 'downgrade'],
    ['downgrade', '3.7.5', '3.5.37', 'minor-skipped'],
    ['downgrade', '3.7.5', '3.6.10', 'known-bad-release'],
    ['downgrade', '3.5.37', '3.5.1', 'known-bad-release'],
    ['downgrade', '3.6.14', '3.6.18', 'not-a-downgrade'],
  ])('%s from %s to %s is refused, whether or not that is installed', ([direction, from, to, code]) => {
    for (const offered of [[from, to], [from]])
      expect(choose(direction, to, offered, [from])).toMatchObject({ code });
  });

  test('takes the newest release that is allowed', () => {
    const offered = ['3.5.30', '3.5.37', '3.6.14', '3.6.18'];
    expect(choose('downgrade', '3.5', offered, ['3.6.14'])).toBe('3.5.37');
    expect(choose('downgrade', '3.6', offered, ['3.6.14'])).toBe('3.6.14');
    expect(choose('upgrade', '3.6', offered, ['3.6.14'])).toBe('3.6.18');
  });

  test('takes back an unfinished upgrade to 3.5, although etcd cannot downgrade from there', () => {
    expect(choose('downgrade', '3.4', ['3.4.23'], ['3.4.23', '3.5.37'])).toBe('3.4.23');
  });

  test('goes only in its own direction, to a release that every host has and that may run beside the old', () => {
    const version = fc
      .tuple(fc.integer({ min: 4, max: 8 }), fc.constantFrom(0, 2, 3, 9, 11, 26))
      .map(([minor, patch]) => `3.${minor}.${patch}`);
    const direction = fc.constantFrom('upgrade', 'downgrade');
    let chosen = 0;
    forAll(
      fc.tuple(direction, version, version, fc.array(version), fc.array(version)),
      ([way, from, to, ...more]) => {
        const offers = more.map((others) => ({ host: 'a', versions: [to, ...others] }));
        const choice = chooseVersion(
          { cluster: 'prod', direction: way, wanted: `3.${minorVersion(to)}` },
          offers,
          [from],
        );
        if (typeof choice !== 'string') return;
        chosen++;
        for (const { versions } of offers) expect(versions).toContain(choice);
        expect(compareVersions(choice, from) * (way === 'upgrade' ? 1 : -1)).toBeGreaterThanOrEqual(0);
        expect([isRefused(choice), mayRunTogether(choice, from)]).toEqual([false, true]);
      },
    );
    expect(chosen).toBeGreaterThan(20);
  });

  test('to another minor version needs agents that ask etcd first', () => {
    const scene = running('3.6.14', '3.6.18', '3.7.5');
    scene.agents.set('b', {});
    expect(scene.send('upgrade', { to: '3.7' }).error.message).toContain('upgrade the agent on b');
    expect(scene.send('upgrade', { to: '3.6' }).error).toBeUndefined();
  });
});

describe('a downgrade', () => {
  test('saves a snapshot, and takes the leader last', () => {
    const scene = running('3.6.18', '3.5.37');
    scene.send('downgrade', { to: '3.5' });
    scene.downgrading = true;
    expect(scene.run().join('; ')).toMatch(
      /^snapshot; restart b; restart c; restart a; downgrade done; cancel-downgrade a/,
    );
    expect(scene.view.members.map(({ version }) => version)).toEqual(Array(3).fill('3.5.37'));
  });

  test('is refused while a member is down', () => {
    const scene = running('3.6.18', '3.5.37');
    scene.dead.add('c');
    const { error } = scene.send('downgrade', { to: '3.5', allowDowntime: true });
    expect(error).toMatchObject({ code: 'member-down', host: 'c' });
  });

  test('is cancelled for a member that has to join, and then goes on', () => {
    const scene = running('3.6.18', '3.5.37');
    scene.send('downgrade', { to: '3.5' });
    scene.downgrading = true;
    scene.run('restart b');
    scene.send('add', { hosts: ['d'] });
    expect(scene.run().join('; ')).toMatch(/cancel-downgrade a; add-learner d.*downgrade done/);
  });

  test('that no rollout wants is cancelled before the next rollout step', () => {
    const scene = running('3.6.18');
    scene.downgrading = true;
    scene.send('restart');
    expect(scene.run().join('; ')).toMatch(/^cancel-downgrade a; restart b/);
  });
});

test('a member that was put back returns to the newer version if the older refuses its data', () => {
  const scene = running('3.5.37', '3.6.18');
  let starts = 0;
  scene.rejects = ({ host }) => host === 'a' && [true, 'data-too-new'][starts++];
  const sent = scene.send('upgrade', { to: '3.6' });
  expect(scene.run().join('; ')).toContain('put back a; put back a; failed: rollout-failed');
  expect(scene.view.members.map(({ version }) => version)).toEqual(Array(3).fill('3.6.18'));
  expect(scene.operation(sent).reason.message).toContain('so a stays on 3.6.18');
});

test('after an upgrade that stops in its last turn, a new member starts on what the others run', () => {
  const scene = running('3.6.18', '3.7.5');
  scene.cluster.spec.etcdVersion = '3.6';
  scene.send('upgrade', { to: '3.7' });
  scene.run('restart a');
  scene.executeStep();
  scene.send('cancel');
  scene.run();
  expect(scene.view.warnings).toMatchObject([{ hint: expect.stringContaining('upgrade prod --to 3.7.5') }]);
  scene.send('add', { hosts: ['d'] });
  scene.run('add-learner d');
  const { spec, clusterVersion } = scene.assignments().find(({ host }) => host === 'd');
  expect([spec.etcdVersion, clusterVersion]).toEqual([undefined, '3.7.5']);

  scene.run();
  const d = scene.cluster.members.at(-1);
  scene.announce('d', d.incarnation, 'voter', { version: '3.7.5' });
  scene.send('restart');
  scene.run('restart d');
  expect(scene.cluster.members.at(-1)).toMatchObject({
    launch: { etcdVersion: '3.7.5' },
    fallback: { etcdVersion: '3.7.5' },
  });
});

describe('a release that can cost data', () => {
  test.for(['3.5.0', '3.5.2', '3.6.4'])('%s forms no cluster', (version) => {
    const scene = new MaintenanceScene('');
    for (const host of 'abc') scene.boot(host);
    scene.offers.set('b', [version]);
    expect(scene.send('form', { hosts: [...'abc'] }).error).toMatchObject({
      code: 'known-bad-release',
      host: 'b',
    });
    const awaiting = { hosts: ['x'], awaitHosts: true, etcdVersion: version };
    expect(scene.send('form', awaiting).error.code).toBe('known-bad-release');
  });

  test('goes on running with a warning, and takes no further member unless its host has a better', () => {
    const scene = running('3.5.1');
    expect(codesIn(scene.view.warnings)).toEqual(['known-bad-release']);
    expect(scene.send('add', { hosts: ['d'] }).error.code).toBe('known-bad-release');
    expect(scene.send('restart').error).toBeUndefined();
    scene.offers.set('d', ['3.5.1', '3.5.37']);
    expect(scene.send('add', { hosts: ['d'] }).error).toBeUndefined();
  });

  test('keeps no member from being replaced, and one that is named gives way to a better', () => {
    const scene = running('3.5.1');
    scene.cluster.spec.etcdVersion = '3.5.1';
    expect(scene.send('replace', { old: 'c', new: 'd' }).error).toBeUndefined();
    scene.run('add-learner d');
    expect(scene.assignments().find(({ host }) => host === 'd').spec.etcdVersion).toBe('3.5');
  });

  test('is started only where the member would otherwise stay down', () => {
    const need = { host: 'a', cluster: 'prod', wanted: undefined, clusterVersion: undefined };
    const [bad, good] = [{ version: '3.5.1' }, { version: '3.5.37' }];
    expect(chooseProgram([bad, good], { ...need, takesAny: true })).toBe(good);
    expect(chooseProgram([bad], { ...need, takesAny: true })).toBe(bad);
    expect(chooseProgram([bad], need)).toMatchObject({ code: 'known-bad-release' });
  });
});

test('a member does not join on a version that may not run beside the others', () => {
  const scene = running('3.5.16');
  scene.offers.set('d', ['3.6.18']);
  expect(scene.send('add', { hosts: ['d'] }).error.message).toContain('only beside 3.5.26 or later');
});

test('a release is named once it is past its end of life, or lacks a fix', () => {
  const doubts = (version: string, day = DAY) => codesIn(doubtsAboutRelease(version, day));
  expect(['3.4.23', '3.5.16', '3.5.37', '3.8.0'].map((it) => doubts(it))).toEqual([
    ['end-of-life'],
    ['etcd-outdated'],
    [],
    [],
  ]);
  expect(doubts('3.5.37', Date.parse('2027-08-01'))).toEqual(['end-of-life']);
  expect(['3.4.23', '3.5.16', '3.6.18'].map((it) => isSupported(it, DAY))).toEqual([false, false, true]);
});

test('a restore onto hosts that all lack its etcd takes the oldest that they share, and says so', () => {
  const scene = running('3.4.23');
  scene.offers.set('d', ['3.7.5', '3.6.18']).set('e', ['3.6.18', '3.7.5']);
  const body = { confirm: scene.cluster.incarnation, snapshot: 's1', hosts: ['d', 'e'] };
  const { warnings, obstacles } = scene.sendWith(snapshotNamed('s1'), 'restore', body);
  expect(warnings.map(({ message }) => message).join()).toContain('run 3.6.18 on d and 3.6.18 on e');
  expect(obstacles).toEqual([]);
});
