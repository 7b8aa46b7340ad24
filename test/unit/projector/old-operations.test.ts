import { expect, test } from 'vitest';
import { History } from '../../../services/projector/history/history.ts';
import { findOperation } from '../../../services/projector/lookups.ts';
import { createMatcher } from '../../sim/fakes/broker.ts';
import { Scene } from '../../support/scene.ts';

function historyOf(scene: Scene) {
  const on = (filter: string) => scene.log.filter(({ subject }) => createMatcher(filter)(subject));
  const log = {
    get: async ({ seq, subject }) => (subject ? on(subject).at(-1) : scene.log[seq - 1]),
    async *read(fromSeq, _, filter) {
      yield on(filter).filter(({ seq }) => seq >= fromSeq);
    },
  };
  const stateCache = { fleet: scene.fleet, input: () => scene.context.input };
  return new History(log, stateCache, new AbortController().signal);
}

function toggle(scene: Scene) {
  const { paused } = scene.cluster;
  return scene.send(paused ? 'resume' : 'pause').operation;
}

test('an operation is found while the entry that packs it away arrives', async () => {
  const scene = Scene.formed('a', 'a');
  const history = historyOf(scene);
  const id = toggle(scene);
  const answers = [];
  // Each query is under way as the next decision is folded.
  for (let turn = 0; turn < 20; turn++) {
    const answer = findOperation(id, scene.context.input, history);
    toggle(scene);
    answers.push((await answer).data?.state ?? (await answer).error.code);
  }
  expect(scene.fleet.clustersWithOperation(id)).toEqual([]);
  expect(new Set(answers)).toEqual(new Set(['done']));
});

test('one reader of past views leaves another its own', async () => {
  const scene = Scene.formed('a', 'a');
  const history = historyOf(scene);
  const order: string[] = [];
  const read = async (reader: string) => {
    const answer = await history.clusterAt('prod', scene.log.length, reader);
    order.push(`${reader}: ${answer.error?.code ?? 'ok'}`);
  };
  await Promise.all([...Array.from({ length: 70 }, () => read('vera')), read('olga')]);
  expect(order.filter((it) => it === 'vera: busy')).toHaveLength(6);
  expect(order.filter((it) => it !== 'vera: busy').slice(0, 3)).toContain('olga: ok');
});
