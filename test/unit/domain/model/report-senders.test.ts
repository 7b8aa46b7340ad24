import { describe, expect, onTestFinished, test } from 'vitest';
import { pageOfHosts } from '../../../../services/projector/lists.ts';
import { LIMITS } from '../../../../shared/contracts/limits.ts';
import { subjects } from '../../../../shared/contracts/subjects.ts';
import { newAbortController } from '../../../../shared/runtime/abort.ts';
import { sleep, systemClock } from '../../../../shared/runtime/clock.ts';
import { systemRandom } from '../../../../shared/runtime/random.ts';
import { StateCache } from '../../../../shared/state/state-cache.ts';
import { Scene } from '../../../support/scene.ts';

/** Starts a state cache of a scene, with a report from every host. `answerOf` returns a host's answer to a probe. */
async function startStateCache(scene: Scene, answerOf = (host: string): object => scene.reportOf(host)) {
  const stop = newAbortController();
  const handlers = new Map();
  const warnings: string[] = [];
  let number = 0;
  const hear = (host: string, changes = {}, more = {}) =>
    handlers.get(subjects.report('*'))({
      subject: subjects.report(host),
      body: JSON.stringify({ ...scene.reportOf(host), number: ++number, ...changes }),
      ...more,
    });
  const bus = {
    onConnect: () => () => undefined,
    publish: () => [...scene.fleet.hosts.keys()].map((host) => hear(host)),
    subscribe: (subject, handler) => handlers.set(subject, handler) && (() => undefined),
    request: async (subject) => JSON.stringify(answerOf(subject.split('.')[2])),
    log: {
      lastSeq: async () => scene.log.length,
      async *read(_, signal) {
        yield scene.log;
        await sleep(systemClock, Infinity, signal);
      },
    },
  };
  const log = { info: () => undefined, warn: (_, text) => warnings.push(text) };
  const clock = { ...systemClock, now: () => 0 };
  const stateCache = new StateCache(bus, { clock, random: systemRandom, log, signal: stop.signal });
  const running = stateCache.run();
  onTestFinished(() => stop.abort() ?? running);
  await stateCache.reach(scene.log.length);
  const heardAfter = async (hosts: string[]) => {
    const world = stateCache.input(await stateCache.probe('prod', hosts));
    return [...scene.fleet.hosts.keys()].filter((host) => world.host(host).presence === 'online');
  };
  return { mirror: stateCache, hear, warnings, heardAfter };
}

describe('the answer to a probe', () => {
  const scene = Scene.formed('abc');
  const holding = (holder: string) => {
    const report = scene.reportOf('a');
    const assignment = scene.assignments().find(({ host }) => host === holder);
    return { ...report, members: [{ ...report.members[0], assignment }] };
  };

  test('counts for the host that was asked', async () => {
    const { heardAfter } = await startStateCache(scene, () => holding('a'));
    expect(await heardAfter(['a'])).toEqual(['a']);
  });

  test.for([
    ['names another host', () => scene.reportOf('b')],
    ['is from another run of the agent', () => ({ ...scene.reportOf('a'), boot: 'other' })],
    ["holds another member's assignment", () => holding('b')],
  ] as const)('counts for nobody if it %s', async ([why, answer]) => {
    const { heardAfter, warnings } = await startStateCache(scene, answer);
    expect(await heardAfter(['a'])).toEqual([]);
    expect(warnings).toEqual([expect.stringContaining(why)]);
  });
});

describe("one host's reports", () => {
  const long = 'x'.repeat(900_000);
  const scene = Scene.formed('abc');
  const [member] = scene.reportOf('a').members;

  test.for([
    ['versions', { etcdVersions: [long] }],
    ['a warning', { members: [{ ...member, warnings: [{ code: 'c', message: long, hint: '' }] }] }],
    ['clusters', { members: Array.from({ length: 1100 }, (_, n) => ({ ...member, cluster: `c${n}` })) }],
  ] as const)('cannot swell the views with %s', async ([_, changes]) => {
    const { mirror: stateCache, hear, warnings } = await startStateCache(scene);
    const before = stateCache.input().host('a').report;
    hear('a', changes);
    expect(stateCache.input().host('a').report).toBe(before);
    expect(warnings).toEqual([expect.stringContaining('ignored a report')]);
  });

  test('are read only up to a volume, which leaves the others theirs', async () => {
    const { mirror: stateCache, hear } = await startStateCache(scene);
    for (let sent = 0; sent <= LIMITS.reportVolume.burst; sent += long.length) hear('a', { padding: long });
    for (const host of 'ab') hear(host, { etcdVersions: ['9.9.9'] });
    expect([...'ab'].map((host) => stateCache.input().host(host).report.etcdVersions[0] === '9.9.9')).toEqual(
      [false, true],
    );
  });

  test('cannot fill the log of the server', async () => {
    const { hear, warnings } = await startStateCache(scene);
    for (let sent = 0; sent < 500; sent++) hear('a', { host: 'b' });
    expect(warnings).toHaveLength(11);
  });

  test('are answered if they ask, so that the bus need not remember them', async () => {
    const { hear } = await startStateCache(scene);
    const replies = [];
    hear('a', {}, { caller: { role: 'host', name: 'a' }, reply: (it) => replies.push(it) });
    expect(replies).toEqual([{ ok: true }]);
  });
});

test('a large view gets a page of its own', () => {
  const scene = new Scene('abc');
  scene.fleet.hosts.get('b').address = 'x'.repeat(LIMITS.pageBytes);
  const nextAfter = (after?: string) => pageOfHosts(scene.context.input, { limit: 10, after }).next;
  expect([nextAfter(), nextAfter('a'), nextAfter('b')]).toEqual(['a', 'b', undefined]);
});
