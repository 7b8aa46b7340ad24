import fc from 'fast-check';
import { expect, test } from 'vitest';
import { encodeNotice, parseNotices } from '../../../../shared/contracts/predecessors.ts';
import { subjects } from '../../../../shared/contracts/subjects.ts';
import { toHostEvent } from '../../../../shared/domain/engine/decide-on-host.ts';
import { admitMember } from '../../../../shared/domain/hosts/admission.ts';
import { listPredecessors } from '../../../../shared/domain/model/predecessors.ts';

import { MaintenanceScene, snapshotNamed } from '../../../support/maintenance-scene.ts';
import { awkwardText, forAll } from '../../../support/property.ts';

const codesIn = ({ view }: MaintenanceScene) => view.warnings.map(({ code }) => code);
const requestOf = (scene: MaintenanceScene, host: string) => {
  const { cluster, incarnation, member, decision } = scene.assignments().find((it) => it.host === host);
  const { agent, address, boot } = scene.reportOf(host);
  return { cluster, incarnation, member, generation: decision.generation, agent, address, boot };
};
const verdictOn = (scene: MaintenanceScene, host: string, request) =>
  admitMember(host, request, scene.context.input).verdict;

function restore(scene: MaintenanceScene, more = {}) {
  scene.sendWith(snapshotNamed('s'), 'restore', {
    confirm: scene.cluster.incarnation,
    snapshot: 's',
    ...more,
  });
}

function recovered() {
  const scene = MaintenanceScene.formed('abc');
  const old = requestOf(scene, 'b');
  scene.powerOff('bc').send('recover', { confirm: scene.cluster.incarnation });
  scene.run();
  return { scene, old };
}

test('notices are read back from among any other names, and no other text is taken for one', () => {
  const notice = fc.record({ incarnation: fc.stringMatching(/^[a-f0-9]{1,32}$/), generation: fc.nat() });
  forAll(fc.array(notice), (notices) => {
    const names = [
      'member.quorate.internal',
      ...notices.map(encodeNotice),
      'a.g1.ended.quorate.internal.example',
    ];
    expect(parseNotices(names.map((name) => `DNS:${name}`).join(', '))).toEqual(notices);
  });
  forAll(awkwardText, (text) => expect(parseNotices(text)).toEqual([]));
});

test('after a recovery an old member is told that it has ended, and the new one is certified to say so', () => {
  const { scene, old } = recovered();
  const present = requestOf(scene, 'a');
  expect([verdictOn(scene, 'b', old), verdictOn(scene, 'a', present)]).toEqual(['ended', 'admitted']);
  const [, server] = scene.certify('a').orders;
  const [notice] = parseNotices(server.names.join());
  expect(notice.incarnation).toBe(old.incarnation);
  expect(notice.generation).toBeGreaterThan(old.generation);
});

test('an old majority is shown until too few of it are left unaccounted for', () => {
  const back = recovered().scene;
  expect(codesIn(back)).toContain('old-majority-unaccounted');
  back.powerOn('b').run();
  expect(codesIn(back)).not.toContain('old-majority-unaccounted');
  expect(listPredecessors(back.cluster, back.fleet)).toMatchObject([{ unaccounted: [{ host: 'c' }] }]);

  const gone = recovered().scene;
  const forgetting = toHostEvent(gone.fleet.hosts.get('c'), { verb: 'forget' }, { by: 'test' }, gone.context);
  gone.append(subjects.hostEvent('c'), forgetting);
  expect(codesIn(gone)).not.toContain('old-majority-unaccounted');
});

test('a restore that is called off ends nothing', () => {
  const scene = MaintenanceScene.formed('abc');
  const request = requestOf(scene, 'b');
  restore(scene);
  scene.send('cancel');
  scene.run();
  expect([verdictOn(scene, 'b', request), listPredecessors(scene.cluster, scene.fleet)]).toEqual([
    'admitted',
    [],
  ]);
});

test('many restores keep a bounded list, which never loses one that has a voter unaccounted for', () => {
  const { scene, old } = recovered();
  for (let n = 0; n < 20; n++) {
    restore(scene);
    scene.run();
  }
  const kept = listPredecessors(scene.cluster, scene.fleet);
  expect([kept.length, kept[0].incarnation]).toEqual([9, old.incarnation]);
});

test('a log that is behind a host ends nothing that this host holds', () => {
  const { scene, old } = recovered();
  expect(verdictOn(scene, 'b', { ...old, generation: 1_000_000 })).toBe('unknown');
  expect(verdictOn(scene, 'b', { ...old, cluster: 'forgotten' })).toBe('unknown');
});
