import { describe, expect, test } from 'vitest';
import type { Observation } from '../../../../shared/contracts/report.ts';
import { clusterView } from '../../../../shared/domain/views/cluster.ts';
import { hostWarnings } from '../../../../shared/domain/views/warnings.ts';
import { findContradictions } from '../../../support/contradictions.ts';
import { findWarning, memberOn } from '../../../support/health.ts';
import { Scene } from '../../../support/scene.ts';

const LAPSED = { quorum: false, contactAgeMs: 9000, roster: undefined };
const SLOW_DISK = { code: 'slow-disk', message: 'the disk is slow', hint: 'Give it a faster one.' };
const THROTTLED = { code: 'cpu-throttled', message: 'etcd is short of CPU', hint: 'Lift the limit.' };
const progress = (entriesPerSecond: number, more = {}) => ({
  answeringMs: 60_000,
  entriesPerSecond,
  idleMs: 0,
  ...more,
});

/** A cluster that a leads, with helpers that change what its agents observe. */
function formed(more = {}) {
  const scene = Scene.formed('abc', 'abcd', more);
  const observed = (host: string) => scene.reportOf(host).members[0];
  const idOf = (host: string) => scene.listed.find(({ name }) => name === host).id;
  const observe = (host: string, change: Partial<Observation>) =>
    scene.overrides.set(host, { ...scene.overrides.get(host), ...change });
  function view() {
    const found = clusterView(scene.assessment);
    expect(findContradictions(found)).toEqual([]);
    return found;
  }
  return {
    scene,
    observe,
    view,
    status: (host: string, change: object) =>
      observe(host, { status: { ...observed(host).status, ...change } }),
    sight: (from: string, to: string, change: object) =>
      observe(from, {
        sightings: observed(from).sightings.map((it) => (it.id === idOf(to) ? { ...it, ...change } : it)),
      }),
    fail(from: string, to: string, cause: string, url = memberOn(view(), to).clientUrl) {
      observe(from, {
        clientFailures: [...(observed(from).clientFailures ?? []), { id: idOf(to), url, cause }],
      });
    },
  };
}
type Formed = ReturnType<typeof formed>;

describe('a member that new clients cannot reach', () => {
  test.for(['dropped', 'refused', 'unresolved', 'handshake', 'unanswered', 'stranger', 'constructor'])(
    'degrades its cluster, and stays up for the planner: %s',
    (cause) => {
      const { scene, fail, view } = formed();
      fail('a', 'c', cause);
      expect(view()).toMatchObject({ health: 'degraded', failureTolerance: 1 });
      expect(memberOn(view(), 'c')).toMatchObject({
        health: 'up',
        reason: {
          code: 'client-port-unreachable',
          message: expect.stringMatching(/on a cannot reach c .* port 2379/),
        },
      });
      expect(scene.run()).toEqual(['settled']);
    },
  );

  test.for<[string, (it: Formed) => unknown]>([
    ['it had another URL then', ({ fail }) => fail('a', 'c', 'handshake', 'http://10.0.0.3:1')],
    ['only its own host fails', ({ fail }) => fail('c', 'c', 'handshake')],
    [
      "the prober's own certificate is bad",
      ({ fail }) => [fail('a', 'c', 'unanswered'), fail('a', 'a', 'handshake')],
    ],
    [
      "the prober's link is slow",
      ({ fail, sight }) => [fail('a', 'c', 'unanswered'), sight('a', 'c', { roundTripMs: 500 })],
    ],
    [
      'its host is overloaded',
      ({ fail, sight }) => [fail('a', 'c', 'unanswered'), sight('c', 'c', { roundTripMs: 500 })],
    ],
    [
      "the prober's host is overloaded",
      ({ fail, sight }) => [fail('a', 'c', 'unanswered'), sight('a', 'a', { roundTripMs: 500 })],
    ],
    [
      'it has only just begun to answer again',
      ({ fail, observe }) => [
        fail('a', 'c', 'unanswered'),
        observe('c', { progress: progress(0, { answeringMs: 900 }) }),
      ],
    ],
  ])('is no alarm if %s', ([, arrange]) => {
    const cluster = formed();
    arrange(cluster);
    expect(cluster.view().health).toBe('healthy');
  });

  test('points to a shortage on its host, if that explains the step that fails', () => {
    const reasonAfter = (cause: string) => {
      const { fail, observe, view } = formed();
      observe('c', { warnings: [THROTTLED] });
      fail('a', 'c', cause);
      return memberOn(view(), 'c').reason;
    };
    expect(reasonAfter('unanswered').hint).toBe(THROTTLED.hint);
    expect(reasonAfter('dropped').hint).toContain('Open TCP port');
  });

  test('is no alarm if it is a witness', () => {
    const { fail, view } = formed({ witnesses: ['c'] });
    fail('a', 'c', 'dropped');
    expect(view().health).toBe('healthy');
  });

  test("is named when every member's certificate is bad", () => {
    const { fail, view } = formed();
    for (const from of 'abc') for (const to of 'abc') fail(from, to, 'handshake');
    expect(view().summary).toContain('a, b and c are closed to new clients');
  });

  test('is not down if its own agent is kept out too', () => {
    const { fail, observe, view } = formed();
    for (const from of 'abc') fail(from, 'c', 'dropped');
    observe('c', { ...LAPSED, status: undefined });
    expect(memberOn(view(), 'c')).toMatchObject({
      health: 'unknown',
      reason: { code: 'client-port-unreachable' },
    });
  });
});

test.for<[string, (it: Formed) => unknown, string, RegExp]>([
  ['its disk', ({ observe }) => observe('c', { warnings: [SLOW_DISK] }), 'slow-disk', /the disk is slow/],
  [
    "the leader's disk",
    ({ observe }) => observe('a', { warnings: [SLOW_DISK] }),
    'leader-stalled',
    /its leader, a,/,
  ],
  [
    'its CPU limit',
    ({ observe }) => observe('c', { warnings: [THROTTLED] }),
    'cpu-throttled',
    /short of CPU/,
  ],
  [
    "the leader's CPU limit",
    ({ observe }) => observe('a', { warnings: [THROTTLED] }),
    'leader-stalled',
    /its leader, a, which is short of CPU/,
  ],
  [
    'a backlog that grows',
    ({ observe, status }) => [
      status('a', { appliedIndex: 109 }),
      observe('a', { progress: progress(5) }),
      observe('c', { progress: progress(1) }),
    ],
    'member-behind',
    /^c is 100 entries behind the leader, a, and is not gaining/,
  ],
  [
    'a backlog that shrinks',
    ({ observe, status }) => [
      status('a', { appliedIndex: 109 }),
      observe('a', { progress: progress(1) }),
      observe('c', { progress: progress(6) }),
    ],
    'member-behind',
    /is gaining: .* about 20 seconds/,
  ],
  [
    'a backlog, with agents of the earlier release',
    ({ status }) => status('a', { raftIndex: 10 }),
    'member-behind',
    /1 entry behind the leader, a$/,
  ],
  [
    'a broken path, although that leaves it behind too',
    ({ status, sight }) => [
      status('a', { raftIndex: 99 }),
      status('c', { leader: undefined }),
      sight('c', 'a', { failures: 9 }),
    ],
    'member-cut-off',
    /its probes of a fail/,
  ],
  [
    'a slow path',
    ({ sight }) => sight('c', 'a', { roundTripMs: 600 }),
    'member-cut-off',
    /probes of a take 600 ms/,
  ],
  [
    'an overloaded host',
    ({ sight }) => sight('c', 'c', { roundTripMs: 600 }),
    'member-cut-off',
    /even on its own host/,
  ],
  ['nothing that is known', () => undefined, 'member-cut-off', /no probe .* fails/],
])('a follower that serves no read is held up by %s', ([, arrange, code, message]) => {
  const cluster = formed();
  cluster.observe('c', LAPSED);
  arrange(cluster);
  expect(memberOn(cluster.view(), 'c')).toMatchObject({
    health: 'down',
    reason: { code, message: expect.stringMatching(message) },
  });
});

test.for([
  ['has answered its own agent since', 9000, /although it answers on its own host.*open TCP port 2380/],
  ['may have died with its host just now', 1000, /Check that c is up/],
] as const)('a member that no peer reaches, and that %s', ([, ageMs, text]) => {
  const { observe, sight, view } = formed();
  observe('c', { ...LAPSED, contactAgeMs: 20_000 });
  sight('c', 'c', { ageMs: 100 });
  for (const from of 'ab') sight(from, 'c', { failures: 9, ageMs });
  const { code, message, hint } = memberOn(view(), 'c').reason;
  expect(code).toBe('member-unreachable');
  expect(`${message} ${hint}`).toMatch(text);
});

test.for([
  ['prompt', {}, 'member-unreachable'],
  ['slow', { roundTripMs: 500 }, 'member-behind'],
] as const)('a follower with a backlog that no peer reaches, whose own probes are %s', ([, probe, code]) => {
  const { observe, sight, status, view } = formed();
  observe('c', { ...LAPSED, contactAgeMs: 20_000 });
  status('a', { appliedIndex: 109 });
  sight('c', 'a', probe);
  for (const from of 'ab') sight(from, 'c', { failures: 9, ageMs: 9000 });
  expect(memberOn(view(), 'c').reason.code).toBe(code);
});

test.for([
  ['is cut off', undefined, 9000, ['move-leader']],
  ['is behind, and follows the leader', 'a', 9000, []],
  ['is behind, and has missed a heartbeat', undefined, 3000, []],
] as const)('the autopilot, when the leader cannot probe a follower that %s', ([, leader, idleMs, acts]) => {
  const { observe, sight, status, view } = formed();
  observe('c', { ...LAPSED, progress: progress(0.5, { idleMs }) });
  status('a', { appliedIndex: 109 });
  if (!leader) status('c', { leader });
  sight('a', 'c', { failures: 9, ageMs: 9000 });
  sight('c', 'a', { failures: 9, ageMs: 9000 });
  expect(view().autopilot.next.map(({ act }) => act)).toEqual(acts);
});

test('a link is slow only if both ends say so, and neither is slow itself', () => {
  const { sight, view } = formed();
  sight('a', 'c', { roundTripMs: 410 });
  expect(view().warnings).toEqual([]);
  sight('c', 'a', { roundTripMs: 420 });
  expect(findWarning(view(), 'slow-link').message).toContain('between a and c takes about 400 ms');
  sight('c', 'c', { roundTripMs: 420 });
  expect(view().warnings).toEqual([]);
});

test.for([
  [0, "it has yet to load the leader's data, which is about 56 KiB"],
  [2 ** 24, "it has yet to load the leader's data, which is about 56 KiB"],
  [2048, 'it has 2 KiB of about 56 KiB'],
] as const)("a learner's progress makes sense with %d bytes in its folder", ([receivedBytes, text]) => {
  const { scene, observe, status, view } = formed();
  scene.send('add', { hosts: ['d'] });
  scene.run('promote d');
  status('a', { dbBytes: 56 * 1024 });
  observe('d', { status: undefined, receivedBytes });
  expect(memberOn(view(), 'd').reason.message).toBe(`d is catching up: ${text}`);
});

describe('a silent host', () => {
  const silence = () => {
    const { scene, view } = formed();
    const report = scene.reportOf('c');
    scene.powerOff('c');
    return { scene, report, warning: () => findWarning(view(), 'host-renamed') };
  };

  test('is recognised in a new host that has its address and ports', () => {
    const { scene, report, warning } = silence();
    expect(warning()).toBeUndefined();
    scene.boot('e', report.address);
    expect(warning().hint).toContain('quorate replace prod c e');
  });

  test('is recognised in an agent that has its folder, but only by the id in that folder', () => {
    const { scene, report, warning } = silence();
    const claim = (agent: string, number: number) =>
      scene.moreReports.push({
        ...report,
        host: 'e',
        agent: 'new',
        number,
        members: [],
        folderOwner: { host: 'c', agent },
      });
    claim('guessed', 1);
    expect(warning()).toBeUndefined();
    claim(report.agent, 2);
    expect(warning().message).toContain('under the name e');
  });
});

test('a host with no member warns of what its checks find', () => {
  const { scene } = formed();
  const problems = [{ code: 'binary-missing', message: 'd has no etcd that runs', hint: 'Install it.' }];
  scene.moreReports.push({ ...scene.reportOf('d'), number: 2, problems });
  expect(hostWarnings('d', scene.context.input)).toEqual(problems);
});
