import { expect, test } from 'vitest';
import { withEndpointsChange } from '../../../../shared/domain/engine/endpoints-change.ts';
import { Fleet } from '../../../../shared/domain/model/fleet.ts';
import { clusterView } from '../../../../shared/domain/views/cluster.ts';
import { Scene } from '../../../support/scene.ts';

const url = (host: string) => `https://10.0.0.${host.charCodeAt(0) - 96}:2379`;
const urls = (hosts: string) => [...hosts].map(url);

/** Folds a scene's log again, with each decision as the controller would append it. */
function replay({ log }: Scene) {
  const fleet = new Fleet();
  const changes = [];
  for (const entry of log) {
    let message = JSON.parse(entry.body);
    if (message.type === 'cluster.decision')
      message = withEndpointsChange(fleet.clusters.get('prod'), message, entry.seq);
    changes.push(...(message.events ?? []).filter(({ type }) => type === 'endpoints.changed'));
    fleet.apply({ ...entry, body: JSON.stringify(message) });
  }
  return { changes, cluster: fleet.clusters.get('prod') };
}

test('a replacement records the new voter and then the old one, and changes no state', () => {
  const scene = Scene.formed('abc');
  scene.send('replace', { old: 'a', new: 'd' });
  scene.run();
  const { changes, cluster } = replay(scene);
  expect(changes).toMatchObject([
    { endpoints: urls('abc'), added: urls('abc'), removed: [] },
    { endpoints: urls('abcd'), added: urls('d'), removed: [] },
    { endpoints: urls('bcd'), added: [], removed: urls('a') },
  ]);
  expect(changes.at(-1).endpoints).toEqual(clusterView(scene.assessment).endpoints);
  expect(cluster).toEqual(scene.cluster);
});

test('a witness is no endpoint, and a destroyed cluster has none', () => {
  const scene = Scene.formed('abc', undefined, { witnesses: ['c'] });
  scene.send('destroy', { confirm: scene.cluster.incarnation });
  expect(replay(scene).changes.map(({ endpoints }) => endpoints)).toEqual([urls('ab'), []]);
});

test('a new address is a change, and a member that is down or drained is none', () => {
  const scene = Scene.formed('abc');
  scene.powerOff('a').run();
  scene.powerOn('a').run();
  scene.sendToHost('b', 'drain');
  scene.run();
  expect(replay(scene).changes).toHaveLength(1);
  scene.boot('c', '10.0.0.26');
  scene.run();
  expect(replay(scene).changes.slice(1)).toMatchObject([{ added: urls('z'), removed: urls('c') }]);
});
