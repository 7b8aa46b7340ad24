import fc from 'fast-check';
import { expect, test } from 'vitest';
import { PastClusterView } from '../../../shared/contracts/queries.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { newDecision } from '../../../shared/domain/engine/decision.ts';
import { Fleet } from '../../../shared/domain/model/fleet.ts';
import { countUpTo } from '../../../shared/runtime/sorted.ts';
import { call } from '../../support/http.ts';
import { forAll } from '../../support/property.ts';
import { Scene } from '../../support/scene.ts';
import { serveScene } from '../../support/served-scene.ts';

const minute = (n: number) => new Date(Date.UTC(2030, 0, 1, 0, n)).toISOString();

function logVerdict(scene: Scene, health: string, at = minute(0)) {
  const events = [{ type: 'cluster.health-changed', health, summary: `prod is ${health}.` }];
  const decision = newDecision('prod', scene.cluster, events, { by: 'quorate' }, scene.context);
  scene.append(subjects.decision('prod'), { ...decision, at });
  return scene.log.length;
}

test('at every point of a long life, the past view is what a fold of the whole log gives', async () => {
  const scene = Scene.formed('abc');
  for (let round = 0; round < 12; round++) {
    for (const verb of ['add', 'remove']) {
      scene.send(verb, { hosts: ['d'] });
      scene.run();
    }
    logVerdict(scene, round % 2 ? 'healthy' : 'degraded');
    // Neither of these counts: the first is from an agent that does not hold the name.
    scene.announce('a', scene.cluster.members[0].incarnation, 'failed', { agent: 'impostor' });
    scene.append(subjects.decision('prod'), 'junk');
  }
  scene.send('destroy', { confirm: scene.cluster.incarnation });
  scene.run();
  scene.send('form', { hosts: ['e'] });
  scene.run();
  expect(scene.log.length).toBeGreaterThan(220);

  const { history } = await serveScene(scene);
  const fleet = new Fleet();
  const summaries = new Set<string>();
  for (const entry of scene.log) {
    fleet.apply(entry);
    const then = fleet.clusters.get('prod');
    const { data, error } = await history.clusterAt('prod', entry.seq);
    if (!then) {
      expect(error.code).toBe('before-cluster');
      continue;
    }
    summaries.add(data.summary);
    expect(PastClusterView.parse(data)).toMatchObject({
      past: { seq: then.seq },
      incarnation: then.incarnation,
      health: then.destroyed ? 'unavailable' : then.health,
      members: then.members.map(({ host, stage }) => ({ host, stage, health: 'unknown' })),
      operations: then.open.map(({ id }) => ({ id, state: 'running', waitingFor: [] })),
      ...{ leader: null, failureTolerance: null, warnings: [] },
    });
  }
  expect([...summaries]).toEqual(
    expect.arrayContaining(['prod is forming.', 'prod is degraded.', 'prod has been destroyed.']),
  );
});

test('a member that was blocked has the reason that it logged, and a silent one is blamed for nothing', async () => {
  const scene = new Scene();
  scene.send('form', { hosts: [...'abc'] });
  const reason = { code: 'volume-missing', message: '/data is not mounted', hint: 'Mount it.' };
  scene.announce('b', scene.cluster.members[1].incarnation, 'blocked', { reason });
  const at = scene.log.length;
  scene.run();
  const { ask } = await serveScene(scene);
  const { data } = await ask(subjects.queryCluster('PROD'), { at });
  expect(data).toMatchObject({
    health: 'forming',
    settled: false,
    operation: { kind: 'form', state: 'blocked' },
  });
  expect(data.members.map((member) => member.reason)).toEqual([undefined, reason, undefined]);
  expect((await ask(subjects.queryHosts, { at })).error.message).toContain('unknown field "at"');
  expect((await ask(subjects.queryCluster('other'), { at })).error.code).toBe('unknown-cluster');
});

test("a time finds its point by the controller's clock, wherever a host's is", async () => {
  const scene = Scene.formed('abc');
  const announce = (at: string) => {
    scene.announce('a', scene.cluster.members[0].incarnation, 'voter', { at });
    return scene.log.length;
  };
  const degraded = logVerdict(scene, 'degraded', minute(10));
  const onTime = announce(minute(12));
  announce(minute(600));
  logVerdict(scene, 'unavailable', minute(20));
  const behind = announce(minute(-600));
  const { url } = await serveScene(scene);
  const at = async (time: string) => (await call(`${url}/v1/clusters/prod?at=${time}`)).body;

  expect(await at(minute(10))).toMatchObject({
    available: true,
    past: { seq: degraded, verdictAt: minute(10) },
  });
  expect(await at(minute(19))).toMatchObject({ health: 'degraded', past: { seq: onTime, at: minute(12) } });
  expect(await at('2030-01-01T02:21:00+02:00')).toMatchObject({ available: false, past: { seq: behind } });
  expect((await at(minute(-1))).error.code).toBe('before-cluster');
});

test('after a cluster’s first past view each reads a bounded part of the log, and only so many are folded at once', async () => {
  const scene = Scene.formed('abc');
  for (let n = 0; n < 3000; n++) scene.announce('a', scene.cluster.members[0].incarnation, 'voter');
  const { history, state } = await serveScene(scene);
  await history.clusterAt('prod', 1500);
  Object.assign(state, { gets: 0, read: 0 });
  expect((await history.clusterAt('prod', 2500)).data.past.seq).toBe(2500);
  expect(state.gets + state.read).toBeLessThanOrEqual(101);

  const answers = await Promise.all(Array.from({ length: 70 }, () => history.clusterAt('prod', 10)));
  expect(answers.flatMap(({ error }) => error?.code ?? [])).toEqual(Array(6).fill('busy'));
  expect((await history.clusterAt('prod', 10)).ok).toBe(true);
});

test('countUpTo agrees with a filter', () =>
  forAll(fc.tuple(fc.array(fc.nat(20)), fc.nat(21)), ([values, limit]) =>
    expect(
      countUpTo(
        values.toSorted((a, b) => a - b),
        limit,
      ),
    ).toBe(values.filter((it) => it <= limit).length),
  ));
