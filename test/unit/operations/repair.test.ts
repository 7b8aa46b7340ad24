import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { chooseSource } from '../../../services/controller/snapshots/sources.ts';
import { findMismatches } from '../../../shared/domain/health/integrity.ts';
import { clusterView } from '../../../shared/domain/views/cluster.ts';
import { forAll } from '../../support/property.ts';
import { Scene } from '../../support/scene.ts';

/** Has the agent on `by` report a comparison. `hashes` has a letter for each voter, or a space if it did not answer. */
function compared(scene: Scene, hashes: string, { by = 'a', ageMs = 0, alarmed = false } = {}) {
  const entries = scene.listed.flatMap(({ id }, index) =>
    hashes[index] === ' ' ? [] : { id, hash: hashes[index] },
  );
  const comparison = { revision: 7, ageMs, voters: hashes.length, alarmed, hashes: entries };
  scene.overrides.set(by, { ...scene.overrides.get(by), comparison });
  return scene;
}

const sources = (scene: Scene, cause: string) =>
  [0, 1, 2].map(
    (failures) => chooseSource({ id: 's', cause }, scene.cluster, scene.context.input, failures).host,
  );

describe('a member whose data differs from a majority', () => {
  test('is named, and the cluster is not called healthy', () => {
    const scene = compared(Scene.formed('abc'), 'xyx');
    expect(clusterView(scene.assessment)).toMatchObject({
      health: 'degraded',
      summary: expect.stringContaining('b is holding different data'),
      warnings: [{ code: 'data-differs', host: 'b' }],
    });
  });

  test.for(['manual', 'schedule'])('gives no %s snapshot', (cause) => {
    expect(sources(compared(Scene.formed('abc'), 'xyx'), cause)).not.toContain('b');
  });

  test('is rebuilt', () => {
    expect(compared(Scene.formed('abc'), 'xyx').run()).toEqual([
      ...['repair begins', 'remove b', 'add-learner b', 'promote b', 'repair done', 'settled'],
    ]);
  });

  test('is left alone while the cluster is paused', () => {
    const scene = Scene.formed('abc');
    scene.send('pause');
    expect(compared(scene, 'xyx').run()).toEqual(['settled']);
  });

  test('is not removed while that would cost the quorum', () => {
    expect(compared(Scene.formed('abc'), 'xyx').powerOff('c').run()).toEqual(['blocked: quorum-at-risk b']);
  });

  test('leaves with its like before either is added again, so that no new member copies wrong data', () => {
    const steps = compared(Scene.formed('abcde'), 'yyxxx', { by: 'e' }).run();
    expect(steps.filter((line) => /^(remove|add)/.test(line))).toEqual([
      ...['remove a', 'remove b', 'add-learner a', 'add-learner b'],
    ]);
  });

  test('is not the one that a recovery starts from, unless a person names it', () => {
    const scene = compared(Scene.formed('abcde'), 'yxxxx').powerOff('cde');
    for (const [host, index] of [
      ['a', 9],
      ['b', 8],
    ])
      scene.overrides.set(host, { ...scene.overrides.get(host), position: { term: 2, index } });
    const survivor = (from?: string) =>
      scene.send('recover', { confirm: scene.cluster.incarnation, dryRun: true, from }).warnings[0].host;
    expect([survivor(), survivor('a')]).toEqual(['b', 'a']);
  });

  test('is cleared by a newer comparison, but not by one that it missed', () => {
    const scene = compared(Scene.formed('abc'), 'xyx', { ageMs: 5000 });
    expect(findMismatches(compared(scene, 'z z', { by: 'c' }).assessment)).toHaveLength(1);
    expect(findMismatches(compared(scene, 'zzz', { by: 'c' }).assessment)).toEqual([]);
  });
});

describe('with no majority for one hash', () => {
  test.for(['xyz', 'xy ', 'xy', 'xxyy'])('as in "%s", nothing is rebuilt and a person is asked', (hashes) => {
    const scene = compared(Scene.formed('abcd'.slice(0, hashes.length)), hashes);
    expect(scene.run()).toEqual(['settled']);
    const { health, warnings } = clusterView(scene.assessment);
    expect(health).toBe('degraded');
    expect(warnings.map(({ code }) => code)).toContain('data-disputed');
  });

  test('the schedule takes no snapshot, but a person may', () => {
    const scene = compared(Scene.formed('abc'), 'xyz');
    expect(() => sources(scene, 'schedule')).toThrow('not in doubt');
    expect(sources(scene, 'manual')).toHaveLength(3);
  });

  test('no member joins until the person has removed all but one side', () => {
    const scene = compared(Scene.formed('abc'), 'xyz');
    scene.send('replace', { old: 'b', new: 'b' });
    expect(scene.run()).toEqual(['remove b', 'blocked: data-disputed']);
    scene.send('remove', { hosts: ['c'] });
    expect(scene.run()).toEqual(expect.arrayContaining(['remove c', 'promote b', 'settled']));
  });
});

test('only members outside a majority are ever rebuilt, and any difference is shown', () => {
  const letters = fc.array(fc.constantFrom('x', 'x', 'x', 'y', 'z', ' '), { minLength: 1, maxLength: 5 });
  forAll(
    letters,
    (hashes) => {
      const hosts = 'abcde'.slice(0, hashes.length);
      const scene = compared(Scene.formed(hosts), hashes.join(''));
      const given = hashes.filter((hash) => hash !== ' ');
      const right = given.find((hash) => given.filter((it) => it === hash).length * 2 > hashes.length);
      expect(clusterView(scene.assessment).health).toBe(new Set(given).size > 1 ? 'degraded' : 'healthy');
      const wrong = [...hosts].filter((_, index) => right && ![right, ' '].includes(hashes[index]));
      // The agent that compared goes on reporting, whichever member it has by then.
      expect(scene.run().filter((line) => line.startsWith('remove'))).toEqual(
        wrong.map((host) => `remove ${host}`),
      );
    },
    100,
  );
});

describe('a CORRUPT alarm', () => {
  const alarmed = () => {
    const scene = Scene.formed('abc');
    scene.raiseAlarm('a', 'CORRUPT', '0');
    return scene;
  };

  test('is blamed on no member', () => {
    const [warning] = clusterView(alarmed().assessment).warnings;
    expect(warning).toMatchObject({ code: 'alarm', host: undefined });
    expect(warning.message).not.toContain('member 0');
  });

  test('stays until all voters have been compared since it was raised', () => {
    expect(compared(alarmed(), 'xxx').run()).toEqual(['settled']);
    expect(compared(alarmed(), 'xx ', { alarmed: true }).run()).toEqual(['settled']);
    expect(compared(alarmed(), 'xyz', { alarmed: true }).run()).toEqual(['settled']);
  });

  test('is cleared once the member that differs has left, before it is added again', () => {
    const scene = compared(alarmed(), 'xyx', { alarmed: true });
    expect(scene.run('disarm a')).toEqual(['repair begins', 'remove b', 'disarm a']);
    scene.overrides.clear();
    expect(scene.run()).toEqual(['add-learner b', 'promote b', 'repair done', 'settled']);
  });
});

describe('members whose files are deleted', () => {
  /** The files stay deleted for the present members, and not for those that are added in their place. */
  function deleted(members: string, hosts = members) {
    const scene = Scene.formed(members, 'abcde');
    const { generation } = scene.cluster.recentDecisions.at(-1);
    const harmed = scene.cluster.members
      .filter(({ host }) => hosts.includes(host))
      .map((it) => it.incarnation);
    const observe = scene.observe.bind(scene);
    scene.observe = (assignment) => {
      const reason = { code: 'data-deleted', host: assignment.host, message: assignment.host, hint: '' };
      const deletedFiles = harmed.includes(assignment.member) ? { reason, generation } : undefined;
      return { ...observe(assignment), deletedFiles };
    };
    return scene;
  }
  function store(scene: Scene) {
    const filled = scene.cluster.orders.map(({ id, cause }) => ({
      ...{ id, cause, takenAt: '2030-01-01T00:00:00.000Z', bytes: 1, sha256: '' },
    }));
    scene.snapshotStatus = { v: 1, cluster: 'prod', count: 1, filled };
    return scene;
  }
  const rebuildOf = (host: string) => [`remove ${host}`, `add-learner ${host}`, `promote ${host}`];
  const stepsIn = (lines: string[]) => lines.filter((line) => /^(remove|add-learner|promote)/.test(line));

  test('wait for one snapshot, and are then all rebuilt one at a time', () => {
    const scene = deleted('abcde');
    expect(clusterView(scene.assessment).health).toBe('degraded');
    expect(scene.run()).toEqual(['safety-snapshot begins', 'wait']);
    const lines = store(scene).run();
    expect(lines.filter((line) => line.includes('snapshot'))).toEqual(['snapshot', 'safety-snapshot done']);
    expect(stepsIn(lines)).toEqual([...'abcde'].flatMap(rebuildOf));
  });

  test('are rebuilt all the same if no snapshot can be stored', () => {
    const scene = deleted('abc', 'b');
    scene.run();
    const trouble = { code: 'snapshot-no-room', message: '', hint: '' };
    scene.snapshotStatus = { v: 1, cluster: 'prod', count: 0, filled: [], trouble };
    expect(stepsIn(scene.run())).toEqual(rebuildOf('b'));
  });

  test('are all kept while none of them can give a snapshot, since a new member would get none either', () => {
    const trouble = { code: 'snapshot-failed', message: '', hint: '' };
    const [all, one] = [deleted('abc'), deleted('abc', 'b')];
    for (const scene of [all, one]) {
      scene.run();
      scene.snapshotStatus = { v: 1, cluster: 'prod', count: 0, filled: [], trouble };
    }
    expect([stepsIn(all.run()), stepsIn(one.run())]).toEqual([[], rebuildOf('b')]);
  });

  test('get their snapshot even while the cluster is paused', () => {
    const scene = deleted('abc');
    scene.send('pause');
    expect(scene.run()).toContain('safety-snapshot begins');
  });

  test('are not stopped for a restart or a drain, even with downtime allowed', () => {
    const scene = deleted('abc');
    expect(scene.send('restart', { allowDowntime: true }).error?.code).toBe('data-deleted');
    expect(scene.sendToHost('b', 'drain', { allowDowntime: true }).error?.code).toBe('data-deleted');
  });

  test('wait for a second member if there is only one', () => {
    const scene = deleted('a');
    scene.run();
    expect(store(scene).run().at(-1)).toBe('blocked: only-voter a');
    scene.send('add', { hosts: ['b'] });
    expect(stepsIn(scene.run())).toEqual(['add-learner b', 'promote b', ...rebuildOf('a')]);
  });
});
