import { describe, expect, test } from 'vitest';
import { authorize } from '../../../../shared/domain/access/authorize.ts';
import { commandOrigin } from '../../../../shared/domain/engine/decide.ts';
import { ImportScene } from '../../../support/import-scene.ts';
import { COMMANDS } from '../../../support/open-operations.ts';

function importedUntil(line: string | undefined, body = {}) {
  const scene = ImportScene.running('abc');
  scene.import(body);
  scene.run(line);
  return scene;
}
const observed = () => importedUntil(undefined, { observe: true });

test('a takeover begins with a snapshot, and takes the leader last', () => {
  const scene = ImportScene.running('abc');
  scene.import();
  expect(scene.run()).toEqual([
    'snapshot',
    'take-over b',
    'take-over c',
    'take-over a',
    'import done',
    'settled',
  ]);
});

test('a report from before a member changed hands does not change it back', () => {
  const scene = ImportScene.running('abc');
  scene.import();
  scene.run('take-over b');
  const { decision } = scene.assignments()[0];
  scene.run('take-over c');
  scene.overrides.set('b', { custody: 'old', decision });
  scene.run();
  expect(scene.log.filter(({ body }) => body.includes('import.member-returned'))).toEqual([]);
});

describe('an observed cluster', () => {
  test.for([
    ...['add d', 'remove c', 'replace b b', 'members a,b,e', 'restart', 'upgrade', 'downgrade', 'defrag'],
    ...['move-leader c', 'restore', 'recover', 'drain c', 'destroy', 'cert-rotate-ca', 'cert-revoke'],
  ])('refuses %s', (command) => {
    expect(COMMANDS[command](observed()).error.code).toBe('cluster-observed');
  });

  test.for(['snapshot-save', 'snapshot-schedule', 'pause', 'release'])('accepts %s', (command) => {
    expect(COMMANDS[command](observed()).ok).toBe(true);
  });

  test('follows its members in a second import, in which those that stayed keep their incarnations', () => {
    const scene = observed();
    const [a, b] = scene.cluster.members.map(({ incarnation }) => incarnation);
    scene.listed.pop();
    scene.enrol('d');
    expect(scene.import({ hosts: [...'abc'], observe: true }).error.code).toBe('etcd-not-found');
    expect(scene.import({ observe: true }).ok).toBe(true);
    expect(
      scene
        .assignments()
        .map(({ host, member, intent }) => [host, member, intent])
        .sort(),
    ).toEqual([
      ['a', a, 'run'],
      ['b', b, 'run'],
      ['c', expect.any(String), 'release'],
      ['d', expect.any(String), 'run'],
    ]);
    expect(scene.run()).toEqual(['import done', 'settled']);
  });
});

test('a confined operator may not import, even under a name of its own', () => {
  const command = { verb: 'import', body: { hosts: ['a'] } };
  const check = (limits: object) =>
    authorize(
      { role: 'operator', name: 'tina', ...limits },
      { kind: 'command', command, cluster: undefined, nowMs: 0 },
    );
  expect(check({ clusters: ['team-*'] }).code).toBe('forbidden');
  expect(check({})).toBeUndefined();
});

test('the password is in no digest', () => {
  const digestOf = (more: object) =>
    commandOrigin({ verb: 'import', target: 'prod', body: { id: 'once', hosts: ['a'], ...more } }, '1')
      .command.digest;
  expect(digestOf({ password: 'one' })).toBe(digestOf({ password: 'another' }));
  expect(digestOf({ observe: true })).not.toBe(digestOf({}));
});

describe('an adoption with the log behind', () => {
  function returning() {
    const scene = importedUntil('take-over c');
    scene.send('cancel');
    return scene;
  }

  test.for([
    ['observing', observed, 'observing', ''],
    ['taking', () => importedUntil('take-over c'), 'finished', 'abc'],
    ['returning', returning, 'observing', ''],
    ['finished', () => importedUntil(undefined), 'finished', 'abc'],
  ] as const)('keeps the phase %s, and the import goes on from there', ([phase, arrange, last, taken]) => {
    const scene = arrange();
    expect(COMMANDS['adopt, with the log behind'](scene).decision.events[0].spec.imported.phase).toBe(phase);
    expect(scene.run().at(-1)).toBe('settled');
    expect(scene.view.imported).toEqual({ phase: last, taken: [...taken] });
  });
});

describe('a rebuilt member', () => {
  function rebuild(placement: object) {
    const scene = ImportScene.running('abc');
    const [{ setup }] = scene.survey('b').found;
    scene.setups.set('b', { placement: { ...setup.placement, ...placement } });
    scene.import();
    scene.run();
    scene.send('replace', { old: 'b', new: 'b' });
    scene.run();
    return scene.cluster.members.find(({ host }) => host === 'b').placement;
  }

  test('gets the URLs that its host had at the import', () => {
    const had = { clientAddress: 'etcd-b.example.com', clientPort: 2379, peerPort: 2380 };
    expect(rebuild(had)).toMatchObject(had);
  });

  test('gets free ports if the agent’s range no longer has the old ones', () => {
    expect(rebuild({ clientPort: 4001 })).toMatchObject({ clientPort: 2379, peerPort: 2380 });
  });
});
