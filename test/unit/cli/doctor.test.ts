import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { examineClusters } from '../../../services/cli/doctor/clusters.ts';
import { QuorateError } from '../../../shared/contracts/errors.ts';
import { LIMITS } from '../../../shared/contracts/limits.ts';

const { signal } = new AbortController();
const healthy = { health: 'healthy', summary: '', tls: 'on', members: [], operations: [], warnings: [] };
const refusal = (code: string) => new QuorateError({ code, message: code, hint: '' });

test.for([
  ['wrong-secret', { problems: [{ code: 'wrong-secret' }], notes: [] }],
  ['busy', { problems: [], notes: [{ code: 'signing-unchecked' }] }],
])('a trial of signing that is refused as %s does not pass in silence', async ([code, finding]) => {
  const quorate = { send: () => Promise.reject(refusal(code)) };
  expect(await examineClusters([{ ...healthy, name: 'prod' }], quorate, signal)).toMatchObject([finding]);
});

test('the largest fleet is examined in order, with no more commands than a controller takes', async () => {
  const views = Array.from({ length: LIMITS.clusters }, (_, index) => ({ ...healthy, name: `c${index}` }));
  let inHand = 0;
  async function send() {
    if (inHand >= LIMITS.openCommands) throw refusal('busy');
    inHand++;
    await nextTurn();
    inHand--;
  }
  expect(await examineClusters(views, { send }, signal)).toMatchObject(
    views.map(({ name }) => ({ name, notes: [] })),
  );
});
