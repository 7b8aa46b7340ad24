import { describe, expect, test } from 'vitest';
import { Reconciler } from '../../../../services/controller/reconciler.ts';
import { subjects } from '../../../../shared/contracts/subjects.ts';
import { plan } from '../../../../shared/domain/engine/plan.ts';
import { memberHealth } from '../../../../shared/domain/health/evidence.ts';
import { clusterVerdict } from '../../../../shared/domain/health/verdict.ts';
import { clusterView } from '../../../../shared/domain/views/cluster.ts';
import { Scene } from '../../../support/scene.ts';

describe('the health of member c', () => {
  const ok = (id: string, ageMs = 0) => ({ id, failures: 0, ageMs });
  const lost = (id: string, ageMs = 1000, failures = 2) => ({ id, failures, ageMs });
  const says = (id: string, sightings: object[], more = {}, ageMs = 0) => ({
    member: { id, host: id },
    observation: { process: { pid: 1 }, quorum: true, contactAgeMs: 0, sightings, ...more },
    ageMs,
  });

  test.for([
    ['nobody reports', [], 'unknown'],
    ['all is well', [says('c', [ok('c')]), says('a', [ok('c')])], 'up'],
    ['its agent is silent, and a peer sees it', [says('a', [ok('c')])], 'up'],
    ['its agent is silent, and one probe has failed', [says('a', [lost('c', 0, 1)])], 'up'],
    ['its agent is silent, and probes keep failing', [says('a', [lost('c')])], 'down unreachable'],
    [
      'its process has exited',
      [says('c', [], { process: undefined }), says('a', [ok('c')])],
      'down not-running',
    ],
    ['it does not answer its own agent', [says('c', [lost('c')])], 'down not-answering'],
    [
      'its last report is older than the failures',
      [says('c', [ok('c')], {}, 2000), says('a', [lost('c')])],
      'down unreachable',
    ],
    ['it has served since the failures began', [says('c', [ok('c')]), says('a', [lost('c')])], 'up'],
    ['only one of two peers cannot reach it', [says('a', [lost('c')]), says('b', [ok('c', 2000)])], 'up'],
    [
      'the peer that saw it has died with it',
      [says('a', [lost('b'), lost('c')]), says('b', [ok('c')], {}, 2000)],
      'down unreachable',
    ],
    [
      'the others have a quorum without it',
      [says('c', [ok('c')], { quorum: false }), says('a', [])],
      'down cut-off',
    ],
    [
      'nobody has a quorum',
      [says('c', [ok('c')], { quorum: false }), says('a', [], { quorum: false })],
      'up',
    ],
  ])('when %s', ([, observations, expected]) => {
    const own = observations.find(({ member }) => member.id === 'c');
    const { health, because = '' } = memberHealth('c', own, observations);
    expect(`${health} ${because}`.trim()).toBe(expected);
  });
});

describe('the verdict on a cluster', () => {
  const alarm = (kind: string) => (scene: Scene) => scene.raiseAlarm('a', kind);
  const silence = (hosts: string) => (scene: Scene) => [...hosts].map((host) => scene.silent.add(host));

  test.for([
    ['one of one is up', 'a', Boolean, ['healthy', true, 0]],
    ['three of three are up', 'abc', Boolean, ['healthy', true, 1]],
    ['four of four are up', 'abcd', Boolean, ['healthy', true, 1]],
    ['five of five are up', 'abcde', Boolean, ['healthy', true, 2]],
    ['one of three is down', 'abc', (it) => it.powerOff('c'), ['degraded', true, 0]],
    ['one of five is down', 'abcde', (it) => it.powerOff('c'), ['degraded', true, 1]],
    ['one of three is leaving', 'abc', (it) => it.send('remove', { hosts: ['c'] }), ['degraded', true, 0]],
    ['one of three is drained', 'abc', (it) => it.sendToHost('c', 'drain'), ['degraded', true, 0]],
    ['a fourth is joining', 'abc', (it) => it.send('add', { hosts: ['d'] }), ['degraded', true, 1]],
    ['one was removed with etcdctl', 'abc', (it) => it.listed.pop(), ['degraded', true, 0]],
    ['two of three are down', 'abc', (it) => it.powerOff('bc'), ['unavailable', false, 0]],
    ['two of four are down', 'abcd', (it) => it.powerOff('cd'), ['unavailable', false, 0]],
    ['etcd is out of space', 'abc', alarm('NOSPACE'), ['unavailable', false, 0]],
    ['etcd has found corruption', 'abc', alarm('CORRUPT'), ['unavailable', false, 0]],
    ['two agents of three are silent', 'abc', silence('bc'), ['healthy', true, 1]],
    ['every agent is silent', 'abc', silence('abc'), ['unknown', null, null]],
  ])('when %s', ([, members, happen, expected]) => {
    const scene = Scene.formed(members);
    happen(scene);
    const { health, available, failureTolerance } = clusterVerdict(scene.assessment);
    expect([health, available, failureTolerance]).toEqual(expected);
  });

  test('is forming, not unavailable, until a majority has first run', () => {
    const scene = new Scene().powerOff('bc');
    scene.send('form', { hosts: [...'abc'] });
    scene.run();
    expect(clusterVerdict(scene.assessment)).toMatchObject({ health: 'forming', available: false });
  });

  test('is still forming when a founder’s vote is heard of before the others’ start', () => {
    const scene = new Scene().powerOff('bc');
    scene.send('form', { hosts: [...'abc'] });
    scene.run();
    scene.silent.clear();
    scene.announce('a', scene.cluster.members[0].incarnation, 'voter');
    const healthIf = (observed: object) => {
      scene.overrides.set('a', observed);
      return clusterVerdict(scene.assessment).health;
    };
    expect(healthIf({ stage: 'started', quorum: false })).toBe('forming');
    expect(healthIf({ stage: 'voter', quorum: true })).toBe('forming');
    expect(healthIf({ stage: 'voter', quorum: false })).toBe('unavailable');
  });

  test('names the member that is down, and the view gives its reason', () => {
    const { summary, members } = clusterView(Scene.formed('abc').powerOff('c').assessment);
    expect(summary).toBe('prod is degraded: c is down. It serves writes and cannot lose a voter.');
    expect(members.map(({ reason }) => reason?.code)).toEqual([undefined, undefined, 'member-unreachable']);
  });

  test('comes with one warning for each alarm, even that of a member which has left', () => {
    const scene = Scene.formed('abc');
    for (const host of 'ac') {
      scene.raiseAlarm(host, 'CORRUPT', scene.listed[1].id);
      scene.raiseAlarm(host, 'NOSPACE', 'f00');
    }
    expect(clusterView(scene.assessment).warnings).toMatchObject([
      { code: 'alarm', host: undefined, message: expect.stringContaining('CORRUPT') },
      { code: 'alarm', host: undefined, message: expect.stringContaining('the former member f00') },
    ]);
  });

  test('comes with a warning for a silent agent, and lists no witness as an endpoint', () => {
    const scene = Scene.formed('abc', 'abc', { witnesses: ['c'] });
    scene.silent.add('b');
    expect(clusterView(scene.assessment)).toMatchObject({
      endpoints: ['https://10.0.0.1:2379', 'https://10.0.0.2:2379'],
      warnings: [{ code: 'agent-silent', host: 'b' }],
    });
  });
});

describe('the verdicts that a controller logs during a formation', () => {
  /** Gives the controller two turns, far enough apart for any verdict to count as steady. */
  async function logged(scene: Scene) {
    let now = 0;
    const decisionWriter = {
      state: { fleet: scene.fleet, current: true },
      context: () => ({ ...scene.context, input: { ...scene.context.input, now } }),
      record: (decision) => scene.append(subjects.decision('prod'), decision),
    };
    const reconciler = new Reconciler(decisionWriter, { dispatch: Boolean }, plan, { info: Boolean });
    for (now of [0, 60_000]) await reconciler.advance('prod');
    return scene.log
      .flatMap(({ body }) => JSON.parse(body).events ?? [])
      .flatMap(({ type, health }) => (type === 'cluster.health-changed' ? health : []));
  }
  function formingWithout(lastFounder: (scene: Scene) => unknown) {
    const scene = new Scene();
    scene.send('form', { hosts: [...'abc'] });
    lastFounder(scene);
    scene.run();
    expect(clusterVerdict(scene.assessment).health).toBe('degraded');
    return scene;
  }

  test('leave out the degraded of a founder that is merely slow to vote', async () => {
    const scene = formingWithout((it) => it.overrides.set('c', { stage: 'started', quorum: false }));
    expect(await logged(scene)).toEqual([]);
    scene.overrides.clear();
    scene.run();
    expect(await logged(scene)).toEqual(['healthy']);
  });

  test('include that of a founder which does not run', async () => {
    expect(await logged(formingWithout((it) => it.dead.add('c')))).toEqual(['degraded']);
  });
});
