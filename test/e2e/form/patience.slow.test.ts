// In the simulator, where an hour of heartbeats still takes as long as fifty seeds.

import { expect, test } from 'vitest';
import { slowJoin } from '../../sim/scenarios.ts';

test('a join that has waited for an hour completes with no second command', {
  timeout: 600_000,
}, async () => {
  const { violations, transcript, view } = await slowJoin(3_600_000)();
  expect(violations).toEqual([]);
  expect(view.members.map(({ host, stage }) => `${host} ${stage}`)).toEqual(['a voter', 'b voter']);
  const byOperator = transcript
    .filter((line) => line.includes(' operator '))
    .map((line) => line.trim().split(/\s+/));
  expect(byOperator.map(([, , ...words]) => words.slice(0, 2).join(' '))).toEqual([
    'form x',
    'done: form',
    'add x',
    'done: add',
  ]);
  expect(Number(byOperator.at(-1)[0])).toBeGreaterThan(3600);
  // Waiting is not news: the hour leaves no more in the log than a minute would.
  expect(transcript.filter((line) => line.includes(' log ')).length).toBeLessThan(40);
});
