import { expect, test } from 'vitest';
import { LIMITS } from '../../../../shared/contracts/limits.ts';
import { subjects } from '../../../../shared/contracts/subjects.ts';
import { checkHalt } from '../../../../shared/domain/health/halt.ts';
import { operationView } from '../../../../shared/domain/views/operation.ts';
import { call } from '../../../support/http.ts';
import { MaintenanceScene } from '../../../support/maintenance-scene.ts';
import { Scene } from '../../../support/scene.ts';
import { serveScene } from '../../../support/served-scene.ts';

const verbOf = (turn: number) => (turn % 2 ? 'resume' : 'pause');

/** Gives the ids of that many operations, which each have the key `key-<turn>`. */
const toggle = (scene: Scene, turns: number, first = 0): string[] =>
  Array.from(
    { length: turns },
    (_, n) => scene.send(verbOf(first + n), { id: `key-${first + n}` }).operation,
  );

test('a cluster remembers its last 1,000 keys, and then stops growing', () => {
  const scene = Scene.formed('a', 'a');
  const operations = toggle(scene, 1100);
  const size = JSON.stringify(scene.cluster).length;
  const oldest = operations.length - LIMITS.remembered;
  for (const turn of [oldest, oldest + 1, 600, 1090, 1099]) {
    const repeat = scene.send(verbOf(turn), { id: `key-${turn}` });
    expect([repeat.operation, repeat.done, repeat.decision]).toEqual([operations[turn], true, undefined]);
    expect(scene.send(verbOf(turn + 1), { id: `key-${turn}` }).error.code).toBe('id-reused');
  }
  toggle(scene, 500, 1100);
  expect(JSON.stringify(scene.cluster).length).toBeLessThan(1.1 * size);
  // The schedule of snapshots counts from it.
  expect(scene.cluster.finished[0].kind).toBe('form');
});

test('an agent that holds a lost decision halts its cluster 200 decisions later too', () => {
  const scene = Scene.formed('a', 'a');
  toggle(scene, 100);
  const decision = scene.cluster.recentDecisions.at(-1);
  toggle(scene, 200, 100);
  const haltFor = (id: string) => {
    scene.overrides.set('a', { decision: { ...decision, id } });
    return checkHalt(scene.cluster, scene.context.input)?.code;
  };
  expect([haltFor(decision.id), haltFor('lost')]).toEqual([undefined, 'log-behind']);
});

test('an operation that is kept only as an idempotency record has the view that it had before', async () => {
  const scene = new MaintenanceScene('');
  for (const host of 'abc') scene.boot(host);
  const run = ({ operation }) => scene.run() && operation;
  run(scene.send('form', { hosts: [...'abc'] }));
  const round = () => [
    run(scene.send('snapshot-save')),
    run(scene.sendToHost('a', 'drain')),
    run(scene.sendToHost('a', 'undrain')),
  ];
  const ids = round();
  round();
  const before = ids.map((id) => operationView(id, scene.context.input));
  expect(before[0].snapshot).toBeDefined();
  toggle(scene, 20);
  expect(ids.flatMap((id) => scene.fleet.clustersWithOperation(id))).toEqual([]);

  const { ask, url } = await serveScene(scene);
  for (const [index, id] of ids.entries()) {
    expect((await ask(subjects.queryOperation(id), {})).data).toEqual(before[index]);
    expect((await call(`${url}/v1/operations/${id}`)).body).toEqual(before[index]);
  }
  expect((await ask(subjects.queryOperation('key-3'), {})).error.code).toBe('unknown-operation');
});

test('in a past view a stage counts if its machine had the name then', async () => {
  const scene = Scene.formed('abc');
  const fail = (agent: string) => {
    scene.announce('a', scene.cluster.members[0].incarnation, 'failed', { agent });
    return scene.log.length;
  };
  const [early, entitled] = [fail('next'), fail('agent-a')];
  const registered = JSON.parse(scene.log[0].body);
  scene.append(subjects.hostEvent('a'), { ...registered, id: 'again', number: 2, agent: 'next' });
  const [late, succeeded] = [fail('agent-a'), fail('next')];
  const { history } = await serveScene(scene);
  const changedAt = async (seq: number) => (await history.clusterAt('prod', seq)).data.past.seq;
  expect(await Promise.all([early, entitled, late, succeeded].map(changedAt))).toEqual([
    early - 1,
    entitled,
    entitled,
    succeeded,
  ]);
});
