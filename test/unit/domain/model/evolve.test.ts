import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { clusterAssignments } from '../../../../shared/domain/engine/assignments.ts';
import { Fleet } from '../../../../shared/domain/model/fleet.ts';
import { awkwardText, forAll } from '../../../support/property.ts';
import { Scene } from '../../../support/scene.ts';

/** A log with two lives of one cluster, and most kinds of entry. */
function history() {
  const scene = Scene.formed('abc');
  const commands = [
    () => scene.send('replace', { old: 'c', new: 'd' }),
    () => scene.sendToHost('a', 'drain'),
    () => scene.sendToHost('a', 'undrain'),
    () => scene.send('destroy', { confirm: scene.cluster.incarnation }),
    () => scene.send('form', { hosts: [...'abe'] }),
    () => scene.boot('e', '10.0.1.5'),
  ];
  for (const command of commands) {
    command();
    scene.run();
  }
  return scene;
}

const { log, fleet } = history();
const stateOf = ({ clusters, hosts }: Fleet) => ({ clusters, hosts });

/** Folds the log, with an intruder after each entry that `intruders` has one for. */
function fold(intruders = new Map()) {
  const folded = new Fleet();
  for (const [index, entry] of log.entries()) {
    folded.apply(entry);
    if (intruders.has(index)) folded.apply({ ...intruders.get(index), seq: entry.seq + 0.5 });
  }
  return stateOf(folded);
}

const place = fc.nat(log.length - 1);

test('a replay gives the same state, and every entry of a real log counts', () => {
  const replayed = new Fleet();
  expect(new Set(log.map((entry) => replayed.apply(entry).kind))).toEqual(new Set(['host', 'cluster']));
  expect(stateOf(replayed)).toEqual(stateOf(fleet));
});

test('junk anywhere in the log changes nothing', () => {
  const subject = place.map((index) => log[index].subject);
  const junk = fc.record({ subject, body: fc.oneof(fc.json(), awkwardText) });
  const check = (intruders) => expect(fold(new Map(intruders))).toEqual(stateOf(fleet));
  forAll(fc.array(fc.tuple(place, junk), { minLength: 5 }), check, 50);
});

test('copies of earlier entries anywhere in the log change nothing', () => {
  const copy = fc.tuple(place, place).map((places) => [Math.max(...places), log[Math.min(...places)]]);
  const check = (intruders) => expect(fold(new Map(intruders))).toEqual(stateOf(fleet));
  forAll(fc.array(copy, { minLength: 10 }), check, 100);
});

test('junk moves the mark that the next append on its subject must name', () => {
  const scene = Scene.formed('a');
  scene.append('quorate.evt.cluster.prod', 'junk');
  expect(scene.fleet.lastSeq('quorate.evt.cluster.prod')).toBe(scene.log.length);
});

test('a removal moves the mark that the next removal from that host must name', () => {
  const subject = 'quorate.evt.member.prod.c.removed';
  expect(fleet.lastSeq(subject)).toBe(log.findLast((entry) => entry.subject === subject).seq);
});

test('of two decisions made from one state, only the first counts', () => {
  const [scene, copy] = [Scene.formed('abc'), Scene.formed('abc')];
  scene.send('add', { hosts: ['d'] });
  const competing = copy.send('add', { hosts: ['e'] }).decision;
  expect(scene.append('quorate.evt.cluster.prod', competing).kind).toBe('junk');
  expect(scene.cluster.members.map(({ host }) => host)).toEqual([...'abcd']);
});

test('a stage counts only from the present agent of a present member', () => {
  const scene = history();
  const before = scene.cluster;
  const [present, past] = [before.members, before.departed].map(
    (members) => members.find(({ host }) => host === 'a').incarnation,
  );
  const changes = [
    scene.announce('a', past, 'failed'),
    scene.announce('a', present, 'failed', { agent: 'a-replaced-machine' }),
    scene.announce('b', present, 'failed'),
    scene.announce('a', present, 'removed'),
  ];
  expect(changes.map(({ kind }) => kind)).toEqual(['stale', 'stale', 'stale', 'stale']);
  expect(scene.cluster).toBe(before);
  expect(scene.announce('a', present, 'failed').kind).toBe('cluster');
});

describe('an entry of a later version', () => {
  function sceneWith(subject: string, type = 'cluster.decision') {
    const scene = Scene.formed('abc');
    scene.append(subject, { ...JSON.parse(scene.log.at(-1).body), v: 2, type });
    return scene;
  }

  test.for([
    ['quorate.evt.cluster.prod', 'cluster.decision', 'log-newer'],
    ['quorate.evt.member.prod.a.voter', 'member.voter', 'log-newer'],
    ['quorate.evt.member.prod.a.voter', 'cluster.decision', undefined],
    ['quorate.evt.host.prod', 'cluster.decision', undefined],
  ])('on %s, of type %s, has commands refused as %s', ([subject, type, code]) => {
    expect(sceneWith(subject, type).send('pause').error?.code).toBe(code);
  });

  test('is named by its place in the log, and passed over by an adoption', () => {
    const scene = sceneWith('quorate.evt.cluster.prod');
    expect(scene.send('pause').error.message).toContain(`entry ${scene.log.length}`);
    for (const assignment of clusterAssignments(scene.cluster))
      scene.overrides.set(assignment.host, { assignment });
    expect(scene.send('adopt').error).toBeUndefined();
    scene.overrides.clear();
    expect(scene.send('add', { hosts: ['d'] }).error).toBeUndefined();
    expect(scene.run()).toContain('add done');
  });
});
