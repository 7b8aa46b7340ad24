import { expect, test } from 'vitest';
import { OUTDATED_COPY, RUNS_ELSEWHERE } from '../../../../shared/contracts/admission.ts';
import { admitMember } from '../../../../shared/domain/hosts/admission.ts';
import { registerHost } from '../../../../shared/domain/hosts/register.ts';
import { Reports } from '../../../../shared/domain/model/reports.ts';
import { Scene } from '../../../support/scene.ts';

const ELSEWHERE = '10.0.9.9';

/** The report of an agent that has c's folders and another address. */
function reportOfCopy(scene: Scene, observed = {}) {
  const report = scene.reportOf('c');
  const members = [{ ...report.members[0], process: undefined, quorum: false, ...observed }];
  return { ...report, boot: 'second', address: ELSEWHERE, members, holdings: [members[0].member] };
}

const ORIGINAL = {
  reports: Boolean,
  'runs only etcd': (scene) => scene.silent.add('c'),
  'is seen to be off': (scene) => scene.powerOff('c'),
  'is unheard of, like its peers': (scene) => scene.powerOff('abc'),
};
const says = (code: string) => ({ reason: { code, message: '', hint: '' } });

test.for([
  ['reports', {}, 'has not fallen silent'],
  ['runs only etcd', {}, 'still answers its peers'],
  ['runs only etcd', { process: { pid: 1, address: '10.0.0.3' } }, 'host.registered'],
  ['is seen to be off', {}, 'host.registered'],
  ['is seen to be off', says(OUTDATED_COPY), 'host.registered'],
  ['is unheard of, like its peers', {}, 'host.registered'],
  ['is unheard of, like its peers', says(RUNS_ELSEWHERE), 'still answers in prod'],
  ['is unheard of, like its peers', says(OUTDATED_COPY), 'is an outdated copy'],
])(
  'when the original %s, the same agent at another address that observes %j gets: %s',
  ([state, observed, expected]) => {
    const scene = Scene.formed('abc');
    const report = reportOfCopy(scene, observed);
    ORIGINAL[state](scene);
    const answer = registerHost(report, scene.context);
    expect(answer?.error?.message ?? answer?.type).toContain(expected);
  },
);

test('with the whole cluster silent, an empty machine gets a name only once a person has revoked its holder', () => {
  const scene = Scene.formed('abc');
  const report = {
    ...scene.reportOf('c'),
    agent: 'new',
    boot: 'new',
    address: ELSEWHERE,
    members: [],
    holdings: [],
  };
  scene.powerOff('abc');
  expect(registerHost(report, scene.context).error.hint).toContain('quorate access revoke c');
  const { fleet } = scene.context.input;
  const event = {
    v: 1,
    type: 'access.revoked',
    name: 'c',
    role: 'host',
    number: 1,
    at: '2030-01-01T00:00:00.000Z',
    by: 'olga',
    id: 'x',
  };
  fleet.apply({ seq: fleet.seq + 1, subject: 'quorate.evt.access.c', body: JSON.stringify(event) });
  expect(registerHost(report, scene.context).type).toBe('host.registered');
});

test('a copy may not start the member, and must stop it only if two processes run', () => {
  const scene = Scene.formed('abc');
  const { members, agent, boot, address } = reportOfCopy(scene);
  const request = { ...members[0], generation: members[0].decision.generation, agent, boot, address };
  const verdictOf = (runsOn) => admitMember('c', { ...request, runsOn }, scene.context.input).verdict;
  expect([undefined, '10.0.0.3', ELSEWHERE].map(verdictOf)).toEqual(['refused', 'refused', 'duplicate']);
});

function agentsAfter(runs: Record<string, { at: number[]; members?: [] }>) {
  const scene = Scene.formed('abc');
  const reports = new Reports();
  const heard = Object.entries(runs)
    .flatMap(([boot, { at, ...more }]) => at.map((now) => ({ now, boot, more })))
    .sort((a, b) => a.now - b.now);
  for (const [number, { now, boot, more }] of heard.entries())
    reports.record({ ...scene.reportOf('c'), boot, number, ...more }, now, new Date());
  const { report, duplicateAgents: duplicates } = reports.agentStatus(
    'c',
    scene.fleet.hosts.get('c'),
    heard.at(-1).now,
    60_000,
  );
  return [report?.boot, duplicates.map(({ boot }) => boot)];
}

test('of two runs with one id and address, the later is the host unless both go on', () => {
  const copy = { at: [500, 2500, 4500], members: [] };
  expect(agentsAfter({ first: { at: [0] }, restarted: { at: [500], members: [] } })).toEqual([
    'restarted',
    [],
  ]);
  expect(agentsAfter({ original: { at: [0, 2000, 4000] }, copy })).toEqual(['original', ['copy']]);
  expect(agentsAfter({ copy, original: { at: [1000, 3000, 5000] } })).toEqual(['original', ['copy']]);
});

test('a flood of invented runs is not kept, and does not push out the first', () => {
  const flood = Array.from({ length: 1000 }, (_, n) => [`run-${n}`, { at: [1 + n], agent: `agent-${n}` }]);
  const [holder, duplicates] = agentsAfter({ own: { at: [0] }, ...Object.fromEntries(flood) });
  expect([holder, duplicates.length]).toEqual(['own', 7]);
});

test('a copy does not get the name while the original runs a member that has left', () => {
  const scene = Scene.formed('abc');
  const report = reportOfCopy(scene, says(RUNS_ELSEWHERE));
  scene.silent.add('c');
  scene.send('destroy', { confirm: scene.cluster.incarnation });
  expect(registerHost(report, scene.context).error.code).toBe('name-taken');
});

test('a copy does not get the name by being the first to report to an empty log', () => {
  const before = Scene.formed('abc');
  const { context } = new Scene('');
  expect(registerHost(reportOfCopy(before, says(RUNS_ELSEWHERE)), context).error.code).toBe('name-taken');
  expect(registerHost(reportOfCopy(before), context).type).toBe('host.registered');
});

test('a host that has moved is not stopped on the strength of its own last report from the old address', () => {
  const scene = Scene.formed('abc');
  const { members, agent, boot, address } = reportOfCopy(scene);
  const request = { ...members[0], generation: members[0].decision.generation, agent, boot, address };
  const { input } = scene.context;
  const later = { ...input, host: (name) => ({ ...input.host(name), ageMs: 4500 }) };
  expect(admitMember('c', { ...request, runsOn: ELSEWHERE }, later).verdict).toBe('refused');
});
