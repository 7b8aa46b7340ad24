// What the controller asks of agents of other releases, and what an agent makes of a later controller.

import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { readAssignment, UnreadableMessages } from '../../../../services/agent/unknown-fields.ts';
import { THIS_AGENT } from '../../../../services/agent/version.ts';
import { ALL_CAPABILITIES } from '../../../../shared/contracts/capabilities.ts';
import { subjects } from '../../../../shared/contracts/subjects.ts';
import { TIMING } from '../../../../shared/contracts/timing.ts';
import { checkAssignment, checkCapabilities } from '../../../../shared/domain/engine/capabilities.ts';
import { commandOrigin } from '../../../../shared/domain/engine/decide.ts';
import { clusterView } from '../../../../shared/domain/views/cluster.ts';
import { hostView } from '../../../../shared/domain/views/host.ts';
import { setLogin } from '../../../../shared/operations/login/commands.ts';
import { MaintenanceScene, snapshotNamed } from '../../../support/maintenance-scene.ts';
import { awkwardText, forAll } from '../../../support/property.ts';
import { Scene } from '../../../support/scene.ts';

const FIRST_RELEASE = {};

function withOldAgents<S extends Scene>(scene: S, hosts: string) {
  for (const host of hosts) scene.agents.set(host, FIRST_RELEASE);
  return scene;
}

test('a refusal names the hosts whose agents lack a capability, and none that is silent or only has more', () => {
  const scene = withOldAgents(new Scene(), 'abc').powerOff('c');
  scene.agents.set('d', { agentVersion: '9.0.0', capabilities: ['levitate', ...ALL_CAPABILITIES] });
  const { input } = scene.context;
  expect(checkCapabilities('check-files', [...'abcde'], input)).toMatchObject({
    code: 'agent-outdated',
    message: expect.stringMatching(/^upgrade the agent on a and b: Quorate 0\.1\.0 cannot notice files/),
  });
  expect(checkCapabilities(ALL_CAPABILITIES, [...'cde'], input)).toBeUndefined();
  const views = [...'ace'].map((host) => hostView(scene.fleet.hosts.get(host), input));
  expect(views).toMatchObject([
    { online: true, agentVersion: null, capabilities: [] },
    { online: false, agentVersion: null, capabilities: [] },
    { online: true, ...THIS_AGENT },
  ]);
});

describe('a CORRUPT alarm', () => {
  function spent(old: string) {
    const scene = withOldAgents(Scene.formed('abc'), old);
    scene.raiseAlarm('c', 'CORRUPT', '0');
    const hashes = scene.listed.map(({ id }) => ({ id, hash: 'x' }));
    scene.overrides.get('c').comparison = { revision: 1, ageMs: 0, voters: 3, alarmed: true, hashes };
    return scene;
  }
  const executorIn = ({ cluster }: Scene) =>
    cluster.members.find((it) => it.incarnation === cluster.step.executor).host;

  test('is cleared by an agent that knows how, and not by that of the leader', () => {
    const scene = spent('ab');
    scene.run('disarm a');
    expect(executorIn(scene)).toBe('c');
  });

  test('is taken from an agent that is downgraded, and waits if none is left', () => {
    const scene = spent('');
    scene.run('disarm a');
    expect(executorIn(scene)).toBe('a');
    expect(withOldAgents(scene, 'abc').run()).toEqual([
      'withdraw',
      'blocked: agent-outdated a, agent-outdated b, agent-outdated c',
    ]);
  });
});

describe('a cluster whose spec needs a capability', () => {
  function withLogin() {
    const scene = MaintenanceScene.formed('abc');
    const origin = commandOrigin({ verb: 'login-set', target: 'prod', body: {} }, scene.newId());
    const login = { id: 'l', user: 'root', secret: 'secret', ciphertext: 'x' };
    const { decision } = setLogin('prod', login, origin, scene.context);
    expect(scene.append(subjects.decision('prod'), decision).kind).toBe('cluster');
    return scene;
  }
  const withheld = (scene: Scene) =>
    scene.assignments().flatMap((it) => (checkAssignment(it, scene.context.input) ? it.host : []));

  test.for([
    ['add', { hosts: ['d'] }, 'd'],
    ['add', { hosts: ['d'], dryRun: true }, 'd'],
    ['replace', { old: 'a', new: 'd' }, 'd'],
    ['replace', { old: 'c', new: 'c' }, 'c'],
    ['restart', {}, 'c'],
  ])('refuses %s %j with an old agent', ([verb, body, host]) => {
    const { error } = withOldAgents(withLogin(), host).send(verb, body);
    expect(error).toMatchObject({ code: 'agent-outdated', host });
  });

  test('refuses to drain a host whose agent could not be told to stop', () => {
    const scene = withOldAgents(withLogin(), 'a');
    expect(scene.sendToHost('a', 'drain').error.code).toBe('agent-outdated');
    expect(scene.sendToHost('b', 'drain').ok).toBe(true);
  });

  test('waits for a host that was offline at the command, and comes back with an old agent', () => {
    const scene = withOldAgents(withLogin(), 'd').powerOff('d');
    const receipt = scene.send('add', { hosts: ['d'] });
    scene.powerOn('d');
    expect(withheld(scene)).toEqual(['d']);
    expect(scene.operation(receipt)).toMatchObject({
      state: 'blocked',
      waitingFor: expect.arrayContaining([expect.objectContaining({ code: 'agent-outdated', host: 'd' })]),
    });
    scene.agents.clear();
    expect(scene.run()).toContain('add done');
  });

  test('warns of a downgraded agent, gives its steps to others, and can replace its member', () => {
    const scene = withOldAgents(withLogin(), 'a');
    expect(scene.view.warnings).toContainEqual(
      expect.objectContaining({ code: 'agent-outdated', host: 'a' }),
    );
    scene.send('replace', { old: 'a', new: 'd' });
    scene.run('add-learner d');
    expect(scene.assignments().find(({ step }) => step).host).toBe('b');
    expect(scene.run()).toContain('replace done');
    expect(scene.view.warnings.map(({ code }) => code)).not.toContain('agent-outdated');
  });
});

test('a seed has a cause that the first release knows', () => {
  const scene = MaintenanceScene.formed('abc');
  const body = { snapshot: 's', confirm: scene.cluster.incarnation };
  scene.sendWith(snapshotNamed('s', { cause: 'repair' }), 'restore', body);
  expect(scene.run()).toContain('restore done');
  expect(scene.assignments().map(({ bootstrap }) => bootstrap.seed.snapshot.cause)).toEqual(
    Array(3).fill('manual'),
  );
});

describe('an assignment from a later controller', () => {
  const scene = Scene.formed('abc');
  scene.send('add', { hosts: ['d'] });
  scene.run('add-learner d');
  const sent = JSON.parse(JSON.stringify(scene.assignments().find(({ step }) => step)));
  const { step, ...stepless } = sent;
  const read = (change: object) => readAssignment(JSON.stringify({ ...sent, ...change }));

  test('is taken with no remark if it has nothing new', () => {
    expect(read({})).toMatchObject({ assignment: sent, problem: undefined });
  });

  test.for([{ intent: 'hibernate' }, { v: 2 }])('is not acted on with %j', (change) => {
    expect(read(change)).toEqual({
      about: { cluster: 'prod', member: sent.member },
      problem: { what: expect.stringContaining(Object.keys(change)[0]), blocks: true },
    });
  });

  test.for([{ kind: 'repaint' }, { weight: 2 }])('is taken without a step that has %j', (change) => {
    const { assignment, problem } = read({ step: { ...step, action: { ...step.action, ...change } } });
    expect(assignment).toEqual(stepless);
    expect(problem).toEqual({
      what: expect.stringContaining(`action.${Object.keys(change)[0]}`),
      blocks: true,
    });
  });

  test('is taken with a field that is not known, which is named', () => {
    expect(read({ spec: { ...sent.spec, zone: 'x' } })).toMatchObject({
      assignment: sent,
      problem: { what: expect.stringContaining('"spec.zone"'), blocks: false },
    });
  });

  test('is never dropped in silence, whatever it holds', () => {
    const changed = fc.tuple(fc.oneof(fc.constantFrom(...Object.keys(sent)), awkwardText), fc.jsonValue());
    const bodies = fc.oneof(
      awkwardText,
      changed.map(([key, value]) => JSON.stringify({ ...sent, [key]: value })),
    );
    forAll(bodies, (body) => {
      const { assignment, problem } = readAssignment(body);
      if (!problem) expect(assignment).toEqual(JSON.parse(body));
      else expect(problem.what.length).toBeLessThan(2000);
    });
  });

  test('blocks the operation, for as long as the controller repeats it', () => {
    let now = 0;
    const noted = new UnreadableMessages('a', { now: () => now });
    noted.note('member', read({ intent: 'hibernate' }).problem, 'prod');
    scene.agents.set('a', { ...THIS_AGENT, notUnderstood: noted.current() });
    const { operation, warnings } = clusterView(scene.assessment);
    const reason = { code: 'not-understood', message: expect.stringMatching(/^upgrade the agent on a/) };
    expect(operation).toMatchObject({
      state: 'blocked',
      waitingFor: expect.arrayContaining([expect.objectContaining(reason)]),
    });
    expect(warnings).toContainEqual(expect.objectContaining(reason));
    now += TIMING.silenceMs;
    expect(noted.current()).toEqual([]);
  });
});
