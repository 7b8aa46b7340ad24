import fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  arrangeSeats,
  listProblems,
  pickMainReason,
} from '../../../../services/projector/dashboard/page/model/cluster.ts';
import {
  applyUpdate,
  filterFleet,
  headline,
} from '../../../../services/projector/dashboard/page/model/fleet.ts';
import { Health } from '../../../../shared/contracts/events.ts';
import { clusterView } from '../../../../shared/domain/views/cluster.ts';
import { forAll } from '../../../support/property.ts';
import { Scene } from '../../../support/scene.ts';

const viewOf = (scene: Scene) => clusterView(scene.assessment);
const WHOLE = { ...viewOf(Scene.formed('abc')), warnings: [] };
const REASON = { code: 'disk-low', message: 'a is low on disk', hint: '' };
const NONE_GONE = { clusters: [], hosts: [] };

const cluster = (name: string, health = 'healthy', more = {}) => ({ ...WHOLE, name, health, ...more });
const host = (name: string, more = {}) => ({
  ...{ name, online: true, drained: false, address: '10.0.0.1', clusters: [], warnings: [] },
  ...more,
});
const fleetOf = (clusters, hosts = []) =>
  applyUpdate(undefined, { full: true, clusters, hosts, gone: NONE_GONE } as never);
const names = (views) => views.map(({ name }) => name);

test('the worst come first, and equals go by name', () => {
  const clusters = [
    cluster('z', 'unavailable'),
    cluster('y', 'unknown'),
    cluster('x', 'degraded', { failureTolerance: 0 }),
    cluster('w', 'degraded', { failureTolerance: 1 }),
    cluster('v', 'forming'),
    cluster('u', 'healthy', { operations: [{ state: 'blocked' }] }),
    cluster('t', 'healthy', { warnings: [REASON] }),
    cluster('s', 'healthy', { operations: [{ state: 'running' }] }),
    cluster('r2'),
    cluster('r10'),
  ];
  const hosts = [host('d', { online: false }), host('c', { warnings: [REASON] }), host('a')];
  expect(fleetOf(clusters.toReversed(), hosts.toReversed())).toEqual({ clusters, hosts });
});

test('any run of updates leaves what one full update would', () => {
  const change = fc.tuple(fc.constantFrom(...'abcdef'), fc.option(fc.constantFrom(...Health.options)));
  forAll(fc.array(fc.uniqueArray(change, { selector: ([name]) => name })), (updates) => {
    const truth = new Map();
    let fleet = fleetOf([]);
    for (const changes of updates) {
      const clusters = changes.flatMap(([name, health]) => (health ? cluster(name, health) : []));
      const gone = changes.flatMap(([name, health]) => (health ? [] : name));
      for (const view of clusters) truth.set(view.name, view);
      for (const name of gone) truth.delete(name);
      fleet = applyUpdate(fleet, {
        full: false,
        clusters,
        hosts: [],
        gone: { clusters: gone, hosts: [] },
      } as never);
    }
    expect(fleet).toEqual(fleetOf([...truth.values()]));
    expect(applyUpdate(fleet, { full: true, ...NONE_GONE, gone: NONE_GONE } as never)).toEqual(fleetOf([]));
  });
});

test.for([
  [[], 'No clusters yet'],
  [['healthy'], 'c0 is healthy'],
  [['healthy', 'healthy'], 'Both clusters are healthy'],
  [['healthy', 'healthy', 'healthy'], 'All 3 clusters are healthy'],
  [['healthy', 'degraded', 'degraded'], '2 of 3 clusters are degraded'],
  [['degraded', 'degraded', 'unavailable'], 'c2 is unavailable'],
  [['healthy', 'unknown'], 'c1 is in an unknown state'],
] as const)('the headline of %j is "%s"', ([healths, title]) => {
  expect(headline(fleetOf(healths.map((health, n) => cluster(`c${n}`, health)))).title).toBe(title);
});

test('a healthy fleet still owns up to blocked operations and offline hosts', () => {
  const blocked = cluster('prod', 'healthy', { operations: [{ state: 'blocked' }] });
  expect(headline(fleetOf([blocked], [host('a', { online: false })])).more).toBe(
    '1 cluster has a blocked operation and 1 host is offline.',
  );
});

test('a search takes parts of names, whole states, and the hosts of a cluster', () => {
  const fleet = fleetOf(
    [cluster('prod', 'degraded'), cluster('preview', 'healthy', { members: [{ host: 'db-7' }] })],
    [host('db-7', { clusters: ['preview'] }), host('db-8', { online: false })],
  );
  const search = (text: string) => Object.values(filterFleet(fleet, text)).flatMap(names);
  expect(search(' PR ')).toEqual(['prod', 'preview', 'db-7']);
  expect(search('pr degraded')).toEqual(['prod']);
  expect(search('db-7')).toEqual(['preview', 'db-7']);
  expect(search('offline')).toEqual(['db-8']);
  expect(search('.*')).toEqual([]);
});

test('a host’s link and a state’s button find no name that merely contains theirs', () => {
  const fleet = fleetOf(
    [
      cluster('one', 'degraded', { members: [{ host: 'node1' }] }),
      cluster('node1-degraded', 'healthy', { members: [{ host: 'node10' }] }),
    ],
    [host('node1', { clusters: ['one'] }), host('node10', { clusters: ['node1-degraded'] })],
  );
  const search = (text: string) => Object.values(filterFleet(fleet, text)).flatMap(names);
  expect(search('host:node1')).toEqual(['one', 'node1']);
  expect(search('is:degraded')).toEqual(['one']);
});

test('a search finds what is in a zone, and the spares', () => {
  const fleet = fleetOf(
    [
      cluster('one', 'healthy', { members: [{ host: 'a', zone: 'rack-1' }] }),
      cluster('two', 'healthy', { members: [{ host: 'b', zone: 'rack-10' }] }),
    ],
    [host('a', { zone: 'rack-1' }), host('b', { zone: 'rack-10', spare: true }), host('c', { zone: null })],
  );
  const search = (text: string) => Object.values(filterFleet(fleet, text)).flatMap(names);
  expect(search('zone:rack-1')).toEqual(['one', 'a']);
  expect(search('rack-1')).toEqual(['one', 'two', 'a', 'b']);
  expect(search('is:spare online')).toEqual(['b']);
});

test('the seats reach the line exactly while writes work', () => {
  for (const down of ['', 'a', 'ae', 'abe']) {
    const view = viewOf(Scene.formed('abcde').powerOff(down));
    const { voters, needed } = arrangeSeats(view);
    expect(voters[needed - 1].health === 'up', down).toBe(view.available);
  }
  expect(arrangeSeats({ ...WHOLE, warnings: [{ ...REASON, code: 'drift-foreign-member' }] }).needed).toBe(
    undefined,
  );
});

test('the reason that is shown is the cause, and not a member that suffers from it', () => {
  const view = viewOf(Scene.formed('abc').powerOff('bc'));
  expect(view.members[0].reason).toMatchObject({ host: 'a' });
  expect(pickMainReason(view)).toMatchObject({ host: 'b', code: 'member-unreachable' });
});

test('what an operation waits for is not said again as a fault', () => {
  const scene = Scene.formed('abc');
  scene.send('add', { hosts: ['z'], awaitHosts: true });
  scene.run();
  const view = viewOf(scene);
  expect(view.operation.waitingFor).toContainEqual(view.members.at(-1).reason);
  expect(listProblems(view).faults).toEqual([]);
  expect(listProblems({ ...view, operations: [] }).faults).toMatchObject([{ code: 'host-awaited' }]);
});
