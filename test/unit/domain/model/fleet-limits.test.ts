import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { allHosts, pageOfHosts } from '../../../../services/projector/lists.ts';
import { LIMITS } from '../../../../shared/contracts/limits.ts';
import { subjects } from '../../../../shared/contracts/subjects.ts';
import { registerHost } from '../../../../shared/domain/hosts/register.ts';
import { Reports } from '../../../../shared/domain/model/reports.ts';
import { RateLimiter } from '../../../../shared/runtime/rate.ts';
import { forAll } from '../../../support/property.ts';
import { Scene } from '../../../support/scene.ts';
import { serveScene } from '../../../support/served-scene.ts';

function limiterOf(rate) {
  const seen = { now: 0, excesses: [] as string[] };
  const limiter = new RateLimiter(rate, { now: () => seen.now }, (key) => seen.excesses.push(key));
  const admitted = (key: string, times: number) =>
    Array.from({ length: times }).filter(() => limiter.admits(key)).length;
  return { seen, admitted };
}

/** Copies the scene's first entry of a map of the fleet under new names, until it has this many. */
function fill(map: Map<string, object>, size: number) {
  const [first] = map.values();
  while (map.size < size) map.set(`n${map.size}`, { ...first, name: `n${map.size}` });
}

describe('a rate', () => {
  test('admits a burst, then its pace, and tells of a flood once', () => {
    const { seen, admitted } = limiterOf({ perSecond: 20, burst: 100 });
    expect(admitted('wild', 1000)).toBe(100);
    expect(admitted('tame', 100)).toBe(100);
    seen.now += 1000;
    expect(admitted('wild', 1000)).toBe(20);
    expect(seen.excesses).toEqual(['wild']);
    seen.now += 3_600_000;
    expect(admitted('wild', 1000)).toBe(100);
  });

  test('is never exceeded, and takes nothing from a key that keeps to it', () => {
    const floods = fc.array(fc.record({ afterMs: fc.integer({ min: 100, max: 40_000 }), size: fc.nat(80) }));
    forAll(floods, (waves) => {
      const { seen, admitted } = limiterOf({ perSecond: 10, burst: 30 });
      let total = 0;
      for (const { afterMs, size } of waves) {
        seen.now += afterMs;
        const now = admitted('wild', size);
        total += now;
        expect(now).toBeLessThanOrEqual(30);
        expect(total).toBeLessThanOrEqual(31 + seen.now / 100);
        expect(admitted('tame', 1)).toBe(1);
      }
    });
  });
});

describe('a list in pages', () => {
  test('has every view once, in order, whatever the limit', () => {
    const { input } = new Scene('edcbagfh').context;
    forAll(fc.integer({ min: 1, max: 10 }), (limit) => {
      const pages = [pageOfHosts(input, { limit })];
      while (pages.at(-1).next) pages.push(pageOfHosts(input, { limit, after: pages.at(-1).next }));
      expect(pages).toHaveLength(Math.ceil(8 / limit));
      expect(pages.flatMap(({ data }) => data)).toEqual(allHosts(input));
    });
  });

  test('ends a page early that would grow large', () => {
    const scene = new Scene('a');
    scene.fleet.hosts.get('a').address = 'long.'.repeat(200);
    fill(scene.fleet.hosts, 1000);
    const { data, next } = pageOfHosts(scene.context.input, { limit: LIMITS.pageViews });
    expect(next).toBe(data.at(-1).name);
    expect(JSON.stringify(data).length / LIMITS.pageBytes).toBeCloseTo(1, 1);
  });

  test('is asked for with limit and after', async () => {
    const { ask } = await serveScene(Scene.formed('abc'));
    expect(await ask(subjects.queryHosts, { limit: 2, after: 'a' })).toMatchObject({
      data: [{ name: 'b' }, { name: 'c' }],
      next: 'c',
    });
    expect(await ask(subjects.queryClusters, { limit: 1 })).not.toHaveProperty('next');
    expect((await ask(subjects.queryClusters, { limit: 1001 })).error.message).toContain('limit');
  });
});

describe('a full fleet', () => {
  test('refuses one more cluster, until one is destroyed', () => {
    const scene = Scene.formed('a');
    const { clusters } = scene.fleet;
    fill(clusters, LIMITS.clusters + 1);
    clusters.delete('prod');
    const form = () => scene.send('form', { hosts: ['b'], dryRun: true });
    expect(form().error).toMatchObject({
      code: 'too-many-clusters',
      message: expect.stringContaining('1024'),
    });
    clusters.get('n1').destroyed = true;
    expect(form().error).toBeUndefined();
  });

  test('turns one more host away, and still lets a known one move', () => {
    const scene = new Scene('a');
    const report = scene.reportOf('a');
    fill(scene.fleet.hosts, LIMITS.hosts);
    expect(registerHost({ ...report, host: 'z', agent: 'new' }, scene.context).error.code).toBe(
      'too-many-hosts',
    );
    scene.boot('a', '10.9.9.9');
    expect(scene.fleet.hosts.get('a').address).toBe('10.9.9.9');
  });
});

test('a report is news unless only what moves all the time has moved', () => {
  const scene = Scene.formed('abc');
  const reports = new Reports();
  const hear = (number: number) =>
    reports.record({ ...scene.reportOf('a'), number, wallMs: number }, 0, new Date(0));
  expect([hear(1), hear(3), hear(2)]).toEqual(['news', 'heartbeat', 'overtaken']);
  scene.powerOff('b');
  expect([hear(4), hear(5)]).toEqual(['news', 'heartbeat']);
});
