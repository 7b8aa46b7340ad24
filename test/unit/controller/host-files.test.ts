import { expect, test } from 'vitest';
import { answerLogs } from '../../../services/controller/host-files/logs.ts';
import { answerDelete, answerList } from '../../../services/controller/host-files/set-aside.ts';
import { BusError } from '../../../shared/bus/bus.ts';
import { systemClock } from '../../../shared/runtime/clock.ts';
import { systemRandom } from '../../../shared/runtime/random.ts';
import { Scene } from '../../support/scene.ts';

const ON_A = { cluster: 'prod', host: 'a' };
const FOLDER = { ...ON_A, member: 'old', path: '/x', bytes: 7, at: '2026-01-01T00:00:00Z', warnings: [] };
const message = (body = {}, caller = undefined) => ({ body: JSON.stringify(body), caller });

/** A controller whose agents all give one answer. `effects` lists what it has sent and appended, in order. */
function newController(scene: Scene, answer: object = { ok: true, changed: false, folder: FOLDER }) {
  const effects = [];
  const append = async (_: string, event: object) => effects.push(event);
  const bus = {
    async request(_: string, body: object) {
      effects.push(body);
      if (answer instanceof Error) throw answer;
      return JSON.stringify(answer);
    },
    log: { appendOnce: append, appendAfter: append },
  };
  const state = {
    input: () => scene.context.input,
    reach: async () => undefined,
    catchUp: async () => undefined,
  };
  return { effects, bus, state, clock: systemClock, random: systemRandom };
}

test('an agent that is silent, too old or unknown is not asked, and the refusal says which', async () => {
  const scene = Scene.formed('abc').powerOff('b');
  scene.agents.set('a', {});
  const deps = newController(scene);
  const causes = { a: 'agent-outdated', b: 'agent-silent', z: 'unknown-host' };
  for (const [host, code] of Object.entries(causes)) {
    const target = { cluster: 'prod', host };
    const answers = [
      await answerLogs(deps, target, message()),
      await answerList(deps, host, message()),
      await answerDelete(deps, target, message({ member: 'old' })),
    ];
    expect(answers).toMatchObject(Array(3).fill({ error: { code, host } }));
  }
  expect(deps.effects).toEqual([]);
});

test('an agent that reports but does not answer is named as the cause', async () => {
  const deps = newController(Scene.formed('a'), new BusError('no answer in time'));
  expect((await answerLogs(deps, ON_A, message())).error).toMatchObject({
    code: 'agent-silent',
    message: 'the agent on a did not answer (no answer in time)',
  });
});

test('a deletion is checked, recorded under the name of its caller, and only then carried out', async () => {
  const deps = newController(Scene.formed('a'));
  await answerDelete(deps, ON_A, message({ member: 'old', by: 'eve' }, { role: 'operator', name: 'olga' }));
  expect(deps.effects).toMatchObject([
    { dryRun: true },
    {
      cluster: 'prod',
      by: 'olga',
      events: [{ type: 'set-aside.deletion-ordered', host: 'a', member: 'old', bytes: 7 }],
    },
    { dryRun: false },
  ]);
});

test('the deletion of data whose cluster the log lacks is an audit event', async () => {
  const deps = newController(new Scene('a'));
  await answerDelete(deps, ON_A, message({ member: 'old', by: 'olga' }));
  expect(deps.effects[1]).toMatchObject({
    type: 'set-aside.deletion-ordered',
    name: 'prod',
    host: 'a',
    by: 'olga',
  });
});

test('nothing is deleted in a dry run, or while the log takes no record', async () => {
  const deps = newController(Scene.formed('a'));
  await answerDelete(deps, ON_A, message({ member: 'old', dryRun: true }));
  deps.bus.log.appendAfter = () => Promise.reject(new BusError('the disk is full'));
  await expect(answerDelete(deps, ON_A, message({ member: 'old' }))).rejects.toThrow(BusError);
  expect(deps.effects).toMatchObject([{ dryRun: true }, { dryRun: true }]);
});

test('a present member, and a path in the place of an id, never reach the agent', async () => {
  const scene = Scene.formed('a');
  const deps = newController(scene);
  const answers = [
    await answerDelete(deps, ON_A, message({ member: scene.cluster.members[0].incarnation })),
    await answerDelete(deps, ON_A, message({ member: '../x' })),
    await answerLogs(deps, ON_A, message({ member: '../x' })),
    await answerLogs(deps, ON_A, message({ after: '../x.0.' })),
  ];
  expect(answers.map(({ error }) => error.code)).toEqual([
    'data-in-use',
    ...Array(3).fill('invalid-request'),
  ]);
  expect(deps.effects).toEqual([]);
});

test('a confined caller sees only the folders of its clusters, whatever the agent sends', async () => {
  const own = { ...FOLDER, cluster: 'team-a' };
  const deps = newController(Scene.formed('a'), { ok: true, data: [FOLDER, own] });
  const caller = { role: 'viewer', name: 'vic', clusters: ['team-*'] };
  expect((await answerList(deps, 'a', message({}, caller))).data).toEqual([own]);
  expect((await answerList(deps, 'a', message({ cluster: 'prod' }, caller))).error.code).toBe('forbidden');
  expect(deps.effects).toEqual([{ scope: ['team-*'] }]);
});
