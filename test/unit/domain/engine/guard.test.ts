import { expect, test } from 'vitest';
import { guard } from '../../../../shared/domain/engine/guard.ts';

const STATES = ['up', 'down', 'unknown', 'drained'];

const newMember = (host: string, state: string, role = 'voter') => ({
  host,
  incarnation: host,
  role,
  health: state === 'drained' ? 'up' : state,
  drain: state === 'drained' ? { halted: false, allowDowntime: false } : undefined,
});
const checkAction = (kind: string, target, others, more = {}, unmanaged = []) =>
  guard(
    { kind, member: 'x', host: 'x', ...more },
    { cluster: 'prod', members: [...others, target], unmanaged: unmanaged },
  );

/** Every mix of states for up to six voters beside the target. Their order cannot matter. */
function mixes(size: number, from = 0): string[][] {
  if (size === 0) return [[]];
  return STATES.slice(from).flatMap((state, index) =>
    mixes(size - 1, from + index).map((rest) => [state, ...rest]),
  );
}
const cases = [0, 1, 2, 3, 4, 5, 6]
  .flatMap((size) => mixes(size))
  .flatMap((states) => STATES.map((own) => ({ states, own })));
const seatsOf = (states: string[]) => states.map((state, index) => newMember('abcdef'[index], state));

/** Raft's rule in other words than the guard's: those known to be up outnumber all the rest. */
const outnumber = (states: string[]) =>
  states.reduce((lead, state) => lead + (state === 'up' ? 1 : -1), 0) > 0;

test.for([
  ['promote', 'learner', (states, own) => [...states, own]],
  ['remove', 'voter', (states) => states],
  ['step-down', 'voter', (states) => [...states, 'down']],
])('%s passes only if the voters that it leaves hold a quorum', ([kind, role, left]) => {
  for (const { states, own } of cases) {
    const passes = checkAction(kind, newMember('x', own, role), seatsOf(states)) === undefined;
    const servesNow = outnumber(role === 'voter' ? [...states, own] : states);
    // With no quorum etcd commits no step, so only refusing an unsafe one matters then.
    if (passes || servesNow) expect(passes, `x ${own} beside ${states}`).toBe(outnumber(left(states, own)));
  }
});

test('what does not touch the quorum of a serving cluster passes', () => {
  const others = seatsOf(['up', 'up', 'down']);
  expect(checkAction('add-learner', newMember('x', 'down', 'none'), others)).toBeUndefined();
  expect(checkAction('remove', newMember('x', 'down', 'learner'), others)).toBeUndefined();
  expect(checkAction('update-peer', newMember('x', 'down'), others)).toBeUndefined();
});

test('a person may accept the outage of a drain', () => {
  expect(checkAction('step-down', newMember('x', 'up'), [], { allowDowntime: true })).toBeUndefined();
});

test('a foreign voter counts towards the quorum, and no learner does', () => {
  const remove = (others, unmanaged) =>
    checkAction('remove', newMember('x', 'up'), others, {}, unmanaged)?.code;
  const foreign = (health: string, learner: boolean) => [{ id: 'f00', health, learner }];
  expect(remove(seatsOf(['up']), foreign('down', false))).toBe('quorum-at-risk');
  expect(remove(seatsOf(['up']), foreign('down', true))).toBeUndefined();
  expect(remove([...seatsOf(['up', 'down']), newMember('l', 'up', 'learner')], [])).toBe('quorum-at-risk');
});

test('a refusal names each absent voter and does the sum', () => {
  expect(
    checkAction('step-down', newMember('x', 'up'), seatsOf(['up', 'up', 'drained', 'unknown'])).message,
  ).toBe('5 voters, c is drained, d is not heard of: stopping x leaves 2 of 5, and a quorum needs 3');
});
