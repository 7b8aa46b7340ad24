// A dry run refuses, or warns of, all that is known to hold up the real one.

import { describe, expect, test } from 'vitest';
import { stepLines } from '../../../../services/cli/output/wording.ts';
import { hideContestedPorts } from '../../../../shared/apply/ports.ts';
import type { Report } from '../../../../shared/contracts/report.ts';
import { MaintenanceScene, snapshotNamed } from '../../../support/maintenance-scene.ts';
import { COMMANDS, onHost } from '../../../support/open-operations.ts';

/** A scene in which each host's report can be changed, from before it registers. */
class Hosts extends MaintenanceScene {
  readonly facts = new Map<string, Partial<Report>>();

  constructor(facts: Record<string, Partial<Report>> = {}) {
    super('');
    for (const host of 'abcde') {
      this.facts.set(host, facts[host] ?? {});
      this.boot(host);
    }
  }

  reportOf(host: string) {
    return { ...super.reportOf(host), ...this.facts.get(host) };
  }
}

function formed(facts = {}, more = {}) {
  const scene = new Hosts(facts);
  scene.send('form', { hosts: [...'abc'], ...more });
  scene.run();
  return scene;
}

const said = (answer) =>
  answer.ok
    ? [
        ...new Set(
          [...answer.warnings, ...answer.obstacles].map(({ code, host = '' }) => `${code} ${host}`.trim()),
        ),
      ].filter((it) => it !== 'even-size')
    : [`refused: ${answer.error.code}`];

const having = (...etcdVersions: string[]) => ({ etcdVersions });
const FULL = { code: 'disk-full', host: 'b', message: 'b is full', hint: '' };
function block(scene: Hosts, host: string) {
  scene.dead.add(host);
  scene.overrides.set(host, { stage: 'blocked', reason: FULL });
}
function silence(scene: Hosts, hosts: string) {
  for (const host of hosts) scene.silent.add(host);
  return scene;
}

test.for<[string, () => unknown, string[]]>([
  [
    'a form on a version that no host has',
    () => new Hosts().send('form', { hosts: [...'abc'], etcdVersion: '3.9' }),
    ['refused: version-missing'],
  ],
  [
    'a form on a version that one host lacks',
    () => new Hosts({ b: having('3.4.23') }).send('form', { hosts: [...'abc'], etcdVersion: '3.5' }),
    ['version-mismatch b'],
  ],
  [
    'a form on hosts whose versions are two minor versions apart',
    () => new Hosts({ b: having('3.6.18') }).send('form', { hosts: [...'abc'] }),
    ['version-mismatch b'],
  ],
  [
    'a form on a host that has a fitting version, and would start another',
    () => new Hosts({ b: having('3.6.18', '3.4.23') }).send('form', { hosts: [...'abc'] }),
    ['version-mismatch b'],
  ],
  [
    'a form that names the version that all hosts have',
    () =>
      new Hosts({ b: having('3.6.18', '3.4.23') }).send('form', { hosts: [...'abc'], etcdVersion: '3.4' }),
    [],
  ],
  [
    'a form on hosts whose versions are one minor version apart',
    () => new Hosts({ b: having('3.5.16') }).send('form', { hosts: [...'abc'] }),
    [],
  ],
  [
    'a form on a host with no etcd',
    () => new Hosts({ a: having() }).send('form', { hosts: ['a'] }),
    ['binary-missing a'],
  ],
  [
    'a form on a host that is silent',
    () => silence(new Hosts(), 'c').send('form', { hosts: [...'abc'] }),
    ['agent-silent c'],
  ],
  [
    'a form on a host that has not booted',
    () => new Hosts().send('form', { hosts: [...'abz'], awaitHosts: true }),
    ['host-awaited z'],
  ],
  [
    'a form on a host whose only ports are busy',
    () => new Hosts({ a: { busyPorts: [2379] } }).send('form', { hosts: ['a'] }),
    ['port-busy a'],
  ],
  [
    'a form whose metrics port is a peer port',
    () => new Hosts().send('form', { hosts: ['a'], metricsPort: 2380 }),
    ['port-busy a'],
  ],
  [
    'a successor that lacks the version that the members run',
    () => COMMANDS['replace c d'](formed({ d: having('3.6.18') })),
    ['version-mismatch d'],
  ],
  [
    'a successor that lacks the version that was named',
    () => COMMANDS['replace c d'](formed({ d: having('3.5.16') }, { etcdVersion: '3.4' })),
    ['version-mismatch d'],
  ],
  ['a joiner that is silent', () => COMMANDS['add d'](silence(formed(), 'd')), ['agent-silent d']],
  [
    'a removal with no agent to make it',
    () => COMMANDS['remove c'](silence(formed(), 'abc')),
    ['no-executor'],
  ],
  ['a drain of a host that is silent', () => COMMANDS['drain c'](formed().powerOff('c')), ['agent-silent c']],
  [
    'a snapshot with no quorum',
    () => COMMANDS['snapshot-save'](formed().powerOff('bc')),
    ['snapshot-no-source'],
  ],
  [
    'a restart onto a metrics port that is a client port',
    () => formed().send('restart', { metricsPort: 2379 }),
    ['port-busy a', 'port-busy b', 'port-busy c'],
  ],
])('%s', ([, send, expected]) => expect(said(send())).toEqual(expected));

test('a joiner that lacks the version of an open upgrade', () => {
  const scene = formed({ d: having('3.4.23') });
  COMMANDS.upgrade(scene);
  expect(said(COMMANDS['add d'](scene))).toEqual(['version-mismatch d']);
});

test('a restore onto a host that lacks the version', () => {
  const scene = formed({ d: having('3.6.18') });
  const body = { confirm: scene.cluster.incarnation, snapshot: 's1', hosts: [...'abd'] };
  expect(said(scene.sendWith(snapshotNamed('s1'), 'restore', body))).toContain('version-mismatch d');
});

test('a removal or a restart that waits behind a join which cannot go on', () => {
  const scene = formed();
  COMMANDS['add d'](silence(scene, 'd'));
  expect(said(scene.send('restart', { dryRun: true }))).toEqual(['agent-silent d']);
  expect(said(scene.send('remove', { hosts: ['c'], dryRun: true }))).toEqual(['agent-silent d']);
});

test('an undrain of a host that is off', () => {
  const scene = formed();
  onHost(scene, 'c', 'drain');
  scene.run();
  expect(said(onHost(scene.powerOff('c'), 'c', 'undrain'))).toEqual(['agent-silent c']);
});

test.for(['restart', 'defrag'])('a %s of a member that its host blocks', (verb) => {
  const scene = formed();
  block(scene, 'b');
  expect(said(scene.send(verb, { allowDowntime: true }))).toEqual(['disk-full b']);
});

test('a defrag whose member has died during its step', () => {
  const scene = formed();
  COMMANDS.defrag(scene);
  scene.run('defrag b');
  expect(said(scene.send('defrag', { dryRun: true }))).toEqual([]);
  scene.dead.add('b');
  expect(said(scene.send('defrag', { dryRun: true }))).toContain('etcd-exited b');
});

describe('a drain with leave for downtime', () => {
  const drain = (scene: MaintenanceScene) => onHost(scene, 'a', 'drain', { allowDowntime: true });

  test('warns of the outage of a cluster of one, until its member has stopped', () => {
    const scene = MaintenanceScene.formed('a');
    expect(drain(scene).warnings).toMatchObject([
      { code: 'quorum-at-risk', host: 'a', message: expect.stringContaining('prod will be unavailable') },
    ]);
    scene.run();
    expect(said(drain(scene))).toEqual([]);
  });

  test('warns only if the other voters are no majority', () => {
    expect(said(drain(formed()))).toEqual([]);
    expect(said(drain(formed().powerOff('b')))).toEqual(['quorum-at-risk a']);
  });
});

describe.for(Object.keys(COMMANDS))('%s', (command) => {
  test('says nothing of a cluster where all is well, and names a pause that would hold it up', () => {
    const scene = formed();
    const answer = COMMANDS[command](scene);
    expect(answer.obstacles ?? []).toEqual([]);

    const paused = formed();
    paused.send('pause');
    const { obstacles = [] } = COMMANDS[command](paused);
    paused.run();
    expect(obstacles.map(({ code }) => code)).toEqual(paused.cluster.open.length > 0 ? ['paused'] : []);
  });
});

describe('ports', () => {
  const ports = { first: 2379, last: 2384 };

  test('are shown, and a pair that is not the first is explained', () => {
    const scene = new Hosts({
      a: { ports, busyPorts: [2379] },
      b: { ports, busyPorts: [2380] },
      c: { ports },
    });
    const { steps, warnings } = scene.send('form', { hosts: [...'abc'], dryRun: true });
    expect(
      stepLines(steps)
        .slice(-3)
        .map((line) => line.split(/ +/)),
    ).toEqual([
      ['prod', 'a', '10.0.0.1', '2381', '2382'],
      ['prod', 'b', '10.0.0.2', '2381', '2382'],
      ['prod', 'c', '10.0.0.3', '2379', '2380'],
    ]);
    expect(warnings).toMatchObject([
      {
        code: 'other-ports',
        message: 'on a and b, prod gets the ports 2381 and 2382, since another program has 2379 or 2380',
      },
    ]);
  });

  test('of a joiner are shown with its step', () => {
    const { steps } = COMMANDS['add d'](formed());
    expect(steps[0].ports).toEqual([{ host: 'd', address: '10.0.0.4', client: 2379, peer: 2380 }]);
  });

  test('of a host that boots later are explained when the operation ends', () => {
    const scene = formed();
    const add = scene.send('add', { hosts: ['f'], awaitHosts: true });
    scene.facts.set('f', { ports, busyPorts: [2379] });
    scene.boot('f');
    scene.run();
    expect(scene.operation(add).notes).toMatchObject([{ code: 'other-ports', host: 'f' }]);
  });

  test('that an earlier cluster of a file will take are not shown for a later one', () => {
    const plans = ['x', 'y'].map((cluster) => ({
      steps: [{ cluster, ports: [{ host: 'a', address: '10.0.0.1', client: 2379, peer: 2380 }] }],
      warnings: [{ code: 'other-ports', message: 'gets the ports 2379 and 2380' }],
    }));
    hideContestedPorts(plans);
    expect(plans.map(({ steps }) => steps[0].ports.length)).toEqual([1, 0]);
    expect(plans[1].warnings).toMatchObject([
      { message: 'y gets later ports on a, since x comes before it' },
    ]);
  });
});
