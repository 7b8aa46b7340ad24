import { readFileSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { ofSchema, publicNames } from '../../tools/pin/names.ts';
import { brokenBy, parsePin, pinText } from '../../tools/pin/pin.ts';

const FILE = 'test/tools/pin/released.txt';
const pinned = () => parsePin(readFileSync(FILE, 'utf8'));

test('every public name that has been released is still there', async () => {
  const current = await publicNames();
  if (process.env.QUORATE_TEST_EXTEND_PIN) writeFileSync(FILE, pinText([...pinned(), ...current]));
  expect(brokenBy(current, pinned()), 'other programs rely on these: put them back').toEqual([]);
});

test('the pin holds names of each kind', () => {
  const samples = `quorate snapshot: save
quorate form: --hosts
quorate agent: QUORATE_DIR
exit codes: inProgress=3
exit codes of check: CRITICAL=2
cluster file: hosts
subjects: quorate.cmd.{cluster}.form
quorate.cmd.{cluster}.form body: witnesses
quorate.query.cluster.{cluster} reply.data.members[].stage: =voter
GET: /v1/clusters/*/events/stream
metric quorate_member_up: host
sdk: connect ClusterView
sdk Quorate: send
sdk ClusterView: failureTolerance
reason codes: volume-missing`;
  expect(brokenBy(pinned(), parsePin(samples))).toEqual([]);
});

test('a rename or a removal breaks a pin, and an addition or a new definition does not', () => {
  const namesIn = (properties: object) => {
    const schema = { properties, $defs: { stage: { enum: ['up', 'down'] } } };
    return ofSchema(schema, schema, 'view');
  };
  const pin = parsePin(pinText(namesIn({ host: {}, stage: { enum: ['up', 'down'] } })));
  expect(brokenBy(namesIn({ host: {}, more: {}, stage: { $ref: '#/$defs/stage' } }), pin)).toEqual([]);
  expect(brokenBy(namesIn({ name: {}, stage: { enum: ['up'] } }), pin)).toEqual([
    'view: host',
    'view.stage: =down',
  ]);
});
