// What a cluster keeps when it is adopted from its hosts.

import { describe, expect, test } from 'vitest';
import { plan } from '../../../shared/domain/engine/plan.ts';
import { MaintenanceScene } from '../../support/maintenance-scene.ts';
import { onHost } from '../../support/open-operations.ts';

/** The log's first entries register the hosts. */
const ONLY_HOSTS = 5;

/** Adopts the cluster as the agents of `before` hold it, on a log that has kept only its first `entries`. */
function adopted(before: MaintenanceScene, entries: number, { away = '', asStored = (it) => it } = {}) {
  const scene = new MaintenanceScene('');
  for (let id = 0; id < 10_000; id++) scene.newId();
  for (const { subject, body } of before.log.slice(0, entries)) scene.append(subject, JSON.parse(body));
  for (const host of [...'abcde'].filter((it) => !away.includes(it))) {
    const report = before.reportOf(host);
    const held = before.assignments().filter((it) => it.host === host);
    const members = report.members.map((it, index) => ({ ...it, assignment: asStored(held[index]) }));
    scene.moreReports.push({ ...report, members });
  }
  const answer = scene.send('adopt');
  expect(answer.decision.events[0].type).toBe('cluster.adopted');
  const assignmentOn = (host: string) => scene.assignments().find((it) => it.host === host);
  return { scene, answer, assignmentOn, cluster: scene.cluster };
}

describe('a pause', () => {
  test('that the log still has is kept, and the answer says so', () => {
    const before = MaintenanceScene.formed('abc');
    before.send('pause');
    const entries = before.log.length;
    before.send('snapshot-schedule', { keep: 3 });
    const { cluster, answer } = adopted(before, entries, {
      asStored: (it) => ({ ...it, forAdoption: undefined }),
    });
    expect(cluster).toMatchObject({ paused: true, spec: { snapshots: { keep: 3 } } });
    expect(answer.warnings.map(({ code }) => code)).toEqual(['paused']);
  });

  test('that only the hosts know of is kept', () => {
    const before = MaintenanceScene.formed('abc');
    before.send('pause');
    expect(adopted(before, ONLY_HOSTS).cluster.paused).toBe(true);
  });

  test('is not made up', () => {
    expect(adopted(MaintenanceScene.formed('abc'), ONLY_HOSTS).cluster.paused).toBe(false);
  });
});

describe('a released member is not told to retire when a later cluster of its name is adopted', () => {
  /** Releases the cluster on a, b and c, of which c hears nothing, and forms another on d and e. */
  function formedAgain() {
    const before = MaintenanceScene.formed('abc');
    const beforeRelease = before.log.length;
    before.send('release', { exportSeq: before.fleet.seq });
    before.silent.add('c');
    before.run();
    const afterRelease = before.log.length;
    before.send('form', { hosts: ['d', 'e'] });
    before.run();
    return { before, beforeRelease, afterRelease };
  }

  test('if its agent has yet to hear of the release', () => {
    const { before, afterRelease } = formedAgain();
    expect(adopted(before, afterRelease, { away: 'ab' }).assignmentOn('c').intent).toBe('release');
  });

  test('if the log has lost the release, and only another member has told of it', () => {
    const { before, beforeRelease } = formedAgain();
    const word = before.log.find(({ body }) => body.includes('"member.released"'));
    before.log.splice(beforeRelease, 0, word);
    expect(adopted(before, beforeRelease + 1, { away: 'abc' }).assignmentOn('c')).toBeUndefined();
  });
});

describe('a drain', () => {
  test('keeps a host stopped that is off during the adoption', () => {
    const before = MaintenanceScene.formed('abc');
    onHost(before, 'c', 'drain');
    before.run();
    expect(adopted(before, ONLY_HOSTS, { away: 'c' }).assignmentOn('c').intent).toBe('stop');
  });

  test('that has yet to stop its member goes on, with its leave for downtime', () => {
    const before = MaintenanceScene.formed('ab');
    onHost(before, 'b', 'drain', { allowDowntime: true });
    const { cluster } = adopted(before, ONLY_HOSTS);
    expect(cluster.members.find(({ host }) => host === 'b').drain).toEqual({
      halted: false,
      allowDowntime: true,
    });
  });

  test('is not made of the member that a recovery had stopped', () => {
    const before = MaintenanceScene.formed('abc').powerOff('bc');
    before.storing = false;
    before.send('recover', { confirm: before.cluster.incarnation });
    const { assignmentOn, answer } = adopted(before, ONLY_HOSTS, { away: 'bc' });
    expect(assignmentOn('a').intent).toBe('run');
    expect(answer.warnings.map(({ message }) => message)).toContain(
      'a restore or recovery was under way in prod, and does not go on',
    );
  });
});

describe('in the middle of a rollout', () => {
  /** The leader is the last to have its step, so the first host's assignment is the last to change. */
  function rolling(verb: string, body: object) {
    const before = MaintenanceScene.formed('abc', 'abcde', { set: ['log-level=warn'] });
    before.send(verb, body);
    before.run('restart a');
    return before;
  }
  const SET = { set: ['snapshot-count=5'] };
  const [OLD, NEW] = [{ 'log-level': 'warn' }, { 'log-level': 'warn', 'snapshot-count': '5' }];

  test('the cluster keeps its own settings, and each member those that it runs', () => {
    const { cluster, assignmentOn } = adopted(rolling('restart', SET), ONLY_HOSTS);
    expect(cluster.spec.settings).toEqual(OLD);
    expect([...'abc'].map((host) => assignmentOn(host).spec.settings)).toEqual([OLD, NEW, NEW]);
  });

  test('no member is given a version that its step has not brought it', () => {
    const { cluster, assignmentOn } = adopted(rolling('upgrade', { to: '3.5' }), ONLY_HOSTS);
    expect(cluster.spec.etcdVersion).toBeUndefined();
    expect([...'abc'].map((host) => assignmentOn(host).spec.etcdVersion)).toEqual([
      '3.4.23',
      '3.5.16',
      '3.5.16',
    ]);
  });

  test('a member that has failed on its new settings is put back', () => {
    const before = rolling('restart', SET);
    before.rejects = ({ spec }) => 'snapshot-count' in spec.settings;
    before.executeStep();
    const { scene, assignmentOn } = adopted(before, ONLY_HOSTS);
    // The agents have taken the adoption's decision, and say the same of their members as before.
    for (const report of scene.moreReports)
      for (const member of report.members) member.decision = scene.cluster.recentDecisions.at(-1);
    expect(assignmentOn('a').spec.settings).toEqual(NEW);
    const { events } = plan(scene.assessment, scene.newId);
    expect(events).toMatchObject([{ type: 'rollout.reverted', host: 'a', launch: { settings: OLD } }]);
  });

  test('assignments of the first release tell the settings from a member that has not had its step', () => {
    const before = MaintenanceScene.formed('abc', 'abcde', { set: ['log-level=warn'] });
    before.send('restart', SET);
    before.run('restart b');
    // Of assignments that are equally new, that of the first host that answers is taken.
    const { cluster } = adopted(before, ONLY_HOSTS, {
      away: 'a',
      asStored: (it) => ({ ...it, forAdoption: undefined }),
    });
    expect(cluster.spec.settings).toEqual(OLD);
  });

  test('a rollout that finished in the lost tail is not undone by the launches that the log has', () => {
    const before = MaintenanceScene.formed('abc');
    before.send('restart', { set: ['log-level=warn'] });
    before.run();
    const entries = before.log.length;
    before.send('restart', SET);
    before.run();
    const { assignmentOn } = adopted(before, entries, { away: 'c' });
    expect([...'abc'].map((host) => assignmentOn(host).spec.settings)).toEqual([NEW, NEW, NEW]);
  });
});

test('the answer names each change of membership that ends with the adoption', () => {
  const before = MaintenanceScene.formed('abc');
  before.send('replace', { old: 'c', new: 'd' });
  expect(adopted(before, ONLY_HOSTS).answer.warnings.map(({ message }) => message)).toEqual([
    'the removal of c was under way in prod, and does not go on',
    'the join of d was under way in prod, and does not go on',
  ]);
});
