import { expect, test } from 'vitest';
import { finish, newRun, start } from '../../../services/cli/apply/carry-out.ts';
import { QuorateError } from '../../../shared/contracts/errors.ts';
import { MaintenanceScene } from '../../support/maintenance-scene.ts';

test('a cluster that is destroyed while apply runs has a code that says to apply again', async () => {
  const gone = new QuorateError({ code: 'unknown-cluster', message: '', hint: '' });
  const session = { quorate: { cluster: () => Promise.reject(gone) } };
  const run = newRun({ wanted: { name: 'prod' }, changes: [], underWay: [] });
  await expect(finish(session, run, 1000, () => 0)).rejects.toMatchObject({
    code: 'changed-meanwhile',
    message: 'prod was changed meanwhile, and is gone',
  });
});

test.for([
  ['restart', { set: ['snapshot-count=5'] }],
  ['upgrade', { to: '3.5' }],
] as const)('--allow-downtime reaches the open %s that apply follows', async ([verb, body]) => {
  const scene = MaintenanceScene.formed('abc');
  scene.send(verb, body);
  const { view } = scene;
  const quorate = { cluster: async () => scene.view, send: async (_, verb, body) => scene.send(verb, body) };
  const run = newRun({ wanted: { name: 'prod' }, view, changes: [], underWay: view.operations });
  await start({ quorate, allowDowntime: true }, [run], false);
  expect(scene.cluster.rollout).toMatchObject({ kind: verb, allowDowntime: true });
});
