import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { detectHealthChange } from '../../../../shared/domain/engine/finish.ts';
import { clusterView } from '../../../../shared/domain/views/cluster.ts';
import { findAlarms } from '../../../support/alarms.ts';
import { findContradictions } from '../../../support/contradictions.ts';
import { forAll } from '../../../support/property.ts';
import { Scene } from '../../../support/scene.ts';

const NO_CONTACT = { quorum: false, contactAgeMs: undefined, status: undefined, roster: undefined };
const CRASH = { code: 'etcd-exited', message: 'etcd was killed', hint: 'It is started again.' };
const LAPSED = { quorum: false, contactAgeMs: 5200, roster: undefined };

/** What an agent can report of its member. `answers`: to the agent's own probe of the peer port. */
const STATES = {
  serving: { answers: true, observed: { quorum: true, contactAgeMs: 0 } },
  electing: { answers: true, leaderless: true, observed: { quorum: true, contactAgeMs: 4800 } },
  lapsed: { answers: true, leaderless: true, observed: LAPSED },
  isolated: { answers: true, leaderless: true, observed: { ...LAPSED, contactAgeMs: 60_000 } },
  justStarted: { answers: true, fresh: true, observed: { ...NO_CONTACT, stage: 'started' } },
  started: { answers: true, observed: { ...NO_CONTACT, stage: 'started' } },
  booting: { answers: false, observed: { ...NO_CONTACT, stage: 'stopped' } },
  justFrozen: { answers: false, observed: { quorum: true, contactAgeMs: 1500, status: undefined } },
  frozen: { answers: false, observed: { ...LAPSED, status: undefined } },
  backFromACrash: { answers: true, fresh: true, observed: { ...NO_CONTACT, stage: 'failed', reason: CRASH } },
  crashed: {
    answers: false,
    observed: { ...NO_CONTACT, process: undefined, stage: 'failed', reason: CRASH },
  },
  exited: { answers: false, observed: { ...NO_CONTACT, process: undefined } },
  silent: { answers: true },
  poweredOff: { answers: false },
};
type State = keyof typeof STATES;

/** Puts each member in a state. Peers see it as its own agent does, unless `errs` has their probe lag or fail. */
function put(scene: Scene, states: State[], errs = (_from: number, _to: number) => false) {
  scene.silent.clear();
  scene.overrides.clear();
  const members = scene.cluster.members.filter(({ id }) => id !== undefined);
  const stateOf = (index: number) => STATES[states[index] ?? 'serving'];
  const leader = members[states.indexOf('serving')]?.id;
  for (const [from, { host }] of members.entries()) {
    const { observed, leaderless } = stateOf(from);
    if (!observed) scene.silent.add(host);
    const { status } = scene.reportOf(host).members[0];
    const sightings = members.map(({ id }, to) => {
      const { answers, fresh } = stateOf(to);
      const seen = answers !== (from !== to && errs(from, to));
      return { id, failures: seen ? 0 : 4, ageMs: seen ? 0 : 3000, steady: !fresh };
    });
    scene.overrides.set(host, {
      status: status && { ...status, leader: leaderless ? undefined : leader },
      sightings,
      ...observed,
    });
  }
  return scene;
}

const viewOf = (...states: State[]) => clusterView(put(Scene.formed('abc'), states).assessment);
const hintsOf = ({ members }) => members.map(({ reason }) => reason?.hint);

const SITUATIONS = {
  settled: (members) => Scene.formed(members, 'abcdef'),
  forming(members) {
    const scene = new Scene();
    scene.send('form', { hosts: [...members] });
    scene.run(`bootstrap ${[...members]}`);
    return scene;
  },
  joining: (members) => during(members, 'add', { hosts: ['f'] }, 'promote f'),
  leaving: (members) => during(members, 'replace', { old: 'a', new: 'f' }, 'remove a'),
  restarting: (members) =>
    during(members, 'restart', { allowDowntime: true }, `restart ${members[1] ?? 'a'}`),
  defragmenting: (members) =>
    during(members, 'defrag', { allowDowntime: true }, `defrag ${members[1] ?? 'a'}`),
};

function during(members: string, verb: string, body: object, step: string) {
  const scene = Scene.formed(members, 'abcdef');
  scene.send(verb, body);
  expect(scene.run(step)).toContain(step);
  return scene;
}

test('a verdict never contradicts itself, in a view or in the log', () => {
  const cases = fc.record({
    situation: fc.constantFrom(...Object.keys(SITUATIONS)),
    members: fc.constantFrom('a', 'ab', 'abc', 'abc', 'abcd', 'abcde'),
    states: fc.array(fc.oneof(fc.constant('serving'), fc.constantFrom(...Object.keys(STATES))), {
      minLength: 6,
      maxLength: 6,
    }),
    errors: fc.array(fc.tuple(fc.nat(5), fc.nat(5)), { maxLength: 6 }),
  });
  const scenes = new Map<string, Scene>();
  const verdicts = new Set();
  forAll(
    cases,
    ({ situation, members, states, errors }) => {
      const errs = (from, to) => errors.some((pair) => pair[0] === from && pair[1] === to);
      const key = `${situation} ${members}`;
      if (!scenes.has(key)) scenes.set(key, SITUATIONS[situation](members));
      const { assessment } = put(scenes.get(key), states, errs);
      const view = clusterView(assessment);
      verdicts.add(view.health);
      expect(findContradictions(view)).toEqual([]);
      const { health, summary } = detectHealthChange(assessment) ?? view;
      expect({ health, summary }).toEqual({ health: view.health, summary: view.summary });
    },
    2000,
  );
  expect(verdicts.size).toBe(5);
});

describe('frozen members', () => {
  test('that are a majority are named, and no election is promised', () => {
    const view = viewOf('lapsed', 'frozen', 'frozen');
    expect(view.health).toBe('unavailable');
    expect(hintsOf(view)).toEqual([
      'Nothing to do on a: see to b and c.',
      expect.stringMatching(/run there: kill -KILL 1$/),
      expect.stringMatching(/run there: kill -KILL 1$/),
    ]);
  });

  test('get the command that rebuilds them while the others hold a quorum', () => {
    expect(hintsOf(viewOf('serving', 'serving', 'frozen'))[2]).toMatch(/quorate replace prod c c$/);
  });
});

describe('a member whose defrag step is open', () => {
  function summaryIf(state: State, reason?: object) {
    const scene = put(during('abc', 'defrag', {}, 'defrag b'), ['serving', state, 'serving']);
    scene.overrides.get('b').step = { id: scene.cluster.step.id, state: 'waiting', reason };
    return clusterView(scene.assessment).summary;
  }

  test.for<State>(['serving', 'lapsed'])('is taking its turn while it is %s', (state) => {
    expect(summaryIf(state)).toContain('b is taking its turn');
  });

  test.for<State>(['frozen', 'exited', 'crashed', 'poweredOff'])('is down if it is %s', (state) => {
    expect(summaryIf(state)).toContain('b is down');
  });

  test('is down if it serves no read although its agent rewrites nothing', () => {
    expect(summaryIf('isolated', { code: 'step-running', message: '', hint: '' })).toContain('b is down');
  });
});

describe('members that have no quorum while another claims one', () => {
  test('are starting, not down, if that quorum rests on them', () => {
    expect(viewOf('serving', 'justStarted', 'started')).toMatchObject({
      summary: 'prod is degraded: b and c are starting. It serves writes and cannot lose a voter.',
      members: [{ health: 'up' }, { health: 'unknown' }, { health: 'unknown' }],
    });
  });

  test('do not make a cluster available on a claim that is left over from before they stopped', () => {
    expect(viewOf('electing', 'started', 'started')).toMatchObject({ health: 'unavailable', leader: null });
  });

  test('end an outage only by a claim from after their return', () => {
    const scene = Scene.formed('abc');
    scene.cluster.health = 'unavailable';
    const healthWith = (state: State) =>
      clusterView(put(scene, ['serving', state, 'poweredOff']).assessment).health;
    expect(healthWith('justStarted')).toBe('unavailable');
    expect(healthWith('started')).toBe('degraded');
  });

  test('are not blamed for a quorum that another member’s death has cost', () => {
    expect(viewOf('lapsed', 'electing', 'exited').summary).toBe(
      'prod is unavailable, with no quorum (it needs 2 of 3 voters): c is down.',
    );
  });

  test('are not blamed for being the first whose claim ran out', () => {
    expect(viewOf('lapsed', 'electing', 'electing').summary).toBe(
      'prod is unavailable, with no quorum (it needs 2 of 3 voters).',
    );
  });

  test('are down if the others do without them, even during an election', () => {
    for (const others of ['serving', 'electing'] as const) {
      const { summary, members } = viewOf('isolated', others, others);
      expect(summary).toBe('prod is degraded: a is down. It serves writes and cannot lose a voter.');
      expect(members[0].reason.code).toBe('member-cut-off');
    }
  });
});

describe('a voter that exits on its removal', () => {
  /** The member list that a last read still has b. */
  function exitedAgo(downForMs: number, observed = {}) {
    const scene = during('ab', 'remove', { hosts: ['b'] }, 'remove b');
    const { roster: memberList } = scene.reportOf('a').members[0];
    scene.executeStep();
    scene.overrides.set('b', { stage: 'voter', ...observed });
    const [a, b] = memberList.members.map(({ id }) => ({ id, failures: 0, ageMs: 0, steady: true }));
    scene.overrides.set('a', { roster: memberList, sightings: [a, { ...b, failures: 2, ageMs: downForMs }] });
    return clusterView(scene.assessment);
  }

  test('raises no alarm while that removal has yet to be confirmed', () => {
    expect(findAlarms(exitedAgo(20))).toEqual([]);
    const reason = { code: 'member-removed', message: 'removed', hint: 'Bring it back.' };
    expect(findAlarms(exitedAgo(3000, { stage: 'stopped', reason }))).toEqual([]);
  });

  test('counts as down if nothing confirms it soon', () => {
    expect(exitedAgo(3000).health).toBe('unavailable');
  });
});

test('a host whose member is rebuilt is named once', () => {
  expect(clusterView(during('abc', 'replace', { old: 'b', new: 'b' }, 'remove b').assessment).summary).toBe(
    'prod is degraded: b is being rebuilt. It serves writes and cannot lose a voter.',
  );
});

test('a member whose start is logged is not down because its last report is of the restore before it', () => {
  const scene = Scene.formed('abc');
  const reason = { code: 'seed-pending', message: 'b is restoring', hint: 'Wait.' };
  scene.overrides.set('b', { ...NO_CONTACT, process: undefined, stage: 'accepted', reason });
  expect(clusterView(scene.assessment).summary).toContain('b is starting');
});
