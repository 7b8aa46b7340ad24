import { expect, test } from 'vitest';
import { ContinuousBackup } from '../../../services/controller/snapshots/changes/continuous-backup.ts';

test('a cluster that needs one base after another ranks behind one that has waited for its first', () => {
  let now = 0;
  const cluster = { incarnation: 'i', open: [] };
  function needingBase() {
    const backup = new ContinuousBackup({ clock: { now: () => now } }, Boolean);
    backup.recorder = { incarnation: 'i', start: 1 };
    return backup;
  }
  const [first, second] = [needingBase(), needingBase()];
  expect(first.baseLateByMs(cluster)).toBe(0);
  now = 1000;
  expect([first.baseLateByMs(cluster), second.baseLateByMs(cluster)]).toEqual([1000, 0]);

  now = 2000;
  first.noteBaseTaken();
  expect(first.baseLateByMs(cluster)).toBeUndefined();
  now = 5000;
  expect([first.baseLateByMs(cluster), second.baseLateByMs(cluster)]).toEqual([3000, 4000]);
});
