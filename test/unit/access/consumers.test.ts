import fc from 'fast-check';
import { expect, test } from 'vitest';
import { buildCreateRequest, showConsumer } from '../../../services/access/consumers/config.ts';
import { ownerOf, routeTraffic, storedName } from '../../../services/access/consumers/names.ts';
import { LIMITS } from '../../../shared/contracts/limits.ts';
import { awkwardText, forAll } from '../../support/property.ts';

const vera = { role: 'viewer', name: 'vera' } as const;
const build = (config: object, more = {}) =>
  buildCreateRequest(vera, JSON.stringify({ stream_name: 'QUORATE', config, ...more }), undefined, 'new');

test("whatever a caller writes, its consumer has its prefix and delivers only to the caller's inboxes", () => {
  const field = fc.constantFrom(
    'deliver_subject',
    'Deliver_Subject',
    'DURABLE_NAME',
    'durable_name',
    'name',
    'sourcing',
  );
  const value = fc.oneof(awkwardText, fc.constantFrom('_INBOX.a', '_INBOX.>', 'vito~a', 'a.b', 'a'));
  forAll(fc.dictionary(field, value), (config) => {
    const request = build(config, { Config: { deliver_subject: 'x' } });
    if (!request.ok) return;
    const {
      name,
      durable_name = name,
      deliver_subject = 'quorate.to.vera._INBOX.a',
      ...rest
    } = request.value.config;
    expect([name, durable_name]).toEqual([expect.stringMatching(/^vera~[^.\s]+$/), name]);
    expect(deliver_subject).toBe('quorate.to.vera._INBOX.a');
    expect(Object.keys({ ...request.value, ...rest }).join()).not.toMatch(
      /deliver_subject|durable|sourcing/i,
    );
  });
});

test('a durable consumer is shown as it was asked for, and can be sent again as shown', () => {
  const asked = { durable_name: 'worker', deliver_subject: '_INBOX.a', ack_policy: 'explicit' };
  const { config } = build(asked).value;
  const shown = showConsumer('vera', { name: config.name, config });
  expect(shown).toMatchObject({ name: 'worker', config: asked });
  expect(build(shown.config).value.config).toEqual(config);
});

test.for([-1, 10 ** 9])('max_ack_pending %d is lowered to the limit', (wanted) => {
  expect(build({ max_ack_pending: wanted }).value.config.max_ack_pending).toBe(LIMITS.pendingAcks);
});

test('redeliveries cannot be made to follow each other at once', () => {
  for (const config of [{ ack_wait: 1 }, { backoff: [1e9, 1] }])
    expect(build(config).error.message).toContain('at least 100 ms');
});

test("a name is the caller's own, whatever it is", () => {
  forAll(fc.oneof(awkwardText, fc.constantFrom('vito~a', 'vera~a', '~', 'vera')), (name) => {
    expect(ownerOf(storedName('vera', name))).toBe('vera');
  });
});

test.for([
  ['$JS.ACK.QUORATE.vera~a.1.2.3.4.5', true],
  ['$JS.ACK._.hash.QUORATE.vera~a.1.2.3.4.5', true],
  ['$JS.FC.QUORATE.vera~a.x', true],
  ['$JS.FC._.hash.QUORATE.vera~a.x', true],
  ['$JS.ACK.QUORATE.vito~a.1.2.3.4.5', false],
  ['$JS.ACK.QUORATE.vito~a.QUORATE.vera~a.3.4.5', false],
  ['$JS.ACK.QUORATE.vera~a.QUORATE.vito~a.1.2.3.4.5', false],
  ['$JS.ACK.OTHER.vera~a.1.2.3.4.5', false],
  ['$JS.API.QUORATE.vera~a.1.2.3.4.5', false],
])("passing on vera's %s is %s", ([subject, passes]) => {
  expect(routeTraffic('vera', subject)).toBe(passes ? subject : undefined);
});
