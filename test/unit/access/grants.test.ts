import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { afterAll, expect, test } from 'vitest';
import { buildCredentials, serverLogin } from '../../../services/access/bus/accounts.ts';
import { parseCallerSubject } from '../../../shared/bus/nats/callers.ts';
import { ROLES } from '../../../shared/contracts/access.ts';
import { readEntry } from '../../../shared/contracts/log.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { authorize } from '../../../shared/domain/access/authorize.ts';
import {
  decideAccess,
  missingOperator,
  supersedes,
  toAccessEvent,
  toGrant,
} from '../../../shared/domain/access/grants.ts';
import { Secret } from '../../../shared/pki/secret.ts';
import { readCredentials } from '../../../shared/sdk/credentials.ts';
import { awkwardText, forAll } from '../../support/property.ts';

const whoMay = (subject: string) =>
  ROLES.filter((role) => !authorize({ role, name: 'a' }, { kind: 'subject', subject })).join();

test.for([
  ['quorate.cmd.prod.anything', 'operator'],
  ['quorate.host.a.drain', 'operator'],
  ['quorate.access.list', 'operator'],
  ['quorate.query.hosts', 'operator,viewer'],
  ['quorate.query.cluster.wait', 'operator,viewer'],
  ['quorate.query.wait.prod', 'host,operator,viewer'],
  ['quorate.evt.member.prod.a.voter', 'host'],
  ['quorate.evt.member.prod.a.removed', ''],
  ['quorate.evt.member.a.b.voter', ''],
  ['quorate.evt.member.prod.a.removed.x', ''],
  ['quorate.evt.host.a', ''],
  ['quorate.agent.a.certify', 'host'],
  ['quorate.agent.b.certify', ''],
  ['quorate.agent.a.boot.assign', ''],
  ['quorate.agent.b.any.check-up', 'operator'],
  ['quorate.roll-call', ''],
  ['quorate.novelty.a', ''],
])('%s is for: %s', ([subject, roles]) => expect(whoMay(subject)).toBe(roles));

test('whatever a caller sends on, it stays that caller', () => {
  forAll(fc.tuple(fc.constantFrom(...ROLES), awkwardText), ([role, text]) => {
    for (const subject of [`quorate.${text}`, `quorate.as.operator.olga.${text}`])
      expect(parseCallerSubject(subjects.from(role, 'a', subject))).toEqual({
        caller: { role, name: 'a' },
        subject,
      });
  });
});

const name = fc.constantFrom('operator', 'a', 'b');
const commands = fc.array(
  fc.oneof(
    fc.record({ verb: fc.constant('revoke'), name, body: fc.constant({}) }),
    fc.record({
      verb: fc.constant('grant'),
      name,
      body: fc.record({ role: fc.constantFrom(...ROLES), rotate: fc.boolean() }),
    }),
  ),
  { maxLength: 20, size: 'max' },
);
const stamp = (id: string) => ({ id, at: '2026-01-01T00:00:00.000Z', by: 'olga' });

/** Runs commands, each twice under one key, and gives the grants that were recorded and those that stand. */
function run(sequence, tag: string) {
  const history = [missingOperator(new Map(), stamp(tag))];
  const grants = new Map([['operator', history[0]]]);
  for (const [index, { body, ...command }] of sequence.entries()) {
    const keyed = { ...command, body: { ...body, id: `key${index}` } };
    const outcome = decideAccess(keyed, grants, stamp(`${tag}${index}`));
    if (!outcome.ok || !outcome.changed) continue;
    history.push(outcome.grant);
    grants.set(command.name, outcome.grant);
    expect(decideAccess(keyed, grants, stamp('again'))).toEqual({ ...outcome, changed: false });
  }
  return { history, grants };
}

function merged(heard) {
  const grants = new Map();
  for (const grant of heard) if (supersedes(grant, grants.get(grant.name))) grants.set(grant.name, grant);
  return grants;
}

test('no commands leave no operator, or give out a password twice', () => {
  forAll(commands, (sequence) => {
    const { history, grants } = run(sequence, 'x');
    expect(missingOperator(grants, stamp('x'))).toBeUndefined();
    expect(new Set(history.map(({ name, number }) => `${name} ${number}`)).size).toBe(history.length);
    for (const grant of history) {
      const entry = {
        seq: 1,
        subject: subjects.accessEvent(grant.name),
        body: JSON.stringify(toAccessEvent(grant)),
      };
      expect(toGrant(readEntry(entry).event)).toEqual(grant);
    }
  });
});

test('grants merge to the same in any order, even from two histories', () => {
  forAll(fc.tuple(commands, commands), ([one, other]) => {
    const { history, grants } = run(one, 'x');
    expect(merged(history.toReversed())).toEqual(grants);
    const both = [...history, ...run(other, 'y').history];
    expect(merged(both.toReversed())).toEqual(merged(both));
  });
});

test('of a grant and a revocation under one number, the revocation stands', () => {
  const grant = { name: 'a', role: 'host', number: 2, revoked: false, ...stamp('z') };
  expect(merged([{ ...grant, revoked: true, id: 'a' }, grant]).get('a').revoked).toBe(true);
});

const dir = mkdtempSync(join(tmpdir(), 'quorate-'));
afterAll(() => rmSync(dir, { recursive: true }));
function reading(content: string | Buffer) {
  writeFileSync(join(dir, 'file'), content);
  return readCredentials(join(dir, 'file'));
}

test('a credentials file survives an editor on Windows', async () => {
  const credentials = { v: 1, urls: ['tls://h:1'], user: 'u', password: 'hunter2' };
  const text = `\ufeff${JSON.stringify(credentials, null, 2).replaceAll('\n', '\r\n')}\r\n`;
  for (const content of [text, Buffer.from(text, 'utf16le')])
    expect(await reading(content)).toEqual(credentials);
});

test.for([
  ['', 'not valid JSON'],
  ['{"v":1,"password":hunter2}', 'not valid JSON'],
  ['{"v":2,"password":"hunter2"}', 'version 2'],
  ['{"v":1,"password":"hunter2"}', '"user" and "password" go together'],
  ['{"v":1,"token":"hunter2","CA":"x"}', 'unknown field "CA"'],
  ['{"v":1,"ca":"hunter2"}', 'ca: not a certificate'],
  ['{"v":1,"caFile":"gone.pem"}', 'gone.pem does not exist'],
])('the credentials %s are refused with their fault, and no secret', async ([content, fault]) => {
  const error = await reading(content).catch((error) => error);
  expect(error).toMatchObject({ code: 'credentials-unreadable', message: expect.stringContaining(fault) });
  expect(JSON.stringify(error)).not.toContain('hunter2');
});

test('credentials given in place of their path are not repeated', async () => {
  const error = await readCredentials('{"v":1,"token":"hunter2"}').catch((error) => error);
  expect(error.message).toMatch(/^(?!.*hunter2).*path of a file/);
});

// Were these to change, every host and server would be locked out.
test('passwords are those that version 1 derives', () => {
  const secret = new Secret('one');
  const { password } = buildCredentials(secret, { role: 'host', name: 'a', number: 2 }, {});
  expect([password, serverLogin(secret).password].map((it) => it.slice(0, 16))).toEqual([
    '70fd087b540473f1',
    '45f7526abd1e9be3',
  ]);
});
