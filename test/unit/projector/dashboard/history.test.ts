import fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  loadAround,
  withNewer,
  withOlder,
} from '../../../../services/projector/dashboard/page/model/excerpt.ts';
import { groupByEntry } from '../../../../services/projector/dashboard/page/model/history.ts';
import { flattenEntry } from '../../../../shared/contracts/log.ts';
import { Scene } from '../../../support/scene.ts';
import { serveScene } from '../../../support/served-scene.ts';

const eventsOf = (scene: Scene) => scene.log.flatMap(flattenEntry).filter((event) => 'cluster' in event);

function churn(scene: Scene, rounds: number) {
  for (let turn = 0; turn < 2 * rounds; turn++) {
    scene.send(turn % 2 ? 'remove' : 'add', { hosts: ['d'] });
    scene.run();
  }
  return scene;
}

/** Reads short pages from a real projector, as the page does over HTTP. */
async function pagesOf(scene: Scene) {
  const { history, sync } = await serveScene(scene);
  const read = (query) =>
    history.page({ cluster: 'prod', limit: 12, ...('order' in query ? { before: Infinity } : query) });
  return { read, sync };
}

test('the history is newest first, leads with who asked, and keeps bookkeeping for those who want it', () => {
  const scene = Scene.formed('a');
  scene.send('add', { hosts: ['b'], by: 'alice' });
  scene.run();
  const events = eventsOf(scene);
  const headings = groupByEntry(events, false).map(({ lines: [{ text, by }] }) =>
    [text, by].join(' ').trim(),
  );
  expect(headings.slice(0, 6)).toEqual([
    'add is done',
    'b is a voter',
    'b is a learner',
    'b started',
    'b accepted its assignment',
    'add alice',
  ]);
  expect(groupByEntry(events, true).flatMap(({ lines }) => lines)).toHaveLength(events.length);

  const { seq } = events.find(({ type }) => type === 'step.opened');
  expect(groupByEntry(events, false).map((it) => it.seq)).not.toContain(seq);
  expect(groupByEntry(events, false, seq).map((it) => it.seq)).toContain(seq);
});

test('an event of a newer Quorate is shown unasked, by its type, its host and its reason', () => {
  const events = eventsOf(Scene.formed('a'));
  const reason = { code: 'new-code', message: 'its data differs', hint: '' };
  const lineFor = (event, all = false) => groupByEntry([event], all)[0]?.lines[0];
  expect(lineFor({ ...events[0], type: 'cluster.painted', reason: null })).toEqual({
    text: 'Cluster: painted',
  });
  for (const event of [events[0], events.find(({ type }) => type === 'member.voter')])
    expect(lineFor({ ...event, type: 'member.set-aside', host: 'a', reason })).toEqual({
      text: 'Member: set aside (a)',
      detail: 'its data differs',
    });
  const step = { action: { kind: 'repaint', host: 'a' } };
  expect(lineFor({ ...events[0], type: 'step.opened', step }, true).text).toBe('Step: repaint a');
});

test('an automatic act is described with its reason, which its operation does not repeat', () => {
  const [event] = eventsOf(Scene.formed('a'));
  const reason = { code: 'out-of-space', message: 'prod is full', hint: '' };
  const acted = (more) => ({ ...event, type: 'autopilot.acted', operation: '1', reason, ...more });
  const opened = { ...event, type: 'operation.opened', operation: '1', kind: 'defrag', cause: reason };
  const linesOf = (...events) =>
    groupByEntry(events, false)[0].lines.map(({ text, detail }) => [text, detail]);
  expect(linesOf(acted({ act: 'clear-nospace', revision: 41 }), opened)).toEqual([
    ['defrag', undefined],
    ['Autopilot: Defragment, and clear the NOSPACE alarm, after compacting to revision 41', 'prod is full'],
  ]);
  expect(linesOf(acted({ act: 'move-leader', host: 'a', to: 'b' }))[0][0]).toBe(
    'Autopilot: Move leadership from a to b',
  );
  expect(linesOf(acted({ act: 'repaint-host' }))).toEqual([['Autopilot: Repaint host', 'prod is full']]);
});

test('however the reader jumps and pages, the excerpt has no gap and no repeat, and knows what it lacks', async () => {
  const scene = churn(Scene.formed('abc'), 3);
  const { read } = await pagesOf(scene);
  const all = eventsOf(scene);
  const move = fc.oneof(
    fc.constantFrom('older', 'newer', 'now'),
    fc.constantFrom(...all.map(({ seq }) => seq)),
  );
  for (const moves of fc.sample(fc.array(move, { minLength: 8 }), { seed: 2379, numRuns: 12 })) {
    let held = await loadAround(undefined, undefined, read);
    for (const move of moves) {
      if (typeof move === 'number') {
        held = await loadAround(held, move, read);
        expect(held.events.map(({ seq }) => seq)).toContain(move);
      } else if (move === 'now') {
        held = await loadAround(held, undefined, read);
        expect(held.hasNewer).toBe(false);
      } else held = await (move === 'older' ? withOlder : withNewer)(held, read);

      const ids = all.map(({ id }) => id);
      const from = ids.indexOf(held.events[0].id);
      const to = from + held.events.length;
      expect(held.events.map(({ id }) => id)).toEqual(ids.slice(from, to));
      expect(held).toMatchObject({ hasOlder: from > 0, hasNewer: to < all.length });
    }
  }
});

test('an excerpt catches up with many new events, and starts afresh on another log', async () => {
  const scene = Scene.formed('abc');
  const { read, sync } = await pagesOf(scene);
  const held = await loadAround(undefined, undefined, read);
  expect(await loadAround(held, undefined, read)).toBe(held);
  churn(scene, 2);
  await sync();
  const later = await loadAround(held, undefined, read);
  expect(later.events.at(-1)).toEqual(eventsOf(scene).at(-1));

  const other = Scene.formed('e');
  const { events } = await loadAround(later, undefined, (await pagesOf(other)).read);
  expect(events).toEqual(eventsOf(other).slice(-events.length));
});
