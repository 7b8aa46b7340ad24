import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { plan } from '../../../../shared/domain/engine/plan.ts';
import { wantedHosts } from '../../../../shared/domain/model/state.ts';
import { forAll } from '../../../support/property.ts';
import { Scene } from '../../../support/scene.ts';

const hosts = (letters: string) => ({ hosts: [...letters] });

/** Sends a command, and gives all that the planner then does as one line. */
function after(scene: Scene, verb: string, body = {}) {
  expect(scene.send(verb, body).error).toBeUndefined();
  return next(scene);
}
const next = (scene: Scene) => scene.run().join('; ');

describe('forming', () => {
  test('tells all founders at once, the witness last', () => {
    expect(after(new Scene(), 'form', { ...hosts('abc'), witnesses: ['a'] })).toBe(
      'bootstrap b,c,a; form done; settled',
    );
  });

  test('has founders start in the order in which etcd probes them', () => {
    const scene = new Scene('');
    for (const [host, address] of Object.entries({ a: '10.0.0.9', b: '10.0.0.10', c: '10.0.0.2' }))
      scene.boot(host, address);
    expect(after(scene, 'form', hosts('abc'))).toBe('bootstrap b,c,a; form done; settled');
  });

  test('starts with a majority of the hosts, and the rest join when they boot', () => {
    const scene = new Scene('a');
    expect(after(scene, 'form', { ...hosts('abc'), awaitHosts: true })).toBe('wait');
    scene.boot('b');
    expect(next(scene)).toBe('bootstrap a,b; wait');
    scene.boot('c');
    expect(next(scene)).toBe('add-learner c; promote c; form done; settled');
  });

  test('is finished by replacing a founder that never started', () => {
    const scene = new Scene().powerOff('c');
    expect(after(scene, 'form', hosts('abc'))).toBe('bootstrap a,b,c; wait');
    expect(after(scene, 'replace', { old: 'c', new: 'd' })).toBe(
      'remove c; add-learner d; promote d; replace done; settled',
    );
  });
});

describe('joining', () => {
  test('takes one learner at a time', () => {
    expect(after(Scene.formed('abc'), 'add', hosts('de'))).toBe(
      'add-learner d; promote d; add-learner e; promote e; add done; settled',
    );
  });

  test('is blocked by a dead voter, and goes on when that is back', () => {
    const scene = Scene.formed('abc').powerOff('c');
    expect(after(scene, 'add', hosts('d'))).toBe('blocked: voter-in-the-way c');
    expect(next(scene.powerOn('c'))).toBe('add-learner d; promote d; add done; settled');
  });

  test('never promotes a dead learner, and can be called off', () => {
    const scene = Scene.formed('a');
    scene.dead.add('b');
    expect(after(scene, 'add', hosts('b'))).toBe('add-learner b; wait');
    expect(after(scene, 'remove', hosts('b'))).toBe('remove b; remove done; settled');
  });

  test('withdraws a promotion whose learner dies', () => {
    const scene = Scene.formed('abc');
    scene.send('add', hosts('d'));
    scene.run('promote d');
    expect(next(scene.powerOff('d'))).toBe('withdraw; wait');
  });

  test('gives the turn of a learner that is gone to the next', () => {
    const scene = Scene.formed('abc');
    scene.send('add', hosts('de'));
    scene.run('promote d');
    expect(next(scene.powerOff('d'))).toBe('withdraw; remove d; add-learner e; promote e; wait');
  });

  test('promotes a learner whose agent has died, so that the next can join', () => {
    const scene = Scene.formed('abc');
    scene.send('add', hosts('de'));
    scene.run('promote d');
    scene.silent.add('d');
    expect(next(scene)).toBe('add-learner e; promote e; wait');
  });

  test.for([
    ['has frozen for long', { stage: 'learner', process: { pid: 1 } }, 30_000, true],
    ['has frozen for a moment', { stage: 'learner', process: { pid: 1 } }, 29_000, false],
    ['has crashed', { stage: 'failed' }, 5000, true],
    ['has only just crashed', { stage: 'failed' }, 4000, false],
    ['is yet to be started', { stage: 'accepted' }, 60_000, false],
  ])('a learner that %s', ([, observed, downForMs, givesWay]) => {
    const scene = Scene.formed('abc');
    scene.send('add', hosts('de'));
    scene.run('promote d');
    scene.dead.add('d');
    scene.overrides.set('d', observed);
    scene.downForMs = downForMs;
    expect(scene.run('remove d').includes('remove d')).toBe(givesWay);
  });

  test('does not take a learner that an operator adds at the address of a former member for its own', () => {
    const scene = Scene.formed('abc');
    after(scene, 'add', hosts('d'));
    const { peerUrl } = scene.listed.at(-1);
    after(scene, 'remove', hosts('d'));
    scene.listed.push({ id: 'f00', name: '', peerUrl, learner: true });
    expect(next(scene)).toBe('wait');
  });

  test('hands a step to another agent when its executor falls silent', () => {
    const scene = Scene.formed('abc');
    scene.send('add', hosts('d'));
    scene.run('add-learner d');
    scene.silent.add('a');
    expect(next(scene)).toBe('withdraw; add-learner d; promote d; add done; settled');
  });

  test('leaves a foreign member alone, and waits for it to go', () => {
    const scene = Scene.formed('abc');
    scene.listed.push({ id: 'f00', name: '', peerUrl: 'https://10.0.9.9:2380', learner: true });
    expect(after(scene, 'add', hosts('d'))).toBe('blocked: drift-foreign-member d');
  });
});

describe('replacing', () => {
  test('a live member adds first', () => {
    expect(after(Scene.formed('abc'), 'replace', { old: 'c', new: 'd' })).toBe(
      'add-learner d; promote d; remove c; replace done; settled',
    );
  });

  test('a dead member removes first', () => {
    expect(after(Scene.formed('abc').powerOff('c'), 'replace', { old: 'c', new: 'd' })).toBe(
      'remove c; add-learner d; promote d; replace done; settled',
    );
  });

  test('a member in place gives it a new id', () => {
    const scene = Scene.formed('abc');
    const { id } = scene.listed[2];
    expect(after(scene, 'replace', { old: 'c', new: 'c' })).toBe(
      'remove c; add-learner c; promote c; replace done; settled',
    );
    expect(scene.listed[2].id).not.toBe(id);
  });

  test('holds back a voluntary removal while the join is open', () => {
    const scene = Scene.formed('abc');
    scene.dead.add('d');
    expect(after(scene, 'replace', { old: 'c', new: 'd' })).toBe('add-learner d; wait: join-first c');
    // The leader would go last, and its removal says why it waits all the same.
    expect(after(scene, 'remove', hosts('a'))).toBe('wait: join-first a, join-first c');
  });
});

test('a pause withdraws the open step, and commands are still recorded', () => {
  const scene = Scene.formed('abc');
  scene.send('add', hosts('d'));
  scene.run('add-learner d');
  expect(after(scene, 'pause')).toBe('withdraw; wait: paused');
  expect(after(scene, 'remove', hosts('a'))).toBe('wait: paused');
  expect(after(scene, 'resume')).toBe('add-learner d; promote d; add done; remove a; remove done; settled');
});

test('a drain stops the member, and an undrain waits until the member serves', () => {
  const scene = Scene.formed('abc');
  scene.sendToHost('a', 'drain');
  expect(next(scene)).toBe('stop a; drain done; settled');
  scene.powerOff('a').sendToHost('a', 'undrain');
  expect(next(scene)).toBe('wait');
  expect(next(scene.powerOn('a'))).toBe('undrain done; settled');
});

test('a drain covers a joiner whose add is under way, and its promotion waits for the undrain', () => {
  const scene = Scene.formed('abc');
  scene.send('add', hosts('d'));
  scene.run('add-learner d');
  const { peerUrl } = scene.cluster.step.action;
  expect(scene.sendToHost('d', 'drain').steps.map(({ kind }) => kind)).not.toContain('promote');
  scene.listed.push({ id: 'd1', name: '', peerUrl, learner: true });
  expect(next(scene)).toBe('drain done; wait');
  scene.sendToHost('d', 'undrain');
  expect(next(scene)).toBe('promote d; add done; undrain done; settled');
});

test('a drained joiner that etcd does not list holds up no other drain', () => {
  const scene = Scene.formed('abc');
  scene.send('add', hosts('d'));
  scene.run('add-learner d');
  scene.powerOff('d').sendToHost('d', 'drain');
  scene.run('withdraw');
  scene.send('add', hosts('e'));
  scene.run();
  scene.sendToHost('e', 'drain');
  expect(scene.run()).toContain('stop e');
});

test('a drain is not done while nobody can say that its etcd has stopped', () => {
  const scene = Scene.formed('a');
  scene.sendToHost('a', 'drain', { allowDowntime: true });
  scene.run('stop a');
  scene.silent.add('a');
  expect(next(scene)).toBe('wait');
  expect(next(scene.powerOn('a'))).toBe('drain done; settled');
});

describe('healing', () => {
  function loseData(scene: Scene, host: string) {
    scene.dead.add(host);
    scene.overrides.set(host, { stage: 'blocked', reason: { code: 'data-lost', message: '', hint: '' } });
    return scene;
  }
  function rebuild(scene: Scene, host: string) {
    const lines = loseData(scene, host).run(`remove ${host}`);
    scene.overrides.clear();
    return [...lines, next(scene.powerOn(host))].join('; ');
  }

  test('silence starts no repair', () => {
    expect(next(Scene.formed('abc').powerOff('c'))).toBe('settled');
  });

  test('lost data waits for a quorum, and for the end of a pause', () => {
    const scene = loseData(Scene.formed('abc').powerOff('b'), 'c');
    expect(next(scene)).toBe('blocked: needs-recovery c');
    scene.powerOn('b').send('pause');
    expect(next(scene)).not.toContain('repair');
    scene.send('resume');
    expect(scene.run('remove c')).toEqual(['repair begins', 'remove c']);
  });

  test('lost data among silent agents is no call for a recovery', () => {
    const scene = loseData(Scene.formed('abc'), 'c');
    for (const host of 'ab') scene.silent.add(host);
    expect(next(scene)).toBe('blocked: agent-silent c');
  });

  test('an alarm does not hold a rebuild up, since the quorum stands', () => {
    const scene = Scene.formed('abc');
    scene.raiseAlarm('a', 'NOSPACE');
    expect(loseData(scene, 'c').run('remove c')).toEqual(['repair begins', 'remove c']);
  });

  test('with two voters, nobody is told to wait for the other', () => {
    const { reasons } = plan(loseData(Scene.formed('ab'), 'b').assessment, String);
    expect(reasons).toMatchObject([{ code: 'needs-recovery', hint: expect.stringContaining('never can') }]);
  });

  test('the fourth repair in a short time is held back', () => {
    const scene = Scene.formed('abc');
    for (const host of 'abc')
      expect(rebuild(scene, host)).toMatch(new RegExp(`add-learner ${host}; promote ${host}; repair done`));
    expect(next(loseData(scene, 'a'))).toBe('blocked: repairs-limited a');
  });

  test('a voter on a new address keeps its id', () => {
    const scene = Scene.formed('abc');
    const { id } = scene.listed[2];
    scene.boot('c', '10.0.1.3');
    expect(next(scene)).toBe('update-peer c; settled');
    expect(scene.listed[2]).toMatchObject({ id, peerUrl: 'https://10.0.1.3:2380' });
  });
});

describe('a dry run', () => {
  test('gives the voters and the failure tolerance after each step', () => {
    const { steps } = Scene.formed('abc').powerOff('c').send('replace', { old: 'c', new: 'd' });
    expect(steps.map((it) => `${it.description}: ${it.voters}, ${it.failureTolerance}`)).toEqual([
      'remove c: 2, 0',
      'add d as a learner: 2, 0',
      'promote d to voter: 3, 1',
    ]);
  });

  test('foretells the steps that follow, which end in the wanted membership', () => {
    const host = fc.constantFrom(...'abcde');
    const some = fc.shuffledSubarray([...'abcde'], { minLength: 1, maxLength: 2 });
    const command = fc.oneof(
      fc.tuple(fc.constantFrom('add', 'remove'), fc.record({ hosts: some })),
      fc.tuple(fc.constant('replace'), fc.record({ old: host, new: host })),
    );
    const check = (commands) => {
      const scene = Scene.formed('abc');
      for (const [verb, body] of commands) {
        const { steps = [] } = scene.send(verb, body);
        expect(scene.run().filter((line) => !line.endsWith(' done'))).toEqual([
          ...steps.map((step) => `${step.kind} ${step.host}`),
          'settled',
        ]);
        expect(scene.listed).toHaveLength(wantedHosts(scene.cluster).length);
      }
    };
    forAll(fc.array(command, { minLength: 2, maxLength: 4 }), check, 25);
  }, 30_000);
});
