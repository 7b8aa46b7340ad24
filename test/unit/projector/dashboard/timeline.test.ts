import fc from 'fast-check';
import { expect, test } from 'vitest';
import { findAnchors } from '../../../../services/projector/dashboard/page/model/clocks.ts';
import { splitEpisodes } from '../../../../services/projector/dashboard/page/model/episodes.ts';
import { layOut } from '../../../../services/projector/dashboard/page/model/lanes.ts';
import { flattenEntry } from '../../../../shared/contracts/log.ts';
import { MaintenanceScene, snapshotNamed } from '../../../support/maintenance-scene.ts';
import { forAll } from '../../../support/property.ts';
import { Scene } from '../../../support/scene.ts';

const START = Date.UTC(2030, 0, 1);
const second = (n: number) => new Date(START + n * 1000).toISOString();
const eventsOf = (scene: Scene) => scene.log.flatMap(flattenEntry).filter((event) => 'cluster' in event);

/** Each episode as a line: its operations, then each lane's stages. */
const outline = (scene: Scene) =>
  splitEpisodes(eventsOf(scene)).map((episode) => {
    const { lanes } = layOut(episode, [], []);
    const stages = lanes.map(({ host, spans }) => `${host} ${spans.map(({ stage }) => stage).join('>')}`);
    return `${episode.causes.map(({ kind }) => kind)}: ${stages.join(', ')}`;
  });

/** The formation of a, b and c, asked for at second 0, with moves such as `a started 1.5`. */
function forming(moves: string[], nowS: number) {
  const scene = new Scene();
  scene.send('form', { hosts: [...'abc'] });
  for (const [host, stage, at] of moves.map((move) => move.split(' '))) {
    const { incarnation } = scene.cluster.members.find((it) => it.host === host);
    scene.announce(host, incarnation, stage, { at: second(Number(at)) });
  }
  const events = eventsOf(scene);
  const layout = layOut(splitEpisodes(events)[0], findAnchors(events), [], START + nowS * 1000);
  return { ...layout, slow: layout.lanes.filter(({ slow }) => slow).map(({ host }) => host) };
}

test('each operation that moves members is an episode, with the bystanders beside them', () => {
  const scene = Scene.formed('ab');
  for (const [verb, host] of [
    ['add', 'c'],
    ['remove', 'a'],
  ]) {
    scene.send(verb, { hosts: [host] });
    scene.run();
  }
  expect(outline(scene)).toEqual([
    'form: a pending>accepted>started>voter, b pending>accepted>started>voter',
    'add: a voter, b voter, c pending>accepted>started>learner>voter',
    expect.stringMatching(/^remove: a voter\S*>removed, b voter, c voter$/),
  ]);
});

test('a crash is an episode of its own, which is open until the member votes again', () => {
  const scene = Scene.formed('abc');
  const last = () => splitEpisodes(eventsOf(scene)).at(-1);
  expect(last().open).toBe(false);
  scene.dead.add('c');
  scene.run();
  expect(last()).toMatchObject({ causes: [], open: true });
  scene.dead.clear();
  scene.run();
  expect(last().open).toBe(false);
  expect(outline(scene).at(-1)).toBe(': a voter, b voter, c voter>failed>voter');
});

test('a member’s event that is no stage opens no episode', () => {
  const events = eventsOf(Scene.formed('abc'));
  const voter = events.find(({ type }) => type === 'member.voter');
  expect(
    splitEpisodes([...events, { ...voter, id: 'new', seq: 999, type: 'member.painted' } as never]),
  ).toEqual(splitEpisodes(events));
});

test('a restore shows the old member of a host end, and its new one begin', () => {
  const scene = MaintenanceScene.formed('a');
  scene.sendWith(snapshotNamed('5a'), 'restore', { confirm: scene.cluster.incarnation, snapshot: '5a' });
  scene.run();
  expect(outline(scene).at(-1)).toBe('restore: a voter>removed, a pending>accepted>started>voter');
});

test('an earlier cluster of the same name has no part in the timeline', () => {
  const scene = Scene.formed('ab');
  scene.send('destroy', { confirm: scene.cluster.incarnation });
  scene.run();
  scene.send('form', { hosts: ['c'] });
  expect(outline(scene)).toEqual(['form: c pending']);
});

test('the member that keeps the others waiting is slow, and they are not', () => {
  const moves = ['a accepted 0.1', 'b accepted 0.1', 'c accepted 0.1', 'a started 0.5'];
  expect(forming(moves, 2).slow).toEqual([]);
  expect(forming(moves, 30)).toMatchObject({ slow: ['b', 'c'], lengthMs: 30_000 });
  expect(forming([...moves, 'b started 0.9'], 30).slow).toEqual(['c']);
});

test.for([-3600, 3600])('a clock that is off by %i s is corrected, and makes no member slow', (offS) => {
  const moves = ['a accepted 0.1', 'a started 1', 'b accepted 0.1', 'b started 1'];
  const { lanes, slow, lengthMs } = forming([...moves, `c accepted ${offS}`, `c started ${offS + 1}`], 5);
  expect({ slow, lengthMs }).toEqual({ slow: [], lengthMs: 5000 });
  expect(lanes.map(({ correctionMs }) => correctionMs)).toEqual([0, 0, -offS * 1000]);
  expect(lanes[2].spans[1]).toMatchObject({ stage: 'accepted', from: 0, to: 1000 });
});

test('whatever the clocks say and wherever the excerpt begins, lanes run forwards and stay on the chart', () => {
  const scene = Scene.formed('abc');
  scene.send('replace', { old: 'c', new: 'd' });
  scene.run();
  scene.dead.add('a');
  scene.run();
  const all = eventsOf(scene);
  const times = fc.array(fc.integer({ min: -1e5, max: 1e5 }), { minLength: 60, maxLength: 60 });
  forAll(fc.tuple(times, fc.nat(30), fc.option(fc.nat(1e5), { nil: undefined })), ([seconds, cut, nowS]) => {
    const events = all
      .filter(({ seq }) => seq > cut)
      .map((it) => ({ ...it, at: second(seconds[it.seq % 60]) }));
    const episodes = splitEpisodes(events);
    expect(episodes).not.toEqual([]);
    for (const episode of episodes) {
      const { lanes, lengthMs } = layOut(episode, findAnchors(events), [], nowS && START + nowS * 1000);
      expect(Number.isFinite(lengthMs)).toBe(true);
      for (const { spans } of lanes) {
        const edges = [0, ...spans.flatMap(({ from, to }) => [from, to]), lengthMs];
        expect(edges).toEqual(edges.toSorted((a, b) => a - b));
      }
    }
  });
});
