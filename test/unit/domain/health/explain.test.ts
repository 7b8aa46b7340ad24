import { describe, expect, test } from 'vitest';
import { allHosts } from '../../../../services/projector/lists.ts';
import { clusterView } from '../../../../shared/domain/views/cluster.ts';
import { operationView } from '../../../../shared/domain/views/operation.ts';
import { Scene } from '../../../support/scene.ts';

const reasonOf = (scene: Scene, host: string) =>
  clusterView(scene.assessment).members.find((member) => member.host === host).reason;

function withLearner() {
  const scene = Scene.formed('abc');
  scene.send('add', { hosts: [...'de'] });
  scene.run('promote d');
  return scene;
}

describe("a member's reason", () => {
  test('is not that etcd starts, before its agent has the assignment', () => {
    const scene = new Scene();
    scene.silent.add('c');
    scene.send('form', { hosts: [...'abc'] });
    scene.run('bootstrap a,b,c');
    scene.moreReports.push({ ...scene.reportOf('c'), members: [] });
    expect(reasonOf(scene, 'c').code).toBe('assignment-pending');
  });

  test('is the silent agent, for a learner that is left without one', () => {
    const scene = withLearner();
    scene.silent.add('d');
    expect(reasonOf(scene, 'd')).toMatchObject({
      code: 'agent-silent',
      message: expect.stringContaining('has not finished joining'),
    });
  });

  test('says how to get past a learner that does not answer', () => {
    const scene = withLearner();
    expect(reasonOf(scene, 'e').hint).toContain('Nothing to do');
    expect(reasonOf(scene.powerOff('d'), 'e')).toMatchObject({
      code: 'join-queued',
      hint: expect.stringContaining('quorate remove prod d'),
    });
  });

  test('offers a replacement only while there is a quorum to make it', () => {
    const scene = Scene.formed('abc');
    expect(reasonOf(scene.powerOff('c'), 'c').hint).toContain('quorate replace prod c NEW');
    expect(reasonOf(scene.powerOff('b'), 'c').hint).toMatch(/^(?!.*replace).*quorate recover prod/);
  });
});

describe('a stand-down that is not confirmed', () => {
  const pendingIn = (reasons) =>
    reasons.flatMap(({ code, host }) => (code === 'stand-down-pending' ? host : []));

  test('is a note on the destroy, and a warning on the host until its agent returns', () => {
    const scene = Scene.formed('abc');
    const warned = () => pendingIn(allHosts(scene.context.input).flatMap(({ warnings }) => warnings));
    scene.silent.add('c');
    const { operation } = scene.send('destroy', { confirm: scene.cluster.incarnation });
    expect(scene.run()).toContain('destroy done');
    expect(pendingIn(operationView(operation, scene.context.input).notes)).toEqual(['c']);
    expect(warned()).toEqual(['c']);
    scene.powerOn('c').run();
    scene.silent.add('c');
    expect(warned()).toEqual([]);
  });

  test('is no news of a host that never had an etcd', () => {
    const scene = Scene.formed('abc').powerOff('d');
    scene.send('add', { hosts: ['d'] });
    scene.run();
    const { operation } = scene.send('remove', { hosts: ['d'] });
    expect(scene.run()).toContain('remove done');
    expect(operationView(operation, scene.context.input).notes).toEqual([]);
  });

  test('is waited for when the agent reports, although its etcd was not running', () => {
    const scene = Scene.formed('abc');
    scene.dead.add('c');
    scene.send('remove', { hosts: ['c'] });
    scene.run('remove c');
    expect(scene.cluster.step.action.wasUp).toBe(true);
  });
});
